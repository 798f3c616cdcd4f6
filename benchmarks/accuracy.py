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

from benchmarks import kept_out_heads, speed
from crowdgaze.direction.model import DirectionModel
from crowdgaze_export.recipes.demo_clip import write_clip
from crowdgaze_export.render.scenes import Scene
from crowdgaze_export.render.street import Camera
from harness import scenarios
from harness.data import DATA

BASELINE = Path(__file__).with_name("baseline.json")
COMPARED = "d42e552"  # the last commit with the sparse search, whose CPU time is to be halved
# Each real scene's targets for F1 and IDF1.
SCENES = {
    "pets09": (0.96, 0.94),
    "stadtmitte": (0.95, 0.92),
    "scenes/mall": (0.76, None),
    "scenes/shops": (0.88, 0.80),
    "scenes/station": (0.60, 0.55),
    "scenes/terrace": (0.94, 0.80),
    "scenes/corridor": (0.88, 0.85),
    "scenes/shopfront": (0.88, 0.85),
}
# The largest share of `frame_angle` that may be over 110 degrees from the walk. For `angle` it is 1%.
REVERSED = {"pets09": 0.023, "stadtmitte": 0.037, "corridor": 0.095, "shops": None}
TIMED = ("pets09", "scenes/mall", "scenes/shops", "scenes/station", "scenes/terrace")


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
        data, skip = (folder.parents[1], "25") if folder.parent.name == "scenes" else (folder.parent, "50")
        scorer = [sys.executable, data.parent / "tools" / "score_video.py", "--skip", skip]
        return json.loads(subprocess.check_output([*scorer, folder / "truth.csv", poses]))


def scene_figures(data: Path) -> Iterator[Figure]:
    scores = {Path(scene).name: score_video(data / scene) for scene in SCENES}
    for (name, score), (f1, idf1) in zip(scores.items(), SCENES.values(), strict=True):
        yield Figure(f"{name} F1", score["f1"], ">=", f1, 0.02)
        if idf1:
            yield Figure(f"{name} IDF1", score["idf1"], ">=", idf1, 0.04)
            yield Figure(f"{name} tracks a person found", score["tracks_per_person_found"], "<=", 1.3, 0.25)
        yield Figure(f"{name} false tracks", score["false_tracks"], "<=", 0, 1)
    mean, target = (
        np.mean([score["f1"] for score in scores.values()]),
        np.mean([f1 for f1, _ in SCENES.values()]),
    )
    yield Figure("mean F1", mean, ">=", round(target, 3), 0.007)
    yield Figure("pets09 frame_angle mean error", scores["pets09"]["frame_angle_mean_error"], "<=", 32, 0.4)
    yield Figure("pets09 angle mean error", scores["pets09"]["angle_mean_error"], "<=", 28, 0.4)
    for name, most in REVERSED.items():
        if most:
            yield Figure(
                f"{name} frame_angle beyond 110", scores[name]["frame_angle_beyond_110"], "<=", most, 0.02
            )
        yield Figure(f"{name} angle beyond 110", scores[name]["angle_beyond_110"], "<=", 0.01, 0.015)


def accuracy_figures(data: Path) -> Iterator[Figure]:
    yield from scene_figures(data)
    model = DirectionModel.load()
    real = kept_out_heads.real_heads(data).errors(model)
    yield Figure("real heads mean error", real.balanced(real.degrees), "<=", 20, 0.1)
    yield Figure("real heads within 45", real.balanced(real.degrees <= 45), ">=", 0.92, 0.005)
    yield Figure("real heads calibration error", real.calibration_error, "<=", 0.05, 0.005)
    turning = kept_out_heads.pointing04(data).errors(model)
    yield Figure("pointing04 mean error", turning.degrees.mean(), "<=", 10, 0.1)
    for name, seconds, head in (("", 1.5, None), (" at 11 px", 1, 11), (" at 20 px", 1, 20)):
        scenes = (scenarios.glancers(data, seed, seconds, head) for seed in range(101, 105))
        followed = [glance for scene in scenes for glance in scenarios.glances_followed(scene)]
        yield Figure(f"glances followed{name}", np.mean(followed), ">=", 0.95, 0.026)


def _side_by_side(name: str, video: Path, compared: Path, target: float) -> Iterator[Figure]:
    """On a shared machine, one pair's ratio can be a quarter off."""
    pairs = [(speed.timed_run(video), speed.timed_run(video, checkout=compared)) for _ in range(5)]
    ours, theirs = sorted(pairs, key=lambda pair: pair[0]["seconds"] / pair[1]["seconds"])[2]
    times = {"now": ours["seconds"], COMPARED: theirs["seconds"], **ours["stages"]}
    print(
        "ms a frame:", *(f"{k} {1000 * v / ours['frames']:.2f}," for k, v in times.items()), file=sys.stderr
    )
    yield Figure(f"{name}: CPU over {COMPARED}'s", ours["seconds"] / theirs["seconds"], "<=", target)
    yield Figure(f"{name}: peak MiB", max(run["peak_mib"] for run, _ in pairs), "<=", 115)


def cost_figures(data: Path) -> Iterator[Figure]:
    video = data / "pets09" / "video.avi"
    with TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", COMPARED], cwd=speed.CHECKOUT)
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        for scene in TIMED:
            yield from _side_by_side(
                Path(scene).name, next((data / scene).glob("video.*")), Path(scratch), 0.5
            )
        write_clip(Scene([], 60, camera=Camera(size=(768, 576))), clip := Path(scratch, "empty.mp4"))
        yield from _side_by_side("empty scene", clip, Path(scratch), 1)
        longer = Path(scratch, "longer.avi")
        subprocess.run(
            ["ffmpeg", "-v", "error", "-stream_loop", "9", "-i", video, "-c", "copy", longer], check=True
        )
        growths = [speed.timed_run(longer)["peak_mib"] - speed.timed_run(video)["peak_mib"] for _ in range(3)]
        print("growths:", *(f"{growth:.1f}" for growth in growths), file=sys.stderr)
        yield Figure("MiB more over ten times as long", float(np.median(growths)), "<=", 2)


def _show(figure: Figure) -> Figure:
    verdict = "met" if figure.reaches(figure.target) else "NOT MET"
    print(f"{figure.name:42}{figure.value:9.3f}  {figure.bound} {figure.target:<6}{verdict}", flush=True)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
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
