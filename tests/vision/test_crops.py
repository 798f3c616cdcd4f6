import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from crowdgaze.angles import direction_name, nearest_class, turn
from crowdgaze.crops import CROP_SIZE, head_crops, resize_crop


@given(st.floats(-720, 720), st.floats(-720, 720))
def test_a_turn_is_the_short_way_to_the_end(start, end):
    step = float(turn(start, end))
    assert abs(step) <= 180
    assert np.cos(np.radians(start + step - end)) > 1 - 1e-9


def test_directions_are_named_by_the_nearest_class():
    assert nearest_class([0, 22, 23, 337, 338, 359.9]).tolist() == [0, 0, 1, 7, 0, 0]
    assert [direction_name(angle, 0.9) for angle in (90, 270, 350)] == ["right", "left", "front"]
    assert direction_name(90, 0.4) == "unsure"


@given(st.integers(8, 150), st.integers(0, 40), st.integers(0, 40))
def test_a_head_cut_from_a_frame_matches_the_same_head_saved_as_a_file(size, left, top):
    rows, columns = np.mgrid[:200, :200]
    frame = np.dstack([rows, columns, (rows + columns) // 2]).astype(np.uint8)
    (from_frame,) = head_crops(frame, np.array([[left + size / 2, top + size / 2, size]]))
    from_file = resize_crop(frame[top : top + size, left : left + size])
    assert abs(from_frame.astype(int) - from_file).max() <= 2


@given(st.integers(6, 90), st.floats(0.6, 1))
def test_a_narrow_crop_is_not_stretched(radius, narrowing):
    frame = cv2.circle(np.zeros((400, 400, 3), np.uint8), (200, 200), radius, (255,) * 3, -1)
    half_width = max(int(2 * radius * narrowing), radius + 2)
    crop = resize_crop(frame[200 - 2 * radius : 200 + 2 * radius, 200 - half_width : 200 + half_width])
    _, _, width, height = cv2.boundingRect((crop[..., 0] > 127).view(np.uint8))
    assert abs(width - height) <= 1


def test_a_large_head_is_averaged_and_not_aliased():
    stripes = np.tile(np.array([0, 255], np.uint8)[:, None, None], (100, 200, 3))
    (crop,) = head_crops(stripes, np.array([[100.5, 100.5, 2 * CROP_SIZE]]))
    assert abs(crop.astype(int) - 127).max() <= 2
