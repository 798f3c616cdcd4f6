"""Runs the device's pipeline over a site's clips, and keeps each head's crop and path."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from crowdgaze.crops import CROP_SIZE, head_crops
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError, SourceError
from crowdgaze.heads import Frame, Sighting
from crowdgaze.pipeline import Pipeline
from crowdgaze.sources.video import VideoFile
from crowdgaze.system.console import note

# Frames closer than this show nothing new.
_LEAST_GAP_SECONDS = 0.09
MOST_CROPS = 60_000
# Positions are scaled to this width, so that one camera's clips may differ in resolution.
WIDTH = 1000

POSE = np.dtype(
    [(name, np.int64) for name in ("clip", "track", "frame")]
    + [(name, np.float32) for name in ("x", "y", "size", "angle", "confidence")]
    + [("seconds", np.float64)]
)


@dataclass(frozen=True)
class Footage:
    """Clips laid end to end: times and track numbers run on from one to the next."""

    poses: np.ndarray  # POSE, in time order
    cropped: np.ndarray  # the rows of `poses` that have a crop
    crops: np.ndarray
    seconds: float
    height: int  # of a frame that is WIDTH wide


def read_clip(path: Path) -> Iterator[Frame]:
    video = VideoFile(path)
    video.open()
    try:
        yield from tqdm(
            video.frames(), path.name, video.frame_count, unit=" frames", leave=False, disable=None
        )
    except SourceError as error:
        note(f"{error}; using what came before")
    finally:
        video.close()


def watch(
    clips: Iterable[Iterable[Frame]], model: DirectionModel, masks: Sequence[Sequence[Sequence[float]]] = ()
) -> Footage:
    poses = [np.empty(0, POSE)]
    crops: dict[int, np.ndarray] = {}
    rng, keep = np.random.default_rng(0), 1.0
    count, began, tracks, aspect = 0, 0.0, 0, 0.0
    for clip, frames in enumerate(clips):
        first_track, kept_at, seconds = tracks, -np.inf, 0.0
        for image, sighting in _sightings(frames, Pipeline(model, masks)):
            heads, seconds, (height, width) = sighting.heads, sighting.seconds, image.shape[:2]
            if aspect and abs(aspect - height / width) > 0.02:
                raise CrowdgazeError(f"clip {clip + 1} differs in shape from those before: use one camera's")
            aspect = height / width
            if seconds - kept_at < _LEAST_GAP_SECONDS or not len(heads):
                continue
            kept_at, boxes = seconds, np.column_stack([heads.x, heads.y, heads.size])
            rows = np.empty(len(heads), POSE)
            rows["clip"], rows["track"], rows["frame"] = clip, first_track + heads.track, sighting.index
            rows["x"], rows["y"], rows["size"] = boxes.T * WIDTH / width
            rows["angle"], rows["confidence"], rows["seconds"] = (
                heads.angle,
                heads.confidence,
                began + seconds,
            )
            chosen = np.flatnonzero(rng.random(len(heads)) < keep)
            crops.update({count + row: head_crops(image, boxes[row, None])[0] for row in chosen.tolist()})
            if len(crops) > MOST_CROPS:  # an even sample of footage of any length
                crops, keep = {row: crop for row, crop in crops.items() if rng.random() < 0.5}, keep / 2
            poses.append(rows)
            count, tracks = count + len(rows), max(tracks, int(rows["track"].max()))
        began += seconds
    pictures = np.array(list(crops.values()), np.uint8).reshape(-1, CROP_SIZE, CROP_SIZE, 3)
    return Footage(np.concatenate(poses), np.array(list(crops), int), pictures, began, round(aspect * WIDTH))


def rows_by_track(poses: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(poses["track"], kind="stable")
    return np.split(order, np.flatnonzero(np.diff(poses["track"][order])) + 1) if len(order) else []


def _sightings(frames: Iterable[Frame], pipeline: Pipeline) -> Iterator[tuple[np.ndarray, Sighting]]:
    """Each sighting beside its picture, which the pipeline saw a little earlier."""
    waiting: deque[np.ndarray] = deque()
    for frame in frames:
        waiting.append(frame.image)
        yield from ((waiting.popleft(), sighting) for sighting in pipeline.process(frame))
    yield from ((waiting.popleft(), sighting) for sighting in pipeline.flush())
