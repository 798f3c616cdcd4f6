"""Trains the network whose embedding the default descriptor uses."""

import numpy as np
import torch
from torch import Tensor, nn

from crowdgaze.angles import turn
from crowdgaze.crops import resize_crop
from crowdgaze_export.recipes.fitting import fit
from crowdgaze_export.recipes.head_samples import (
    RealHeads,
    class_shares,
    seen_crop,
    soft_labels,
    sprite_patch,
)
from crowdgaze_export.recipes.networks import BINS
from crowdgaze_export.recipes.sprites import PATCH, PATCH_HEAD

RENDERED, REAL = 92, 36  # in a batch
RENDERED_SPREAD, REAL_SPREAD = 11, 24  # degrees of doubt in a label
TRUST = 0.75  # in the network's own opinion of a real head
BIN_ANGLES = np.arange(BINS) * 360 / BINS
MIRRORED_BINS = -np.arange(BINS) % BINS


def mean_angle(chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The circular mean of each row, and the chance that lies within 45 degrees of it."""
    angles = np.degrees(np.angle(chances @ np.exp(1j * np.radians(BIN_ANGLES)))) % 360
    return angles, (chances * (abs(turn(angles[:, None], BIN_ANGLES)) <= 45)).sum(axis=1)


def second_opinion(network: nn.Module, patches: np.ndarray) -> np.ndarray:
    """The chance of each bin, averaged over three framings and their mirror images."""
    chances = []
    for margin in (PATCH - PATCH_HEAD) // 2 + np.array([-3, 0, 2]):
        crops = torch.from_numpy(np.stack([resize_crop(p[margin:-margin, margin:-margin]) for p in patches]))
        with torch.no_grad():
            for side, order in ((crops, np.arange(BINS)), (crops.flip(2), MIRRORED_BINS)):
                chances.append(
                    torch.cat([network(part) for part in side.split(256)]).softmax(1).numpy()[:, order]
                )
    return np.mean(chances, axis=0)


def label_the_rest(network: nn.Module, heads: RealHeads) -> np.ndarray:
    """The heads' angles, with the network's own where there was none and it is sure."""
    chances = second_opinion(network, heads.patches)
    off_front = np.minimum(BIN_ANGLES, 360 - BIN_ANGLES)
    for view, (low, high) in {"front": (0, 60), "side": (45, 135), "back": (135, 180)}.items():
        # A head seldom faces far from its body, whose view people have labelled.
        chances[heads.views == view] *= np.where((off_front >= low) & (off_front <= high), 1, 0.1)
    angles, sure = mean_angle(chances / chances.sum(axis=1, keepdims=True))
    angles[(sure < 0.85) | (heads.sizes < 13)] = np.nan
    return np.where(np.isnan(heads.angles), angles, heads.angles)


def train_direction(
    network: nn.Sequential,
    rendered: dict[str, np.ndarray],
    real: RealHeads,
    backdrops: list[np.ndarray],
    steps: int,
    rate: float,
    seed: int,
) -> None:
    rng = np.random.default_rng(seed)
    labelled = np.flatnonzero(~np.isnan(real.angles))
    shares = class_shares(real.angles[labelled], evenness=0.75)
    spreads = np.repeat([RENDERED_SPREAD, REAL_SPREAD], [RENDERED, REAL])[:, None]

    def batch_loss() -> Tensor:
        drawn, seen = (
            rng.integers(len(rendered["angles"]), size=RENDERED),
            rng.choice(labelled, REAL, p=shares),
        )
        crops = np.stack(
            [seen_crop(rng, sprite_patch(rng, rendered["sprites"], index, backdrops)) for index in drawn]
            + [seen_crop(rng, real.patches[index], 1.3 * real.sizes[index]) for index in seen]
        )
        angles = np.concatenate([rendered["angles"][drawn], real.angles[seen]])
        crops[::2], angles[::2] = crops[::2, :, ::-1], -angles[::2]
        labels = torch.from_numpy(soft_labels(angles, spreads, BINS))
        logs = network(torch.from_numpy(crops)).log_softmax(1)
        # A real head's label only says roughly where to look: within that, the renders decide.
        labels[RENDERED:] = (labels[RENDERED:] + 1e-4).log().add(TRUST * logs[RENDERED:].detach()).softmax(1)
        return -(labels * logs).sum(1).mean()

    fit(network, batch_loss, steps, rate)
