"""Sample logs, a scriptable receiver, and a real collector."""

import gzip
import http.client
import json
import sys
import threading
import uuid
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from crowdgaze.heads import Heads, Sighting
from crowdgaze.log.reader import LogReader
from crowdgaze.log.writer import LogWriter
from crowdgaze_collector.store import DEVICE, READER, Store
from harness.clickhouse import PASSWORD
from harness.processes import Process, free_port

START_MS = 1_780_000_000_000  # 2026-05-28T20:26:40Z
FPS = 5
PASSAGE_FRAMES = 40


def crowd(frames, people=4, seed=0, first=0):
    """People cross the picture in 8 s each, with a detector's jitter. Every other one looks at the camera."""
    random = np.random.default_rng([seed, first])
    lanes = np.arange(people)
    for index in range(first, first + frames):
        passage, step = np.divmod(index + lanes * 7, PASSAGE_FRAMES)
        track = passage * people + lanes + 1
        angle = np.where((passage + lanes) % 2 & (step > 10) & (step < 30), 0, 90) + random.normal(
            0, 5, people
        )
        x, y, size = random.normal([20 + step * 15, 60 + track * 37 % 360, 20 + track % 9])
        frame_angle = angle + random.normal(0, 25, people)
        heads = Heads(track, x, y, size, frame_angle % 360, angle % 360, random.uniform(0.45, 1, people))
        yield Sighting(index, index / FPS, heads)


def log_run(path, frames, people=4, start_ms=START_MS, seed=0, **options):
    with LogWriter(path) as writer:
        run = writer.begin_run("test", (640, 480), start_ms, **options)
        for sighting in crowd(frames, people, seed):
            writer.add(sighting)
            if writer.waiting > 10_000:
                writer.commit()
        writer.end_run(seconds=frames / FPS)
    return run


def logged(path, zone=None):
    with LogReader(path) as log:
        return [pose for poses in log.poses() for pose in poses.as_dicts(zone)]


class Device:
    """A folder with a config and a log."""

    def __init__(self, folder, url, token=None, name="pi-1", extra="timezone: UTC\n", **upload):
        folder.mkdir(exist_ok=True)
        self.name, self.log, self.config = name, folder / "poses.db", folder / "crowdgaze.yaml"
        if token:
            (folder / "token").write_text(f"{token}\n")
            upload["token_file"] = "token"
        section = json.dumps({"url": url, "device": name, **upload})
        self.config.write_text(f"log: {{path: poses.db}}\nupload: {section}\n{extra}")


class LoopbackServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, handler, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http{'s' * bool(tls)}://{self.address}/poses"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients that hang up are part of the tests."""


class QuietHandler(BaseHTTPRequestHandler):
    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def answer(self, status, headers=(), text=""):
        self.send_response(status)
        for header in dict(headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Receiver(LoopbackServer):
    """`answer(lines)` gives a status, or a status, headers and a body. Lines that got a 2xx are kept."""

    def __init__(self, tls=None):
        self.answer = lambda lines: 204
        self.requests, self.lines = [], []
        super().__init__(_Handler, tls)

    def of_kind(self, kind):
        return [line for line in self.lines if line["kind"] == kind]

    def seqs(self):
        return [line["seq"] for line in self.of_kind("pose")]


class _Handler(QuietHandler):
    def do_POST(self):
        body = self.body()
        text = gzip.decompress(body) if self.headers["Content-Encoding"] else body
        lines = [json.loads(line) for line in text.splitlines()]
        self.server.requests.append({"headers": self.headers, "lines": len(lines), "bytes": len(body)})
        answer = self.server.answer(lines)
        status, *rest = (answer,) if isinstance(answer, int) else answer
        if status < 300:
            self.server.lines += lines
        self.answer(status, *rest)


class Collector(Process):
    """On SQLite, or on the given ClickHouse shards."""

    def __init__(self, folder, shards=(), *options, prepare=None):
        folder.mkdir(exist_ok=True)
        port = free_port()
        self.database = f"store_{uuid.uuid4().hex}"  # the shards outlive it, and its port may come up again
        self.places = [f"{shard.url}/{self.database}" for shard in shards] or [str(folder / "collector.db")]
        self.store_options = [word for place in self.places for word in ("--store", place)]
        if shards:
            (folder / "password").write_text(f"{PASSWORD}\n")
            self.store_options += ["--password-file", str(folder / "password")]
        self.url = f"http://127.0.0.1:{port}/poses"
        if prepare:
            prepare(self.places)
        self.reader = self.add(READER, "reader")["reader"]
        command = [sys.executable, "-m", "crowdgaze_collector", "--listen", f"127.0.0.1:{port}"]
        command += ["--accept-power-cut-risk"] * bool(shards)  # Debian 12's ClickHouse cannot sync
        super().__init__([*command, *self.store_options, *options], folder / "output", port, folder)

    def add(self, role, *names):
        with Store.open(self.places, PASSWORD, create=True) as store:
            return store.add_tokens(role, names)

    def enrol(self, name, url=None, **options):
        return Device(self.folder / name, url or self.url, self.add(DEVICE, name)[name], name, **options)

    def request(self, path, token=None, body=None, headers=()):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)) as connection:
            authorisation = {"Authorization": f"Bearer {token}"} if token else {}
            connection.request("GET" if body is None else "POST", path, body, authorisation | dict(headers))
            response = connection.getresponse()
            return response.status, response.read().decode()

    def post(self, token, lines):
        text = b"".join(
            (line if isinstance(line, bytes) else json.dumps(line).encode()) + b"\n" for line in lines
        )
        return self.request("/poses", token, gzip.compress(text), {"Content-Encoding": "gzip"})

    def get(self, path):
        status, text = self.request(path, self.reader)
        assert status == 200, text
        return text

    def poses(self, device, query=""):
        return self.get(f"/api/devices/{device}/poses.csv{query}").splitlines()[1:]

    def devices(self):
        return json.loads(self.get("/api/devices"))["devices"]

    def device(self, name):
        return next(device for device in self.devices() if device["device"] == name)


def pose_line(device, seq=1, **changes):
    place = {
        "time": "2026-05-28T21:26:40.000+01:00",
        "run": "r1",
        "frame": seq,
        "track": 1,
        "x": 10.5,
        "y": 20.0,
    }
    head = {"size": 12.3, "frame_angle": 80.0, "angle": 91.5, "direction": "right", "confidence": 0.87}
    return {"kind": "pose", "device": device, "seq": seq, **place, **head, **changes}
