import subprocess
import sys

import cv2
import pytest

from crowdgaze.direction.model import DirectionModel
from crowdgaze.heads import Frame
from crowdgaze.pipeline import Pipeline


@pytest.mark.slow
def test_a_short_rebuild_gives_files_that_the_pipeline_runs(shared_data, tmp_path):
    pytest.importorskip("torch")
    options = ["--work", tmp_path / "work", "--output", tmp_path, "--scale", "0.01"]
    subprocess.run([sys.executable, "-m", "crowdgaze_export.recipes", shared_data, *options], check=True)

    assert DirectionModel.load(tmp_path / "paper-model").features == "kl"
    pipeline = Pipeline(DirectionModel.load(tmp_path / "model"), detector=tmp_path / "detector")
    clip = cv2.VideoCapture(str(tmp_path / "demo.mp4"))
    assert clip.get(cv2.CAP_PROP_FRAME_COUNT) == 200
    sightings = [s for index in range(30) for s in pipeline.process(Frame(clip.read()[1], index, index / 10))]
    assert len(sightings + pipeline.flush()) == 30
