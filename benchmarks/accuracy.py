"""Prints the table of targets. --check prints its accuracy rows, and fails if one is below its baseline."""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import kept_out_heads, scenarios, speed
from crowdgaze.direction.model import DirectionModel
from crowdgaze_export.recipes.demo_clip import write_clip
from crowdgaze_export.render.scenes import Scene
from crowdgaze_export.render.street import Camera

BASELINE = Path(__file__).with_name("baseline.json")


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    bound: str  # ">=" or "<="
    target: float
    # Another processor rounds differently, which can tip a detection and so a track.
    slack: float = 0

    def reaches(self, goal: float, slack: float = 0) -> bool:
        return self.value >= goal - slack if self.bound == ">=" else self.value <= goal + slack


def score_video(folder: Path, preset: str = "default") -> dict[str, float]:
    """What the data's own scorer makes of the command's log."""
    crowdgaze = [sys.executable, "-m", "crowdgaze"]
    with TemporaryDirectory() as scratch:
        log, poses = f"{scratch}/poses.db", Path(scratch, "poses.csv")
        options = [
            "--source",
            next(folder.glob("video.*")),
            "--log",
            log,
            "--every-frame",
            "--preset",
            preset,
        ]
        subprocess.run([*crowdgaze, "run", *options], check=True, capture_output=True)
        poses.write_bytes(subprocess.check_output([*crowdgaze, "log", log, "--format", "csv"]))
        scorer = folder.parents[1] / "tools" / "score_video.py"
        return json.loads(subprocess.check_output([sys.executable, scorer, folder / "truth.csv", poses]))


def accuracy_figures(data: Path) -> Iterator[Figure]:
    pets = score_video(data / "pets09")
    yield Figure("pets09 F1", pets["f1"], ">=", 0.94, 0.005)
    yield Figure("pets09 IDF1", pets["idf1"], ">=", 0.80, 0.03)
    yield Figure("pets09 tracks a person", pets["tracks_per_person"], "<=", 1.3, 0.06)
    yield Figure("pets09 frame_angle mean error", pets["frame_angle_mean_error"], "<=", 36, 0.4)
    yield Figure("pets09 angle mean error", pets["angle_mean_error"], "<=", 30, 0.4)
    yield Figure("stadtmitte F1", score_video(data / "stadtmitte")["f1"], ">=", 0.90, 0.01)
    model = DirectionModel.load()
    real = kept_out_heads.real_heads(data).errors(model)
    yield Figure("real heads mean error", real.balanced(real.degrees), "<=", 20, 0.1)
    yield Figure("real heads within 45", real.balanced(real.degrees <= 45), ">=", 0.92, 0.005)
    yield Figure("real heads calibration error", real.calibration_error, "<=", 0.05, 0.005)
    turning = kept_out_heads.pointing04(data).errors(model)
    yield Figure("pointing04 mean error", turning.degrees.mean(), "<=", 10, 0.1)
    glances = [
        g for seed in range(101, 105) for g in scenarios.glances_followed(scenarios.glancers(data, seed))
    ]
    yield Figure("glances followed", np.mean(glances), ">=", 0.9, 0.026)


def _median_cost(video: Path) -> speed.Cost:
    """On a shared machine, one run's ratio can be a quarter off."""
    return sorted((speed.measure(video) for _ in range(5)), key=lambda cost: cost.times_cheaper)[2]


def cost_figures(data: Path) -> Iterator[Figure]:
    video = data / "pets09" / "video.avi"
    pets = _median_cost(video)
    print(speed.describe(pets), file=sys.stderr)
    yield Figure("pets09: stock HOG's time over ours", pets.times_cheaper, ">=", 20)
    with TemporaryDirectory() as scratch:
        empty = Scene([], 60, camera=Camera(size=(768, 576)))
        for name, scene, target in (("empty scene", empty, 60), ("crowd of 50", scenarios.crowd(data), 5)):
            write_clip(scene, clip := Path(scratch, f"{name}.mp4"))
            yield Figure(
                f"{name}: stock HOG's time over ours", _median_cost(clip).times_cheaper, ">=", target
            )
        yield Figure("pets09 peak MiB", pets.peak_mib, "<=", 110)
        longer = Path(scratch, "longer.avi")
        subprocess.run(
            ["ffmpeg", "-v", "error", "-stream_loop", "9", "-i", video, "-c", "copy", longer], check=True
        )
        growths = [speed.measure(longer).peak_mib - speed.measure(video).peak_mib for _ in range(3)]
        print("growths:", *(f"{growth:.1f}" for growth in growths), file=sys.stderr)
        yield Figure("MiB more over ten times as long", float(np.median(growths)), "<=", 2)


def _show(figure: Figure) -> Figure:
    verdict = "met" if figure.reaches(figure.target) else "NOT MET"
    print(f"{figure.name:42}{figure.value:9.3f}  {figure.bound} {figure.target:<6}{verdict}", flush=True)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--data", type=Path, default=scenarios.DATA)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true")
    mode.add_argument("--accept", action="store_true", help="make today's accuracy the baseline")
    args = parser.parse_args()
    if not (args.data / "pets09").is_dir():
        parser.error(f"{args.data} has no folder pets09")
    figures = [_show(figure) for figure in accuracy_figures(args.data)]
    if args.accept:
        BASELINE.write_text(json.dumps({f.name: round(float(f.value), 3) for f in figures}, indent=2) + "\n")
    elif args.check:
        baseline = json.loads(BASELINE.read_text())
        if worse := [
            f"{f.name} (was {baseline[f.name]})" for f in figures if not f.reaches(baseline[f.name], f.slack)
        ]:
            sys.exit("Worse than the baseline: " + ", ".join(worse))
    else:
        for figure in cost_figures(args.data):
            _show(figure)


if __name__ == "__main__":
    main()
