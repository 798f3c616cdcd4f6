"""The code in the docs runs as it stands."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from crowdgaze_collector.uploads import read_rows
from harness.fleet import Collector, Device, log_run
from harness.processes import Process, free_port

DOCS = Path(__file__).parents[2] / "docs"


def block(name, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / name).read_text(), re.DOTALL)[1]


def test_the_receiver_keeps_each_pose_once(tmp_path, crowdgaze):
    port = free_port()
    device = Device(tmp_path, f"http://127.0.0.1:{port}")
    log_run(device.log, 600)
    with Process(
        [sys.executable, "-c", block("protocol.md", "python"), port], tmp_path / "output", port, tmp_path
    ):
        assert crowdgaze("upload", device)[0] == crowdgaze("upload", device, "--again")[0] == 0
    with closing(sqlite3.connect(tmp_path / "received.db")) as received:
        assert received.execute("SELECT count(*), max(seq) FROM pose").fetchone() == (2400, 2400)


def test_the_sample_lines_are_valid_and_have_the_keys_that_are_sent(device, receiver, crowdgaze):
    samples = block("protocol.md", "jsonl")
    assert len(read_rows(samples.encode(), "pi-1", 0)) == 5
    log_run(device.log, 1)
    crowdgaze("upload", device)
    assert set(map(tuple, map(json.loads, samples.splitlines()))) == set(map(tuple, receiver.lines))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_the_recipes_certificate_serves_https(tmp_path, crowdgaze):
    """rigs/collector.sh runs the whole recipe."""
    command = re.search(r"openssl req.*?certificate.pem", block("collector.md", "sh"), re.DOTALL)[0]
    command = command.replace("/etc/crowdgaze-collector/", "").replace(
        "DNS:collector.example.org", "IP:127.0.0.1"
    )
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    with Collector(tmp_path, (), "--certificate", "certificate.pem", "--key", "key.pem") as collector:
        device = collector.enrol("pi", collector.url.replace("http", "https"), ca_file="../certificate.pem")
        log_run(device.log, 10)
        assert crowdgaze("upload", device)[0] == 0
