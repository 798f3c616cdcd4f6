import os
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowdgaze.config import camera as camera_settings
from crowdgaze.config import parse_config
from crowdgaze.errors import CrowdgazeError, SourceError
from crowdgaze.log.reader import LogReader
from crowdgaze.sources import make_source, picamera
from crowdgaze.sources.picamera import picture_size
from harness.processes import wait_for


def camera(config=""):
    return closing(make_source("picamera", parse_config(config.encode())))


def configured(fake_pi, config=""):
    with camera(config) as source:
        source.open()
        image = source.read()
    return fake_pi.opened[-1], image


# raspberrypi/picamera2#558
@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(
    ("sensor", "mode", "view"),
    [
        ("imx219", (1640, 1232), (3280, 2464)),
        ("imx708", (2304, 1296), (4608, 2592)),
        ("imx477", (2028, 1520), (4056, 3040)),
    ],
)
@pytest.mark.slow
def test_a_small_picture_keeps_the_full_view(fake_pi, tmp_path, sensor, mode, view, known):
    (tmp_path / "sensor").write_text(sensor if known else f"clone-of-{sensor}")
    device, image = configured(fake_pi, "camera: {width: 640}")
    assert device.camera_config["sensor"]["output_size"] == mode
    assert device.crop == (0, 0, *view)
    assert image.shape[1] == 640
    assert image.shape[0] == pytest.approx(640 * view[1] / view[0], abs=1)
    assert device.probed != known


def test_a_picture_wider_than_the_binned_mode_gets_the_whole_sensor(fake_pi):
    device, image = configured(fake_pi, "camera: {width: 1920}")
    assert (device.camera_config["sensor"]["output_size"], image.shape[1]) == ((3280, 2464), 1920)


@given(st.integers(160, 1920), st.integers(640, 5000), st.floats(0.5, 1))
def test_pictures_have_even_sides_and_the_sensors_shape(wanted, sensor_width, shape):
    sensor = sensor_width, round(sensor_width * shape)
    width, height = picture_size(wanted, sensor)
    assert width % 2 == height % 2 == 0
    assert 0 <= min(wanted, sensor_width) - width <= 1
    assert abs(height - width * sensor[1] / sensor[0]) <= 1


@pytest.mark.parametrize("sensor", ["imx219", "imx708", "imx708_wide_noir", "imx477"])
def test_default_buffers_suit_a_pi_zero(fake_pi, tmp_path, sensor):
    (tmp_path / "sensor").write_text(sensor)
    device, image = configured(fake_pi)
    assert device.camera_config["raw"] is None
    assert image.nbytes * device.camera_config["buffer_count"] < 7 * 2**20


def test_focus_is_fixed_where_the_lens_moves(fake_pi, tmp_path):
    assert "AfMode" not in configured(fake_pi, "camera: {focus: 2}")[0].camera_config["controls"]
    (tmp_path / "sensor").write_text("imx708")
    controls = configured(fake_pi, "camera: {focus: 2}")[0].camera_config["controls"]
    assert (controls["AfMode"], controls["LensPosition"]) == (0, 0.5)


@pytest.mark.parametrize(
    ("config", "period"),
    [
        ("timezone: Europe/London", 10000),
        ("timezone: America/Chicago", 8333),
        ("timezone: America/Santiago", 10000),
        ("{timezone: Asia/Tokyo, camera: {mains: 60}}", 8333),
        ("camera: {mains: off}", None),
    ],
)
@pytest.mark.slow
def test_exposure_follows_the_mains(fake_pi, config, period):
    assert configured(fake_pi, config)[0].camera_config["controls"].get("AeFlickerPeriod") == period


def test_noir_tuning_and_an_upside_down_mount(fake_pi):
    device, _ = configured(fake_pi, "camera: {profile: V2-NoIR, upside_down: true}")
    assert device.tuning.endswith("/vc4/imx219_noir.json")
    assert device.camera_config["transform"] == {"hflip": True, "vflip": True}


def test_frames_are_skipped_until_exposure_settles_and_buffers_are_returned(fake_pi, monkeypatch):
    monkeypatch.setattr(picamera, "SETTLE_SECONDS", 60)
    device, _ = configured(fake_pi)
    assert (device.frames, device.held) == (4, 0)


@pytest.mark.parametrize("fps", [1, 2])
def test_a_slow_camera_is_given_time_for_its_startup_frames(fake_pi, fps):
    assert configured(fake_pi, f"camera: {{fps: {fps}}}")[1].shape == (616, 820, 3)


@pytest.mark.parametrize(
    ("settings", "longest"), [("mains: 50", 20000), ("mains: 60", 16667), ("longest_exposure: 8", 8000)]
)
def test_exposure_is_capped_in_dim_light_and_free_in_bright(fake_pi, tmp_path, settings, longest):
    with camera(f"camera: {{fps: 30, {settings}}}") as source:
        (tmp_path / "light").write_text("400000")
        source.open()
        source.read()
        assert fake_pi.opened[-1].exposure == longest
        for needed, exposure in ((1000, 1000), (300000, longest)):
            (tmp_path / "light").write_text(str(needed))
            source.read(), source.read()
            assert fake_pi.opened[-1].exposure == exposure


def test_a_camera_that_appears_late_asks_for_a_new_process(fake_pi, tmp_path):
    (tmp_path / "sensor").unlink()
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev" / "video0").touch()
    with camera() as source:
        with pytest.raises(SourceError, match="no Pi camera"):
            source.open()
        (tmp_path / "dev" / "media2").touch()
        with pytest.raises(CrowdgazeError, match="media2 appeared late") as raised:
            source.open()
    assert raised.type is CrowdgazeError  # which the service does not retry


@pytest.mark.slow
def test_picamera2_loads_av_only_if_its_encoders_are_used(fake_pi):
    program = """import sys
from crowdgaze.config import Config
from crowdgaze.sources import make_source
make_source("picamera", Config()).open()
assert "av" not in sys.modules
assert sys.modules["picamera2"].encoders.av.open is sys.modules["av"].open"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_missing_camera_is_named(fake_pi, tmp_path):
    with pytest.raises(SourceError, match=r"camera\.number is 1"):
        configured(fake_pi, "camera: {number: 1}")
    (tmp_path / "sensor").unlink()
    with pytest.raises(SourceError, match=r"no Pi camera.*ribbon cable"):
        configured(fake_pi)
    assert not fake_pi.opened


def test_waiting_for_a_busy_camera_does_not_pile_up_failed_objects(fake_pi, tmp_path):
    (tmp_path / "busy").touch()
    with camera() as source:
        for _ in range(5):
            with pytest.raises(SourceError, match="another program"):
                source.open()
        assert len(fake_pi.opened) == 1
        (tmp_path / "busy").unlink()
        source.open()
        assert source.read().shape == (616, 820, 3)


# libcamera-org/libcamera#6
def test_a_closed_dma_heap_is_named_with_the_fix(fake_pi, tmp_path, monkeypatch):
    heap = tmp_path / "dev" / "dma_heap" / "linux,cma"
    heap.parent.mkdir(parents=True)
    heap.touch(mode=0o400)
    monkeypatch.setattr(picamera, "DEVICES", heap.parent.parent.relative_to(tmp_path))
    tmp_path.chmod(0o755)
    user = os.geteuid()
    with camera() as source, pytest.raises(SourceError, match=r"dma_heap/linux,cma.*usermod -aG video"):
        os.seteuid(user or 65534)  # root may open anything
        try:
            source.open()
        finally:
            os.seteuid(user)


# raspberrypi/picamera2#1088
def test_a_second_numpy_is_named(tmp_path, monkeypatch):
    (tmp_path / "picamera2.py").write_text("raise ValueError('numpy.dtype size changed, may indicate...')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CrowdgazeError, match=r"needs apt's numpy.*pip uninstall numpy"):
        camera()


def test_without_picamera2_a_command_ends_but_the_service_waits(monkeypatch):
    monkeypatch.setitem(sys.modules, "picamera2", None)
    with pytest.raises(CrowdgazeError, match=r"install\.sh"):
        camera()
    monkeypatch.setenv("NOTIFY_SOCKET", "/run/notify")
    with camera() as source, pytest.raises(SourceError, match=r"install\.sh"):
        source.open()


def test_the_service_restarts_when_reopening_does_not_help(fake_pi, tmp_path, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", "/run/notify")
    monkeypatch.setattr(picamera, "STALL_SECONDS", 0.01)
    with camera() as source:
        source.open()
        source.close()
        monkeypatch.setattr(picamera, "STARTUP_FRAMES", 0)
        (tmp_path / "stall").touch()
        for _ in range(picamera.MOST_STALLS):
            with pytest.raises(SourceError, match="gave no frame"):
                source.open()
        with pytest.raises(CrowdgazeError, match="restarting") as raised:
            source.open()
    assert raised.type is CrowdgazeError


# raspberrypi/picamera2#1004
@pytest.mark.slow
def test_the_service_reopens_a_camera_whose_capture_never_returns(service, tmp_path):
    def poses():
        with LogReader(tmp_path / "poses.db") as log:
            return log.last_seq()

    def said(words):
        return words in (tmp_path / "journal").read_text()

    wait_for(poses)
    (tmp_path / "stall").touch()
    wait_for(lambda: said("gave no frame"))
    before = poses()
    (tmp_path / "stall").unlink()
    wait_for(lambda: said("is giving frames") and poses() > before + 5)
    service.terminate()
    assert service.wait(60) == 0


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("{profile: module-3}", "did you mean 'module3'"),
        ("{mains: 55}", r"camera\.mains"),
        ("{widht: 800}", "did you mean 'width'"),
        ("{focus: 0}", r"camera\.focus must be from"),
        ("{number: 0.5}", "whole number"),
    ],
)
def test_bad_settings_are_refused(section, message):
    with pytest.raises(CrowdgazeError, match=message):
        parse_config(f"camera: {section}".encode())


def test_the_attached_camera_is_known_without_opening_it(tmp_path, monkeypatch):
    monkeypatch.setattr(camera_settings, "SUBDEVICES", tmp_path)
    assert camera_settings.attached_profile() is None
    for number, name in enumerate(["dw9807 10-000c", "imx708_wide"]):
        (tmp_path / f"v4l-subdev{number}").mkdir()
        (tmp_path / f"v4l-subdev{number}" / "name").write_text(f"{name}\n")
    assert camera_settings.attached_profile().field_of_view == 102
