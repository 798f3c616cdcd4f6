"""Trains the network whose embedding the default descriptor uses, and the teacher that labels for it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from crowdgaze.angles import turn
from crowdgaze.crops import resize_crop
from crowdgaze_export.recipes.fitting import fit, quickly
from crowdgaze_export.recipes.head_samples import (
    RealHeads,
    another_like,
    class_shares,
    seen_crop,
    soft_labels,
    sprite_patch,
)
from crowdgaze_export.recipes.networks import BINS
from crowdgaze_export.recipes.photos import random_view
from crowdgaze_export.recipes.sprites import PATCH, PATCH_HEAD
from crowdgaze_export.recipes.teacher import Teacher, fine_tune

TEACHER_RENDERED, TEACHER_REAL, TEACHER_HEADLESS = 24, 6, 2  # in a batch
RENDERED, REAL = 68, 60
# Degrees of doubt in a label: a render's or the teacher's, and one of the eight that came with the photos.
FINE_SPREAD, COARSE_SPREAD = 11, 24
SURE = 0.7  # the chance within 45 degrees, below which the teacher labels no head
BIN_ANGLES = np.arange(BINS) * 360 / BINS
MIRRORED_BINS = -np.arange(BINS) % BINS


@dataclass(frozen=True)
class Lessons:
    """Draws crops with their angles."""

    rng: np.random.Generator
    rendered: dict[str, np.ndarray]
    real: RealHeads
    backdrops: list[np.ndarray]

    def renders(self, count: int, smallest: float = 8) -> tuple[list[np.ndarray], np.ndarray]:
        drawn = self.rng.integers(len(self.rendered["angles"]), size=count)
        patches = (sprite_patch(self.rng, self.rendered["sprites"], i, self.backdrops) for i in drawn)
        crops = [seen_crop(self.rng, patch, smallest=smallest) for patch in patches]
        return crops, self.rendered["angles"][drawn]

    def photographs(self, seen: np.ndarray, smallest: float = 8) -> tuple[list[np.ndarray], np.ndarray]:
        crops, angles = [], self.real.angles[seen]
        for row, index in enumerate(seen):
            patch, turned = another_like(self.rng, self.real.patches[index])
            crops.append(seen_crop(self.rng, patch, 1.3 * self.real.sizes[index], smallest))
            angles[row] += turned
        return crops, angles

    def headless(self, count: int) -> list[np.ndarray]:
        chosen = (self.backdrops[i] for i in self.rng.integers(len(self.backdrops), size=count))
        return [seen_crop(self.rng, random_view(self.rng, image, PATCH, PATCH)) for image in chosen]


def _half_mirrored(*parts: tuple[list[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    crops, angles = (np.concatenate(column) for column in zip(*parts, strict=True))
    crops[::2], angles[::2] = crops[::2, :, ::-1], -angles[::2]
    return crops, angles


def train_teacher(teacher: Teacher, lessons: Lessons, steps: int) -> None:
    labelled = np.flatnonzero(~np.isnan(lessons.real.angles))
    shares = class_shares(lessons.real.angles[labelled], evenness=0.75)
    counts = TEACHER_RENDERED, TEACHER_REAL, TEACHER_HEADLESS
    spreads = np.repeat([FINE_SPREAD, COARSE_SPREAD, np.inf], counts)[:, None]
    real = slice(TEACHER_RENDERED, TEACHER_RENDERED + TEACHER_REAL)

    def batch_loss() -> Tensor:
        crops, angles = _half_mirrored(
            lessons.renders(TEACHER_RENDERED, smallest=13),
            lessons.photographs(lessons.rng.choice(labelled, TEACHER_REAL, p=shares), smallest=13),
            (lessons.headless(TEACHER_HEADLESS), np.zeros(TEACHER_HEADLESS)),
        )
        labels = torch.from_numpy(soft_labels(angles, spreads, BINS))
        logs = quickly(teacher, crops).log_softmax(1)
        # A real head's label only says roughly where to look: within that, the renders decide.
        labels[real] = (labels[real] + 1e-4).log().add(logs[real].detach()).softmax(1)
        return -(labels * logs).sum(1).mean()

    fine_tune(teacher, batch_loss, steps)


def mean_angle(chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The circular mean of each row, and the chance that lies within 45 degrees of it."""
    angles = np.degrees(np.angle(chances @ np.exp(1j * np.radians(BIN_ANGLES)))) % 360
    return angles, (chances * (abs(turn(angles[:, None], BIN_ANGLES)) <= 45)).sum(axis=1)


def opinion(network: nn.Module, patches: np.ndarray) -> np.ndarray:
    """The chance of each bin, averaged over two framings and their mirror images."""
    chances = []
    for margin in (PATCH - PATCH_HEAD) // 2 + np.array([-2, 1]):
        crops = np.stack([resize_crop(patch[margin:-margin, margin:-margin]) for patch in patches])
        for side, order in ((crops, np.arange(BINS)), (crops[:, :, ::-1], MIRRORED_BINS)):
            with torch.no_grad():
                logits = [quickly(network, part) for part in np.array_split(side, len(side) // 64 + 1)]
            chances.append(torch.cat(logits).softmax(1).numpy()[:, order])
    return np.mean(chances, axis=0)


def taught_angles(chances: np.ndarray, heads: RealHeads) -> np.ndarray:
    """The teacher's angle for each head, held to what is known of it. NaN where that stays in doubt."""
    chances, labelled = chances.copy(), ~np.isnan(heads.angles)
    off_front = np.minimum(BIN_ANGLES, 360 - BIN_ANGLES)
    for view, (low, high) in {"front": (0, 60), "side": (45, 135), "back": (135, 180)}.items():
        # A head seldom faces far from its body, whose view people have labelled.
        chances[(heads.views == view) & ~labelled] *= np.where(
            (off_front >= low) & (off_front <= high), 1, 0.1
        )
    chances[labelled] *= soft_labels(heads.angles[labelled], COARSE_SPREAD, BINS) + 1e-6
    angles, sure = mean_angle(chances / chances.sum(axis=1, keepdims=True))
    return np.where(labelled | ((sure >= SURE) & (heads.sizes >= 12)), angles, np.nan)


def train_direction(network: nn.Sequential, lessons: Lessons, steps: int, rate: float) -> None:
    labelled = np.flatnonzero(~np.isnan(lessons.real.angles))
    shares = class_shares(lessons.real.angles[labelled], evenness=0.75)

    def batch_loss() -> Tensor:
        crops, angles = _half_mirrored(
            lessons.renders(RENDERED), lessons.photographs(lessons.rng.choice(labelled, REAL, p=shares))
        )
        labels = torch.from_numpy(soft_labels(angles, FINE_SPREAD, BINS))
        return nn.functional.cross_entropy(quickly(network, crops), labels)

    fit(network, batch_loss, steps, rate)
