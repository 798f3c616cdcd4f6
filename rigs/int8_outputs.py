"""Saves what the int8 networks make of fixed inputs and, given an earlier file, fails if they differ."""

import sys

import numpy as np

from crowdgaze.direction import bundle
from crowdgaze.inference import Network
from crowdgaze.vision import detector, features, framing

MOST_ERROR = 0.01  # of an output's spread

rng = np.random.default_rng(0)
planes = rng.integers(256, size=(1, 16, 16, features.PLANES), dtype=np.uint8).repeat(4, 1).repeat(4, 2)
cells = rng.random((1, 16, 16, features.BINS), np.float32) / 2
crops = rng.integers(256, size=(8, 6, 6, 3), dtype=np.uint8).repeat(4, 1).repeat(4, 2)
windows = rng.integers(256, size=(8, 8, 6, 3), dtype=np.uint8).repeat(4, 1).repeat(4, 2)
outputs = {
    "detector": Network(detector.WEIGHTS / detector.NETWORK).run(planes, cells)[0],
    "framing": Network(detector.WEIGHTS / framing.NETWORK)(windows)[0],
    "direction": Network(bundle.SHIPPED_MODEL / bundle.EMBEDDING)(crops)[0],
}
np.savez(sys.argv[1], **outputs)
for name, expected in np.load(sys.argv[2]).items() if sys.argv[2:] else ():
    error = abs(outputs[name] - expected).mean() / expected.std()
    print(f"int8 {name}: off by {error:.2g} of its spread")
    if error > MOST_ERROR:
        sys.exit(1)
