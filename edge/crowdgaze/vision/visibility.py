"""Tells a camera that cannot see from one that sees nobody."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from crowdgaze.vision.features import halved

SAMPLE_SECONDS = 0.5
SIZE, CELLS = (96, 72), (12, 9)
REASONS = {
    "dark": "the picture is too dark to use, or the lens is covered",
    "covered": "the lens is covered, or far out of focus",
    "dazzled": "the lens is blinded by light",
    "frozen": "the picture is frozen",
}

# In grey levels. With its bright parts below DARKEST, the detector finds under half of a street's heads.
DARKEST, DIM, BRIGHT, CLIPPED = 13, 40, 200, 245
# Of the picture's brightness. The plainest of 125 photos of places has twice as much.
LEAST_DETAIL = 0.008
LEAST_SHARPNESS = 0.38  # fine detail over coarse
GRAIN, EVEN = 3.0, 1.6  # detail that is this faint and this even is only noise
OBSCURED_SECONDS = 3.0  # a coat that brushes past, or exposure that follows the lights, takes less

# A sensor's noise changes most pixels within a second. An encoder lets some of that through, or in a quiet
# scene only at its key frames, when it also changes a frozen picture once.
MOVEMENT = 8  # grey levels
MOST_PIXELS, SOME_PIXELS = 0.25, 0.025
SUDDEN_SECONDS, QUIET_SECONDS = 6.0, 30.0  # to be sure of a freeze: with other signs of it, and without


class Thumbnail:
    """A frame, too small to show anyone, and its edges. It is never stored."""

    def __init__(self, image: np.ndarray) -> None:
        self.pixels = cv2.resize(image, SIZE, interpolation=cv2.INTER_NEAREST)[:, :, 1]
        while image.shape[1] >= 2.5 * SIZE[0] and image.shape[0] >= 2:
            image = halved(image)
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32)
        self.grey = cv2.resize(grey, SIZE, interpolation=cv2.INTER_AREA)
        self._smooth = cv2.GaussianBlur(self.grey, (5, 5), 0.8)
        self.edges = self._smooth - cv2.GaussianBlur(self.grey, (11, 11), 2)

    def obscured(self) -> str:
        """Why nobody could be seen in it, as a key of REASONS, or ""."""
        dull, bright = np.sort(self.grey[::3, ::3], axis=None)[[153, 691]].tolist()  # at 20% and 90%
        if bright < DARKEST:
            return "dark"
        # Going by the 80th percentile overlooks a clock that the camera draws on the picture.
        faint, detail = _strengths(self.edges)
        blank = detail < LEAST_DETAIL * bright or detail < min(GRAIN, EVEN * faint)
        if blank or dull > CLIPPED or _strengths(self.grey - self._smooth)[1] < LEAST_SHARPNESS * detail:
            return "dark" if bright < DIM else "dazzled" if dull > BRIGHT else "covered"
        return ""


def _strengths(edges: np.ndarray) -> list[float]:
    """Among the picture's cells, at the 25th and 80th percentiles."""
    cells = np.sort(cv2.resize(edges * edges, CELLS, interpolation=cv2.INTER_AREA), axis=None)
    return np.sqrt(cells[[27, 86]]).tolist()


@dataclass
class Episode:
    """A stretch of frames with one verdict, which is known only once it has ended or lasted long enough."""

    reason: str = ""
    began: float = 0.0
    proof_seconds: float = 0.0
    verdict: str | None = ""  # why it is blind; "" if it is not; None while that is open


class Visibility:
    """Give `see` a thumbnail about every SAMPLE_SECONDS. `episode` is the one that the newest belongs to."""

    def __init__(self) -> None:
        self.episode = Episode()
        self._recent: deque[Thumbnail] = deque(maxlen=2)
        self._changed: deque[float] = deque(maxlen=5)  # the share of pixels, over a second
        self._still: Thumbnail | None = None  # the picture that may have frozen
        self._has_seen = self._has_lived = False
        self._key_frames_allowed, self._lively_at = 0, -np.inf

    @property
    def blind(self) -> str:
        return self.episode.verdict or ""

    @property
    def is_starting(self) -> bool:
        """It has seen nothing yet, but it is too early to call it blind."""
        return not (self._has_seen or self.blind)

    def see(self, thumbnail: Thumbnail, seconds: float, people: bool = False) -> None:
        """`people`: whether anyone is being followed, which settles that the picture can be used."""
        obscured, episode = "" if people else thumbnail.obscured(), self.episode
        reason = obscured or ("" if self._shows_life(thumbnail) else "frozen")
        if obscured and episode.reason not in ("", "frozen"):
            reason = episode.reason  # a hand on the lens lets in more light or less
        if reason != episode.reason:
            episode.verdict = episode.verdict or ""
            sudden = seconds - self._lively_at < SUDDEN_SECONDS or not self._has_lived
            proof = OBSCURED_SECONDS if obscured else SUDDEN_SECONDS if sudden else QUIET_SECONDS
            self.episode = Episode(reason, seconds, proof, None if reason else "")
            self._still, self._key_frames_allowed = thumbnail, int(sudden)
        lasted = seconds - self.episode.began
        # Nobody stands quite still.
        if self.episode.verdict is None and lasted >= (
            SUDDEN_SECONDS if people else self.episode.proof_seconds
        ):
            self.episode.verdict = self.episode.reason
            self._key_frames_allowed = max(self._key_frames_allowed, people)
        if min(self._changed, default=0) > MOST_PIXELS / 2:
            self._lively_at = seconds
        self._has_seen |= not obscured

    def settle(self) -> None:
        """The frames have stopped, so an open verdict is due. A camera that has never seen is blind."""
        if self.episode.verdict is None:
            self.episode.verdict = "" if self._has_seen else self.episode.reason
            self.episode = self.episode if self.episode.verdict else Episode()

    def _shows_life(self, now: Thumbnail) -> bool:
        before = self._recent[0] if self._recent else None
        self._recent.append(now)
        if before is None:
            return False
        frozen = self.episode.reason == "frozen"
        earlier = self._changed[-1] if self._changed else 0
        self._changed.append(np.count_nonzero(now.pixels != before.pixels) / now.pixels.size)
        compared = self._still if frozen and self._still else before  # so that a slow sway adds up
        moved = cv2.norm(now.grey, compared.grey, cv2.NORM_INF) > MOVEMENT
        noisy = len(self._changed) == self._changed.maxlen and min(self._changed) > SOME_PIXELS
        renewed = self._changed[-1] > MOST_PIXELS
        if frozen and renewed:
            self._key_frames_allowed -= earlier <= MOST_PIXELS
            renewed = self._key_frames_allowed < 0 or min(list(self._changed)[-3:]) > MOST_PIXELS
        self._has_lived |= moved or noisy or renewed
        return moved or noisy or renewed
