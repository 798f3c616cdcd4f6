"""Who is a watcher, who only walks at a target, and how the camera's tilt is found."""

import dataclasses
from datetime import UTC

import numpy as np
import pytest
from msgspec.structs import replace

from crowdgaze.attention.periods import Period
from crowdgaze.attention.report import build_report
from crowdgaze.config.site import Site, Target, View
from crowdgaze.reports.document import row_values
from crowdgaze_export.render.street import Camera
from harness.history import MemoryHistory
from tests.attention.crowds import (
    HEIGHT,
    HIGH,
    LEVEL,
    NOON,
    RUN,
    SIGN,
    WIDTH,
    history,
    in_order,
    totals,
    walker,
    watched,
)

DAY = 86400
SITE = replace(SIGN, view=View(50))
ACROSS, STRAIGHT = [(0, -3, 7), (5, 3, 7)], [(0, 0.5, 12), (6, 0.3, 4.5)]


def forty(route, gaze, camera):
    rng = np.random.default_rng(0)
    people = [walker(route, gaze, n, 20 * n, camera, rng) for n in range(40)]
    result = totals(*people, site=replace(SITE, view=View(50, camera.tilt)))
    assert result["passers"] == 40
    return result


@pytest.mark.parametrize("camera", [HIGH, LEVEL])
@pytest.mark.parametrize(
    ("route", "gaze", "watchers", "head_on", "stopped"),
    [
        (ACROSS, None, 0, 0, 0),
        (ACROSS, (2, 3, 0, 0), 1, 0, 0),
        (STRAIGHT, None, 0, 1, 0),
        ([(0, 0.5, 12), (12, 0.3, 4.5)], None, 0, 1, 0),  # strolling all the way
        ([(0, 2.5, 12), (6, -0.5, 5)], (0, 6, 0, 0), 0, 1, 0),  # too nearly at it to tell
        (STRAIGHT, (0, 6, 30, 5), 0, 0, 0),
        ([(0, 0.5, 12), (4, 0.3, 7), (7, 0.3, 7), (9, 0.2, 4.5)], None, 1, 0, 1),
        ([(0, 0, 4.5), (6, 0, 12)], (2, 4, 0, 0), 0, 0, 0),  # a back that is read as a face
        ([(0, -3, 7), (2, 0, 7), (6, 0, 7), (8, 3, 7)], None, 0, 0, 0),  # stopping for something else
    ],
)
def test_a_watcher_turns_slows_or_stops(camera, route, gaze, watchers, head_on, stopped):
    result = forty(route, gaze, camera)
    for key, each in {"watchers": watchers, "head_on": head_on, "stopped": stopped}.items():
        assert result[key] == pytest.approx(40 * each, abs=3), key


@pytest.mark.parametrize(("camera", "least"), [(HIGH, 38), (LEVEL, 20)])
def test_someone_who_slows_is_a_watcher_where_that_shows_and_else_head_on(camera, least):
    """At eye level only a head's size shows that it nears."""
    result = forty([(0, 0.5, 12), (3, 0.4, 8), (6, 0.3, 6.7), (7.5, 0.2, 4.6)], None, camera)
    assert result["watchers"] >= least
    assert result["watchers"] + result["head_on"] == 40


def test_those_who_walk_straight_at_it_are_on_neither_side_of_the_share():
    people = [
        walker(ACROSS, (2, 3, 0, 0)),
        walker(ACROSS, track=2),
        walker(STRAIGHT, track=3),
        walker(STRAIGHT, track=4),
    ]
    result = totals(*people, site=SITE)
    assert (result["passers"], result["head_on"], result["conversion"]) == (4, 2, 0.5)


def pavement(camera, people, start=0.0, seed=0, depths=(4, 14)):
    """Along a window on the left, at which every other one glances."""
    rng = np.random.default_rng(seed)
    return [
        walker(
            [(0, x, depths[0]), (8, x + 0.01, depths[1])],
            (2, 4, -30, 7) if n % 2 else None,
            n,
            start + 10 * n,
            camera,
            rng,
        )
        for n, x in enumerate(rng.uniform(-1, 1, people))
    ]


def window_site():
    foot = tuple(tuple(np.divide(HIGH.project(-2, 0, z)[:2], HIGH.size)) for z in (6, 11))
    return Site(timezone=UTC, targets=(Target("window", line=foot),), view=View(50))


@pytest.mark.parametrize(("view", "later"), [("moved", DAY), ("", DAY), ("", 3600)])
def test_later_poses_never_move_the_past(view, later):
    first = history(pavement(HIGH, 20))
    steep = Camera(6, 45, 50, (WIDTH, HEIGHT))
    run = dataclasses.replace(RUN, id="later", view=view)
    poses = dataclasses.replace(in_order(pavement(steep, 60, later, depths=(3, 8))), run=run)
    span = dataclasses.replace(watched(NOON + later, NOON + later + 700, 10), run=run.id)
    both = MemoryHistory([first.held, poses], [*first.watched, span])

    alone, together = (build_report(held, window_site()) for held in (first, both))
    assert row_values(together, 0, together.hours[0]) == row_values(alone, 0, alone.hours[0])
    assert alone.total.sums(0).watchers == 10
    assert build_report(both, window_site(), Period(NOON, NOON + 3600)).views == alone.views
    if view:
        assert [each.tilt for each in together.views.values()] == pytest.approx([15, 45], abs=3)


def test_a_tilt_that_cannot_be_told_is_withheld_and_so_is_a_line_that_needs_it():
    rng = np.random.default_rng(0)
    held = history([walker(ACROSS, None, n, 10 * n, rng=rng) for n in range(50)])
    report = build_report(held, window_site())
    assert ([view.tilt for view in report.views.values()], report.total.sums(0).flags) == (
        [None],
        ["no_tilt"],
    )
    assert build_report(held, SITE).total.sums(0).flags == []
    assert build_report(held, replace(window_site(), view=View(50, 15))).total.sums(0).flags == []
