import numpy as np
import pytest

from crowdgaze.angles import turn
from crowdgaze.direction.decoding import best_angles
from crowdgaze.vision.hindsight import READING, Hindsight


def replay(facing, fps, chance=lambda seconds: 0.9, confirmed_at=0, keys=1):
    """The sightings of four seconds of one track, whose class at each time is given by `facing`."""
    hindsight, sightings, readings = Hindsight(best_angles), [], []
    for index in range(4 * fps):
        seconds = index / fps
        if index % keys:
            hindsight.pass_over(index, seconds)
            continue
        probabilities = np.roll([0.65, 0.15, 0.01, 0.01, 0.01, 0.01, 0.01, 0.15], facing(seconds))
        readings.append((index, 1, (50 + 20 * seconds, 50, 14), chance(seconds), np.append(probabilities, 0)))
        given, readings = (readings, []) if seconds >= confirmed_at else ([], readings)
        sightings += hindsight.add(index, seconds, np.array(given, READING))
    return sightings + hindsight.flush()


@pytest.mark.parametrize("fps", [2, 3, 10, 30])
def test_a_glance_of_one_second_shows_for_about_that_long(fps):
    sightings = replay(lambda seconds: 0 if 2 <= seconds < 3 else 2, fps)
    looking = [s.seconds for s in sightings if abs(turn(0, s.heads.angle[0])) < 30]
    assert 0.6 <= len(looking) / fps <= 1
    assert 2 <= min(looking) < max(looking) <= 3


def test_one_wild_frame_shows_in_frame_angle_alone():
    wild = replay(lambda seconds: 6 if seconds == 2 else 2, 10)[20].heads
    assert wild.frame_angle == pytest.approx([270], abs=1)
    assert wild.angle == pytest.approx([90], abs=3)


def test_a_track_is_logged_from_before_it_was_confirmed():
    assert all(len(sighting.heads) == 1 for sighting in replay(lambda seconds: 0, 10, confirmed_at=0.5))


def test_a_short_gap_is_filled_but_a_head_that_is_gone_is_not_logged():
    sightings = replay(
        lambda seconds: 0, 10, chance=lambda seconds: 0 if seconds == 1 or seconds >= 3 else 0.9
    )
    assert [sighting.index for sighting in sightings if len(sighting.heads)] == list(range(30))


def test_frames_between_key_frames_are_placed_between_them():
    sightings = replay(lambda seconds: 7 if seconds < 2 else 0, 30, keys=6)
    assert [sighting.index for sighting in sightings] == list(range(120))
    assert [s.heads.x[0] for s in sightings[:115]] == pytest.approx(50 + 20 * np.arange(115) / 30)
    angles = np.array([sighting.heads.angle[0] for sighting in sightings])
    assert abs(turn(337.5, angles)).max() <= 23
    assert ((angles >= 0) & (angles < 360)).all()
