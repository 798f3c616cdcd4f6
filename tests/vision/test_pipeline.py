import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import crowdgaze
from crowdgaze.angles import turn
from crowdgaze.direction.model import DirectionModel
from crowdgaze.heads import Frame
from crowdgaze.pipeline import Pipeline, find_heads
from crowdgaze.vision.geometry import separation

MODEL = DirectionModel.load()


def demo_images(count=55):
    capture = cv2.VideoCapture(str(Path(crowdgaze.__file__).parent / "assets" / "demo.mp4"))
    return islice(iter(lambda: capture.read()[1:], None), count)


def sightings(images, masks=(), every_frame=True):
    pipeline = Pipeline(MODEL, masks, every_frame=every_frame)
    found = [
        s for index, (image,) in enumerate(images) for s in pipeline.process(Frame(image, index, index / 10))
    ]
    return found + pipeline.flush()


def nearest(sighting, x, y):
    heads = sighting.heads
    return heads[np.hypot(heads.x - x, heads.y - y).argsort()[:1]]


@pytest.fixture(scope="module")
def plain():
    return sightings(demo_images())


def test_a_walker_is_followed_and_her_glance_is_seen(plain):
    walking, glancing = nearest(plain[20], 110, 192), nearest(plain[36], 300, 192)
    assert walking.track == glancing.track
    assert abs(turn(90, walking.angle)) < 40
    assert abs(turn(0, glancing.angle)) < 20


def test_a_scene_an_eighth_as_bright_shows_the_same_heads(plain):
    dim = sightings(((image // 8,) for (image,) in demo_images()), every_frame=False)
    assert sum(len(s.heads) for s in dim) == pytest.approx(sum(len(s.heads) for s in plain), rel=0.1)


def test_the_demo_clip_is_read_accurately():
    truth = np.genfromtxt(Path(__file__).with_name("demo_truth.csv"), delimiter=",", skip_header=1)
    found, errors, pairs, reported = sightings(demo_images(200), every_frame=False), [], set(), 0
    for frame in range(0, 200, 5):
        heads, true = found[frame].heads, truth[truth[:, 0] == frame]
        reported += len(heads)
        apart = separation(true[:, 2:5], np.column_stack([heads.x, heads.y, heads.size]))
        for row, column in zip(*np.nonzero(apart < 0.5), strict=True):
            reported -= not true[row, 6]
            if true[row, 6]:
                errors.append(abs(turn(true[row, 5], heads.angle[column])))
                pairs.add((true[row, 1], heads.track[column]))
    assert 2 * len(errors) / (reported + truth[:, 6].sum()) > 0.96
    assert np.mean(errors) < 15
    assert len(pairs) == len({track for _, track in pairs}) == 7


def test_every_frame_changes_only_how_often_a_head_is_read(plain):
    def without_frame_angle(found):
        return repr([replace(s.heads, frame_angle=s.heads.angle) for s in found])

    sparing = sightings(demo_images(), every_frame=False)
    assert without_frame_angle(sparing) == without_frame_angle(plain)
    assert np.array_equal(sparing[36].heads.frame_angle, sparing[37].heads.frame_angle)
    assert not np.array_equal(plain[36].heads.frame_angle, plain[37].heads.frame_angle)


def test_a_photo_shows_the_heads_that_the_video_does(plain):
    *_, (image,) = demo_images(37)
    heads, wanted = find_heads(image, MODEL), plain[36].heads
    assert np.sort(heads.x) == pytest.approx(np.sort(wanted.x), abs=3)
    assert abs(turn(heads.angle[heads.x.argsort()], wanted.frame_angle[wanted.x.argsort()])).max() < 30


@pytest.mark.parametrize("shake", [0, 1, 3])
def test_a_picture_of_people_gets_no_track_even_if_the_camera_shakes(shake):
    *_, (poster,) = demo_images(120)
    assert len(find_heads(poster, MODEL)) >= 3
    moves = ([[1, 0, shake * np.sin(1.7 * n)], [0, 1, shake * np.cos(2.3 * n)]] for n in range(100))
    shaken = ([cv2.warpAffine(poster, np.array(move), None, borderMode=cv2.BORDER_REFLECT)] for move in moves)
    assert not any(len(sighting.heads) for sighting in sightings(shaken))


def test_the_same_frames_give_the_same_poses(plain):
    assert repr(sightings(demo_images())) == repr(plain)


def test_positions_in_a_4k_frame_are_in_its_own_pixels(plain):
    large = sightings([cv2.resize(image, None, fx=4.5, fy=4.5)] for (image,) in demo_images(45))
    wanted = nearest(plain[36], 300, 192)
    found = nearest(large[36], 300 * 4.5, 192 * 4.5)
    assert np.ravel([found.x, found.y, found.size]) / 4.5 == pytest.approx(
        np.ravel([wanted.x, wanted.y, wanted.size]), abs=3
    )


def test_no_head_is_reported_inside_a_mask(plain):
    masked = sightings(demo_images(), masks=[[(0, 0), (0.5, 0), (0.5, 1), (0, 1)]])
    assert any((sighting.heads.x < 320).any() for sighting in plain)
    assert np.concatenate([sighting.heads.x for sighting in masked]).min() > 320


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(1, 200), st.integers(1, 200)), min_size=1, max_size=3))
def test_every_frame_comes_back_once_whatever_its_size(shapes):
    rng = np.random.default_rng(0)
    images = [[rng.integers(0, 256, (*shape, 3), np.uint8)] for shape in shapes for _ in range(8)]
    assert [sighting.index for sighting in sightings(images)] == list(range(len(images)))


def test_frames_keep_their_own_numbers_and_times_however_odd(plain):
    pipeline = Pipeline(MODEL)
    frames = [Frame(image, n % 7, n // 2 / 5) for n, (image,) in enumerate(demo_images())]
    found = [sighting for frame in frames for sighting in pipeline.process(frame)] + pipeline.flush()
    assert [(s.index, s.seconds) for s in found] == [(frame.index, frame.seconds) for frame in frames]
    assert found[36].heads.x == pytest.approx(plain[36].heads.x, abs=12)


def test_hog_on_regions_smaller_than_its_window_does_not_kill_the_process():
    script = """
import numpy as np
from crowdgaze.vision.detector import WEIGHTS
from crowdgaze.vision.hog import HogModel
model, image = HogModel.load(WEIGHTS / "hog.npy"), np.zeros((60, 60, 3), np.uint8)
print(sum(
    len(model.search(image, 8, -99, (corner, corner, corner + width, corner + height)))
    for corner in (-10, 0, 50) for width in range(25) for height in range(25)
))
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"3"]


def test_a_picture_may_be_overwritten_once_it_is_processed(plain):
    def in_one_array():
        array = np.empty_like(next(demo_images())[0])
        for (image,) in demo_images():
            array[:] = image
            yield [array]

    assert repr(sightings(in_one_array())) == repr(plain)
