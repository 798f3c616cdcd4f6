import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from crowdgaze.cli import main
from crowdgaze.config import parse_config
from crowdgaze.direction.model import DirectionModel
from crowdgaze.doctor import camera, machine
from crowdgaze.doctor import service as service_checks
from crowdgaze.log.writer import LogWriter
from crowdgaze.system import clock, health
from tests.runtime.support import write_run

DEFAULTS = parse_config(b"")


def doctor(capsys, *arguments):
    status = main(["doctor", "--seconds", "1", *arguments])
    return status, capsys.readouterr().out


def only(findings):
    (finding,) = findings
    assert bool(finding.fix) == (finding.level != "ok")
    return finding


@pytest.mark.slow
def test_a_healthy_service_passes_without_giving_up_its_camera(service, tmp_path, capsys):
    (tmp_path / "busy").touch()
    status, report = doctor(capsys)
    assert status == 0, report
    for topic in ("config", "model", "permissions", "log", "disk", "clock", "camera", "head size", "speed"):
        assert re.search(rf"^(ok|note) +{topic} ", report, re.MULTILINE), report
    assert "820x616" in report


def test_every_fault_is_listed_with_a_fix(fake_pi, tmp_path, capsys):
    (tmp_path / "sensor").unlink()
    (tmp_path / "poses.db").write_text("not a log" * 100)
    status, report = doctor(capsys, "--model", "absent")
    assert status == 1
    assert re.findall(r"^FAULT (\w+) .*\n +fix: ", report, re.MULTILINE) == ["model", "log", "camera"]
    assert "frames a second on one core" in report


def test_a_bad_config_is_a_fault(tmp_path, capsys):
    (tmp_path / "bad.yaml").write_text("sorce: picamera")
    status, report = doctor(capsys, "--config", "bad.yaml")
    assert status == 1 and "did you mean 'source'" in report


@pytest.mark.parametrize(
    ("size", "level", "words"), [(8, "note", "2.0 times as wide"), (20, "ok", "about 20 px")]
)
def test_head_sizes_are_judged(size, level, words):
    finding = only(camera.check_head_sizes(DEFAULTS, camera.Sample(head_sizes=[size] * 50), service=True))
    assert finding.level == level and words in finding.text + finding.fix


def test_with_nobody_in_view_head_sizes_come_from_the_log():
    assert "no heads were seen" in only(camera.check_head_sizes(DEFAULTS, camera.Sample(), service=True)).text
    with LogWriter(DEFAULTS.log.path) as writer:
        write_run(writer, seconds=10)
    assert (
        "logged are about 12 px"
        in only(camera.check_head_sizes(DEFAULTS, camera.Sample(), service=True)).text
    )


def test_the_wrong_lens_is_noted():
    look = camera.Sample(image=np.zeros((48, 64, 3), np.uint8), fps=10)
    _, lens = camera.check_camera(parse_config(b"camera: {profile: module3-wide}"), look)
    assert "field_of_view: 102" in lens.fix


def test_a_slow_device_is_a_fault(monkeypatch):
    monkeypatch.setattr(camera, "time", SimpleNamespace(process_time=iter(range(100)).__next__))
    finding = only(camera.check_speed(DirectionModel.load(), camera.Sample()))
    assert finding.level == "FAULT" and finding.text.startswith("1.0 frames a second")


@pytest.mark.parametrize(("mib", "level"), [(50, "FAULT"), (500, "note"), (5000, "ok")])
def test_disk(monkeypatch, mib, level):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=mib << 20))
    assert only(machine.check_disk(DEFAULTS)).level == level


def test_an_unset_clock_is_a_fault(monkeypatch):
    monkeypatch.setattr(clock, "now_ms", lambda: 0)
    assert "timedatectl" in only(machine.check_clock(DEFAULTS)).fix


@pytest.mark.parametrize(
    ("bits", "celsius", "level"), [(0, 50, "ok"), (0x10000, 50, "FAULT"), (4, 84, "note")]
)
def test_power_and_heat(monkeypatch, bits, celsius, level):
    monkeypatch.setattr(health, "throttling", lambda: health.throttle_names(bits))
    monkeypatch.setattr(health, "temperature_c", lambda: celsius)
    assert only(machine.check_power(DEFAULTS)).level == level


@pytest.mark.parametrize(
    ("files", "flags"),
    [
        ({}, None),
        ({"bus/platform/devices/soc:firmware/get_throttled": "0"}, []),
        ({"bus/platform/devices/soc@107c000000:firmware/get_throttled": "10000"}, ["under-voltage earlier"]),
        ({"class/hwmon/hwmon3/name": "rpi_volt", "class/hwmon/hwmon3/in0_lcrit_alarm": "0"}, []),
        (
            {"class/hwmon/hwmon3/name": "rpi_volt", "class/hwmon/hwmon3/in0_lcrit_alarm": "1"},
            ["under-voltage now"],
        ),
        ({"class/hwmon/hwmon0/name": "nct6775", "class/hwmon/hwmon0/in0_lcrit_alarm": "1"}, None),
    ],
)
def test_low_voltage_is_read_on_every_board_without_vcgencmd(monkeypatch, tmp_path, files, flags):
    monkeypatch.setattr(health, "SYS", tmp_path)
    monkeypatch.setenv("PATH", "")
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert health.throttling() == flags


@pytest.mark.parametrize(("swap", "locked", "notes"), [(0, 0, 0), (512, 0, 1), (512, 90, 0)])
def test_a_service_that_may_be_swapped_is_noted(monkeypatch, tmp_path, swap, locked, notes):
    monkeypatch.setattr(machine, "PROC", tmp_path)
    monkeypatch.setattr(machine, "fetch_health", lambda _: {"pid": "."})
    (tmp_path / "meminfo").write_text(f"MemTotal:  9 kB\nSwapTotal:   {swap} kB\n")
    (tmp_path / "status").write_text(f"VmLck:\t  {locked} kB\n")
    assert len(list(machine.check_swap(DEFAULTS))) == notes


def test_a_log_that_cannot_be_created_is_a_fault(tmp_path):
    (tmp_path / "file").touch()
    config = parse_config(b"log: {path: file/poses.db}")
    assert only(service_checks.check_permissions(config)).level == "FAULT"
