"""How true the report's figures are: on rendered scenes, on real video, and with pets09's direction errors.

python -m benchmarks.attention [--data DIR] [--seeds N] [--tuning] [--keep DIR]
"""

import argparse
import csv
import io
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

import numpy as np

from benchmarks.attention_scenes import Layout, layouts, stage
from crowdgaze.angles import turn
from crowdgaze.attention.periods import ALL_TIME
from crowdgaze.attention.report import Report, build_report
from crowdgaze.attention.subjects import WHOLE_FRAME
from crowdgaze.attention.totals import Sums
from crowdgaze.config.site import Door, Site, Target, View
from crowdgaze.direction.model import DirectionModel
from crowdgaze.heads import Frame
from crowdgaze.log.reader import LogReader
from crowdgaze.log.writer import LogWriter
from crowdgaze.pipeline import Pipeline
from crowdgaze.polygons import inside
from crowdgaze.poses import Poses, Run, Span
from crowdgaze.reports.rows import write_passers
from crowdgaze.sources.video import VideoFile
from crowdgaze_export.render.scenes import Scene
from harness.data import DATA
from harness.history import MemoryHistory

RATES = (10, 3)
ALLOWED = {"passers": 0.10, "watchers": 0.10, "attention seconds": 0.15, "those without stares": 0.15}
PETS_PASSAGES = 19
PETS_LENS, PETS_TILT = 36, 16.5  # from the calibration that comes with it
# Those with identities, and with heads that are large enough to be found.
DOOR_SCENES = ("pets09", "stadtmitte", "scenes/shops", "scenes/terrace")
DOOR_COLUMNS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
WALK_POSES = 30  # six seconds, at five poses a second


def log_frames(frames: Iterable[Frame], logs: dict[int, Path], size: tuple[int, int]) -> None:
    """Logs the frames once for each rate. A lower rate skips frames, as a slow device does."""
    with ExitStack() as stack:
        devices = {}
        for rate, path in logs.items():
            path.unlink(missing_ok=True)
            devices[rate] = (
                Pipeline(DirectionModel.load(), every_frame=False),
                stack.enter_context(LogWriter(path)),
            )
            devices[rate][1].begin_run("benchmark", size, 1_780_000_000_000)
        taken = dict.fromkeys(logs, 0)
        for frame in frames:
            for rate, (pipeline, writer) in devices.items():
                if frame.seconds * rate >= taken[rate] - 1e-6:
                    taken[rate] += 1
                    for sighting in pipeline.process(frame):
                        writer.add(sighting)
        for pipeline, writer in devices.values():
            for sighting in pipeline.flush():
                writer.add(sighting)
            writer.end_run()


def measure_scene(
    layout: Layout, scene: Scene, looks: list[list[tuple[float, float]]], stem: Path
) -> dict[int | str, np.ndarray]:
    """The figures of ALLOWED: the truth, and the report's at each rate."""
    in_zone, looking = np.zeros((2, len(scene.people)))

    def frames() -> Iterator[Frame]:
        for frame, heads in scene.film():
            for head in heads:
                x, y = np.divide([[head.x], [head.y]], np.reshape(scene.camera.size, (2, 1)))
                if 0 <= x < 1 and 0 <= y < 1 and (not layout.target.zone or inside(layout.target.zone, x, y)):
                    in_zone[head.person] += 1 / scene.fps
                    looking[head.person] += (
                        any(a <= frame.seconds < b for a, b in looks[head.person]) / scene.fps
                    )
            yield frame

    logs = {rate: stem.with_name(f"{stem.name}-{rate}.db") for rate in RATES}
    log_frames(frames(), logs, scene.camera.size)
    results: dict[int | str, np.ndarray] = {"truth": figures(looking[in_zone >= 1])}
    for rate, log in logs.items():
        with LogReader(log) as reader:
            write_passers(reader, layout.site, ALL_TIME, out := io.StringIO())
        rows = csv.DictReader(out.getvalue().splitlines())
        if rate == RATES[0]:
            (view,) = report_on(log, layout.site).views.values()
            print(f"{'':4}tilt {view.tilt}, truly {layout.camera.tilt}")
        results[rate] = figures(np.array([float(row["attention_seconds"]) for row in rows]))
    return results


def figures(attention: np.ndarray) -> np.ndarray:
    """From each passer's seconds. A minute's stare would hide errors in glances, so those are given apart."""
    looks = attention[attention >= 0.5]
    return np.array([len(attention), len(looks), looks.sum(), looks[looks < 20].sum()])


def rendered(data: Path, folder: Path, seeds: int, tuning: bool) -> bool:
    totals: dict[int | str, np.ndarray] = defaultdict(lambda: np.zeros(len(ALLOWED)))
    print(f"{', '.join(ALLOWED)}\n{'':32}{'truth':>24}{'10 fps':>24}{'3 fps':>24}")
    for number, layout in enumerate(layouts(tuning) * seeds):
        scene, looks = stage(layout, data, number + (0 if tuning else 2000), tuning)
        results = measure_scene(layout, scene, looks, folder / f"scene{number}")
        print(
            f"{layout.target.name:32}" + "".join(f"{x:6.0f}" for row in results.values() for x in row),
            flush=True,
        )
        for key, row in results.items():
            totals[key] += row
    print(f"{'all':32}" + "".join(f"{value:6.0f}" for row in totals.values() for value in row))
    met = True
    for rate in RATES:
        for (name, allowed), error in zip(ALLOWED.items(), totals[rate] / totals["truth"] - 1, strict=True):
            met &= verdict(
                f"{name} at {rate} fps: {error:+.1%} (within {allowed:.0%})", abs(error) <= allowed
            )
    return met


def video_frames(path: Path) -> Iterator[Frame]:
    with closing(VideoFile(path)) as video:
        video.open()
        yield from video.frames()


def direction_errors(log: Path, truth: Path) -> list[np.ndarray]:
    """For each true person, in order of time: the error of `angle`, the confidence and the size."""
    walkers = defaultdict(list)
    with truth.open(newline="") as file:
        for row in csv.DictReader(file):
            if row["walking"]:
                walkers[int(row["frame"])].append(
                    [float(row[key]) for key in ("person", "x", "y", "size", "walking")]
                )
    series = defaultdict(list)
    with LogReader(log) as reader:
        for pose in (pose for batch in reader.poses() for pose in batch.as_dicts()):
            for person, x, y, size, walking in walkers[pose["frame"]]:
                if np.hypot(pose["x"] - x, pose["y"] - y) <= size:
                    series[person].append((turn(walking, pose["angle"]), pose["confidence"], pose["size"]))
                    break
    return [np.array(rows) for rows in series.values()]


def side_on(errors: list[np.ndarray], glance: bool = False) -> Sums:
    """People who cross a far target's view, each with a stretch of one real person's errors. With `glance`
    each faces it for one second.
    """
    run, walks, step = Run("side-on", "replayed", True, 768, 576), [], np.arange(WALK_POSES)
    for series in errors:
        for start in range(0, len(series) - WALK_POSES + 1, 5):
            error, confidence, _ = series[start : start + WALK_POSES].T
            for way in (1, -1):
                ms = 10_000 * len(walks) + 200 * step
                angle = (np.where(glance & (abs(step - 15) <= 2), 0, 90 * way) + error) % 360
                place = (384 + way * 24 * (step - 15), 300.0, 24.0)
                columns = np.broadcast_arrays(
                    0, ms, ms, True, 0, len(walks), *place, angle, angle, confidence
                )
                walks.append(Poses(run, *columns))
    span = Span(1, run.id, 0, 0, length_ms=10_000 * len(walks), frames=100 * len(walks))
    site = Site(targets=(Target("sign"),), view=View(PETS_LENS, PETS_TILT))
    return build_report(MemoryHistory(Poses.join(walks), [span]), site).total.sums(0)


def report_on(log: Path, site: Site) -> Report:
    with LogReader(log) as reader:
        return build_report(reader, site)


def true_crossings(truth: Path, columns: np.ndarray) -> tuple[int, int]:
    """Of everyone, and of heads that are not marked as hidden. A crossing takes half a head on each side."""
    table, counts = np.genfromtxt(truth, delimiter=",", names=True), [0, 0]
    for person in np.unique(table["person"]):
        for index, rows in enumerate(
            (table["person"] == person, (table["person"] == person) & (table["ignore"] == 0))
        ):
            for off in (table["x"][rows] - columns[:, None]) / table["size"][rows]:
                counts[index] += np.count_nonzero(np.diff(np.sign(off[abs(off) > 0.5])))
    return counts[0], counts[1]


def real(data: Path, folder: Path) -> bool:
    met = True
    doors = tuple(Door(line=((x, 0), (x, 1)), inside=(1, 0.5)) for x in DOOR_COLUMNS)
    for scene in DOOR_SCENES:
        log, frames = folder / f"{Path(scene).name}.db", video_frames(next((data / scene).glob("video.*")))
        first = next(frames)
        log_frames(chain([first], frames), {100: log}, first.image.shape[1::-1])
        total = report_on(log, Site(doors=doors)).total
        counted = sum(total.sums(door).went_in + total.sums(door).went_out for door in range(len(doors)))
        everyone, seen = true_crossings(
            data / scene / "truth.csv", np.multiply(DOOR_COLUMNS, first.image.shape[1])
        )
        text = f"{scene}: {counted:.0f} crossings of {everyone}, or {seen} without hidden heads (within 10%)"
        met &= verdict(text, abs(counted / everyone - 1) <= 0.1)

    log = folder / "pets09.db"
    report = report_on(log, Site(view=View(PETS_LENS)))
    passers, (view,) = report.total.sums(WHOLE_FRAME).passers, report.views.values()
    text = f"pets09: {passers:.0f} passers of {PETS_PASSAGES} (within 20%)"
    met &= verdict(text, abs(passers / PETS_PASSAGES - 1) <= 0.2)
    met &= verdict(
        f"its tilt: {view.tilt} for {PETS_TILT} (within 3)", abs((view.tilt or 0) - PETS_TILT) <= 3
    )
    errors = direction_errors(log, data / "pets09" / "truth.csv")
    print(f"       its mean direction error: {np.abs(np.concatenate(errors)[:, 0]).mean():.0f} degrees")
    glances = side_on(errors, glance=True)
    print(f"       with those errors, {glances.watchers / glances.passers:.1%} of one-second glances count")
    sums = side_on(errors)
    text = (
        f"with those errors, {sums.conversion:.1%} of {sums.passers:.0f} side-on walkers watch (5% or less)"
    )
    return verdict(text, sums.conversion <= 0.05) and met


def verdict(text: str, met: bool) -> bool:
    print(f"{'ok    ' if met else 'MISSED'} {text}", flush=True)
    return bool(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--seeds", type=int, default=1, help="scenes for each layout; 0: real video alone")
    parser.add_argument("--tuning", action="store_true", help="the scenes, seeds and avatars to tune on")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the logs here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        met = rendered(args.data, folder, args.seeds, args.tuning) if args.seeds else True
        return int(not (real(args.data, folder) and met))


if __name__ == "__main__":
    sys.exit(main())
