"""`crowdgaze upload` against a plain receiver."""

import json
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from datetime import UTC
from itertools import chain, repeat
from types import SimpleNamespace

import pytest
import trustme

from crowdgaze.commands import upload as command
from crowdgaze.config import load_config
from crowdgaze.doctor.service import check_upload
from crowdgaze.log.reader import LogReader
from crowdgaze.log.upkeep import Retention
from crowdgaze.times import now_ms
from crowdgaze.upload import uploader
from crowdgaze.upload.delivery import MOST_LINES
from crowdgaze.upload.state import upload_status
from harness.fleet import Device, Receiver, log_run, logged


def in_turn(*answers):
    sequence = chain(answers, repeat(204))
    return lambda lines: next(sequence)


def refusing(*seqs):
    return lambda lines: 400 if any(line.get("seq") in seqs for line in lines) else 204


def test_the_log_arrives_in_the_fixed_format_and_only_once(device, receiver, crowdgaze):
    log_run(device.log, 1200)
    assert crowdgaze("upload", device) == (0, "", "Sent 4,800 poses.\n")
    assert receiver.of_kind("pose") == [
        pose | {"kind": "pose", "device": "pi-1"} for pose in logged(device.log, UTC)
    ]
    assert {line["device"] for line in receiver.lines} == {"pi-1"}
    headers = receiver.requests[0]["headers"]
    assert (headers["Content-Type"], headers["Content-Encoding"]) == ("application/x-ndjson", "gzip")
    assert headers["Authorization"] == "Bearer s3cret-token"
    assert max(request["lines"] for request in receiver.requests) == MOST_LINES

    log_run(device.log, 10)
    assert crowdgaze("upload", device)[0] == 0
    assert receiver.seqs() == list(range(1, 4841))
    assert crowdgaze("upload", device, "--again")[0] == 0
    assert receiver.seqs() == [*range(1, 4841)] * 2


def test_a_heartbeat_describes_the_site(tmp_path, receiver, crowdgaze):
    extra = "timezone: Asia/Tokyo\ntargets: [{name: window, facing: 270}]"
    device = Device(tmp_path, receiver.url, extra=extra, site="Café Ginza")
    run = log_run(device.log, 10)
    crowdgaze("upload", device)
    (heartbeat,) = receiver.of_kind("heartbeat")
    assert (heartbeat["site"], heartbeat["timezone"], heartbeat["backlog"]) == ("Café Ginza", "Asia/Tokyo", 0)
    assert heartbeat["scene"]["targets"][0]["facing"] == 270
    assert heartbeat["health"]["poses"] == 40
    assert [(line["run"], line["width"]) for line in receiver.of_kind("run")] == [(run.id, 640)]
    assert "Authorization" not in receiver.requests[0]["headers"]


def test_it_is_off_until_a_url_is_set(tmp_path, crowdgaze):
    status, _, message = crowdgaze("upload", Device(tmp_path, None))
    assert status == 1 and "set upload.url" in message


@pytest.mark.parametrize("refusal", [400, 401, 403, 404, 413, 422])
def test_a_refusal_keeps_the_data_and_is_shown(device, receiver, crowdgaze, refusal):
    log_run(device.log, 100)
    receiver.answer = lambda lines: (refusal, {}, "no thanks, s3cret-token\x1b[2J")
    status, _, message = crowdgaze("upload", device)
    assert status == 1 and message.count("\n") == 1 and f"answered {refusal}" in message
    assert len(receiver.requests) <= 20
    shown = crowdgaze("status", device)[1]
    assert f"answered {refusal}" in shown
    assert f"answered {refusal}" in str([*check_upload(load_config(device.config))])
    assert "s3cret" not in message + shown and "\x1b" not in message + shown
    assert b"s3cret" not in device.log.read_bytes()

    receiver.answer = in_turn()
    assert crowdgaze("upload", device)[0] == 0
    assert sorted(receiver.seqs()) == list(range(1, 401))
    assert upload_status(device.log)["problem"] is None


def test_a_rejected_line_is_kept_and_holds_nothing_up(device, receiver, crowdgaze):
    log_run(device.log, 1000)
    receiver.answer = refusing(1, 777, 4000)
    status, _, message = crowdgaze("upload", device)
    assert status == 1 and "rejected some lines" in message
    assert receiver.seqs() == [seq for seq in range(1, 4001) if seq not in (1, 777, 4000)]
    assert len(receiver.requests) < 70
    assert upload_status(device.log).items() >= {"waiting": 0, "rejected": 3}.items()

    log_run(device.log, 1, start_ms=now_ms())
    with LogReader(device.log, writable=True) as log:
        assert Retention(log, uploading=True).expire_older(1000, now_ms())
    assert crowdgaze("upload", device)[0] == 1
    receiver.answer = in_turn()
    assert crowdgaze("upload", device)[0] == 0
    assert sorted(receiver.seqs()) == list(range(1, 4005))


def test_a_streak_of_rejected_lines_is_passed_in_the_end(device, receiver, crowdgaze):
    log_run(device.log, 50)
    receiver.answer = refusing(*range(20, 60))
    for _ in range(8):
        crowdgaze("upload", device)
    assert receiver.seqs() == [*range(1, 20), *range(60, 201)]


def test_rejected_lines_cannot_fill_the_card(device, receiver, crowdgaze, monkeypatch):
    monkeypatch.setattr(uploader, "MOST_REJECTED", 2)
    log_run(device.log, 10)
    receiver.answer = refusing(5, 6, 7)
    assert crowdgaze("upload", device)[0] == 1
    assert upload_status(device.log).items() >= {"waiting": 40, "rejected": 0}.items()


@pytest.mark.parametrize("most", [1, 100])
def test_batches_shrink_after_a_413(device, receiver, crowdgaze, most):
    log_run(device.log, 20 + 3 * most)
    receiver.answer = lambda lines: 413 if len(lines) > most else 200
    assert crowdgaze("upload", device)[0] == 0
    assert receiver.seqs() == [pose["seq"] for pose in logged(device.log)]
    assert sum(request["lines"] > most for request in receiver.requests) < 10


def test_passing_faults_are_waited_out(device, receiver, crowdgaze, monkeypatch):
    waits = []
    monkeypatch.setattr(command, "time", SimpleNamespace(monotonic=lambda: 0, sleep=waits.append))
    log_run(device.log, 10)
    receiver.answer = in_turn(500, (429, {"Retry-After": "2"}, ""))
    assert crowdgaze("upload", device)[0] == 0
    assert len(waits) == 2 and waits[0] < 2 <= waits[1]
    assert len(receiver.seqs()) == 40


@pytest.mark.parametrize("wait", ["7200", "Fri, 01 Jan 2100 00:00:00 GMT", "9" * 500])
def test_a_long_retry_after_ends_the_command(device, receiver, crowdgaze, wait):
    log_run(device.log, 1)
    receiver.answer = in_turn((503, {"Retry-After": wait}, ""))
    status, _, message = crowdgaze("upload", device)
    assert (status, len(receiver.requests)) == (1, 1) and "asks to wait" in message


@pytest.mark.parametrize("redirect", [301, 302, 303, 307, 308])
def test_a_redirect_is_no_success_and_gets_no_token(device, receiver, crowdgaze, redirect):
    log_run(device.log, 1)
    with Receiver() as portal:
        receiver.answer = lambda lines: (redirect, {"Location": portal.url}, "")
        status, _, message = crowdgaze("upload", device)
    assert status == 1 and "redirect" in message and not portal.requests
    assert upload_status(device.log)["waiting"] == 4


def test_a_dripping_reply_times_out(tmp_path, crowdgaze, monkeypatch):
    def drip(server):
        with suppress(OSError), server.accept()[0] as client:
            client.sendall(b"HTTP/1.1 200 OK\r\nX: ")
            for _ in range(1200):
                client.sendall(b"x")
                time.sleep(0.05)

    monkeypatch.setattr(command, "MOST_FAILURES_IN_A_ROW", 1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drip, args=(server,), daemon=True).start()
        device = Device(tmp_path, f"http://127.0.0.1:{server.getsockname()[1]}", timeout=0.5)
        log_run(device.log, 1)
        status, _, message = crowdgaze("upload", device)
    assert status == 1 and "did not answer within 0.5 s" in message
    assert upload_status(device.log)["waiting"] == 4


@pytest.mark.parametrize(
    ("host", "trusted", "status"), [("127.0.0.1", True, 0), ("127.0.0.1", False, 1), ("other.test", True, 1)]
)
def test_certificates_are_verified(tmp_path, crowdgaze, host, trusted, status):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(host).configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Receiver(tls) as receiver:
        device = Device(tmp_path, receiver.url, "s3cret", ca_file="ca.pem" if trusted else None)
        log_run(device.log, 1)
        result = crowdgaze("upload", device)
    assert result[0] == status
    assert ("not trusted" in result[2], not receiver.requests) == (bool(status),) * 2


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_the_systems_authorities_are_trusted(tmp_path, crowdgaze, monkeypatch, variable):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv(variable, str(tmp_path if variable == "SSL_CERT_DIR" else tmp_path / "ca.pem"))
    with Receiver(tls) as receiver:
        device = Device(tmp_path, receiver.url)
        log_run(device.log, 1)
        assert crowdgaze("upload", device)[0] == 0


@pytest.mark.parametrize(("content", "header"), [("\ufeffabc\r\n\r\n", "Bearer abc"), ("\n", None)])
def test_the_token_may_be_a_systemd_credential(tmp_path, receiver, crowdgaze, monkeypatch, content, header):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / "upload-token").write_text(content)
    device = Device(tmp_path / "pi", receiver.url)
    log_run(device.log, 1)
    assert crowdgaze("upload", device)[0] == 0
    assert receiver.requests[0]["headers"]["Authorization"] == header


def test_a_credential_never_travels_unencrypted(tmp_path, crowdgaze, monkeypatch):
    monkeypatch.setattr(socket, "create_connection", lambda *_: pytest.fail("it connected"))
    (tmp_path / "upload-token").write_text("s3cret")
    device = Device(tmp_path, "http://collector.test/poses")
    log_run(device.log, 1)
    status, _, message = crowdgaze("upload", device)
    assert status == 1 and "unencrypted" in message


@pytest.mark.parametrize("content", ["", "s3cret\nX-Injected: 1", "s3cret é"])
def test_a_bad_token_file_is_named_but_not_quoted(device, receiver, crowdgaze, content):
    log_run(device.log, 1)
    device.config.with_name("token").write_text(content)
    status, _, message = crowdgaze("upload", device)
    assert status == 1 and "token file" in message and "s3cret" not in message and not receiver.requests


def test_a_restored_log_never_gives_one_name_to_two_poses(device, receiver, crowdgaze):
    log_run(device.log, 10)
    copy = shutil.copy(device.log, device.log.with_name("copy"))
    log_run(device.log, 10, seed=1)
    crowdgaze("upload", device)
    shutil.copy(copy, device.log)
    log_run(device.log, 10, seed=2)
    crowdgaze("upload", device)
    poses = receiver.of_kind("pose")
    assert len({(pose["run"], pose["seq"]) for pose in poses}) == len(set(map(json.dumps, poses))) == 120


def test_only_the_size_cap_removes_unsent_poses_and_that_is_told(device, receiver, crowdgaze):
    runs = [log_run(device.log, 10) for _ in range(3)]
    with LogReader(device.log, writable=True) as log:
        retention = Retention(log, uploading=True)
        assert not retention.expire_older(1000, now_ms())
        assert retention.keep_within(1)
    assert "40 unsent poses" in crowdgaze("upload", device)[2]
    assert receiver.seqs() == list(range(41, 121))
    assert [span["run"] for span in receiver.of_kind("span")] == [run.id for run in runs[1:]]
    assert receiver.of_kind("heartbeat")[0]["forced_out"] == 40
    assert "40 poses deleted unsent" in crowdgaze("status", device)[1]
