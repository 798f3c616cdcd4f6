"""Trains the linear HOG model of a head and shoulders that the paper's presets use."""

import cv2
import numpy as np
from sklearn.svm import LinearSVC

from crowdgaze.crops import cut
from crowdgaze.vision import hog
from crowdgaze.vision.geometry import separation
from crowdgaze_export.camera_faults import recolour, spoil
from crowdgaze_export.recipes.crowds import Crowds
from crowdgaze_export.recipes.scenery import SIDE

_ROUNDS, _MISTAKES = 4, 10


def train_hog(crowds: Crowds, scenes: int, seed: int) -> np.ndarray:
    """Each round adds the last one's mistakes. The weights end with the bias."""
    rng, descriptor = np.random.default_rng(seed), hog.hog_descriptor()
    features, verdicts = [], []
    weights = rng.normal(0, 0.01, descriptor.getDescriptorSize() + 1).astype(np.float32)
    for _ in range(_ROUNDS):
        model = hog.HogModel(weights)
        for _ in range(scenes):
            crowd = crowds.draw(rng)
            image, (x, y, size, shows) = spoil(rng, recolour(rng, crowd.image)), crowd.heads.T
            plain = (shows > 0.7) & (size > 7) & (np.minimum(x, y) > size) & (np.maximum(x, y) < SIDE - size)
            heads = crowd.heads[plain, :3]
            heads += heads[:, 2:] * rng.normal(0, 0.1, heads.shape)
            guesses = model.search(image, rng.uniform(hog.HEAD, 16), -0.9)[:_MISTAKES, :3]
            certain = crowd.certainty[guesses[:, 1].astype(int), guesses[:, 0].astype(int)] > 0
            wrong = guesses[certain & (separation(guesses, crowd.heads) > 0.8).all(axis=1)]
            verdicts += [1] * len(heads) + [0] * len(wrong)
            for x, y, size in np.vstack([heads, wrong]).tolist():
                step, side = size / hog.HEAD, hog.WINDOW + 2  # with a pixel around it for the gradient
                window = cut(image, x, y + (hog.WINDOW / 2 - hog.HEAD_Y) * step, step, side, side)
                grey = cv2.cvtColor(window, cv2.COLOR_BGR2GRAY)
                features.append(np.ravel(descriptor.compute(grey, locations=[(1, 1)])))
        svm = LinearSVC(C=0.01, dual=True, tol=0.05, random_state=seed).fit(np.array(features), verdicts)
        weights = np.append(svm.coef_, svm.intercept_).astype(np.float32)
    return weights
