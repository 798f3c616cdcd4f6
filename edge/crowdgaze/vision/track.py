"""One person's passage, and the evidence that it is a person."""

import math

import numpy as np

from crowdgaze.vision import appearance
from crowdgaze.vision.motion import Motion

WALKED = 0.6  # head heights from where it was first seen
STIR = 0.015  # the least movement of a head, in head heights, that is a sign of life
STIR_SECONDS = 0.3  # between checks for that
STIRS = 3
EVIDENCE = 1.0  # what confirms a track: the sum of its detections' chances above DOUBT
DOUBT = 0.55
LEAST_SIZE = 6.75  # pixels: a smaller head would count as a passer, yet could never be seen to look
COLOUR_SECONDS = 1.0
HEALTH_SECONDS = 0.4


class Track:
    def __init__(
        self, head: np.ndarray, chance: float, colours: np.ndarray, seconds: float, resident: bool
    ) -> None:
        x, y, size = head.tolist()
        self.number = 0  # given when it is confirmed
        self.motion = Motion(x, y, size, seconds)
        self.head = (x, y, size)  # as last detected
        self.chance = self.health = chance  # the last detection's, and a running mean
        self.colours = colours
        self.began = self.alive_at = self.sure_at = seconds
        self.origin = (x, y)
        self.resident = resident  # part of the background at its origin
        self.walked = False
        self.sightings, self.misses = 1, 0
        self._evidence = chance - DOUBT
        self._stirs = 0
        self._portrait: tuple[float, tuple[float, float, float], np.ndarray] | None = None

    @property
    def seen(self) -> float:
        return self.motion.seconds

    @property
    def convincing(self) -> bool:
        return self.head[2] >= LEAST_SIZE and self._evidence >= EVIDENCE and self.health > DOUBT + 0.1

    @property
    def walking(self) -> bool:
        return self.walked and self.motion.speed > 1

    @property
    def lively(self) -> bool:
        """Posters and mannequins never are."""
        return self.walked or self._stirs >= STIRS

    def see(self, head: np.ndarray, chance: float, colours: np.ndarray, seconds: float) -> None:
        x, y, size = head.tolist()
        gap = seconds - self.seen
        self.motion.correct(x, y, size, seconds, trust=chance**2)
        self.head = (x, y, self.motion.size)
        self.sightings, self.misses = self.sightings + 1, 0
        self.chance = chance
        if chance > DOUBT:
            self.sure_at = seconds
        self.health += (chance - self.health) * min(gap / HEALTH_SECONDS, 0.5)
        # Frames that come close together repeat each other's mistakes.
        self._evidence += (chance - DOUBT) * min(gap / 0.1, 1)
        self.colours = self.colours + (colours - self.colours) * max(
            1 / self.sightings, min(gap / COLOUR_SECONDS, 0.3)
        )
        if math.dist(self.origin, (self.motion.x, self.motion.y)) > WALKED * size:
            self.walked = True

    def watch_for_life(self, image: np.ndarray, seconds: float, in_the_clear: bool) -> None:
        if self.walking:
            self.alive_at, self._portrait = seconds, None
        elif not in_the_clear:
            self._portrait = None
        elif self._portrait is None:
            self._portrait = (seconds, self.head, appearance.portrait(image, *self.head))
        elif seconds - self._portrait[0] >= STIR_SECONDS:
            _, place, before = self._portrait
            # A slow sway adds up against the same portrait. At least a sixth of a pixel is above noise.
            if appearance.movement(before, appearance.portrait(image, *place)) > max(STIR, 0.17 / place[2]):
                self._stirs, self.alive_at = self._stirs + 1, seconds
                self._portrait = (seconds, self.head, appearance.portrait(image, *self.head))
            else:
                self._portrait = (seconds, place, before)
