"""Holds one track for each person, through crossings and short hiding."""

import math

import numpy as np

from crowdgaze.vision import appearance
from crowdgaze.vision.detector import Detections
from crowdgaze.vision.geometry import (
    BODY_BOX,
    STRIDING_BOX,
    boxes_around,
    separation,
    within,
)
from crowdgaze.vision.track import Track

COAST_SECONDS = 0.5  # for which a missed track still claims detections
LOST_SECONDS = 8.0  # for which a new track may turn out to be an old one
LEAVING_SECONDS = 0.8  # someone lost this near the edge has left
TRIAL_SECONDS = 6.0  # for which a head may show no life before it is given up
STILL_SECONDS = 600.0  # the same, for someone known to be alive
BIRTH_CHANCE, RESIDENT_CHANCE = 0.5, 0.8
LEAST_HEALTH = 0.35
LEAST_FOREGROUND = 0.15
COLOUR_SPREAD = 0.03  # the usual unlikeness between two views of one person
MATCH_LIMIT = 9.0
REUNION_LIMIT = 8.0
MOST_TRACKS = 300


def _pairs(costs: np.ndarray, limit: float) -> dict[int, int]:
    """Pairs rows with columns, cheapest first."""
    rows, columns = np.nonzero(costs < limit)
    order = np.argsort(costs[rows, columns], kind="stable")
    pairs: dict[int, int] = {}
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    return pairs


def last_heads(tracks: list[Track]) -> np.ndarray:
    return np.array([track.head for track in tracks]).reshape(-1, 3)


class Tracker:
    def __init__(self) -> None:
        self.active: list[Track] = []
        self._lost: list[Track] = []
        self._numbers = 0

    def end_all(self) -> None:
        self.active, self._lost = [], []

    def expected(self, seconds: float, lost_too: bool) -> np.ndarray:
        """Where to look for the heads that are being followed, as rows (x, y, size)."""
        heads = [track.motion.expected(seconds)[:3] for track in self.active]
        if lost_too:
            heads += [track.head for track in self._lost if track.motion.speed < 1.5]
            heads += [
                t.motion.expected(seconds)[:3]
                for t in self._lost
                if t.motion.speed >= 1.5 and seconds - t.seen < 3
            ]
        return np.array(heads).reshape(-1, 3)

    def bodies(self) -> np.ndarray:
        standing = [track for track in self._lost if track.motion.speed < 1]
        return boxes_around(last_heads([track for track in self.active + standing if track.number]), BODY_BOX)

    def update(self, image: np.ndarray, seconds: float, found: Detections) -> None:
        height, width = image.shape[:2]
        colours = appearance.colours(image, found.heads, found.showing)
        pairs = {}
        if self.active and len(colours):
            pairs = _pairs(self._costs(seconds, found, colours, width, height), MATCH_LIMIT)
        for row, track in enumerate(self.active):
            if (column := pairs.get(row)) is None:
                track.misses += 1
            else:
                track.see(found.heads[column], float(found.chance[column]), colours[column], seconds)
        if pairs:
            # Someone who walks past a poster must not lend it life.
            passing = np.array([track.walking for track in self.active])
            heads = last_heads(self.active)
            passed_by = within(heads, boxes_around(heads[passing], STRIDING_BOX))
            for row, column in pairs.items():
                self.active[row].watch_for_life(
                    image, seconds, found.chance[column] > 0.5 and not passed_by[row].any()
                )
        self._retire(seconds, width, height)
        for track in self.active:
            if not track.number and not track.misses and track.convincing:
                self._admit(track)
        for column in sorted(set(range(len(colours))) - set(pairs.values())):
            self._begin(found, column, colours[column], seconds)

    def _costs(
        self, seconds: float, found: Detections, colours: np.ndarray, width: int, height: int
    ) -> np.ndarray:
        """Roughly, how surprising it would be if each detection (columns) were each track (rows)."""
        expected = np.array([track.motion.expected(seconds) for track in self.active])
        variance = expected[:, 3:] + 0.03
        costs = separation(expected, found.heads) ** 2 / (2 * variance) + 0.5 * np.log(variance / 0.05)
        costs += (np.log(expected[:, 2:3] / found.heads[:, 2]) / 0.2) ** 2 / 2 - np.log(found.chance)
        unlike = appearance.unlikeness(np.array([track.colours for track in self.active]), colours)
        costs += np.minimum(unlike / COLOUR_SPREAD, 6) - 1
        costs += np.array([[0 if track.number else 1.5] for track in self.active])
        # Only at the place where someone has been from the start can a head be part of the background.
        homes = np.array([(*t.origin, t.head[2]) if t.resident else (-1e6, -1e6, 1) for t in self.active])
        costs[(found.foreground < LEAST_FOREGROUND) & (separation(homes, found.heads) > 1)] = np.inf
        # Someone who is well out of the frame by now must not claim whoever comes in there.
        x, y, size, _ = expected.T
        costs[np.max([-x, x - width, -y, y - height], axis=0) > size] = np.inf
        return costs

    def _retire(self, seconds: float, width: int, height: int) -> None:
        staying = []
        for track in self.active:
            if seconds - track.alive_at > (STILL_SECONDS if track.number else TRIAL_SECONDS):
                continue
            coast = COAST_SECONDS if track.number else COAST_SECONDS / 2
            if track.health > LEAST_HEALTH and (track.misses < 2 or seconds - track.seen <= coast):
                staying.append(track)
            elif track.number:
                x, y = track.motion.expected(track.seen + LEAVING_SECONDS)[:2]
                last_x, _, size = track.head
                if (
                    0 < x < width and 0 < y < height and size < last_x < width - size
                ):  # or else they have left
                    self._lost.append(track)
        self.active = staying
        self._lost = [track for track in self._lost[-MOST_TRACKS:] if seconds - track.seen < LOST_SECONDS]

    def _begin(self, found: Detections, column: int, colours: np.ndarray, seconds: float) -> None:
        head, chance = found.heads[column], float(found.chance[column])
        resident = found.foreground[column] < 0.5
        if chance < (RESIDENT_CHANCE if found.foreground[column] < LEAST_FOREGROUND else BIRTH_CHANCE):
            return
        if len(self.active) < MOST_TRACKS:
            self.active.append(Track(head, chance, colours, seconds, resident))

    def _admit(self, track: Track) -> None:
        """Gives a convincing track its number: a lost track's, if it is that person again."""
        earlier = [old for old in self._lost + self.active if old.number and old.sure_at < track.began]
        costs = [_reunion_cost(old, track) for old in earlier]
        if costs and min(costs) < REUNION_LIMIT:
            old = earlier[costs.index(min(costs))]
            if track.lively or math.dist(old.head[:2], track.origin) < old.head[2]:
                if old in self._lost:
                    self._lost.remove(old)
                    track.number = old.number
                return
        if track.lively:
            self._numbers += 1
            track.number = self._numbers


def _reunion_cost(old: Track, new: Track) -> float:
    """People who are hidden mostly walk on, but some stop."""
    gap, size = new.began - old.sure_at, old.head[2]
    spread = 0.7 + 1.2 * gap
    walked_on = math.dist(old.motion.expected(new.began)[:2], new.origin) / size
    stopped = math.dist(old.head[:2], new.origin) / size
    swerve = math.hypot(old.motion.vx - new.motion.vx, old.motion.vy - new.motion.vy) / size
    place = min(
        (walked_on / spread) ** 2 / 2 + min((swerve / (3 + gap)) ** 2 / 2, 2.5),
        (stopped / min(spread, 3.5)) ** 2 / 2 + min(old.motion.speed / 2, 2),
    )
    # Where people go out of sight, at a door or in the distance, others come the opposite way.
    agreement = (old.motion.vx * new.motion.vx + old.motion.vy * new.motion.vy) / size**2
    if gap > COAST_SECONDS and agreement < -max(0.15, old.motion.speed * new.motion.speed / 2):
        place += 4
    # What hid someone may still cover their clothes, so after a short gap colour cannot rule them out.
    unlike = min(
        float(appearance.unlikeness(old.colours[None], new.colours[None])[0, 0]) / COLOUR_SPREAD, 3 + 2 * gap
    )
    return place + math.log(spread) + (math.log(new.head[2] / size) / 0.2) ** 2 / 2 + unlike
