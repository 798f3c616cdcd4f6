"""Trains the HOG model and the verifier, each on its own mistakes."""

from collections import deque

import cv2
import numpy as np
import torch
from sklearn.svm import LinearSVC
from torch import Tensor, nn

from crowdgaze.crops import cut
from crowdgaze.vision import hog
from crowdgaze.vision.geometry import within
from crowdgaze.vision.verifier import windows
from crowdgaze_export.recipes.crowds import Crowd, Crowds
from crowdgaze_export.recipes.fitting import fit

HEAD, NOT_HEAD, NEAR_MISS, UNKNOWN = 1, 0, -1, -2
FRESH, REPLAYED = 108, 20  # in a batch


def judge(crowd: Crowd, boxes: np.ndarray) -> np.ndarray:
    """For each guess (x, y, size): its verdict, then the correction that leads to the nearest head."""
    heads = np.vstack([crowd.heads, [-999, -999, 10, 1]])
    offsets = (heads[None, :, :2] - boxes[:, None, :2]) / boxes[:, None, 2:]
    ratios = np.log(heads[None, :, 2] / boxes[:, 2:])
    misfit = np.maximum(np.linalg.norm(offsets, axis=2) / 0.55, abs(ratios) / 0.42)
    rows, nearest = np.arange(len(boxes)), (misfit + 0.3 * (heads[:, 3] < 0.55)).argmin(axis=1)
    misfit, shows = misfit[rows, nearest], heads[nearest, 3]
    inside = within(boxes, crowd.unknown).any(axis=1)
    on_known_head = np.linalg.norm(offsets[rows, nearest], axis=1) * boxes[:, 2] < 1.1 * heads[nearest, 2]
    doubtful = (inside & ~on_known_head) | ((misfit < 1.5) & (shows > 0.2))
    verdict = np.where(doubtful, UNKNOWN, NOT_HEAD)
    verdict[(misfit < 1.5) & (shows >= 0.55)] = NEAR_MISS
    verdict[(misfit < 1) & (shows >= 0.55)] = HEAD
    return np.column_stack([verdict, offsets[rows, nearest], ratios[rows, nearest]])


def _around_heads(rng: np.random.Generator, crowd: Crowd, each: int, shift: float, zoom: float) -> np.ndarray:
    x, y, size, _ = crowd.heads.T
    usable = (
        (x > 0) & (y > 0) & (x < crowd.image.shape[1]) & (y < crowd.image.shape[0]) & (size > 6) & (size < 40)
    )
    boxes = np.repeat(crowd.heads[usable, :3], each, axis=0)
    boxes[:, :2] += rng.normal(0, shift, (len(boxes), 2)) * boxes[:, 2:]
    boxes[:, 2] *= np.exp(rng.normal(0, zoom, len(boxes)))
    return boxes


def _on_bodies(rng: np.random.Generator, crowd: Crowd, count: int) -> np.ndarray:
    """Hands, bags and shoulders, at the sizes of smaller and larger heads too."""
    bodies = crowd.bodies[rng.integers(len(crowd.bodies), size=count)]
    points = bodies[:, :2] + rng.random((count, 2)) * (bodies[:, 2:] - bodies[:, :2])
    boxes = np.column_stack([points, (crowd.size * np.exp(rng.uniform(-0.9, 0.7, count))).clip(6.5)])
    return boxes[((points > 0) & (points < crowd.image.shape[1::-1])).all(axis=1)]


def _proposals(rng: np.random.Generator, model: hog.HogModel, crowd: Crowd, count: int) -> np.ndarray:
    size = max(hog.HEAD, crowd.size * np.exp(rng.uniform(-0.8, 0.5)))
    best = model.search(crowd.image, size, -0.9)[: 2 * count, :3]
    return rng.permutation(best)[:count]


def train_hog(crowds: Crowds, scenes: int, seed: int) -> np.ndarray:
    rng, descriptor = np.random.default_rng(seed), hog.hog_descriptor()
    features, verdicts, model = [], [], None
    for _ in range(4):
        for _ in range(scenes):
            crowd = crowds.draw(rng)
            mistakes = _proposals(rng, model, crowd, 12) if model else _on_bodies(rng, crowd, 8)
            boxes = np.vstack([_around_heads(rng, crowd, 1, 0.12, 0.12), mistakes])
            for (x, y, size), verdict in zip(boxes, judge(crowd, boxes)[:, 0], strict=True):
                if verdict >= NOT_HEAD:
                    step, side = size / hog.HEAD, hog.WINDOW + 2  # with a pixel around it for the gradient
                    window = cut(crowd.image, x, y + (hog.WINDOW / 2 - hog.HEAD_Y) * step, step, side, side)
                    grey = cv2.cvtColor(window[:, :: rng.choice([-1, 1])], cv2.COLOR_BGR2GRAY)
                    features.append(np.ravel(descriptor.compute(grey, locations=[(1, 1)])))
                    verdicts.append(verdict)
        svm = LinearSVC(C=0.01, dual=True, tol=0.05, random_state=seed).fit(np.array(features), verdicts)
        weights = np.append(svm.coef_, svm.intercept_).astype(np.float32)
        model = hog.HogModel(weights)
    return weights


def train_verifier(
    network: nn.Sequential, crowds: Crowds, model: hog.HogModel, steps: int, rate: float, seed: int
) -> None:
    rng = np.random.default_rng(seed)
    waiting: list[tuple[np.ndarray, np.ndarray, int]] = []
    mistakes: deque[tuple[np.ndarray, np.ndarray, int]] = deque(maxlen=4000)

    def refill() -> None:
        while len(waiting) < 40 * FRESH:
            crowd = crowds.draw(rng)
            boxes = np.vstack(
                [
                    _around_heads(rng, crowd, 2, 0.22, 0.17)[:14],
                    rng.permutation(_around_heads(rng, crowd, 1, 0.7, 0.6))[:4],
                    _on_bodies(rng, crowd, 8),
                    _proposals(rng, model, crowd, 14),
                ]
            )
            truths = judge(crowd, boxes).astype(np.float32)
            known = truths[:, 0] != UNKNOWN
            pairs = zip(windows(crowd.image, boxes[known]), truths[known], strict=True)
            # In a photo, a "mistake" may be a head that nobody labelled, so it is not dwelt on.
            replays = 4 if crowd.complete else 1
            waiting.extend((window, truth, replays) for window, truth in pairs)
        waiting[:] = [waiting[index] for index in rng.permutation(len(waiting))]

    def batch_loss() -> Tensor:
        if len(waiting) < FRESH + REPLAYED:
            refill()
        batch = [mistakes.popleft() for _ in range(REPLAYED if len(mistakes) > 1000 else 0)]
        batch += [waiting.pop() for _ in range(FRESH + REPLAYED - len(batch))]
        crops, truths = np.stack([row[0] for row in batch]), np.stack([row[1] for row in batch])
        mirrored = rng.random(len(batch)) < 0.5
        crops[mirrored], truths[mirrored, 1] = crops[mirrored, :, ::-1], -truths[mirrored, 1]
        output, truth = network(torch.from_numpy(crops)), torch.from_numpy(truths)
        verdict = truth[:, 0]
        wrong = nn.functional.binary_cross_entropy_with_logits(
            output[:, 0], verdict.clip(0), reduction="none"
        )
        off = nn.functional.smooth_l1_loss(output[:, 1:], truth[:, 1:], beta=0.05, reduction="none").sum(1)
        for index in np.flatnonzero((wrong > 0.25) & (verdict == NOT_HEAD)):
            window, answer, replays = batch[index]
            if replays:
                mistakes.append((window, answer, replays - 1))
        return (wrong * (verdict != NEAR_MISS) + 1.5 * off * (verdict != NOT_HEAD)).mean()

    fit(network, batch_loss, steps, rate)
