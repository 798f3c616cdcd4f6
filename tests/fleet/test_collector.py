"""A real collector, on each store."""

import base64
import gzip
import json
import signal
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from crowdgaze_collector import server
from crowdgaze_collector.store import DEVICE, READER
from crowdgaze_collector.uploads import MOST_BODY_BYTES, MOST_EXPANDED_BYTES, MOST_LINES
from harness.clickhouse import Shard
from harness.fleet import Collector, pose_line
from harness.processes import wait_for

GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture
def token(collector, name):
    return collector.add(DEVICE, name)[name]


def test_a_batch_is_stored_once_however_often_it_comes(collector, name, token):
    batches = [[pose_line(name, seq) for seq in range(first, first + 50)] * 2 for first in (1, 1, 26, 1)]
    with ThreadPoolExecutor(4) as pool:
        assert [status for status, _ in pool.map(lambda lines: collector.post(token, lines), batches)] == [
            204
        ] * 4
    rows = collector.poses(name)
    assert len(rows) == 75
    assert (
        rows[0] == f"2026-05-28T21:26:40.000+01:00,r1,1,1,10.5,20.0,12.3,80.0,91.5,right,0.87,1,synced,{name}"
    )


def test_a_token_does_only_its_own_job(collector, name, token):
    other = collector.add(DEVICE, f"{name}-b")[f"{name}-b"]
    line = [pose_line(name)]
    assert [collector.post(wrong, line)[0] for wrong in (None, "cgd_x", other, collector.reader)] == [
        401,
        401,
        403,
        403,
    ]
    assert collector.poses(name) == collector.poses(f"{name}-b") == []
    for path in (
        "/",
        "/api/devices",
        f"/api/devices/{name}/poses.csv",
        f"/api/report?device={name}",
        "/report",
    ):
        assert [collector.request(path, wrong)[0] for wrong in (None, "cgr_x", token)] == [401, 401, 403]
    password = base64.b64encode(f"anyone:{collector.reader}".encode()).decode()
    assert collector.request("/", headers={"Authorization": f"Basic {password}"})[0] == 200
    assert collector.request("/", headers={"Authorization": "Basic é"})[0] == 401


@pytest.mark.slow
def test_tokens_are_added_and_revoked_while_it_runs(collector, name, admin):
    first = admin("add-device", name, *collector.store_options)[1].strip()
    assert collector.post(first, [pose_line(name)])[0] == 204
    assert "has a token already" in admin("add-device", name, *collector.store_options)[2]
    assert admin("revoke-device", name, *collector.store_options)[0] == 0
    assert collector.post(first, [pose_line(name)])[0] == 401
    assert collector.device(name)["state"] == "revoked"
    second = admin("add-device", name, *collector.store_options)[1].strip()
    assert collector.post(second, [pose_line(name, 2)])[0] == 204
    assert len(collector.poses(name)) == 2

    reader = collector.add(READER, name)[name]
    assert collector.request("/api/devices", reader)[0] == 200
    admin("revoke-reader", name, *collector.store_options)
    assert collector.request("/api/devices", reader)[0] == 401
    assert "no device named" in admin("revoke-device", "nobody", *collector.store_options)[2]


def test_a_malformed_line_is_named_and_nothing_is_stored(collector, name, token):
    status, text = collector.post(token, [pose_line(name), b"", pose_line(name, 2, angle="left")])
    assert status == 400 and "line 3" in text and "angle" in text
    assert collector.poses(name) == []


def test_a_malformed_request_puts_no_token_in_the_log(collector, token):
    with socket.create_connection(("127.0.0.1", collector.port), 60) as client:
        client.sendall(f"POST /poses HTTP/1.1\r\nAuthorization : Bearer {token}\r\n\r\n".encode())
        assert b" 400 " in client.recv(100)
    assert token not in collector.output.read_text()


def test_bodies_past_the_limits_are_refused(collector, name, token):
    def status(body, headers=GZIP):
        return collector.request("/poses", token, body, headers)[0]

    line = json.dumps(pose_line(name)).encode()
    assert status(b"", {"Content-Length": str(10**12)}) == 413  # without waiting for the body
    assert status(iter([b" " * 2**16] * (MOST_BODY_BYTES // 2**16 + 1))) == 413
    assert status(gzip.compress(b" " * (MOST_EXPANDED_BYTES + 1))) == 413
    assert status(gzip.compress(b"\n" * MOST_LINES + line)) == 413
    assert status(gzip.compress(line)[:-1]) == status(line) == 400
    assert status(line, {"Content-Encoding": "br"}) == 415
    assert status(b"\xef\xbb\xbf" + line + b"\r\n\r\n", {}) == 204
    assert collector.post(token, [pose_line(name, seq) for seq in range(MOST_LINES)])[0] == 204


def test_a_device_shows_its_contact_health_and_backlog(collector, name, token):
    assert collector.device(name).items() >= {"state": "never seen", "backlog": None}.items()
    heartbeat = {
        "kind": "heartbeat",
        "device": name,
        "site": "It's \\ <b>",
        "backlog": 7,
        "health": {"fps": 9.5},
    }
    collector.post(token, [heartbeat])
    assert (
        collector.device(name).items()
        >= {"state": "ok", "backlog": 7, "site": "It's \\ <b>", "health": {"fps": 9.5}}.items()
    )
    collector.post(token, [heartbeat | {"health": {"camera_problem": "unplugged"}, "forced_out": 3}])
    assert collector.device(name)["state"] == "problem" and len(collector.device(name)["problems"]) == 2
    moved = heartbeat | {"health": {"view_changed": "2026-05-02T10:00:00Z"}}
    for saved, problems in (("2026-05-01T10:00:00Z", 1), ("2026-05-03T10:00:00Z", 0)):
        collector.post(token, [moved | {"scene_since": saved}])
        assert len(collector.device(name)["problems"]) == problems
    collector.post(token, [heartbeat | {"period": 0.1}])
    wait_for(lambda: collector.device(name)["state"] == "silent")


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/api/devices/x'%20OR%201--/poses.csv", 404),
        ("/api/devices/{}/poses.csv?since=soon", 400),
        ("/api/devices/{}/poses.csv?snice=7d", 400),
        ("/api/report", 400),
        ("/api/report?device={}&format=pdf", 400),
        ("/api/report?device={}&device=nobody", 404),
    ],
)
def test_a_bad_question_gets_a_reason(collector, name, token, path, status):
    answer = collector.request(path.format(name), collector.reader)
    assert answer[0] == status and json.loads(answer[1])["error"]


def test_what_was_acknowledged_outlives_a_kill(tmp_path, shards):
    with Collector(tmp_path, shards) as collector:
        token = collector.add(DEVICE, "pi")["pi"]
        assert collector.post(token, [pose_line("pi")])[0] == 204
        for process in (collector, *shards):
            process.kill()
        for process in (*shards, collector):
            process.start()
        assert len(collector.poses("pi")) == 1
        collector.popen.send_signal(signal.SIGTERM)
        assert collector.popen.wait(60) == 0
    if not shards:
        stored = (tmp_path / "collector.db").read_bytes()
        assert token.encode() not in stored and collector.reader.encode() not in stored


def test_a_failed_write_is_not_acknowledged(tmp_path):
    with Collector(tmp_path) as collector, closing(sqlite3.connect(collector.places[0])) as store:
        token = collector.add(DEVICE, "pi")["pi"]
        store.execute(
            "CREATE TRIGGER fault BEFORE INSERT ON contact BEGIN SELECT raise(ABORT, 'disk fault'); END"
        )
        assert collector.post(token, [pose_line("pi")])[0] == 503
        assert collector.poses("pi") == [] and "disk fault" in collector.output.read_text()
        store.execute("DROP TRIGGER fault")
        assert collector.post(token, [pose_line("pi")])[0] == 204


@pytest.mark.slow
def test_each_device_keeps_to_one_shard_and_survives_the_loss_of_another(tmp_path, two_shards):
    with Collector(tmp_path, two_shards) as collector:
        tokens = collector.add(DEVICE, *(f"pi-{number}" for number in range(8)))
        for name, token in tokens.items():
            collector.post(token, [pose_line(name)])
        sql = f"SELECT DISTINCT device FROM {collector.database}.pose"
        here, there = (set(shard.query(sql).split()) for shard in two_shards)
        assert here and there and here ^ there == set(tokens)

        two_shards[1].kill()
        try:
            for name, token in tokens.items():
                assert collector.post(token, [pose_line(name, 2)])[0] == (204 if name in here else 503)
            assert collector.post("cgd_unknown", [])[0] == 503
        finally:
            two_shards[1].start()

        with Shard(tmp_path / "third") as third:
            collector.kill()
            collector.command += ["--store", third.url]
            collector.start()
            for name, token in tokens.items():
                collector.post(token, [pose_line(name, 2)])
                assert len(collector.poses(name)) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--listen", "0.0.0.0:8750"], "unencrypted"),
        (["--listen", "nowhere"], "HOST:PORT"),
        (["--certificate", "missing.pem"], "No such file"),
        (["--certificate", "notes.txt"], "not a PEM"),
        (["--store", "notes.txt"], "not a database"),
        (["--store", "other.db"], "not a collector's store"),
        (["--store", "newer.db"], "upgrade crowdgaze"),
        (["--store", "a.db", "--store", "b.db"], "one SQLite file"),
        (["--store", "http://me:s3cret@127.0.0.1:1"], "--password-file"),
        (["devices", "--store", "missing.db"], "no store"),
        (["add-device", "two words", "--store", "a.db"], "letters, digits"),
    ],
)
def test_a_bad_set_up_gets_one_line_and_harms_no_file(tmp_path, monkeypatch, admin, arguments, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket, "create_connection", lambda *_: pytest.fail("it connected"))
    monkeypatch.setattr(server, "serve", lambda *_: pytest.fail("it listened"))
    (tmp_path / "notes.txt").write_text("notes " * 100)
    admin("add-reader", "me", "--store", "newer.db")
    for file, sql in (("other.db", "CREATE TABLE mine (a)"), ("newer.db", "PRAGMA user_version = 99")):
        with closing(sqlite3.connect(file)) as connection:
            connection.execute(sql)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, message = admin(*arguments)
    assert status == 1 and cause in message and message.count("\n") == 1 and "s3cret" not in message
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.slow
def test_a_newer_clickhouse_store_is_refused(tmp_path, two_shards, admin):
    collector = Collector(tmp_path, two_shards)
    two_shards[0].query(f"INSERT INTO {collector.database}.`format` SELECT 99")
    assert "upgrade crowdgaze" in admin("devices", *collector.store_options)[2]
