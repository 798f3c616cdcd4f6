import re

import cv2
import numpy as np
import pytest

from crowdgaze.cli import main
from crowdgaze.config import Config
from crowdgaze.direction.model import DirectionModel
from crowdgaze.doctor import camera
from crowdgaze.heads import Frame, Heads
from crowdgaze.service import picture_checks
from crowdgaze.service.picture_checks import SAMPLE_SECONDS


@pytest.fixture(scope="module")
def stills():
    video, pictures = cv2.VideoCapture(str(camera.CROWD_CLIP)), []
    while (picture := video.read()[1]) is not None:
        pictures.append(picture)
    return pictures[:: round(SAMPLE_SECONDS * video.get(cv2.CAP_PROP_FPS))]


def findings(stills, config):
    return list(camera.check_picture(config, DirectionModel.load(), camera.Sample(stills=stills)))


@pytest.mark.parametrize(
    ("turn", "words"), [(0, "upright"), (90, "on its side"), (180, "upside down"), (270, "on its side")]
)
@pytest.mark.slow
def test_a_turned_camera_is_told_with_the_setting_that_mends_it(stills, turn, words):
    (finding,) = findings([np.rot90(picture, turn // 90).copy() for picture in stills], Config())
    assert words in finding.text
    assert f"`rotate: {turn}`" in finding.fix if turn else finding.level == "ok"


@pytest.mark.slow
def test_the_advice_adds_to_a_turn_that_is_already_set(stills):
    (finding,) = findings([np.rot90(picture, 2).copy() for picture in stills], Config(rotate=270))
    assert "`rotate: 90`" in finding.fix


@pytest.mark.slow
def test_doctor_fails_a_covered_lens(tmp_path, capsys):
    for index in range(2):
        cv2.imwrite(str(tmp_path / f"{index}.png"), np.zeros((120, 160, 3), np.uint8))
    (tmp_path / "shop.yaml").write_text("{source: ., fps: 10}")
    assert main(["doctor", "--config", "shop.yaml", "--seconds", "1"]) == 1
    assert re.search(r"FAULT picture .*lens is covered.*\n +fix: ", capsys.readouterr().out)


def test_a_running_service_has_the_last_word_on_blindness(monkeypatch, tmp_path):
    monkeypatch.setattr(picture_checks, "fetch_health", lambda _: {"blind": "frozen"})
    blindness = picture_checks.Blindness(tmp_path / "poses.db")
    blindness.see(Frame(np.zeros((120, 160, 3), np.uint8), 0, 0), Heads.empty())
    assert "is frozen" in blindness.advice(last=True)[0]


@pytest.mark.slow
def test_nothing_is_said_if_nobody_moves(stills):
    assert not findings([np.rot90(stills[8], 2).copy()] * 20, Config())
