import numpy as np
import pytest

from crowdgaze.vision.foreground import Foreground

NOBODY = np.empty((0, 4))
BOX = np.array([[200.0, 120, 240, 240]])


@pytest.fixture
def room():
    return np.random.default_rng(0).integers(90, 170, (12, 16, 3), np.uint8).repeat(40, 0).repeat(40, 1)


def with_visitor(room):
    image = room.copy()
    image[120:240, 200:240] = 30
    return image


def test_a_newcomer_is_one_blob_in_the_sources_pixels(room):
    foreground = Foreground(room)
    foreground.update(with_visitor(room), 0.1, NOBODY)
    assert foreground.blobs() == pytest.approx(BOX, abs=4)


@pytest.mark.parametrize("gain", [0.4, 0.9, 1.4, (1.2, 1, 0.8)])
def test_a_change_of_light_is_not_foreground_but_a_visitor_still_is(room, gain):
    foreground = Foreground(room)
    foreground.update((with_visitor(room) * np.array(gain)).astype(np.uint8), 0.1, NOBODY)
    assert foreground.blobs() == pytest.approx(BOX, abs=4)


@pytest.mark.parametrize(("people", "share"), [(BOX, 1), (NOBODY, 0)])
def test_what_stays_fades_into_the_background_unless_it_is_a_person(room, people, share):
    foreground = Foreground(room)
    for _ in range(120):
        foreground.update(with_visitor(room), 0.5, people)
    assert foreground.share(BOX) == pytest.approx([share])


def test_a_moved_camera_is_learned_within_seconds(room):
    foreground, moved = Foreground(room), np.roll(room, 40, axis=1)
    for _ in range(100):
        foreground.update(moved, 0.1, NOBODY)
    assert foreground.share(np.array([[0, 0, 640, 480]]))[0] < 0.02
