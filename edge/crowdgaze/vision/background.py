"""What the scene looks like with nobody in it, and where the picture differs from that."""

from itertools import pairwise

import cv2
import numpy as np

from crowdgaze.vision.features import UNKNOWN, difference, halved
from crowdgaze.vision.geometry import painted

CELL = 8  # pixels to a cell of the map of changes
LEARN_SECONDS, IDLE_SECONDS = 0.5, 2.0  # between two lessons, with and without anything in view
# Grey levels a second by which the background moves towards the picture, by how long a cell has held still.
# A crowd keeps moving, so it is hardly learned. New light, or something put down, holds still.
RATE_BY_STILLNESS = ((0, 0.5, 2, 6), (0, 3, 6, 40))
NOISE_SECONDS = 8.0
PLAIN_CHANGE = 0.1  # of the picture's brightness
YOUTH = 40  # grey levels: a young background is full of people, so it learns this much more over its age
LONGEST_SHAKE = 5  # in the background's pixels, which are two of the picture's
_LANDMARKS, _STRIPS = 240, 4
_OUTWARDS = np.array([-0.25, -0.25, 0.25, 0.25])


def _shifted(image: np.ndarray, shift: np.ndarray) -> np.ndarray:
    (x, y), (height, width) = shift.tolist(), image.shape[:2]
    part = image[max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)]
    return cv2.copyMakeBorder(part, max(-y, 0), max(y, 0), max(-x, 0), max(x, 0), cv2.BORDER_REPLICATE)


class Background:
    """A running median at half size, which follows the camera's exposure and shake, and never learns people.

    At first nothing is known. A place becomes known once nobody is believed to be in front of it.
    """

    def __init__(self, first: np.ndarray) -> None:
        self._half = halved(first)
        self._before, self._colours = self._half, self._half.copy()
        self._cells = halved(halved(self._half)).shape[:2]
        self._unknown = np.ones(self._cells, bool)
        self._noise, self._still = np.zeros((2, *self._cells), np.float32)
        self._distance = self._noise.copy()
        self._landmarks = np.empty(0, np.int64)
        self._learned = self._surveyed = -np.inf
        self._threshold = self._age = 0.0
        self._picture: np.ndarray | None = None
        self.changed = self._unknown.copy()
        self.shake = np.zeros(2)  # how far the camera is from where the background has it, in pixels
        self.unsteadiness = 0.0  # how much of that may be left in a steadied picture

    def _in_pixels(self, cells: np.ndarray) -> np.ndarray:
        return cv2.resize(cells, self._colours.shape[1::-1], interpolation=cv2.INTER_NEAREST)

    @property
    def picture(self) -> np.ndarray:
        """As `features` wants it."""
        if self._picture is None:
            self._picture = cv2.merge([self._colours, self._in_pixels(self._unknown * np.uint8(UNKNOWN))])
        return self._picture

    def compare(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Updates `changed`. Gives the picture with its shake taken out, at full and at half size."""
        half = halved(image)
        self._follow_exposure(half)
        before, self.shake = self.shake, self._find_shake(half)
        self.unsteadiness = max(0.95 * self.unsteadiness, min(abs(self.shake - before).max() - 0.1, 1.5))
        if (shift := self.shake.round().astype(int)).any():
            image = _shifted(image, shift)
            half = halved(image)
        self._half, self._distance = half, halved(halved(difference(half, self._colours)))
        self.changed = (self._distance > 2 * self._noise + self._threshold) | self._unknown
        return image, half

    def learn(self, seconds: float, people: np.ndarray) -> None:
        """From the picture last compared. `people` are boxes whose background must not be learned."""
        elapsed = min(seconds - self._learned, IDLE_SECONDS)
        if elapsed < (LEARN_SECONDS if self.changed.any() else IDLE_SECONDS) and not self._unknown.any():
            return
        self._learned, half = seconds, self._half
        free = painted(self._cells, people / CELL + _OUTWARDS) == 0
        moved = halved(halved(difference(half, self._before))) > 2 * self._noise + self._threshold
        self._before, self._still = half, (self._still + np.float32(elapsed)) * (free & ~moved)
        self._age += elapsed
        steps = (np.interp(self._still, *RATE_BY_STILLNESS) + YOUTH / self._age) * elapsed * free
        steps[self._unknown & free] = 255
        step = cv2.cvtColor(self._in_pixels(steps.round().clip(0, 255).astype(np.uint8)), cv2.COLOR_GRAY2BGR)
        lowest, highest = cv2.subtract(self._colours, step), cv2.add(self._colours, step)
        cv2.min(cv2.max(half, lowest, lowest), highest, self._colours)
        # Capping what is learned keeps passers-by from dulling a busy spot, while leaves still do.
        quiet = np.minimum(self._distance, 1.5 * self._noise + 1.5, dtype=np.float32)
        cv2.accumulateWeighted(quiet, self._noise, elapsed / NOISE_SECONDS, free.view(np.uint8))
        self._unknown &= ~free
        self._picture = None
        if seconds - self._surveyed > NOISE_SECONDS:
            self._surveyed, self._landmarks = seconds, self._find_landmarks()

    def _follow_exposure(self, half: np.ndarray) -> None:
        spacing = max(half.shape[1] // 24, 1)
        now, before = (image[::spacing, ::spacing].reshape(-1, 3) + 2.0 for image in (half, self._colours))
        self._threshold = min(max(PLAIN_CHANGE * now.mean(), 4), 120 * PLAIN_CHANGE)
        # A crowd changes pixels every which way; light changes them together. Clipped ones say nothing.
        usable = (np.maximum(now[:, 1], before[:, 1]) < 250) & (before[:, 1] > 14)
        ratios = np.sort(np.log(now / before)[usable], axis=0)
        if (quarter := len(ratios) // 4) < 8:
            return
        widths = ratios[quarter:] - ratios[:-quarter]
        tightest = widths.argmin(axis=0), np.arange(3)
        gain, width = ratios[quarter // 2 :][tightest], widths[tightest]
        if width.max() < 0.12 and (abs(gain) > 0.015 + width).any():
            self._colours = cv2.transform(self._colours, np.diag(np.exp(gain)))
            self._picture = None

    def _find_landmarks(self) -> np.ndarray:
        """Where the green of the background's clearest corners lies in a flattened picture."""
        (height, width), margin = self._colours.shape[:2], LONGEST_SHAKE + 1
        found = [np.empty((0, 2))]
        # Strip by strip, which spreads them out and spares memory.
        for top, bottom in pairwise(np.linspace(margin, height - margin, _STRIPS + 1).astype(int)):
            strip = self._colours[top:bottom, margin:-margin, 1]
            corners = (
                cv2.goodFeaturesToTrack(strip, _LANDMARKS // _STRIPS, 0.02, width / 40)
                if strip.size
                else None
            )
            if corners is not None:
                found.append(corners[:, 0] + (margin, top))
        columns, rows = np.vstack(found).astype(np.int64).T
        return (rows * width + columns) * 3 + 1

    def _find_shake(self, half: np.ndarray) -> np.ndarray:
        """The shift at which the landmarks fit best. Those behind people fit nowhere, and do not matter."""
        known = self._colours.ravel()[self._landmarks].astype(np.int16)
        for reach in (1, LONGEST_SHAKE) if len(known) >= _LANDMARKS // 8 else ():  # most cameras are steady
            steps = np.arange(-reach, reach + 1)
            seen = half.ravel()[3 * (steps[:, None] * half.shape[1] + steps)[..., None] + self._landmarks]
            misfit = np.minimum(abs(seen - known), 40).sum(axis=2)
            row, column = divmod(int(misfit.argmin()), len(steps))
            if misfit[row, column] < 0.75 * misfit.mean() and not {row, column} & {0, 2 * reach}:
                sides = misfit[row, column - 1 : column + 2], misfit[row - 1 : row + 2, column]
                within = [(low - high) / (2 * (max(low, high) - best) + 1e-6) for low, best, high in sides]
                return 2 * (steps[[column, row]] + within)
        return self.shake
