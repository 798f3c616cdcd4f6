import logging

import pytest

from crowdgaze import config
from crowdgaze.cli import main
from tests.runtime.support import Process, demo_frames, write_video


@pytest.fixture(autouse=True)
def no_installed_service(monkeypatch, tmp_path):
    monkeypatch.setattr(config, "SYSTEM_CONFIG", tmp_path / "etc" / "crowdgaze.yaml")
    monkeypatch.delenv("CROWDGAZE_CONFIG", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def crowdgaze(capsys, caplog):
    """Runs the command in this process, and gives its status, output and messages."""

    def run(*arguments):
        caplog.clear()
        with caplog.at_level(logging.INFO):
            status = main([str(argument) for argument in arguments])
        out, errors = capsys.readouterr()
        return status, out, "".join(f"{message}\n" for message in caplog.messages) + errors

    return run


@pytest.fixture(scope="session")
def clip_bytes(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "clip.avi", demo_frames(50)).read_bytes()


@pytest.fixture
def clip(tmp_path, clip_bytes):
    """Five seconds of people walking, at ten frames a second."""
    (tmp_path / "clip.avi").write_bytes(clip_bytes)
    return tmp_path / "clip.avi"


@pytest.fixture
def start_service(tmp_path):
    started = []

    def start(*arguments, **options):
        started.append(Process(tmp_path, *map(str, arguments), **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
