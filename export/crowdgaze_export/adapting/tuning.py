"""Tunes the shipped network to a site's heads, while it goes on reading all others as it did."""

import numpy as np
from scipy.special import softmax

from crowdgaze.angles import CLASS_ANGLES
from crowdgaze.inference import Network
from crowdgaze_export.adapting.gradients import TunableNetwork
from crowdgaze_export.camera_faults import recolour
from crowdgaze_export.data.examples import Examples, soft_labels

_OWN, _KNOWN = 40, 24  # in a batch
_PASSES, _MOST_STEPS, _WARMING_STEPS = 60, 3000, 150
_RATE = 0.035  # of each layer's own spread of weights
_FROZEN = 3  # the first layers see only edges and colours, and would take half of the time
_LOOSENESS = 1.5
_DISGUISED = 0.7  # the share of crops that are recoloured, and of those that are patched
_HOLD = 4.0  # how firmly a known head's embedding is held where it was
_CLASSES = np.arange(len(CLASS_ANGLES))


def tune_network(embedding: bytes, own: Examples, known: Examples, effort: float = 1) -> bytes:
    """`effort` is the share of the steps to take."""
    rng, network, embed = np.random.default_rng(0), TunableNetwork(embedding, _FROZEN), Network(embedding)
    embedded = embed(known.crops)[0]
    readout, hold = _fit_readout(embedded, known), _HOLD / embedded.var(axis=0).sum()
    steps = round(effort * min(_PASSES * len(own) // _OWN, _MOST_STEPS))
    # A head that the site shows from one side only teaches the other side too.
    own, known = (Examples.concatenate(part, part.mirrored()) for part in (own, known))
    adams = {name: _Adam(weight, _RATE * weight.std()) for name, weight in network.weights.items()}
    for step in range(steps):
        batch = Examples.concatenate(
            own[rng.integers(len(own), size=_OWN)], known[rng.integers(len(known), size=_KNOWN)]
        ).jittered(step, _LOOSENESS)
        _disguise(rng, batch.crops)
        # The known heads are too few to learn from again, so the untuned network's answers are their labels.
        before, (now, gradients) = embed(batch.crops[_OWN:])[0], network(batch.crops)
        labels = np.vstack([soft_labels(batch.angles[:_OWN], _CLASSES), softmax(before @ readout, axis=1)])
        pull = (softmax(now @ readout, axis=1) - labels.astype(np.float32)) @ readout.T
        pull[_OWN:] += hold * (now[_OWN:] - before)
        for name, gradient in gradients(pull / len(batch)).items():
            adams[name].step(gradient, min((step + 1) / _WARMING_STEPS, 1 - step / steps))
    return network.to_bytes()


def _disguise(rng: np.random.Generator, crops: np.ndarray) -> None:
    """In place. A site shows few people, whom the network would otherwise learn by heart."""
    for row in np.flatnonzero(rng.random(len(crops)) < _DISGUISED):
        crops[row] = recolour(rng, crops[row])
    for row in np.flatnonzero(rng.random(_OWN) < _DISGUISED):
        (top, left), (height, width) = rng.integers(-4, 20, 2), rng.integers(6, 14, 2)
        patch = np.s_[max(top, 0) : top + height, max(left, 0) : left + width]
        crops[row][patch] = crops[rng.integers(_OWN)][patch]


def _fit_readout(embedded: np.ndarray, known: Examples) -> np.ndarray:
    """From the embedding to the classes' logits. It then stays fixed, so the embedding keeps its meaning."""
    readout = np.zeros((embedded.shape[1], len(_CLASSES)), np.float32)
    adam, labels = _Adam(readout, 0.01), soft_labels(known.angles, _CLASSES)
    for _ in range(200):
        adam.step(embedded.T @ (softmax(embedded @ readout, axis=1) - labels) / len(known), 1)
    return readout


class _Adam:
    def __init__(self, weight: np.ndarray, rate: float) -> None:
        self._weight, self._rate, self._steps = weight, float(rate), 0
        self._mean, self._square = np.zeros_like(weight), np.zeros_like(weight)

    def step(self, gradient: np.ndarray, pace: float) -> None:
        self._steps += 1
        self._mean += max(0.1, 1 / self._steps) * (gradient - self._mean)
        self._square += max(0.001, 1 / self._steps) * (gradient * gradient - self._square)
        self._weight -= pace * self._rate * self._mean / (np.sqrt(self._square) + 1e-8)
