from functools import partial

import numpy as np
import pytest

from crowdgaze.angles import turn
from crowdgaze.direction.decoding import best_angles
from crowdgaze.vision.hindsight import READING, Hindsight
from crowdgaze.vision.perspective import Perspective


def standing(seconds, size=14):
    return 50, 50, size


def walking(course):
    """At 1.3 m/s, from 8 m before a camera at eye level."""

    def head(seconds):
        x, z = 1.3 * seconds * np.sin(np.radians(course)), 8 - 1.3 * seconds * np.cos(np.radians(course))
        return 320 + 640 * x / z, 240, 640 * 0.24 / z

    return head


def replay(facing, fps, chance=lambda seconds: 0.9, confirmed_at=0, keys=1, head=standing, background=0):
    """The sightings of four seconds of one track, whose class at each time is given by `facing`."""
    hindsight, sightings, readings = Hindsight(best_angles, Perspective(640)), [], []
    for index in range(4 * fps):
        seconds = index / fps
        if index % keys:
            hindsight.pass_over(index, seconds)
            continue
        probabilities = np.roll([0.65, 0.15, 0.01, 0.01, 0.01, 0.01, 0.01, 0.15], facing(seconds))
        probabilities = np.append((1 - background) * probabilities, background)
        readings.append((index, 1, head(seconds), chance(seconds), probabilities))
        given, readings = (readings, []) if seconds >= confirmed_at else ([], readings)
        sightings += hindsight.add(index, seconds, np.array(given, READING))
    return sightings + hindsight.flush()


@pytest.mark.parametrize("head", [partial(standing, size=7), standing, walking(90)])
@pytest.mark.parametrize("fps", [2, 3, 10, 30])
def test_a_glance_of_one_second_shows_for_about_that_long(fps, head):
    sightings = replay(lambda seconds: 0 if 2 <= seconds < 3 else 2, fps, head=head)
    looking = [s.seconds for s in sightings if abs(turn(0, s.heads.angle[0])) < 30]
    assert 0.6 <= len(looking) / fps <= 1
    assert 2 <= min(looking) < max(looking) <= 3


def test_one_wild_frame_shows_in_frame_angle_alone():
    wild = replay(lambda seconds: 6 if seconds == 2 else 2, 10)[20].heads
    assert wild.frame_angle == pytest.approx([270], abs=1)
    assert wild.angle == pytest.approx([90], abs=3)


@pytest.mark.parametrize("course", [0, 90, 180, 270])
def test_a_walker_never_faces_backwards_though_each_crop_says_so(course):
    heads = replay(lambda seconds: course // 45 + 4, 4, head=walking(course))[8].heads
    assert abs(turn(course + 180, heads.frame_angle)) < 1
    assert abs(turn(course, heads.angle)) < 45
    assert heads.confidence < 0.7


@pytest.mark.parametrize("aside", [-2, -1, 0, 1, 2])
@pytest.mark.parametrize("course", [0, 180])
def test_the_walk_does_not_pull_a_head_that_a_neck_allows(course, aside):
    for sighting in replay(lambda seconds: course // 45 + aside, 4, head=walking(course)):
        assert abs(turn(course + 45 * aside, sighting.heads.angle)) < 1


def test_a_head_does_not_turn_about_and_back_within_half_a_second():
    sightings = replay(lambda seconds: 0 if 2 <= seconds < 2.5 else 4, 4)
    assert max(abs(turn(180, sighting.heads.angle[0])) for sighting in sightings) < 10


def test_what_the_model_keeps_calling_background_is_not_logged():
    assert not any(len(sighting.heads) for sighting in replay(lambda seconds: 0, 4, background=0.95))
    assert all(len(sighting.heads) for sighting in replay(lambda seconds: 0, 4, background=0.3))


def test_a_track_is_logged_from_before_it_was_confirmed():
    assert all(len(sighting.heads) == 1 for sighting in replay(lambda seconds: 0, 10, confirmed_at=0.5))


def test_a_slow_cameras_track_is_logged_from_its_first_frame_though_the_third_confirms_it():
    assert [len(each.heads) for each in replay(lambda seconds: 0, 1, confirmed_at=2)] == [1] * 4


def test_a_short_gap_is_filled_but_a_head_that_is_gone_is_not_logged():
    sightings = replay(
        lambda seconds: 0, 10, chance=lambda seconds: 0 if seconds == 1 or seconds >= 3 else 0.9
    )
    assert [sighting.index for sighting in sightings if len(sighting.heads)] == list(range(30))


def test_frames_between_key_frames_are_placed_between_them():
    sightings = replay(
        lambda seconds: 7 if seconds < 2 else 0, 30, keys=6, head=lambda t: (50 + 20 * t, 50, 14)
    )
    assert [sighting.index for sighting in sightings] == list(range(120))
    assert [s.heads.x[0] for s in sightings[:115]] == pytest.approx(50 + 20 * np.arange(115) / 30)
    angles = np.array([sighting.heads.angle[0] for sighting in sightings])
    assert abs(turn(337.5, angles)).max() <= 23
    assert ((angles >= 0) & (angles < 360)).all()
