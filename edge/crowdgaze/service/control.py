"""A local socket on which the service answers `status`, and hands frames and poses to other commands.

It is a Unix socket that only the service's user and group may use. A link beside the log leads to it.
"""

import json
import logging
import os
import socket
import socketserver
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields
from io import BufferedRWPair
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from crowdgaze.errors import CrowdgazeError, SourceError
from crowdgaze.heads import Frame, Heads, Sighting
from crowdgaze.log.database import sidecar
from crowdgaze.poses import Poses, Run

LINK_SUFFIX = "tap"
FOLDER_PREFIX = "crowdgaze-tap-"
WAIT_SECONDS = 8.0
LINGER_SECONDS = 3.0
MAX_HELD_BYTES = 24 * 2**20

logger = logging.getLogger(__name__)


class PoseUpdate(NamedTuple):
    poses: Poses | None  # those just logged
    elapsed_ms: int  # the time in the run up to which there are no more


class _Line(msgspec.Struct):
    elapsed_ms: int
    run: Run | None = None
    columns: list[list[Any]] = []


def _encode_update(update: PoseUpdate | None) -> bytes:
    if update is None:
        return b"\n"  # writing it shows whether the listener is still there
    poses, line = update.poses, _Line(update.elapsed_ms)
    if poses:
        line.run = poses.run
        line.columns = [getattr(poses, field.name).tolist() for field in fields(Poses)[1:]]
    return msgspec.json.encode(line) + b"\n"


def _decode_update(text: bytes) -> PoseUpdate | None:
    if not text.strip():
        return None
    line = msgspec.json.decode(text, type=_Line)
    return PoseUpdate(Poses(line.run, *map(np.array, line.columns)) if line.run else None, line.elapsed_ms)


class ControlSocket:
    """The service's end. It keeps frames only while someone has just asked for one."""

    def __init__(
        self,
        log_path: Path,
        health: Callable[[], dict[str, Any]],
        poses: Callable[[], Iterator[PoseUpdate | None]] = lambda: iter(()),
    ) -> None:
        self._link = sidecar(log_path, LINK_SUFFIX)
        self._health, self._poses = health, poses
        self._server: socketserver.UnixStreamServer | None = None
        # These two are keyed by whether heads are wanted.
        self._asked_at = {False: -np.inf, True: -np.inf}
        self._newest: dict[bool, tuple[Frame, Heads]] = {}
        self._held: dict[int, Frame] = {}
        self._arrival = threading.Condition()

    def start(self) -> None:
        """Call it only while holding the log's lock."""
        answer, poses = self._answer, self._poses

        class Handler(socketserver.StreamRequestHandler):
            timeout = WAIT_SECONDS

            def handle(self) -> None:
                with suppress(OSError, ValueError, LookupError, TypeError):
                    request = json.loads(self.rfile.readline(200))
                    if request["want"] == "poses":
                        self.wfile.writelines(chain([b"{}\n"], map(_encode_update, poses())))
                        return
                    header, payload = answer(request)
                    self.wfile.write(json.dumps(header).encode() + b"\n")
                    self.wfile.write(payload)

        try:
            self._remove_socket()
            # A socket's path may be only about 100 bytes long, which rules out the log's folder.
            folder = os.environ.get("RUNTIME_DIRECTORY") or tempfile.mkdtemp(prefix=FOLDER_PREFIX)
            address = Path(folder, "control")
            address.unlink(missing_ok=True)
            self._link.symlink_to(address)
            server = socketserver.ThreadingUnixStreamServer(str(address), Handler)
            address.chmod(0o660)
        except OSError as error:
            logger.warning("`status` and `preview` cannot reach this process: %s", error)
            return
        server.daemon_threads = True
        self._server = server
        threading.Thread(target=server.serve_forever, args=(0.2,), name="control", daemon=True).start()

    def stop(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
            self._remove_socket()

    def offer_frame(self, frame: Frame) -> None:
        """Its pixels are made here, since a decoder serves one thread."""
        if self._is_wanted(heads=False):
            self._publish(False, Frame(frame.image, frame.index, frame.seconds), Heads.empty())
        if not self._is_wanted(heads=True):
            self._held.clear()
        elif len(self._held) * frame.image.nbytes < MAX_HELD_BYTES:
            self._held[frame.index] = Frame(frame.image, frame.index, frame.seconds)

    def offer_heads(self, sighting: Sighting) -> None:
        """Heads come some frames late. Each is shown on the frame in which it was seen."""
        if frame := self._held.pop(sighting.index, None):
            self._publish(True, frame, sighting.heads)

    def _is_wanted(self, *, heads: bool) -> bool:
        wanted = time.monotonic() < self._asked_at[heads] + LINGER_SECONDS
        if not wanted and heads in self._newest:
            with self._arrival:
                del self._newest[heads]
        return wanted

    def _publish(self, with_heads: bool, frame: Frame, heads: Heads) -> None:
        with self._arrival:
            self._newest[with_heads] = frame, heads
            self._arrival.notify_all()

    def _answer(self, request: dict[str, Any]) -> tuple[dict[str, Any], bytes | memoryview]:
        if request["want"] == "status":
            return self._health(), b""
        with_heads, deadline = bool(request["heads"]), time.monotonic() + WAIT_SECONDS
        with self._arrival:
            seen = request["after"]
            if seen is None and with_heads in self._newest:
                seen = self._newest[with_heads][0].index  # it may date from before an outage
            while with_heads not in self._newest or self._newest[with_heads][0].index == seen:
                if time.monotonic() > deadline:
                    return {
                        "error": self._health()["camera_problem"] or "the camera is giving no frames"
                    }, b""
                self._asked_at[with_heads] = time.monotonic()
                self._arrival.wait(1)
            self._asked_at[with_heads] = time.monotonic()
            frame, heads = self._newest[with_heads]
        columns = {name: column.tolist() for name, column in asdict(heads).items()}
        header = {
            "shape": frame.image.shape,
            "index": frame.index,
            "seconds": frame.seconds,
            "heads": columns,
        }
        return header, np.ascontiguousarray(frame.image).reshape(-1).data

    def _remove_socket(self) -> None:
        """Removes our own, or one that a killed process left behind."""
        if self._link.is_symlink():
            address = self._link.readlink()
            self._link.unlink()
            if address.parent.name.startswith(FOLDER_PREFIX):
                with suppress(OSError):
                    address.unlink()
                    address.parent.rmdir()


@contextmanager
def _ask(log_path: Path, **request: object) -> Iterator[tuple[dict[str, Any], BufferedRWPair] | None]:
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(2 * WAIT_SECONDS if request["want"] == "frame" else 5)
        try:
            client.connect(os.readlink(sidecar(log_path, LINK_SUFFIX)))
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            yield None
            return
        except PermissionError:
            raise CrowdgazeError(f"no permission to reach the service that writes {log_path}") from None
        try:
            with client.makefile("rwb") as stream:
                stream.write(json.dumps(request).encode() + b"\n")
                stream.flush()
                yield json.loads(stream.readline()), stream
        except (OSError, ValueError):
            raise SourceError("the service does not answer") from None


def fetch_health(log_path: Path) -> dict[str, Any] | None:
    """None if no service is writing that log."""
    with _ask(log_path, want="status") as answer:
        return answer[0] if answer else None


def follow_poses(log_path: Path) -> Iterator[PoseUpdate | None]:
    """Poses as they are logged, for as long as a service is writing that log."""
    with _ask(log_path, want="poses") as answer:
        if answer:
            yield from (_decode_update(line) for line in answer[1] if line.endswith(b"\n"))


def fetch_frame(
    log_path: Path, *, heads: bool = True, after: int | None = None
) -> tuple[Frame, Heads] | None:
    """The service's next frame, or its newest if that is not number `after`. None if no service runs."""
    with _ask(log_path, want="frame", heads=heads, after=after) as answer:
        if answer is None:
            return None
        header, stream = answer
        if "error" in header:
            raise SourceError(header["error"])
        content = bytearray(stream.read(int(np.prod(header["shape"]))))
        image = np.frombuffer(content, np.uint8).reshape(header["shape"])
    columns = {name: np.array(column) for name, column in header["heads"].items()}
    return Frame(image, header["index"], header["seconds"]), Heads(**columns)
