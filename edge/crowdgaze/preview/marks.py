"""What the page says of the heads in view: how the drawing treats each, and whether they are large enough."""

from collections import deque
from contextlib import suppress
from typing import Annotated, Any

import msgspec
import numpy as np

from crowdgaze.angles import UNSURE_BELOW
from crowdgaze.attention.facing import facing_target
from crowdgaze.attention.trust import MOST_UNREAD, SMALLEST_HEAD
from crowdgaze.config.schema import read_settings
from crowdgaze.config.site import Setup, Site
from crowdgaze.errors import CrowdgazeError
from crowdgaze.heads import Frame, Heads
from crowdgaze.poses import Poses, Run

# Of the frames that had heads, one is remembered in each interval: a minute of people in all.
SAMPLE_SECONDS, SAMPLES = 0.2, 300
FEWEST_SAMPLES, ENOUGH_SAMPLES = 10, 150  # for advice that is plain, and for a close call
# The share of small heads drifts as people come and go, so the advice changes only this far past its limit.
DRIFT = 0.15

Side = Annotated[int, msgspec.Meta(ge=1, le=2**16)]


class Seen(msgspec.Struct):
    """One frame's heads. The page hands this back while it holds a picture, to have them marked afresh."""

    width: Side
    height: Side
    heads: list[tuple[float, float, float, float, float]]  # x, y, size, angle and confidence

    @classmethod
    def of(cls, frame: Frame, heads: Heads) -> "Seen":
        rows = np.column_stack([heads.x, heads.y, heads.size, heads.angle, heads.confidence])
        return cls(frame.image.shape[1], frame.image.shape[0], rows.round(3).tolist())

    def poses(self, tracks: np.ndarray | None = None) -> Poses:
        x, y, size, angle, confidence = np.reshape(self.heads, (-1, 5)).T
        heads = Heads(np.arange(len(x)) if tracks is None else tracks, x, y, size, angle, angle, confidence)
        return Poses.of_frame(Run("preview", "", True, self.width, self.height), 0, 0, heads)


class Marker:
    def __init__(self) -> None:
        self._recent: deque[Poses] = deque(maxlen=SAMPLES)
        self._sampled_at = -np.inf
        self._too_small: bool | None = None
        self._has_settled = False

    def remember(self, frame: Frame, heads: Heads) -> None:
        if len(heads) and abs(frame.seconds - self._sampled_at) >= SAMPLE_SECONDS:
            self._sampled_at = frame.seconds
            self._recent.append(Seen.of(frame, heads).poses(heads.track))

    def marked(self, seen: Seen, draft: object) -> dict[str, Any]:
        """`draft` is the unsaved drawing, with only the selected target."""
        site = Site()
        with suppress(CrowdgazeError):  # half-drawn; saving reports what is wrong
            site = read_settings(Setup, draft).at()
        poses, recent = seen.poses(), list(self._recent)
        sample = Poses.join([*recent, poses])
        sample = sample[~sample.within_any(site.masks)]
        kinds = np.full(len(poses), "", object)
        if site.targets and len(poses):
            target = site.targets[0]
            in_zone = poses.within(target.zone) if target.zone else np.ones(len(poses), bool)
            facing = facing_target(target, poses, site, sample if target.line or target.wide else sample[:0])
            kinds[in_zone] = "passing"
            kinds[in_zone & facing & (poses.confidence >= UNSURE_BELOW)] = "looking"
        kinds[poses.within_any(site.staff)] = "staff"
        marks = [
            {"x": x, "y": y, "size": size, "angle": angle, "sure": confidence >= UNSURE_BELOW, "kind": kind}
            for (x, y, size, angle, confidence), kind, masked in zip(
                seen.heads, kinds, poses.within_any(site.masks), strict=True
            )
            if not masked
        ]
        enough = len(recent) >= FEWEST_SAMPLES and len(sample)
        return {"marks": marks, "sizes": self._sizes(sample.size) if enough else None}

    def _sizes(self, size: np.ndarray) -> dict[str, Any]:
        small = float((size < SMALLEST_HEAD).mean())
        settles = not self._has_settled and len(self._recent) >= ENOUGH_SAMPLES
        self._has_settled |= settles
        if settles or abs(small - MOST_UNREAD) > DRIFT:
            self._too_small = small > MOST_UNREAD
        median = round(float(np.median(size)))
        return {"median": median, "needed": SMALLEST_HEAD, "small": small, "too_small": self._too_small}
