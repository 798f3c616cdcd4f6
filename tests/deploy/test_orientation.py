import cv2
import numpy as np
import pytest

from crowdgaze.config import Config
from crowdgaze.direction.model import DirectionModel
from crowdgaze.doctor import camera
from crowdgaze.service.orientation import SAMPLE_SECONDS


@pytest.fixture(scope="module")
def stills():
    video, pictures = cv2.VideoCapture(str(camera.CROWD_CLIP)), []
    while (picture := video.read()[1]) is not None:
        pictures.append(picture)
    return pictures[:: round(SAMPLE_SECONDS * video.get(cv2.CAP_PROP_FPS))]


def findings(stills, config):
    return list(camera.check_orientation(config, DirectionModel.load(), camera.Sample(stills=stills)))


@pytest.mark.parametrize(
    ("turn", "words"), [(0, "upright"), (90, "on its side"), (180, "upside down"), (270, "on its side")]
)
@pytest.mark.slow
def test_a_turned_camera_is_told_with_the_setting_that_mends_it(stills, turn, words):
    (finding,) = findings([np.rot90(picture, turn // 90).copy() for picture in stills], Config())
    assert words in finding.text
    assert f"`rotate: {turn}`" in finding.fix if turn else finding.level == "ok"


@pytest.mark.slow
def test_nothing_is_said_if_nobody_moves(stills):
    assert not findings([np.rot90(stills[8], 2).copy()] * 20, Config())
