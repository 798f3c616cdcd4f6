import subprocess
import sys
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest

import crowdgaze
from crowdgaze.direction.bundle import PAPER_MODEL
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from crowdgaze.heads import Frame
from crowdgaze.pipeline import Pipeline
from crowdgaze.vision.geometry import separation
from crowdgaze.vision.paper.people import locate_heads
from crowdgaze.vision.paper.pipeline import Numbering, PaperPipeline, best_placed_crops
from crowdgaze_export.adapting.footage import read_clip
from tests.export.drawn_heads import draw_head

DEMO = Path(crowdgaze.__file__).parent / "assets" / "demo.mp4"


@pytest.fixture(scope="module")
def frames():
    return list(islice(read_clip(DEMO), 60))


def places(pipeline, frames):
    sightings = [each for frame in frames for each in pipeline.process(frame)] + pipeline.flush()
    assert [each.index for each in sightings] == [frame.index for frame in frames]
    return [np.column_stack([each.heads.x, each.heads.y, each.heads.size]) for each in sightings]


@pytest.mark.slow
def test_it_finds_the_default_pipelines_heads_in_the_sources_pixels(frames):
    doubled = [Frame(cv2.resize(f.image, None, fx=2, fy=2), f.index, f.seconds) for f in frames]
    found = places(PaperPipeline(DirectionModel.load(PAPER_MODEL), slide=True), doubled)
    expected = places(Pipeline(DirectionModel.load()), frames)
    right = sum(
        (separation(ours / 2, theirs) < 1).any(axis=1).sum()
        for ours, theirs in zip(found, expected, strict=True)
    )
    assert right > 0.7 * sum(map(len, found))
    assert right > 0.4 * sum(map(len, expected))


def test_masks_hide_heads(frames):
    everything = [[[0, 0], [1, 0], [1, 1], [0, 1]]]
    assert not any(map(len, places(PaperPipeline(DirectionModel.load(PAPER_MODEL), everything), frames[:40])))


def test_a_model_with_a_network_is_refused():
    with pytest.raises(CrowdgazeError, match="--features kl"):
        PaperPipeline(DirectionModel.load())


def test_frames_smaller_than_the_hog_window_do_not_kill_the_process():
    script = """
import numpy as np
from crowdgaze.direction.bundle import PAPER_MODEL
from crowdgaze.vision.paper.pipeline import DirectionModel, Frame, PaperPipeline
pipeline = PaperPipeline(DirectionModel.load(PAPER_MODEL))
for shape in ((1, 1), (32, 32), (100, 100), (127, 3), (2, 2000)):
    for index in range(6):
        pipeline.process(Frame(np.full((*shape, 3), 255 * (index == 5), np.uint8), index, index))
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_head_is_at_the_top_of_its_component():
    foreground = np.zeros((60, 60), np.uint8)
    foreground[20:30, 26:34] = foreground[30:, 18:42] = 255
    heads = locate_heads(foreground, np.array([[27.0, 27, 10], [52, 8, 10]]))
    np.testing.assert_allclose(heads, [[30, 25, 10]])


def test_sliding_recovers_a_misplaced_box():
    head, image = draw_head(np.random.default_rng(0), 45), np.full((80, 80, 3), 130, np.uint8)
    image[28:52, 28:52] = head
    crop = best_placed_crops(image, np.array([[43.6, 36.4, 24]]), head[None])[0]
    assert abs(crop.astype(int) - head).mean() < 1


def test_numbers_follow_the_nearest_head_and_are_not_reused():
    numbering, pair = Numbering(), np.array([[10.0, 10, 8], [90, 10, 8]])
    assert numbering.numbers(pair, 0).tolist() == [1, 2]
    assert numbering.numbers(np.add(pair[::-1], (4, 0, 0)), 0.1).tolist() == [2, 1]
    assert numbering.numbers(pair, 5).tolist() == [3, 4]
