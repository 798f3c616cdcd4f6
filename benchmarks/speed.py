"""CPU time a frame by stage, and peak memory, beside OpenCV's stock HOG people detector."""

import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

CHECKOUT = Path(__file__).resolve().parents[1]
HOG_FRAMES = 12  # timed before the run, and as many after it


@dataclass(frozen=True)
class Cost:
    frames: int
    frame_ms: float
    stage_ms: dict[str, float]
    peak_mib: float
    hog_ms: float

    @property
    def times_cheaper(self) -> float:
        return self.hog_ms / self.frame_ms


def stock_hog_ms(video: Path) -> float:
    """`detectMultiScale` with its defaults, on whole frames, in one thread."""
    cv2.setNumThreads(1)
    hog = cv2.HOGDescriptor()
    hog.setSVMDetector(cv2.HOGDescriptor_getDefaultPeopleDetector())
    capture = cv2.VideoCapture(str(video))
    images = [image for _ in range(HOG_FRAMES) if (image := capture.read()[1]) is not None]
    if not images or images[0].shape[0] < 128 or images[0].shape[1] < 64:
        sys.exit(f"{video} is no video, or is smaller than stock HOG's window of 64x128")
    began = time.process_time()
    for image in images:
        hog.detectMultiScale(image)
    return 1000 * (time.process_time() - began) / len(images)


def timed_run(video: Path, preset: str = "default", checkout: Path = CHECKOUT) -> dict:
    """What `benchmarks.timed_run` prints, with the code in `checkout`."""
    with TemporaryDirectory() as folder:
        options = ["--source", str(video.absolute()), "--log", f"{folder}/poses.db", "--preset", preset]
        run = subprocess.run(
            [sys.executable, "-m", "benchmarks.timed_run", *options],
            capture_output=True,
            text=True,
            cwd=checkout,
            env=os.environ | {"PYTHONPATH": str(checkout / "edge")},
        )
    if run.returncode:
        sys.exit(run.stderr)
    return json.loads(run.stdout)


def measure(video: Path, preset: str = "default") -> Cost:
    before, costs = stock_hog_ms(video), timed_run(video, preset)
    each = 1000 / costs["frames"]
    stages = {stage: seconds * each for stage, seconds in costs["stages"].items()}
    stages["decode and log"] = costs["seconds"] * each - sum(stages.values())
    return Cost(
        costs["frames"],
        costs["seconds"] * each,
        stages,
        costs["peak_mib"],
        (before + stock_hog_ms(video)) / 2,
    )


def describe(cost: Cost) -> str:
    rows = [*cost.stage_ms.items(), ("whole loop", cost.frame_ms), ("stock HOG", cost.hog_ms)]
    lines = [f"{name:16}{ms:8.2f} ms" for name, ms in rows]
    summary = f"{cost.frames} frames at 1/{cost.times_cheaper:.1f} of stock HOG, peak {cost.peak_mib:.1f} MiB"
    return "\n".join([*lines, summary])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--preset", default="default", help="as for crowdgaze run")
    args = parser.parse_args()
    print(describe(measure(args.video, args.preset)))


if __name__ == "__main__":
    main()
