import importlib
import subprocess
import sys
from pathlib import Path

import pytest

from crowdgaze.service.control import fetch_health
from crowdgaze.sources import picamera
from harness.processes import wait_for
from tests.runtime.conftest import no_installed_service  # noqa: F401 (an automatic fixture)

FAKE_PI = Path(__file__).with_name("fake_pi")


@pytest.fixture
def fake_pi(monkeypatch, tmp_path):
    """The fake picamera2 with a Camera v2 attached, here and in child processes."""
    (tmp_path / "sensor").write_text("imx219")
    monkeypatch.setenv("FAKE_PI", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(FAKE_PI), prepend=":")
    monkeypatch.setenv("LIBCAMERA_RPI_TUNING_FILE", "")
    monkeypatch.setattr(picamera, "DEVICES", tmp_path / "dev")
    monkeypatch.syspath_prepend(FAKE_PI)
    yield importlib.import_module("picamera2")
    for name in ("picamera2", "libcamera"):
        sys.modules.pop(name, None)


@pytest.fixture
def service(fake_pi, tmp_path):
    """A real `crowdgaze run` that holds the fake camera."""
    with (tmp_path / "journal").open("w") as journal:
        process = subprocess.Popen([sys.executable, "-m", "crowdgaze", "run"], stderr=journal)
    try:
        wait_for(lambda: (fetch_health(tmp_path / "poses.db") or {}).get("frames") or process.poll())
        assert process.poll() is None, (tmp_path / "journal").read_text()
        yield process
    finally:
        process.kill()
        process.wait()
