"""Rendered scenes with a known answer, played by avatars that no shipped weight has seen."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import numpy as np

from crowdgaze.angles import turn
from crowdgaze.direction.model import DirectionModel
from crowdgaze.heads import Heads
from crowdgaze.pipeline import Pipeline
from crowdgaze.vision.geometry import separation
from crowdgaze_export.render.avatar import avatar_files
from crowdgaze_export.render.scenes import Scene, TrueHead
from crowdgaze_export.render.script import Glance, Person
from crowdgaze_export.render.street import Camera
from crowdgaze_export.render.traffic import Car

CAMERA = Camera()
HEAD_METRES = 0.235


def cast(data: Path) -> Iterator[Path]:
    return cycle(avatar_files(data / "avatars", kept_out=True))


def crossing(
    avatar: Path, start: float, depths: tuple[float, float], speed: float, camera: Camera = CAMERA
) -> Person:
    """Walks right across the view: to the right at a positive speed."""
    first, last = (np.sign(speed) * (camera.size[0] / 2 / camera.project(0, 1, z)[2] + 0.6) for z in depths)
    seconds = np.hypot(first + last, depths[1] - depths[0]) / abs(speed)
    return Person(avatar, [(start, -first, depths[0]), (start + seconds, last, depths[1])])


def passers(
    data: Path, seed: int, camera: Camera = CAMERA, depths: tuple[float, float] = (5, 12), count: int = 8
) -> Scene:
    rng, avatars = np.random.default_rng(seed), cast(data)
    people = [
        crossing(
            next(avatars),
            0.5 + 1.3 * n,
            tuple(rng.uniform(*depths, 2)),
            (-1) ** n * rng.uniform(1, 1.5),
            camera,
        )
        for n in range(count)
    ]
    return Scene(people, max(p.route[-1][0] for p in people), camera=camera, seed=seed, wall=depths[1] + 2)


def crowd(data: Path, seconds: float = 20, count: int = 50) -> Scene:
    """`count` people mill about, all of them in view all the time."""
    rng, avatars, people = np.random.default_rng(50), cast(data), []
    for _ in range(count):
        z = rng.uniform(11, 23, 8)
        x = rng.uniform(-0.44, 0.44, 8) * z
        times = np.append(0, np.hypot(np.diff(x), np.diff(z)).cumsum()) / rng.uniform(0.7, 1.3)
        people.append(Person(next(avatars), list(zip(times, x, z, strict=True))))
    return Scene(people, seconds, camera=Camera(7, 22, 52, (768, 576)), seed=50, wall=26)


def glancers(data: Path, seed: int, glance: float = 1.5, head: float | None = None) -> Scene:
    """Each of ten walkers turns 70 degrees from their path, to either side, for `glance` seconds.

    Their heads are about `head` pixels high, or of many sizes.
    """
    depths = np.linspace(4, 30, 261)
    sizes = np.array([HEAD_METRES * CAMERA.project(0, 1.65, z)[2] for z in depths])
    near, far = depths[abs(sizes / head - 1) < 0.06][[0, -1]] if head else (5, 12)
    scene, rng = passers(data, seed, depths=(near, far), count=10), np.random.default_rng(seed)
    people = []
    for number, person in enumerate(scene.people):
        route = [(seconds + 1.2 * number, x, z) for seconds, x, z in person.route]
        start = (route[0][0] + route[-1][0]) / 2 - rng.uniform(0.3, 1.2)
        people.append(
            replace(person, route=route, glances=[Glance(start, start + glance, rng.choice([-70, 70]))])
        )
    return replace(scene, people=people, seconds=max(p.route[-1][0] for p in people))


def traffic(seed: int, depths: tuple[float, float], seconds: float, occupied: bool = False) -> list[Car]:
    """Two lanes of cars, each lane at its own speed, from a crawl to 36 km/h."""
    rng, cars = np.random.default_rng(seed), []
    for depth, side in zip(sorted(depths, reverse=True), (-1, 1), strict=True):
        speed = rng.uniform(2, 10)
        for passing in np.arange(rng.uniform(1, 3), seconds, 9 / speed):
            colour = tuple(rng.integers(20, 230, 3).tolist())
            cars.append(Car(passing, depth, side * speed, colour, occupied))
    return cars


def beside_a_road(scene: Scene, occupied: bool = False) -> Scene:
    return replace(scene, wall=20, cars=traffic(1, (13, 16), scene.seconds, occupied))


def trials(data: Path) -> dict[str, Scene]:
    """One scene for each condition that the detector is meant to cope with."""
    plain, avatars = passers(data, 1), cast(data)
    still = [(-2.2, 10.5), (0.4, 12.6), (2.6, 9)]
    standing = [
        Person(next(avatars), [(0, *place), (99, *place)], facing=130 * n) for n, place in enumerate(still)
    ]
    dummies = [replace(person, dummy=True, facing=0) for person in standing]
    reflections = [
        replace(crossing(next(avatars), 2 * n, (12.5, 12.5), (-1) ** n), opacity=0.25) for n in range(4)
    ]
    stayer = Person(next(avatars), [(0.5, -4.6, 8), (4, 0, 8), (184, 0, 8), (188, 4.6, 8)], facing=20)
    return {
        "plain": plain,
        "eye level": passers(data, 2, Camera(1.6, 3, 50), (3.5, 11)),
        "steeply from above": passers(data, 3, Camera(7, 48, 55), (3.5, 7.5)),
        "heads of 7 to 9 px": passers(data, 4, Camera(5, 12, 30, (384, 288)), (18, 23)),
        "heads a third of the frame": passers(data, 5, Camera(1.6, 0, 50), (1, 1.2), count=4),
        "1 frame a second": replace(plain, fps=1),
        "2 frames a second": replace(plain, fps=2),
        "30 frames a second": replace(passers(data, 6, count=4), fps=30),
        "grey": replace(plain, grey=True),
        "dusk": replace(plain, exposure=lambda seconds: 0.4 - seconds / 80, noise=3),
        "lights switching": replace(plain, exposure=lambda seconds: (1, 0.55, 1.25)[int(seconds / 3) % 3]),
        "mannequins": replace(
            plain, people=[*plain.people, *dummies], exposure=lambda t: 1 if t < 8 else 0.7
        ),
        "reflections": replace(plain, people=[*plain.people, *reflections]),
        "passing cars": beside_a_road(plain),
        "there from the start": Scene(standing, 20, seed=7),
        "still for three minutes": Scene([stayer], 188, fps=2, seed=8),
        "crowd of 50": crowd(data, 10),
        "crowd of 50 at 2 frames a second": replace(crowd(data, 15), fps=2),
    }


@dataclass(frozen=True)
class Match:
    seconds: float
    truth: TrueHead
    track: int
    angle: float


@dataclass(frozen=True)
class Outcome:
    matches: list[Match]
    wanted: int
    reported: int
    people: int
    tracks: int

    @property
    def f1(self) -> float:
        return 2 * len(self.matches) / (self.wanted + self.reported)

    @property
    def mean_error(self) -> float:
        return float(np.mean([abs(turn(match.truth.angle, match.angle)) for match in self.matches]))


def play(scene: Scene, model: DirectionModel | None = None) -> Outcome:
    """Scored as real video is: a pose matches a head within one head height, and hidden heads don't count."""
    pipeline, truths, sightings = Pipeline(model or DirectionModel.load(), every_frame=False), [], []
    for frame, truth in scene.film():
        truths.append(truth)
        sightings += pipeline.process(frame)
    sightings += pipeline.flush()
    matches, reported = [], sum(len(sighting.heads) for sighting in sightings)
    for truth, sighting in zip(truths, sightings, strict=True):
        for head, row in _pair(truth, sighting.heads):
            if head.visible:
                matches.append(
                    Match(sighting.seconds, head, sighting.heads.track[row], sighting.heads.angle[row])
                )
            else:
                reported -= 1
    visible = [head.person for truth in truths for head in truth if head.visible]
    tracks = {track for sighting in sightings for track in sighting.heads.track}
    return Outcome(matches, len(visible), reported, len(set(visible)), len(tracks))


def _pair(truth: list[TrueHead], heads: Heads) -> Iterator[tuple[TrueHead, int]]:
    wanted = np.array([(head.x, head.y, head.size) for head in truth]).reshape(-1, 3)
    apart = separation(wanted, np.column_stack([heads.x, heads.y, np.zeros(len(heads))]))
    while apart.size and apart.min() <= 1:
        true, row = np.unravel_index(apart.argmin(), apart.shape)
        apart[true], apart[:, row] = np.inf, np.inf
        yield truth[true], int(row)


def glances_followed(scene: Scene) -> list[bool]:
    """Followed: in most of the glance's frames, `angle` is logged and is within 35 degrees of the head.

    That is nearer to the head than to the path. A head that is hidden or missed counts against it.
    """
    right = defaultdict(list)
    for match in play(scene).matches:
        if abs(turn(match.truth.angle, match.angle)) < 35:
            right[match.truth.person].append(match.seconds)
    return [
        sum(glance.start <= seconds <= glance.end for seconds in right[number])
        > (glance.end - glance.start) * scene.fps / 2
        for number, person in enumerate(scene.people)
        for glance in person.glances
    ]
