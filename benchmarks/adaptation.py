"""Adapts the shipped model on the first 400 frames of pets09, and measures both models on the rest."""

import argparse
import csv
import json
import subprocess
import sys
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import kept_out_heads
from crowdgaze.angles import turn
from crowdgaze.config import parse_config
from crowdgaze.direction.model import DirectionModel
from crowdgaze.pipeline import Pipeline
from crowdgaze_export.adapting.command import write_site_model
from crowdgaze_export.adapting.footage import read_clip, watch
from crowdgaze_export.render.scenes import Scene
from harness import scenarios
from harness.data import DATA

ADAPTING_FRAMES = 400


def error_on_the_rest(data: Path, model: DirectionModel, scratch: Path) -> float:
    """`frame_angle_mean_error`, by the data's own scorer."""
    pipeline, poses = Pipeline(model), scratch / "poses.csv"
    sightings = [
        each for frame in read_clip(data / "pets09" / "video.avi") for each in pipeline.process(frame)
    ]
    with poses.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["frame", "x", "y", "frame_angle"])
        for sighting in sightings + pipeline.flush():
            heads = sighting.heads
            table.writerows(
                (sighting.index, *row) for row in zip(heads.x, heads.y, heads.frame_angle, strict=True)
            )
    scorer = [sys.executable, data.parent / "tools" / "score_video.py", "--skip", str(ADAPTING_FRAMES)]
    score = json.loads(subprocess.check_output([*scorer, data / "pets09" / "truth.csv", poses]))
    return score["frame_angle_mean_error"]


def glance_errors(scene: Scene, model: DirectionModel) -> list[float]:
    """The error of `angle` in each frame in which a walker's head is turned from their path."""
    return [
        float(abs(turn(match.truth.angle, match.angle)))
        for match in scenarios.play(scene, model).matches
        for glance in scene.people[match.truth.person].glances
        if glance.start <= match.seconds <= glance.end
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.adaptation", description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    data, shipped = parser.parse_args().data, DirectionModel.load()
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        footage = watch([islice(read_clip(data / "pets09" / "video.avi"), ADAPTING_FRAMES)], shipped)
        with redirect_stdout(sys.stderr):
            write_site_model(footage, parse_config(b"").view, shipped, scratch / "model")
        models = shipped, DirectionModel.load(scratch / "model")
        pets = [error_on_the_rest(data, model, scratch) for model in models]
    turning = kept_out_heads.pointing04(data)
    pointing = [turning.errors(model).degrees.mean() for model in models]
    scenes = [scenarios.glancers(data, seed) for seed in range(101, 105)]
    glances = [
        np.mean([error for scene in scenes for error in glance_errors(scene, model)]) for model in models
    ]

    print(f"{'mean error in degrees':28}{'shipped':>8}{'adapted':>9}{'at most':>9}")
    for name, (old, new), limit in (
        (f"pets09, from frame {ADAPTING_FRAMES}", pets, 0.85 * pets[0]),
        ("pointing04", pointing, pointing[0] + 3),
        ("rendered glances", glances, glances[0] + 3),
    ):
        print(f"{name:28}{old:8.1f}{new:9.1f}{limit:9.1f}  {'met' if new <= limit else 'NOT MET'}")


if __name__ == "__main__":
    main()
