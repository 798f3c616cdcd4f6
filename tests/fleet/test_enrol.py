"""From an invite to an upload, and one machine's two cameras."""

import itertools
import json
import shlex
import shutil
import ssl
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import trustme

from crowdgaze import cli
from crowdgaze.config import load_config
from crowdgaze.protocol import Application, Invite, LogName
from crowdgaze.system.identity import hardware_id
from crowdgaze.upload.endpoint import trusting
from crowdgaze_collector import enrolment
from crowdgaze_collector.devices import list_devices
from crowdgaze_collector.store import DEVICE, Store
from crowdgaze_collector.uploads import Refusal
from harness.clickhouse import PASSWORD
from harness.fleet import START_MS, Collector, Device, Receiver, log_run, pose_line
from harness.processes import wait_for
from harness.proxy import ShopProxy


class Camera:
    """A config that does not upload yet."""

    def __init__(self, folder, name="crowdgaze"):
        self.config, self.log = folder / f"{name}.yaml", folder / f"{name}.db"
        self.config.write_text(f"# by the door\nlog: {{path: {name}.db}}\n")


def server_certificate(folder, host="127.0.0.1"):
    trustme.CA().issue_cert(host).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    return "--certificate", folder / "server.pem"


@pytest.fixture
def invite(admin):
    def make(collector, *arguments):
        wait_for(lambda: "taking uploads" in collector.output.read_text())
        status, line, message = admin("invite", *arguments, *collector.store_options)
        assert status == 0, message
        *command, word = shlex.split(line)
        assert command == ["sudo", "crowdgaze", "enrol"]
        return word

    return make


@pytest.fixture
def secure(tmp_path, shards):
    with Collector(tmp_path / "collector", shards, *server_certificate(tmp_path)) as running:
        yield running


def test_an_invite_enrols_one_camera_once(secure, tmp_path, invite, crowdgaze, admin):
    camera, word = Camera(tmp_path), invite(secure, "Café: 'High' Street")
    assert crowdgaze("enrol", camera, word)[0] == 0
    assert "Café: 'High' Street  never seen" in admin("devices", *secure.store_options)[1]
    assert camera.config.read_text().startswith("# by the door\n")
    assert stat.S_IMODE((tmp_path / "upload-token").stat().st_mode) == 0o600
    assert "PRIVATE" not in (tmp_path / "collector.pem").read_text()
    assert load_config(camera.config).upload.device is None  # so that a clone of the card differs
    log_run(camera.log, 10)
    assert crowdgaze("upload", camera)[0] == 0
    assert admin("poses", hardware_id(), *secure.store_options)[1].count("\n") == 41

    second = Camera(tmp_path, "second")
    before = second.config.read_bytes()
    status, _, message = crowdgaze("enrol", second, word)
    assert status == 1 and "has been used" in message and second.config.read_bytes() == before
    assert "expired" in crowdgaze("enrol", second, invite(secure, "--hours", 1e-9))[2]

    assert crowdgaze("enrol", second, invite(secure), "--site", "Back door")[0] == 0
    log_run(second.log, 5)
    assert crowdgaze("upload", second)[0] == crowdgaze("upload", camera)[0] == 0
    assert admin("poses", f"{hardware_id()}-2", *secure.store_options)[1].count("\n") == 21


@pytest.mark.slow
def test_only_an_invite_that_names_a_site_hands_it_to_a_new_card(secure, tmp_path, invite, crowdgaze):
    camera = Camera(tmp_path)
    crowdgaze("enrol", camera, invite(secure, "North"))
    log_run(camera.log, 10)
    crowdgaze("upload", camera)
    assert crowdgaze("enrol", camera, invite(secure))[0] == 0  # its log shows that it is the same
    old_token = (tmp_path / "upload-token").read_text()

    camera.log.unlink()
    camera = Camera(tmp_path)
    assert f"invite --device {hardware_id()}" in crowdgaze("enrol", camera, invite(secure))[2]
    assert "Enrolled North" in crowdgaze("enrol", camera, invite(secure, "--device", hardware_id()))[2]
    log_run(camera.log, 10)
    assert crowdgaze("upload", camera)[0] == 0
    (tmp_path / "upload-token").write_text(old_token)
    assert "401" in crowdgaze("upload", camera)[2]


def test_another_certificate_is_told_nothing(tmp_path, crowdgaze, monkeypatch):
    tls, heard = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    with Receiver(tls) as impostor:
        monkeypatch.setattr(impostor.RequestHandlerClass, "do_POST", lambda request: heard.append(request))
        word = Invite(impostor.url.removesuffix("/poses"), "s" * 22, "f" * 43)
        status, _, message = crowdgaze("enrol", Camera(tmp_path), word)
    assert status == 1 and "not the one that the invite names" in message
    assert not heard and not (tmp_path / "upload-token").exists()


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        (f"https://127.0.0.1:1/enrol/{'s' * 22}.{'f' * 30}", "not a whole invite"),
        ("s" * 22, "not a whole invite"),
        (f"http://collector.test/enrol/{'s' * 22}", "unencrypted"),
    ],
)
def test_a_bad_invite_is_refused_unsent(tmp_path, monkeypatch, capsys, word, cause):
    monkeypatch.setattr("socket.create_connection", lambda *_: pytest.fail("it connected"))
    assert cli.main(["enrol", word, "--config", str(tmp_path / "new.yaml")]) == 1
    assert cause in capsys.readouterr().err and not any(tmp_path.iterdir())


@pytest.mark.slow
def test_enrolling_and_uploading_go_through_a_proxy(tmp_path, invite, crowdgaze):
    with (
        Collector(tmp_path / "collector", (), *server_certificate(tmp_path)) as collector,
        ShopProxy(collector.port, "shop:p@ss") as proxy,
    ):
        camera, word = Camera(tmp_path), invite(collector)
        message = crowdgaze("enrol", camera, word, "--proxy", f"shop:s3cret@{proxy.address}")[2]
        assert "407" in message and "upload.proxy" in message and "s3cret" not in message
        assert crowdgaze("enrol", camera, word, "--proxy", f"http://shop:p%40ss@{proxy.address}")[0] == 0
        log_run(camera.log, 10)
        proxy.seen.clear()
        assert crowdgaze("upload", camera)[0] == 0
    assert proxy.seen == [f"CONNECT 127.0.0.1:{collector.port}"]


def test_plain_http_goes_through_a_proxy(tmp_path, receiver, crowdgaze):
    with ShopProxy(receiver.server_port) as proxy:
        device = Device(tmp_path, receiver.url, proxy=proxy.address)
        log_run(device.log, 10)
        assert crowdgaze("upload", device)[0] == 0
    assert proxy.seen == [f"POST {receiver.url}"] and len(receiver.seqs()) == 40


def test_a_proxy_never_sees_a_token(tmp_path, crowdgaze, monkeypatch):
    monkeypatch.setattr("socket.create_connection", lambda *_: pytest.fail("it connected"))
    device = Device(tmp_path, "http://localhost/poses", "s3cret", proxy="proxy.test:3128")
    log_run(device.log, 1)
    assert "unencrypted" in crowdgaze("upload", device)[2]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_home_made_authority_is_trusted_as_python_3_13_sets_up_tls(tmp_path, crowdgaze, monkeypatch):
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    script = f"""openssl req -x509 {new_key} -subj /CN=ca -keyout ca.key -out ca.pem
    openssl req {new_key} -subj /CN=server -keyout key.pem -addext subjectAltName=IP:127.0.0.1 |
    openssl x509 -req -CA ca.pem -CAkey ca.key -copy_extensions copy -out server.pem"""
    subprocess.run(script, shell=True, cwd=tmp_path, check=True, capture_output=True)
    tls, usual = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context
    tls.load_cert_chain(tmp_path / "server.pem", tmp_path / "key.pem")

    def strict(**options):
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    assert trusting(tmp_path / "ca.pem").verify_mode == ssl.CERT_REQUIRED
    with Receiver(tls) as receiver:
        device = Device(tmp_path, receiver.url, ca_file="ca.pem")
        log_run(device.log, 1)
        assert crowdgaze("upload", device)[0] == 0


def test_a_second_log_is_refused_with_the_fix_and_a_moved_or_fresh_one_is_not(collector, name, crowdgaze):
    device = collector.enrol(name)
    other, moved = device.log.with_name("other.db"), device.log.with_name("moved.db")
    log_run(device.log, 10)
    log_run(other, 200)
    assert crowdgaze("upload", device)[0] == 0
    status, _, message = crowdgaze("upload", device, "--log", other)
    assert status == 1 and "upload.device" in message and str(device.log) in message
    assert len(collector.poses(name)) == 40

    device.log.rename(moved)
    log_run(moved, 10)
    assert crowdgaze("upload", device, "--log", moved)[0] == 0
    moved.unlink()
    log_run(moved, 10)
    assert crowdgaze("upload", device, "--log", moved)[0] == 0
    assert crowdgaze("upload", device, "--log", other, "--same-camera")[0] == 0
    assert crowdgaze("upload", device, "--log", other)[0] == 0
    assert len(collector.poses(name)) == 920


@pytest.fixture
def as_released(monkeypatch):
    """Release 0.1 did not name its log in a header."""
    monkeypatch.setattr("crowdgaze.upload.endpoint.LOG_HEADER", "X-Unused")
    return monkeypatch


@pytest.mark.parametrize("frames", [10, 400])  # a full upload goes before its heartbeat
def test_a_released_devices_second_log_is_refused(collector, name, crowdgaze, as_released, frames):
    def seen():
        return collector.poses(name), json.loads(collector.get(f"/api/report?device={name}"))["whole_frame"]

    device = collector.enrol(name)
    other = device.log.with_name("other.db")
    log_run(device.log, 50)
    assert crowdgaze("upload", device)[0] == 0
    before = seen()
    for number in range(3):
        log_run(other, frames, start_ms=START_MS + number * 100_000)
        status, _, message = crowdgaze("upload", device, "--log", other)
        assert status == 1 and "upload --again" in message and seen() == before
    log_run(device.log, 200, start_ms=START_MS + 100_000)
    assert crowdgaze("upload", device)[0] == 0

    as_released.undo()
    assert crowdgaze("upload", device, "--log", other)[0] == 1
    assert crowdgaze("upload", device, "--log", other, "--same-camera", "--again")[0] == 0
    assert len(collector.poses(name)) == 4 * (250 + 3 * frames)


@pytest.mark.parametrize("frames", [10, 400])
def test_a_released_devices_moved_or_fresh_log_is_taken(collector, name, crowdgaze, as_released, frames):
    device, hours = collector.enrol(name), itertools.count(START_MS, 3_600_000)
    first, second, third = device.log, device.log.with_name("b.db"), device.log.with_name("c.db")
    for log, then in ((first, first.unlink), (first, lambda: first.rename(second)), (second, lambda: None)):
        log_run(log, frames, start_ms=next(hours))
        assert crowdgaze("upload", device, "--log", log)[0] == 0
        then()
    assert crowdgaze("upload", device, "--log", second.rename(third))[0] == 0
    assert len(collector.poses(name)) == 12 * frames


def test_cameras_that_were_merged_keep_their_history_and_one_is_refused(collector, name):
    def upload(run, seq, log=None):
        span = {"kind": "span", "device": name, "run": run, "span": seq, "start": "2026-05-28T20:26:40Z"}
        span |= {"elapsed_ms": 0, "length_ms": 60_000, "frames": 600, "first_seq": seq, "poses": 1}
        heartbeats = [{"kind": "heartbeat", "device": name, "health": {"log": log}}] * bool(log)
        return collector.post(token, [pose_line(name, seq, run=run), span, *heartbeats])[0]

    token = collector.add(DEVICE, name)[name]
    assert [upload("a", 1), upload("b", 1), upload("a", 2, "/srv/a.db")] == [204] * 3
    assert [upload("b", 2, "/srv/b.db"), upload("b", 2), upload("a", 3)] == [409, 409, 204]
    assert len(collector.poses(name)) == 4


def test_two_collectors_cannot_both_honour_an_invite(tmp_path, shards, monkeypatch):
    def both_have_checked(store, wanted, log):
        barrier.wait(30)
        return wanted

    def apply(device):
        with Store.open(places, PASSWORD) as store, suppress(Refusal):
            return enrolment.enrol(store, Application(secret, device), LogName("/a.db"), "").device

    barrier, places = threading.Barrier(2), Collector(tmp_path, shards).places
    monkeypatch.setattr(enrolment, "_free_id", both_have_checked)
    with Store.open(places, PASSWORD) as store, ThreadPoolExecutor(2) as pool:
        secret = enrolment.make_invite(store, "", "", 1, "http://127.0.0.1:1", "").secret
        enrolled = [*filter(None, pool.map(apply, ("a", "b")))]
        assert len(enrolled) <= 1 and [device["device"] for device in list_devices(store)] == enrolled
