import cv2
import numpy as np
import pytest

from crowdgaze.vision.appearance import describe
from crowdgaze.vision.background import CELL, Background

NOBODY = np.empty((0, 4))
BOX = np.array([[200.0, 120, 240, 240]])
ROOM = np.random.default_rng(0).integers(90, 170, (12, 16, 3), np.uint8).repeat(40, 0).repeat(40, 1)


def with_visitor(room):
    image = room.copy()
    image[120:240, 200:240] = 30
    return image


def watched(images, people=NOBODY, first=ROOM, fps=2):
    background = Background(first)
    background.compare(first)
    background.learn(0, NOBODY)
    for index, image in enumerate(images, 1):
        background.compare(image)
        background.learn(index / fps, people)
    return background


def changed_box(background):
    left, top, width, height = cv2.boundingRect(background.changed.astype(np.uint8))
    return CELL * np.array([[left, top, left + width, top + height]])


@pytest.mark.parametrize("gain", [1, 0.4, 0.9, 1.4, (1.2, 1, 0.8)])
def test_a_change_of_light_is_no_change_but_a_visitor_is(gain):
    assert changed_box(watched([(with_visitor(ROOM) * np.array(gain)).astype(np.uint8)])) == pytest.approx(
        BOX
    )


@pytest.mark.parametrize(("people", "cells"), [(BOX, 75), (NOBODY, 0)])
def test_what_stays_fades_into_the_background_unless_it_is_a_person(people, cells):
    assert watched([with_visitor(ROOM)] * 120, people).changed.sum() == cells


def test_a_moved_camera_is_learned_within_seconds():
    assert watched([np.roll(ROOM, 40, axis=1)] * 20).changed.mean() < 0.02


def test_a_crowd_that_fills_the_picture_is_not_taken_for_new_light():
    def crowd(rng):
        people = rng.integers(0, 70, (8, 32, 3), np.uint8).repeat(60, 0).repeat(20, 1)
        return np.where((rng.random((8, 32, 1)) < 0.75).repeat(60, 0).repeat(20, 1), people, ROOM)

    rng = np.random.default_rng(1)
    background = watched([ROOM] * 60 + [crowd(rng) for _ in range(20)] + [ROOM])
    assert background.changed.mean() < 0.05


@pytest.mark.parametrize("shift", [(1, 0), (-2, 1), (3, -4), (0, 2)])
def test_a_shaken_picture_is_steadied(shift):
    room = cv2.GaussianBlur(ROOM[::4, ::4].repeat(2, 0).repeat(2, 1), (5, 5), 1)
    background = watched([room], first=room)
    steadied, _ = background.compare(np.roll(room, shift, axis=(1, 0)))
    assert background.shake == pytest.approx(shift, abs=0.45)
    assert np.array_equal(steadied[8:-8, 8:-8], room[8:-8, 8:-8])


@pytest.mark.parametrize(("opacity", "least", "most"), [(1, 0.9, 1), (0.3, 0, 0.3)])
def test_a_figure_that_the_background_shows_through_hardly_counts_as_change(opacity, least, most):
    room = cv2.resize(np.random.default_rng(2).integers(90, 200, (30, 40, 3), np.uint8), (320, 240))
    seen = cv2.convertScaleAbs(room, alpha=1 - opacity, beta=20 * opacity)
    background = np.dstack([room, np.zeros((240, 320), np.uint8)])
    _, (changed,) = describe(seen, background, np.array([[300.0, 100, 30]]), np.ones(1, bool))
    assert least <= changed <= most


def test_someone_who_was_there_from_the_start_leaves_no_ghost():
    background = Background(with_visitor(ROOM))
    for seconds, (image, people) in enumerate([(with_visitor(ROOM), BOX)] * 3 + [(ROOM, NOBODY)]):
        background.compare(image)
        background.learn(seconds, people)
        assert background.picture[90, 110, 3] == (255 if len(people) else 0)
    background.compare(ROOM)
    assert not background.changed.any()
