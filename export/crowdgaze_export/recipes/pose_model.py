"""Fits the shipped templates and SVM on the frozen embedding, with the code that `export-model` uses."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from crowdgaze_export.data.examples import Examples
from crowdgaze_export.data.shipped_examples import UNSEEN_EXAMPLES, save_examples
from crowdgaze_export.recipes.head_samples import RealHeads, class_shares, seen_crop, sprite_patch
from crowdgaze_export.training.fit import MOSTLY_DETAIL, Settings, train
from crowdgaze_export.training.saving import save_model

RENDERED, REAL, CALIBRATING, SHIPPED = 7_000, 11_000, 4_000, 5_000
# Cross-validation cannot choose these: on crops that the network trained on, its embedding looks best.
_SETTINGS = Settings("squared", 0.025, MOSTLY_DETAIL, 0)


def _real_examples(rng: np.random.Generator, heads: RealHeads, count: int) -> Examples:
    labelled = np.flatnonzero(~np.isnan(heads.angles))
    chosen = rng.choice(labelled, count, p=class_shares(heads.angles[labelled], evenness=1))
    crops = np.stack([seen_crop(rng, heads.patches[index], 1.3 * heads.sizes[index]) for index in chosen])
    angles = heads.angles[chosen]
    crops[::2], angles[::2] = crops[::2, :, ::-1], -angles[::2] % 360
    return Examples(crops, angles, np.unique(heads.photos, return_inverse=True)[1][chosen])


def build_pose_model(
    embedding: bytes,
    rendered: dict[str, np.ndarray],
    real: RealHeads,
    unseen: RealHeads,
    backdrops: list[np.ndarray],
    folder: Path,
    examples_file: Path,
    scale: float,
    seed: int,
) -> None:
    rng = np.random.default_rng(seed)
    counts = [max(round(count * scale), 400) for count in (RENDERED, REAL, CALIBRATING)]
    drawn = rng.choice(len(rendered["angles"]), counts[0])
    crops = [seen_crop(rng, sprite_patch(rng, rendered["sprites"], index, backdrops)) for index in drawn]
    avatars = np.unique(rendered["avatars"], return_inverse=True)[1]
    photographed = _real_examples(rng, real, counts[1])
    order = rng.permutation(counts[0] + counts[1])
    columns = (
        np.concatenate([crops, photographed.crops])[order],
        np.concatenate([rendered["angles"][drawn], photographed.angles])[order],
        np.concatenate([avatars[drawn], photographed.groups + avatars.max() + 1])[order],
    )
    examples = Examples(*columns)
    calibration = _real_examples(rng, unseen, counts[2])
    save_model(train(examples, embedding, calibration, _SETTINGS), examples, folder)
    calibration = replace(calibration, groups=calibration.groups + examples.groups.max() + 1)
    save_examples(Examples.concatenate(calibration[:UNSEEN_EXAMPLES], examples[:SHIPPED]), examples_file)
