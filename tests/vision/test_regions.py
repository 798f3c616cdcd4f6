import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from crowdgaze.vision.background import CELL
from crowdgaze.vision.features import LARGEST
from crowdgaze.vision.regions import SWEEP_SECONDS, TALLEST, WIDEST, Lookout, Region, everywhere, mosaics

NO_HEADS, NONE_SURE = np.empty((0, 3)), np.empty(0, bool)
sides = st.integers(1, WIDEST // CELL).map(lambda cells: cells * CELL)


def covered(regions, shape, level):
    mask = np.zeros(shape, bool)
    for width, height, _, left, top in (region for region in regions if region.level == level):
        mask[top << level : (top + height) << level, left << level : (left + width) << level] = True
    return mask


@given(st.lists(st.tuples(sides, sides), max_size=12))
def test_each_region_gets_a_place_of_its_own_in_a_mosaic(shapes):
    regions = [Region(width, height, 0, index, 0) for index, (width, height) in enumerate(shapes)]
    packed = list(mosaics(regions))
    assert sorted(region for mosaic in packed for region, _, _ in mosaic) == sorted(regions)
    for mosaic in packed:
        used = np.zeros((TALLEST, WIDEST), np.uint8)
        for region, x, y in mosaic:
            used[y : y + region.height, x : x + region.width] += 1
        assert (used == 1).sum() == sum(region.width * region.height for region, _, _ in mosaic)


@given(st.integers(64, 2048), st.integers(64, 2048))
def test_a_photo_is_covered_in_bounded_parts_up_to_heads_a_third_of_it(height, width):
    regions = everywhere(height, width)
    assert covered(regions, (height // CELL * CELL, width // CELL * CELL), 0).all()
    assert LARGEST << max(region.level for region in regions) >= min(height, width) // CELL * CELL / 3
    for across, down, level, left, top in regions:
        assert across <= WIDEST and down <= TALLEST
        assert left + across < width / 2**level + CELL and top + down < height / 2**level + CELL


def test_with_no_change_and_no_track_nothing_is_looked_at():
    assert Lookout((60, 80)).regions(0, np.zeros((60, 80), bool), NO_HEADS, NONE_SURE) == []


def test_a_track_is_followed_each_time_and_a_change_anywhere_is_swept_soon():
    lookout, changed = Lookout((60, 80)), np.zeros((60, 80), bool)
    head, sure = np.array([[100.0, 100, 30]]), np.array([True])
    lookout.regions(0, changed, head, sure)
    changed[35:55, 50:70] = True
    looks = [lookout.regions(at, changed, head, sure) for at in np.arange(0.2, SWEEP_SECONDS[0] + 0.2, 0.2)]
    assert all(covered(regions, (480, 640), 1)[85:180, 70:130].all() for regions in looks)
    swept = [covered(regions, (480, 640), 0)[280:440, 400:560].all() for regions in looks]
    assert sum(swept) == 1
