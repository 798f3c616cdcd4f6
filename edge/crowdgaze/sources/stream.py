"""Network streams."""

import time
from collections.abc import Iterator

import av
from av.container import InputContainer

from crowdgaze.addresses import public_name
from crowdgaze.errors import SourceError
from crowdgaze.sources.cameras import TIMEOUT_SECONDS
from crowdgaze.sources.decoding import Decoder, open_container
from crowdgaze.sources.upright import Picture

KEY_FRAME_SECONDS = 30.0  # some cameras send one every 20 s, and nothing can be decoded before it
MAX_LAG_SECONDS = 3.0
CLOCK_TOLERANCE = 0.02  # a camera's clock may run this much slower than ours


class NetworkStream:
    def __init__(self, url: str) -> None:
        scheme, rest = url.split("://", 1)
        self._scheme = scheme.lower()
        self._url = f"{self._scheme}://{rest}"
        self.name = public_name(url)
        self._container: InputContainer | None = None
        self._last: tuple[float, float] | None = None
        self._lag = 0.0

    def open(self) -> None:
        try:
            # The decoder learns the format from the first key frame, so there is no need to probe for long.
            container = self._container = open_container(
                self._url,
                (2 * TIMEOUT_SECONDS, TIMEOUT_SECONDS),
                rtsp_flags="prefer_tcp",
                analyzeduration="500000",
            )
        except av.FFmpegError:
            raise SourceError(
                f"cannot open {self.name}: check the address, the password and the network"
            ) from None
        self._decoder = Decoder(container, self.name, threads=2)  # it must keep up
        self._decoder.codec.thread_type = "AUTO"
        # An address may also lead to a video file. That is played once, at its own speed.
        self._has_end = self._scheme.startswith("http") and bool(container.duration)
        self._frames = self._decode(container)
        self._origin: float | None = None
        self._last, self._lag = None, 0.0

    def read(self) -> Picture | None:
        frame = next(self._frames, None)
        if frame is None:
            if self._has_end:
                return None
            raise SourceError(f"{self.name} stopped giving frames")
        now, stamp = time.monotonic(), float((frame.pts or 0) * (self._decoder.stream.time_base or 0))
        if self._has_end:
            self._origin = self._origin or now - stamp
            time.sleep(min(max(self._origin + stamp - now, 0), 2))
        elif self._scheme.startswith("rtsp"):  # MJPEG over HTTP has no true timestamps
            self.check_lag(now, stamp)
        return self._decoder.picture(frame)

    def close(self) -> None:
        if self._container:
            self._container.close()
        self._container = None

    def check_lag(self, now: float, stamp: float) -> None:
        """If even decoding cannot keep up, frames queue in the network, and only reconnecting drops them."""
        if self._last and stamp > self._last[1]:
            slip = (now - self._last[0]) * (1 - CLOCK_TOLERANCE) - (stamp - self._last[1])
            self._lag = max(0.0, self._lag + slip)
        self._last = now, stamp
        if self._lag > MAX_LAG_SECONDS:
            raise SourceError(f"{self.name} fell behind: if that goes on, choose a smaller or slower stream")

    def _decode(self, container: InputContainer) -> Iterator[av.VideoFrame]:
        deadline, begun = time.monotonic() + KEY_FRAME_SECONDS, False
        while time.monotonic() < deadline:
            try:
                for packet in container.demux(self._decoder.stream):
                    # Before a key frame, some decoders would give grey pictures.
                    begun = begun or packet.is_keyframe
                    for frame in self._decoder.decode(packet) if begun else ():
                        yield frame
                        deadline = time.monotonic() + KEY_FRAME_SECONDS
                    if time.monotonic() > deadline:
                        raise SourceError(f"{self.name} sends nothing that can be decoded")
                return
            except av.FFmpegError as error:
                # Some servers send nothing until the next key frame.
                if begun or not isinstance(error, av.error.ExitError):
                    raise SourceError(f"{self.name} stopped giving frames") from None
