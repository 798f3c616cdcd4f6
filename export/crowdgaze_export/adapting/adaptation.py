"""Fits a model to a site's walkers, and judges it against the shipped one."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from tqdm import tqdm

from crowdgaze.angles import turn
from crowdgaze.attention.ground import Camera
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from crowdgaze_export.adapting.footage import Footage, rows_by_track
from crowdgaze_export.adapting.tuning import tune_network
from crowdgaze_export.adapting.walkers import steady_walks
from crowdgaze_export.data.examples import Examples
from crowdgaze_export.data.shipped_examples import UNSEEN_EXAMPLES, load_examples
from crowdgaze_export.training.command import shipped_embedding
from crowdgaze_export.training.fit import Settings, Trained, train
from crowdgaze_export.training.saving import make_bundle

LEAST_WALKERS, LEAST_WALKING_SECONDS = 6, 60
STRETCHES = 3
LEAST_GAIN_DEGREES = 0.5
MOST_FORGETTING_DEGREES = 3.0
# More would outweigh the shipped examples, and long footage would be refused for forgetting.
_MOST_SITE_CROPS = 1800
_LONGEST_STEP_SECONDS = 1.0
_JUDGING_EFFORT = 0.2  # a short tuning gains less, so the verdict errs on the safe side
# Many heads look away from their path, and a hinge would make each of them a support vector.
_SETTINGS = Settings("squared", 0.007, (0.2, 0.4, 0.4), 0)


class SiteExamples(Examples):
    """A site's light falls from one side, and some of its paths are busier: that is worth learning."""

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self))

    def with_mirror_images(self) -> Self:
        return self


@dataclass(frozen=True)
class Walkers:
    """Crops of steady walkers, labelled with their course and grouped by track."""

    examples: Examples
    doubtful: np.ndarray  # the head is plainly turned away from the course: not trained on
    stretch: np.ndarray  # the part of the footage in which the walker passed
    people: int
    seconds: float


@dataclass(frozen=True)
class Verdict:
    """Mean errors in degrees, on crops that the adapted model was not trained on."""

    shipped_on_site: float
    adapted_on_site: float
    shipped_elsewhere: float
    adapted_elsewhere: float

    @property
    def is_better(self) -> bool:
        return (
            self.shipped_on_site - self.adapted_on_site >= LEAST_GAIN_DEGREES
            and self.adapted_elsewhere - self.shipped_elsewhere <= MOST_FORGETTING_DEGREES
        )


def label_walkers(footage: Footage, camera: Camera) -> Walkers:
    poses, courses = footage.poses, steady_walks(footage.poses, camera)[0]
    usable = ~np.isnan(courses[footage.cropped])
    rows = footage.cropped[usable]
    tracks, counts = np.unique(poses["track"][rows], return_counts=True)
    seconds = 0.0
    for track in rows_by_track(poses):
        steps = np.diff(poses["seconds"][track]).clip(max=_LONGEST_STEP_SECONDS)
        seconds += steps[~np.isnan(courses[track[1:]])].sum()
    require_enough(len(tracks), seconds, footage.seconds)

    # Stretches hold equal shares of the walking. A walker who spans two belongs wholly to one.
    groups = np.searchsorted(tracks, poses["track"][rows])
    order = np.argsort(np.bincount(groups, poses["seconds"][rows]) / counts)
    stretch_of_track = np.empty(len(tracks), int)
    stretch_of_track[order] = (np.cumsum(counts[order]) - counts[order] / 2) * STRETCHES // len(rows)
    doubtful = (abs(turn(courses[rows], poses["angle"][rows])) > 90) & (poses["confidence"][rows] > 0.8)
    examples = Examples(footage.crops[usable], courses[rows], groups)
    return Walkers(examples, doubtful, stretch_of_track[groups], len(tracks), float(seconds))


def require_enough(walkers: int, walking_seconds: float, footage_seconds: float) -> None:
    share = min(walkers / LEAST_WALKERS, walking_seconds / LEAST_WALKING_SECONDS)
    if share >= 1:
        return
    advice = "check that the clip shows people walking, and record at least 10 minutes at a busy time"
    if share > 0:
        minutes = math.ceil(2 * footage_seconds / share / 60)
        advice = f"at this rate, record at least {max(minutes, 2)} minutes"
    raise CrowdgazeError(
        f"too little footage: its {footage_seconds:.0f} s hold {walking_seconds:.0f} s of steady walking by "
        f"{walkers} people, and adapting needs {LEAST_WALKING_SECONDS} s by {LEAST_WALKERS}; {advice}"
    )


def adapt(walkers: Walkers, shipped: DirectionModel) -> tuple[Trained, Verdict]:
    """Keeps each stretch out in turn to judge on, then fits the model that it returns on them all."""
    site, embedding, known = walkers.examples, shipped_embedding(), load_examples()
    elsewhere, known = known[:UNSEEN_EXAMPLES], known[UNSEEN_EXAMPLES:]
    known = replace(known, groups=known.groups + site.groups.max() + 1)

    def fit(allowed: np.ndarray, effort: float) -> Trained:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(allowed & ~walkers.doubtful))
        tuned = tune_network(embedding, site[rows], known, effort)
        return train(
            SiteExamples.concatenate(site[rows[:_MOST_SITE_CROPS]], known), tuned, settings=_SETTINGS
        )

    errors = np.empty(len(site))
    for stretch in tqdm(np.unique(walkers.stretch), "judging", leave=False, disable=None):
        kept_out = walkers.stretch == stretch
        errors[kept_out] = _errors(
            DirectionModel(make_bundle(fit(~kept_out, _JUDGING_EFFORT))), site[kept_out]
        )
    trained = fit(np.ones(len(site), bool), 1)
    adapted = DirectionModel(make_bundle(trained))
    figures = _errors(shipped, site), errors, _errors(shipped, elsewhere), _errors(adapted, elsewhere)
    return trained, Verdict(*(round(float(each.mean()), 2) for each in figures))


def _errors(model: DirectionModel, examples: Examples) -> np.ndarray:
    return abs(turn(model.decode(model.probabilities(examples.crops))[0], examples.angles))
