"""Scripted scenes in which it is known who passed a target, who looked at it, and for how long."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np

from crowdgaze.config.site import Site, Target, View
from crowdgaze_export.render.avatar import avatar_files
from crowdgaze_export.render.scenes import Scene
from crowdgaze_export.render.script import Glance, Person, bearing
from crowdgaze_export.render.street import Camera

SECONDS = 110
Place = tuple[float, float]
# Each tenth passer does the same: most glance or walk by, and some stop, to look or not.
ROLES = ("glance", "walk", "glance", "walk", "stop", "look away", "glance", "walk", "wait", "glance")


@dataclass(frozen=True)
class Layout:
    """Places are (x, z) on the ground, in metres."""

    camera: Camera
    target: Target
    lane: Callable[[float], tuple[Place, Place]]  # from 0 to 1 across the pavement, to a walk's two ends
    display: Callable[[Place], Place]  # what someone at a place looks at
    poster: Place

    @property
    def site(self) -> Site:
        """The tilt is left for the report to estimate."""
        return Site(targets=(self.target,), view=View(self.camera.field_of_view))


def layouts(tuning: bool) -> list[Layout]:
    """The rules were tuned with other camera heights, tilts and lenses than they are measured with."""
    sign = Camera(3.0, 14, 48, (768, 576)) if tuning else Camera(3.4, 18, 52, (820, 616))
    along = Camera(3.6, 22, 55, (820, 616)) if tuning else Camera(3.0, 16, 50, (768, 576))
    window = Camera(2.6, 14, 62, (820, 616)) if tuning else Camera(2.3, 10, 66, (960, 540))
    foot = [np.divide(along.project(-2.2, 0, z)[:2], along.size) for z in (6.2, 11)]
    middle = ((0.12, 0), (0.88, 0), (0.88, 1), (0.12, 1))
    return [
        Layout(
            sign,
            Target("sign at the camera", middle, facing=0),
            lambda across: ((-6, 5.5 + 4 * across), (6, 5.5 + 4 * across)),
            lambda place: (0, 0),
            (2.5, 13.5),
        ),
        Layout(
            along,
            Target("window along a pavement", facing=None, line=tuple((x, y) for x, y in foot)),
            lambda across: ((-1.4 + 3 * across, 1.5), (-1.4 + 3 * across, 13)),
            lambda place: (-2.2, min(max(place[1], 6.7), 10.5)),
            (-4, 13.5),
        ),
        Layout(
            window,
            Target("window around the camera", middle, facing=0, wide=True),
            lambda across: ((-6, 3.5 + 3.5 * across), (6, 3.5 + 3.5 * across)),
            lambda place: (0.7 * place[0], 0),
            (-2, 13.5),
        ),
    ]


def stage(
    layout: Layout, data: Path, seed: int, tuning: bool
) -> tuple[Scene, list[list[tuple[float, float]]]]:
    """The scene, and when each of its people looks at the target. Walkers go both ways, so they cross."""
    rng = np.random.default_rng(seed)
    files = avatar_files(data / "avatars", kept_out=not tuning)
    cast = cycle(files[index] for index in rng.permutation(len(files)))
    roles, start = cycle(rng.permutation(ROLES)), 1.0
    parts = [_part(layout, next(cast), "stare", 12, rng)]
    while start < SECONDS - 18:
        parts.append(_part(layout, next(cast), next(roles), start, rng))
        start += rng.uniform(1, 5.5)
    poster = Person(next(cast), [(0, *layout.poster), (SECONDS, *layout.poster)], dummy=True)
    people, looks = zip(*parts, (poster, []), strict=True)
    return Scene(people, SECONDS, 10, layout.camera, seed), list(looks)


def _part(
    layout: Layout, avatar: Path, role: str, start: float, rng: np.random.Generator
) -> tuple[Person, list[tuple[float, float]]]:
    # The one who stares keeps a lane of their own, or others would walk through them.
    ends = layout.lane(-0.1 if role == "stare" else rng.uniform(0.12, 1))
    x, z = np.transpose(ends)
    share = rng.uniform(0.56, 0.68) if z[0] != z[1] else rng.uniform(0.42, 0.58)
    spot = (x[0] + share * (x[1] - x[0]), z[0] + share * (z[1] - z[0]))
    first, last = ends if rng.random() < 0.5 else ends[::-1]
    speed = rng.uniform(1.1, 1.5)
    arrives = start + math.dist(first, spot) / speed
    leaves = arrives + {"stare": 60, "stop": rng.uniform(3, 7), "wait": rng.uniform(3, 7)}.get(role, 0)
    halt = [(arrives, *spot), (leaves, *spot)] if leaves > arrives else []
    route = [(start, *first), *halt, (leaves + math.dist(spot, last) / speed, *last)]
    display = layout.display(spot)
    if role in ("stare", "stop"):
        facing = bearing(display[0] - spot[0], display[1] - spot[1])
        return Person(avatar, route, facing=facing), [(arrives, leaves)]
    half = rng.uniform(1, 2.5) / 2
    if role == "glance":
        look = (arrives - half, arrives + half)
        return Person(avatar, route, _following(layout, Person(avatar, route), *look)), [look]
    if role == "look away":
        opposite = (spot[0] + 5 * (spot[0] - display[0]), spot[1] + 5 * (spot[1] - display[1]))
        return Person(avatar, route, [Glance(arrives - half, arrives + half, at=opposite)]), []
    return Person(avatar, route), []


def _following(layout: Layout, person: Person, start: float, end: float) -> list[Glance]:
    """The eyes move on along a wide display, and stay on a narrow one."""
    places = [layout.display(person.place(moment)) for moment in (start, end)]
    if places[0] == places[1]:
        return [Glance(start, end, at=places[0])]
    middle = (start + end) / 2
    x, z = person.place(middle)
    towards = np.subtract(layout.display((x, z)), (x, z))
    return [Glance(start, end, at=(x + 20 * towards[0], z + 20 * towards[1]))]
