"""How true the report's figures are: on rendered scenes, on pets09, and with pets09's direction errors.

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
from pathlib import Path

import numpy as np

from benchmarks.attention_scenes import Layout, layouts, stage
from crowdgaze.angles import turn
from crowdgaze.attention.periods import ALL_TIME
from crowdgaze.attention.report import Report, build_report
from crowdgaze.attention.subjects import WHOLE_FRAME
from crowdgaze.config.site import Site, Target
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


def side_on(errors: list[np.ndarray], size: float | None) -> Report:
    """Walkers who never look, each with a stretch of one real person's errors and head sizes."""
    run, walks = Run("side-on", "replayed", True, 768, 576), []
    for series in errors:
        for start in range(0, len(series) - WALK_POSES + 1, 5):
            error, confidence, sizes = series[start : start + WALK_POSES].T
            for course in (90, 270):
                ms = 10_000 * len(walks) + 200 * np.arange(WALK_POSES)
                track, middle = np.full(WALK_POSES, len(walks)), np.full(WALK_POSES, 300.0)
                sizes = np.full(WALK_POSES, size) if size else sizes
                stamps, angle = np.broadcast_arrays(0, ms, ms, True, 0), (course + error) % 360
                walks.append(Poses(run, *stamps, track, middle, middle, sizes, angle, angle, confidence))
    span = Span(1, run.id, 0, 0, length_ms=10_000 * len(walks), frames=100 * len(walks))
    return build_report(MemoryHistory(Poses.join(walks), [span]), Site(targets=(Target("sign"),)), ALL_TIME)


def real(data: Path, folder: Path) -> bool:
    log = folder / "pets09.db"
    log_frames(video_frames(data / "pets09" / "video.avi"), {10: log}, (768, 576))
    with LogReader(log) as reader:
        passers = build_report(reader, Site()).total.sums(WHOLE_FRAME).passers
    met = verdict(
        f"pets09: {passers:.0f} passers of {PETS_PASSAGES} (within 20%)",
        abs(passers / PETS_PASSAGES - 1) <= 0.2,
    )
    errors = direction_errors(log, data / "pets09" / "truth.csv")
    print(f"       its mean direction error: {np.abs(np.concatenate(errors)[:, 0]).mean():.0f} degrees")
    for size, heads in ((None, "at their own size"), (24, "on heads of 24 px")):
        sums = side_on(errors, size).total.sums(0)
        flags = sums.flags
        share = sums.watchers / sums.passers
        text = f"those errors {heads}: {share:.1%} of {sums.passers:.0f} side-on walkers watch"
        met &= verdict(f"{text}; flags: {flags} (10% or a flag)", share <= 0.1 or bool(flags))
    return met


def verdict(text: str, met: bool) -> bool:
    print(f"{'ok    ' if met else 'MISSED'} {text}", flush=True)
    return bool(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--seeds", type=int, default=1, help="scenes for each layout; 0: pets09 alone")
    parser.add_argument("--tuning", action="store_true", help="the scenes, seeds and avatars to tune on")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the logs here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        met = rendered(args.data, folder, args.seeds, args.tuning) if args.seeds else True
        return int(not (real(args.data, folder) and met))


if __name__ == "__main__":
    sys.exit(main())
