import numpy as np
import pytest

from crowdgaze.vision.detector import Detections
from crowdgaze.vision.tracker import Tracker

SIZE = 12
RED, BLUE = (40, 40, 200), (200, 60, 40)


def numbers_given(people, seconds, fps):
    """The track numbers of people given as (colour, a function from time to x, or to None if hidden)."""
    tracker, numbers, rng = Tracker(), [set() for _ in people], np.random.default_rng(1)
    for time in np.arange(0, seconds, 1 / fps):
        image = np.full((200, 640, 3), 128, np.uint8)
        seen = [(index, x) for index, (_, path) in enumerate(people) if (x := path(time)) is not None]
        for index, x in seen:
            image[44:130, int(x - 9) : int(x + 9)] = people[index][0]
        heads = np.array([(x + rng.normal(0, 0.5), 50, SIZE) for _, x in seen]).reshape(-1, 3)
        tracker.update(
            image,
            time,
            Detections(heads, np.full(len(heads), 0.95), np.ones(len(heads)), np.ones((len(heads), 8))),
        )
        for track in tracker.active:
            if track.number and not track.misses:
                numbers[seen[abs(heads[:, 0] - track.head[0]).argmin()][0]].add(track.number)
    return numbers


@pytest.mark.parametrize("fps", [2, 5, 10, 30])
def test_two_people_keep_their_tracks_through_a_crossing(fps):
    behind = lambda t: None if abs(t - 4) < 0.3 else 560 - 60 * t  # noqa: E731
    first, second = numbers_given([(RED, lambda t: 80 + 60 * t), (BLUE, behind)], 8, fps)
    assert len(first) == len(second) == 1
    assert first != second


@pytest.mark.parametrize("fps", [2, 10, 30])
def test_someone_who_passes_behind_a_pillar_is_still_one_person(fps):
    assert numbers_given([(RED, lambda t: None if 3 < t < 5 else 50 + 60 * t)], 9, fps) == [{1}]


def test_someone_else_who_comes_out_from_the_pillar_is_another():
    people = [
        (RED, lambda t: 50 + 60 * t if t < 3 else None),
        (BLUE, lambda t: 50 + 60 * t if t > 5 else None),
    ]
    assert numbers_given(people, 9, 10) == [{1}, {2}]


def test_someone_who_enters_where_a_lookalike_just_left_is_another():
    people = [
        (RED, lambda t: 450 + 60 * t if t < 3 else None),
        (RED, lambda t: 865 - 60 * t if t > 4 else None),
    ]
    assert numbers_given(people, 8, 10) == [{1}, {2}]


def test_a_head_that_never_stirs_gets_no_track():
    assert numbers_given([(RED, lambda t: 300)], 20, 10) == [set()]
