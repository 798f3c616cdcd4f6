"""Tells, pose by pose, whether a head is in a target's zone and whether it points at the target."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from crowdgaze.angles import turn
from crowdgaze.attention.ground import Camera, estimate_tilt
from crowdgaze.attention.periods import Period
from crowdgaze.config.site import Site, Target
from crowdgaze.polygons import Point
from crowdgaze.poses import History, Poses, Run, RunState

# Someone who walks along a long window points almost at its far end, and sees nothing in it.
MOST_OBLIQUE = 55
# A head's place on the floor is good to about this share of its distance from the camera.
PLACE_SPREAD = 0.1
SAMPLE_POSES = 20_000
POSES_A_PERSON = 40
USUAL_TILT = 20


def runs_in(history: History, period: Period) -> list[Run]:
    """Those that watched in the period, and still count."""
    watching = {span.run for span in history.spans(*period.milliseconds)}
    return [run for run in history.runs() if run.id in watching and run.state != RunState.REPLACED]


def camera_of(run: Run, site: Site, tilt: float) -> Camera:
    return Camera(run.width, run.height, site.view.field_of_view, tilt)


def unmasked(poses: Poses, site: Site) -> Poses:
    for mask in site.masks:
        poses = poses[~poses.within(mask)]
    return poses


@dataclass(frozen=True)
class Survey:
    """What the heads themselves show of the scene."""

    tilt: float
    # For each stretch of a line: the side of it, 1 or -1, on which most heads are.
    fronts: dict[tuple[Point, Point], float] = field(default_factory=dict)


def survey_scene(history: History, site: Site, period: Period) -> Survey:
    """Uses the period's last poses: if the camera was ever moved, they match what was drawn best."""
    if not any(target.line or target.wide for target in site.targets):
        return Survey(USUAL_TILT)
    counted = {run.id for run in runs_in(history, period)}
    ends = (span.end_ms / 1000 for span in history.spans(*period.milliseconds) if span.run in counted)
    end = min(max(ends, default=0), period.until)
    sample: list[Poses] = []
    for hours in (1, 24, 24 * 30, np.inf):
        sample = _first_poses(history, site, Period(max(period.since, end - hours * 3600), period.until))
        if sum(map(len, sample)) >= SAMPLE_POSES / 10:
            break
    return survey_sample(sample, site)


def survey_sample(sample: list[Poses], site: Site) -> Survey:
    """`sample` holds some poses of each run."""
    tilt = site.view.tilt
    if not sample:
        return Survey(USUAL_TILT if tilt is None else tilt)
    if tilt is None:
        rows = []
        for poses in sample:
            focal_length = camera_of(poses.run, site, 0).focal_length
            rows.append(np.stack([poses.y - poses.run.height / 2, np.maximum(poses.size, 1)]) / focal_length)
        below, size = np.concatenate(rows, axis=1)
        tilt = estimate_tilt(below, size, sum(len(np.unique(poses.track)) for poses in sample))
    fronts = {}
    for stretch in (pair for target in site.targets for pair in _stretches(target)):
        votes = 0.0
        for poses in sample:
            camera = camera_of(poses.run, site, tilt)
            place = camera.place_of_head(poses.x, poses.y, poses.size)
            votes += np.sign(_Wall(stretch, camera).locate(*place)[1]).sum()
        fronts[stretch] = 1.0 if votes >= 0 else -1.0
    return Survey(tilt, fronts)


def _first_poses(history: History, site: Site, period: Period) -> list[Poses]:
    sample, wanted = [], SAMPLE_POSES
    for run in runs_in(history, period):
        batches = []
        for batch in history.poses(*period.milliseconds, run=run.id):
            batches.append(batch[:wanted])
            wanted -= len(batches[-1])
            if not wanted:
                break
        if batches and len(poses := unmasked(Poses.join(batches), site)):
            sample.append(_thinned(poses))
        if not wanted:
            break
    return sample


def _thinned(poses: Poses) -> Poses:
    """Keeps someone who stands for an hour from outweighing all who pass."""
    _, person, counts = np.unique(poses.track, return_inverse=True, return_counts=True)
    chance = np.random.default_rng(0).random(len(person))
    return poses[chance * counts[person] < POSES_A_PERSON]


def off_target(target: Target, poses: Poses, camera: Camera, survey: Survey) -> np.ndarray:
    """How far each head points off the target, as a share of what is tolerated: up to 1, it faces it."""
    if target.facing is not None and not target.wide:
        return np.abs(turn(target.facing, poses.angle)) / target.tolerance
    bearing = poses.angle + camera.bearing_to_camera(poses.x, poses.y)
    if target.facing is not None:
        return np.abs(turn(target.facing, bearing)) / target.tolerance
    x, y = camera.place_of_head(poses.x, poses.y, poses.size)
    result = np.full(len(bearing), np.inf)
    for stretch in _stretches(target):
        wall, front = _Wall(stretch, camera), survey.fronts.get(stretch, 0)
        result = np.minimum(result, wall.missed_by(x, y, bearing, target.tolerance, front))
    return result


def _stretches(target: Target) -> list[tuple[Point, Point]]:
    return [(start, end) for start, end in pairwise(target.line or ()) if start != end]


class _Wall:
    """One straight stretch of a target's line, on the floor."""

    def __init__(self, stretch: tuple[Point, Point], camera: Camera) -> None:
        pixels = np.multiply(stretch, (camera.width, camera.height))
        self.start, end = np.transpose(camera.floor_point(*pixels.T))
        self.length = max(float(np.hypot(*(end - self.start))), 1e-9)
        self.direction = (end - self.start) / self.length

    def locate(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each place is along the wall, and how far out from it, to its left."""
        (dx, dy), x, y = self.direction, x - self.start[0], y - self.start[1]
        return x * dx + y * dy, y * dx - x * dy

    def missed_by(
        self, x: np.ndarray, y: np.ndarray, bearing: np.ndarray, tolerance: float, front: float
    ) -> np.ndarray:
        dx, dy = self.direction
        along, out = self.locate(x, y)
        # Someone with their nose to the glass must not be put behind it by an error in their distance.
        doubt = PLACE_SPREAD * np.abs(y * dx - x * dy)
        side = np.where((np.abs(out) < doubt) & (front != 0), front, np.where(out < 0, -1.0, 1.0))
        out = np.maximum(np.abs(out), doubt)
        # Angles from here on are from the way straight into the wall, positive towards its end.
        gaze = 90 - np.abs(from_end := turn(np.degrees(np.arctan2(dx, -dy)), bearing))
        towards = from_end * side < 0
        first = np.degrees(np.arctan2(-along, out))
        last = np.degrees(np.arctan2(self.length - along, out))
        limit = max(MOST_OBLIQUE, tolerance)
        in_sight = (first <= limit) & (last >= -limit)
        beyond_ends = np.maximum(first - gaze, gaze - last)
        return np.where(towards & in_sight, np.maximum(beyond_ends / tolerance, np.abs(gaze) / limit), np.inf)
