"""Prints what the KL map adds to the default descriptor: models are fitted with it, and without."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import kept_out_heads
from benchmarks.model_card import table
from crowdgaze.angles import turn
from crowdgaze.direction.model import DirectionModel
from crowdgaze_export.adapting.adaptation import label_walkers
from crowdgaze_export.adapting.footage import read_clip, watch
from crowdgaze_export.adapting.walkers import find_camera
from crowdgaze_export.data.examples import Examples
from crowdgaze_export.data.shipped_examples import UNSEEN_EXAMPLES, load_examples
from crowdgaze_export.recipes.pose_model import SETTINGS
from crowdgaze_export.training.command import shipped_embedding
from crowdgaze_export.training.fit import Settings, Trained, train
from crowdgaze_export.training.saving import make_bundle
from harness.data import DATA

CROPS = 800


def _some(examples: Examples) -> Examples:
    return examples[np.random.default_rng(0).permutation(len(examples))[:CROPS]]


def cases(data: Path) -> Iterator[tuple[str, Examples, Examples, Settings | None]]:
    """A name, what to learn from, what to test on, and the settings if they are not to be searched for."""
    real, turning = kept_out_heads.real_heads(data).examples(), kept_out_heads.pointing04(data).examples()
    yield "the shipped examples; kept-out heads", load_examples()[UNSEEN_EXAMPLES:], real, SETTINGS
    first = turning.groups < 8
    yield f"{CROPS} of Pointing'04; its other people", _some(turning[first]), turning[~first], None
    footage = watch([read_clip(data / "pets09" / "video.avi")], DirectionModel.load())
    walkers = label_walkers(footage, find_camera(footage, None, None))
    site, early = walkers.examples, walkers.stretch < 2
    yield f"{CROPS} of `pets09`; its later walkers", _some(site[early]), site[~early], None


def error(trained: Trained, test: Examples) -> str:
    model = DirectionModel(make_bundle(trained))
    return f"{abs(turn(model.decode(model.probabilities(test.crops))[0], test.angles)).mean():.1f}°"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.kl_map", description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    rows = []
    for name, known, test, settings in cases(parser.parse_args().data):
        both = train(known, shipped_embedding(), settings=settings)
        without = replace(both.settings, shares=(0, *both.settings.shares[1:]))
        models = train(known, None), train(known, shipped_embedding(), settings=without), both
        rows.append([name, *(error(trained, test) for trained in models)])
    table(["Fitted on; tested on", "KL map alone", "Network alone", "Both"], rows)


if __name__ == "__main__":
    main()
