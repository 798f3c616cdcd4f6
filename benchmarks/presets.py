"""The paper's video method beside the default: accuracy and cost on each video that has a truth."""

import argparse
from pathlib import Path

from benchmarks import accuracy, speed
from crowdgaze.service.analysis import PRESETS
from harness.data import DATA

COLUMNS = {"F1": "f1", "IDF1": "idf1", "frame_angle": "frame_angle_mean_error", "angle": "angle_mean_error"}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.presets", description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    data = parser.parse_args().data
    print(f"{'':26}" + "".join(f"{title:>13}" for title in (*COLUMNS, "ms a frame", "stock HOG", "peak MiB")))
    for folder in (data / "pets09", data / "stadtmitte"):
        for preset in PRESETS:
            score, cost = (
                accuracy.score_video(folder, preset),
                speed.measure(next(folder.glob("video.*")), preset),
            )
            figures = [score.get(key, float("nan")) for key in COLUMNS.values()]
            figures += [cost.frame_ms, cost.hog_ms, cost.peak_mib]
            print(
                f"{folder.name:12}{preset:14}" + "".join(f"{figure:13.2f}" for figure in figures), flush=True
            )


if __name__ == "__main__":
    main()
