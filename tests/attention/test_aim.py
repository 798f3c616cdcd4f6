"""Heads are placed in metres and projected by the renderer's camera, whose code is not the report's."""

import dataclasses

import numpy as np
import pytest
from msgspec.structs import replace

from crowdgaze.attention.report import build_report
from crowdgaze.config.site import Target, View
from crowdgaze.polygons import inside
from crowdgaze_export.render.street import Camera
from tests.attention.crowds import HEIGHT, SIGN, WIDTH, history, person, totals

HIGH, LEVEL = Camera(4, 25, 80, (WIDTH, HEIGHT)), Camera(1.7, 2, 80, (WIDTH, HEIGHT))


def standing(camera, x, z, towards, track=1, stature=1.6, size_error=1):
    column, row, scale = camera.project(x, stature, z)
    angle = np.degrees(np.arctan2(towards[0], -towards[1]) - np.arctan2(-x, z)) % 360
    poses = person("L" * 10, track, x=column, y=row, size=0.246 * scale * size_error)
    return dataclasses.replace(poses, angle=np.full(10, angle))


def site_with_line(camera, *ends, tolerance=45):
    line = tuple(tuple(np.divide(camera.project(x, 0, z)[:2], camera.size)) for x, z in ends)
    target = Target("window", facing=None, line=line, tolerance=tolerance)
    return replace(SIGN, targets=(target,), view=View(camera.field_of_view, camera.tilt))


@pytest.mark.parametrize("camera", [HIGH, LEVEL])
@pytest.mark.parametrize(
    ("place", "towards", "looks"),
    [
        ((-1, 5), (-1, 0), True),
        ((1, 8), (-1, 0), True),
        ((-1, 6), (-1, 0.9), True),
        ((-1, 3), (-1, 0.8), True),  # from before its near end
        ((-1, 6), (0, 1), False),  # walking along it, each way
        ((-1, 6), (0, -1), False),
        ((-2.5, 2), (-0.1, 1), False),  # heading for its near end
        ((-1, 6), (1, 0), False),
        ((-2, 14), (-1, 0), False),  # at the neighbour's window
    ],
)
def test_a_window_along_a_pavement(camera, place, towards, looks):
    site = site_with_line(camera, (-3, 4), (-3, 9))
    assert totals(standing(camera, *place, towards), site=site)["watchers"] == looks


@pytest.mark.parametrize("ends", [[(-0.3, 9), (0.3, 9)], [(0.3, 9), (-0.3, 9)]])
def test_the_angle_to_a_near_exhibit_depends_on_the_place(ends):
    site = site_with_line(HIGH, *ends, tolerance=10)
    for x, towards, looks in [
        (-2, (2, 3), 1),
        (2, (-2, 3), 1),
        (2, (2, 3), 0),
        (-2, (0, 1), 0),
        (0, (0, 1), 1),
    ]:
        assert totals(standing(HIGH, x, 6, towards), site=site)["watchers"] == looks


def test_a_ring_of_line_is_seen_from_every_side():
    site = site_with_line(HIGH, (-0.5, 6.5), (0.5, 6.5), (0.5, 7.5), (-0.5, 7.5), (-0.5, 6.5))
    ways = [(np.sin(turn), np.cos(turn)) for turn in np.radians(range(0, 360, 30))]
    for sign, watchers in ((-1, 12), (1, 0)):
        people = [standing(HIGH, 2 * x, 7 + 2 * z, (sign * x, sign * z), n) for n, (x, z) in enumerate(ways)]
        assert totals(*people, site=site)["watchers"] == watchers


def test_an_error_in_size_does_not_put_someone_behind_the_glass():
    site = site_with_line(HIGH, (-3, 9), (3, 9))
    passers = [standing(HIGH, 0, 6, (1, 0), track) for track in (2, 3)]
    assert totals(standing(HIGH, 0, 8.7, (0, 1), size_error=0.8), *passers, site=site)["watchers"] == 1


def test_a_wide_target_allows_for_the_lens():
    wide = replace(SIGN, targets=(Target("window", wide=True, tolerance=20),), view=View(80, 25))
    square_on, at_the_lens = standing(HIGH, 4, 5, (0, -1)), standing(HIGH, 4, 5, (-4, -5))
    assert [totals(head, site=wide)["watchers"] for head in (square_on, at_the_lens)] == [1, 0]
    narrow = replace(wide, targets=(Target("sign", tolerance=20),))
    assert [totals(head, site=narrow)["watchers"] for head in (square_on, at_the_lens)] == [0, 1]


@pytest.mark.parametrize(
    "camera", [HIGH, LEVEL, Camera(7, 40, 66, (WIDTH, HEIGHT)), Camera(2.6, 12, 50, (WIDTH, HEIGHT))]
)
def test_the_tilt_is_estimated_from_the_heads(camera):
    rng = np.random.default_rng(0)
    people = [
        standing(camera, 0, rng.uniform(4, 14), (1, 0), n, rng.normal(1.6, 0.09), rng.normal(1, 0.1))
        for n in range(150)
    ]
    site = replace(site_with_line(camera, (-3, 6), (-3, 9)), view=View(camera.field_of_view))
    (view,) = build_report(history(people), site).views.values()
    assert view.tilt == pytest.approx(camera.tilt, abs=4)


def test_a_concave_zone_and_the_edges_of_the_frame():
    notched = ((0, 0), (1, 0), (1, 1), (0.5, 0.4), (0, 1))
    x, y = np.transpose([(0.5, 0.2), (0.5, 0.6), (1, 0.5), (-0.01, 0.5), (0.9, 0.8)])
    assert inside(notched, x, y).tolist() == [True, False, True, True, True]
