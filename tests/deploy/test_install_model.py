import os
import shutil
import signal

import pytest

from crowdgaze.cli import main
from crowdgaze.commands import install_model
from crowdgaze.direction.bundle import SHIPPED_MODEL
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from crowdgaze.service import installed

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="install-model needs root")


@pytest.fixture
def slot(tmp_path, monkeypatch):
    """An installed service, whose restarts note which model folder it would have loaded."""
    link = tmp_path / "state" / "model"
    link.parent.mkdir()
    (tmp_path / "crowdgaze.yaml").touch()
    shutil.copytree(SHIPPED_MODEL, tmp_path / "site")
    monkeypatch.setattr(install_model, "SYSTEM_MODEL", link)
    monkeypatch.setattr(install_model, "SYSTEM_CONFIG", tmp_path / "crowdgaze.yaml")
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(installed, "unit_state", lambda: {"ActiveState": "active"})
    monkeypatch.setattr(installed, "restart", lambda _: None)
    return link


def test_a_model_replaces_the_last_and_the_shipped_one_can_come_back(slot):
    assert main(["install-model", "site"]) == 0
    first = slot.resolve()
    assert main(["install-model", "site"]) == 0
    assert DirectionModel.load(slot).name == DirectionModel.load().name
    assert sorted(slot.parent.iterdir()) == [slot, slot.resolve()] and not first.exists()
    assert main(["install-model", "--shipped"]) == 0
    assert not list(slot.parent.iterdir())


@pytest.mark.parametrize("victim", ["pose.onnx", "templates.npz", "model.json"])
def test_a_damaged_model_is_refused(slot, tmp_path, capsys, victim):
    main(["install-model", "site"])
    old = slot.resolve()
    os.truncate(tmp_path / "site" / victim, 50)
    assert main(["install-model", "site"]) == 1
    assert victim in capsys.readouterr().err
    assert slot.resolve() == old and DirectionModel.load(slot)


@pytest.mark.parametrize("failure", [CrowdgazeError("the service did not start"), KeyboardInterrupt()])
def test_the_old_model_returns_if_the_service_does_not(slot, monkeypatch, capsys, failure):
    main(["install-model", "site"])
    old, started_with = slot.resolve(), []

    def restart(_):
        started_with.append(slot.resolve())
        if slot.resolve() != old:
            raise failure

    monkeypatch.setattr(installed, "restart", restart)
    assert main(["install-model", "site"]) == 1
    assert "the old model is back" in capsys.readouterr().err
    assert started_with[0] != old and started_with[1:] == [old]
    assert sorted(slot.parent.iterdir()) == [slot, old]


def test_it_refuses_when_the_config_would_ignore_the_model(slot, tmp_path, capsys):
    (tmp_path / "crowdgaze.yaml").write_text("model: /srv/other")
    assert main(["install-model", "site"]) == 1
    assert "remove its `model` line" in capsys.readouterr().err
    assert not slot.exists()
