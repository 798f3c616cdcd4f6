"""What can be checked without installing. rigs/ runs the installer and the unit for real."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from crowdgaze.config import parse_config

REPO = Path(__file__).parents[2]
UNIT = REPO / "systemd" / "crowdgaze.service"
on_debian = pytest.mark.skipif(not shutil.which("apt-get"), reason="needs Debian")


def dry_run(*options, path=""):
    command = [REPO / "systemd" / "install.sh", "--dry-run", *options]
    environment = os.environ | {"PATH": f"{path}:{os.environ['PATH']}"}
    return subprocess.run(command, capture_output=True, text=True, env=environment)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_the_units_exposure_is_low():
    result = subprocess.run(
        ["systemd-analyze", "security", "--offline=true", UNIT], capture_output=True, text=True
    )
    assert float(re.search(r"Overall exposure level.*: (\d+\.\d)", result.stdout)[1]) <= 2.5


@on_debian
@pytest.mark.parametrize(("program", "answer"), [("dpkg", "armhf"), ("getconf", "32"), ("uname", "armv7l")])
def test_a_32_bit_system_is_refused_with_the_reason(tmp_path, program, answer):
    (tmp_path / program).write_text(f"#!/bin/sh\necho {answer}\n")
    (tmp_path / program).chmod(0o755)
    result = dry_run(path=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert "onnxruntime has no 32-bit build" in result.stderr


@on_debian
def test_the_plan_takes_picamera2_and_numpy_from_apt_and_leaves_the_boot_files():
    result = dry_run()
    assert result.returncode == 0, result.stderr
    assert re.search(r"apt-get install .*--no-install-recommends.* python3-picamera2", result.stdout)
    assert "venv --system-site-packages" in result.stdout
    assert re.search(r"PIP_CONSTRAINT=\S+/constraints.txt .*pip install .* numpy==", result.stdout)
    assert "/boot" not in result.stdout


@on_debian
def test_the_plan_enrols_last():
    plan = dry_run("--enrol", "https://collector.invalid/enrol/a1", "--site", "High Street").stdout
    assert plan.endswith("crowdgaze enrol --site=High Street -- https://collector.invalid/enrol/a1\n")


@pytest.mark.parametrize("python", ["3.11", "3.13"])
def test_every_dependency_has_one_tested_version_that_suits(python):
    lines = [line.partition("#")[0] for line in (REPO / "systemd/constraints.txt").read_text().splitlines()]
    pins = [Requirement(line) for line in lines if line]
    pins = [pin for pin in pins if not pin.marker or pin.marker.evaluate({"python_version": python})]
    project = tomllib.loads((REPO / "pyproject.toml").read_text())
    for needed in map(Requirement, project["project"]["dependencies"] + project["build-system"]["requires"]):
        if needed.name != "numpy":  # apt's
            ((version,),) = [pin.specifier for pin in pins if pin.name == needed.name]
            assert version.operator == "==" and version.version in needed.specifier


@pytest.mark.parametrize("allowed", [True, False])
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_memory_is_locked_wholly_or_not_at_all(allowed):
    program = f"""import os, resource
from crowdgaze.system import health, resources
if not {allowed}:
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (2**20, 2**20))
    os.setuid(65534)
assert resources.keep_out_of_swap() == {allowed}
frame = b"x" * 2**26
assert (health.kibibytes("/proc/self/status", "VmLck") > 2**16) == {allowed}"""
    subprocess.run([sys.executable, "-c", program], check=True)


@on_debian
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--force"], "unknown option"),
        (["--user"], "needs a name"),
        (["--user", "no-such-user"], "no user"),
        (["--enrol", "--boot-files"], "invite printed"),
        (["--site", "High Street"], "goes with --enrol"),
    ],
)
def test_bad_options_get_one_line(options, message):
    result = dry_run(*options)
    assert result.returncode == 1
    assert message in result.stderr and result.stderr.count("\n") == 1


def test_the_example_config_sends_nothing_and_every_commented_key_is_valid():
    text = (REPO / "firmware_config" / "crowdgaze.yaml").read_text()
    plain = parse_config(text.encode())
    assert (plain.sources, plain.upload.url) == (("picamera",), None)
    full = parse_config(re.sub(r"(?m)^# ", "", text.partition("\n\n")[2]).encode())
    assert (full.camera.width, full.log.max_age_days, len(full.masks)) == (1024, 90, 1)
    assert full.upload.url
