"""Video files and folders of frames."""

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from crowdgaze.errors import SourceError
from crowdgaze.heads import Frame
from crowdgaze.pictures import PICTURE_SUFFIXES

TIMEOUT_MS = 4000

SHORTFALL_SECONDS = 0.5  # headers are often this far out
READ_ATTEMPTS = 200  # a damaged stretch of video fails one read for each packet
# AVI, Matroska and MP4. For others, such as MPEG streams, FFmpeg guesses, and can be out a hundredfold.
STATES_ITS_LENGTH = re.compile(rb"RIFF|\x1aE\xdf\xa3|....ftyp", re.DOTALL)
TEXT_CODECS = (b"ansi", b"bint", b"xbin", b"idf\0")  # FFmpeg would play a text file as a video


def open_capture(address: str, *, live: bool) -> cv2.VideoCapture:
    # Each decoder thread holds frames, and adds one of delay. A stream must keep up, so it gets two.
    options = [cv2.CAP_PROP_N_THREADS, 2 if live else 1]
    if live:
        # Opening waits for a key frame, which may be some seconds off.
        options += [
            cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
            2 * TIMEOUT_MS,
            cv2.CAP_PROP_READ_TIMEOUT_MSEC,
            TIMEOUT_MS,
        ]
    if address.isprintable():
        return cv2.VideoCapture(address, cv2.CAP_FFMPEG, options)
    if live:
        return cv2.VideoCapture()
    # A file name that is not UTF-8 crashes OpenCV.
    with open(address, "rb") as file:
        return cv2.VideoCapture(f"/dev/fd/{file.fileno()}", cv2.CAP_FFMPEG, options)


class Recording(ABC):
    """A source with an end, read with no frame skipped. Its figures are known once it is open."""

    fps: float
    frame_count: int
    seconds: float  # the timestamp of the frame last read, from 0
    modified: float  # as from time.time()
    extent: int  # bytes or pictures

    def __init__(self, path: Path, fps: float | None = None) -> None:
        self.path = path
        self.name = str(path)
        self.given_fps = fps

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def read(self, spare: np.ndarray | None = None) -> np.ndarray | None:
        """The next picture, which may take the memory of a `spare` one that the caller is done with."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def digest(self, extent: int) -> str:
        """Of the content's first `extent` bytes or pictures."""

    @property
    def length_seconds(self) -> float:
        return self.frame_count / self.fps

    def frames(self, *, reuse: bool = False) -> Iterator[Frame]:
        """Of an open recording. With `reuse` they share one buffer, so the heap does not fragment."""
        index, shape, image = 0, None, None
        while (image := self.read(image if reuse else None)) is not None:
            if image.shape != (shape := shape or image.shape):
                raise SourceError(f"{self.name} breaks off at frame {index}, which has another size")
            yield Frame(image, index, self.seconds)
            index += 1

    def fingerprint(self) -> str:
        """The same for the same content, whatever its name. Its first part stays as the content grows."""
        return f"{self.digest(1)}:{self.extent}:{self.digest(self.extent)}"

    def begins_with(self, fingerprint: str) -> bool:
        """Whether this is that recording, or what it has grown into."""
        _, extent, digest = fingerprint.split(":")
        return int(extent) <= self.extent and self.digest(int(extent)) == digest


class VideoFile(Recording):
    _capture: cv2.VideoCapture | None = None

    def open(self) -> None:
        if self.path.is_fifo():
            raise SourceError(f"{self.name} is a pipe: give a file, or serve the stream by RTSP or HTTP")
        try:
            with self.path.open("rb") as file:
                header = file.read(12)
        except OSError as error:
            raise SourceError(f"cannot open the source {self.name}: {error.strerror}") from None
        if self.path.suffix.lower() in PICTURE_SUFFIXES:
            raise SourceError(
                f"{self.name} is a picture, not a video: use `crowdgaze detect`, or a folder of frames"
            )
        status = self.path.stat()
        self.modified, self.extent = status.st_mtime, status.st_size
        capture = self._capture = open_capture(str(self.path.absolute()), live=False)
        codec = (int(capture.get(cv2.CAP_PROP_FOURCC)) % 2**32).to_bytes(4, "little")
        if codec in TEXT_CODECS or not self._grab():
            self.close()
            raise SourceError(f"{self.name} is not a video that can be read")
        self._stated_fps = capture.get(cv2.CAP_PROP_FPS) if capture.get(cv2.CAP_PROP_FPS) > 0 else 25.0
        self.fps = self.given_fps or self._stated_fps
        self.frame_count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        if not 0 < self.frame_count < 2**31 or not STATES_ITS_LENGTH.match(header):
            self.frame_count = self._count_frames()
        self._frames_read, self._stamp, self._shift, self.seconds = 0, 0.0, 0.0, 0.0

    def read(self, spare: np.ndarray | None = None) -> np.ndarray | None:
        assert self._capture
        if self._frames_read and not self._grab():
            if self._broke_off():
                raise SourceError(
                    f"{self.name} breaks off after {self._frames_read} of {self.frame_count} frames"
                )
            return None
        retrieved, image = self._capture.retrieve(spare)
        if not retrieved:
            raise SourceError(f"{self.name} breaks off after {self._frames_read} frames")
        stamp = max(self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, 0) + self._shift
        if self._frames_read and stamp <= self._stamp:
            # Bare streams have no timestamps, and those of joined files start again.
            following = self._stamp + 1 / self._stated_fps
            self._shift, stamp = self._shift + following - stamp, following
        self._stamp = stamp
        self.seconds = self._frames_read / self.fps if self.given_fps else stamp
        self._frames_read += 1
        return image

    def close(self) -> None:
        if self._capture:
            self._capture.release()
        self._capture = None

    def digest(self, extent: int) -> str:
        """Reads 4 MiB at most, so that a pile of files that are already logged is skipped quickly."""
        block, digest = 2**16, 0
        extent = max(extent, 4096)
        with self.path.open("rb") as file:
            for start in [*range(0, extent, max(block, extent // 64)), max(0, extent - block)]:
                file.seek(start)
                digest = zlib.crc32(file.read(min(block, extent - start)), digest)
        return f"{digest:08x}"

    def _grab(self) -> bool:
        return any(self._capture is not None and self._capture.grab() for _ in range(READ_ATTEMPTS))

    def _count_frames(self) -> int:
        capture = open_capture(str(self.path.absolute()), live=False)
        capture.set(cv2.CAP_PROP_FORMAT, -1)  # packets, not decoded
        count = sum(1 for _ in iter(capture.grab, False))
        capture.release()
        return max(count, 1)

    def _broke_off(self) -> bool:
        reached = max(self._frames_read / self._stated_fps, self._stamp + 1 / self._stated_fps)
        if self.frame_count / self._stated_fps - reached <= SHORTFALL_SECONDS:
            return False
        return not _is_whole(self.path, self._frames_read)


def _is_whole(path: Path, frames_read: int) -> bool:
    """OpenCV expects too many frames of a trimmed MP4, or where the sound outlasts the picture."""
    import av  # here, to spare memory

    try:
        with av.open(str(path.absolute()), metadata_errors="ignore") as container:
            # An AVI's count is exact, and FFmpeg fits its duration to what is left of the file.
            if container.format.name == "avi":
                return False
            start, end = (container.start_time or 0) / av.time_base, 0.0
            shown = 0
            for packet in container.demux():
                if packet.pts is not None and packet.time_base:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                    shown += packet.stream.type == "video" and packet.pts * packet.time_base >= start
            duration = (container.duration or 0) / av.time_base
            return end - start >= duration - SHORTFALL_SECONDS and shown <= frames_read + 2
    except av.FFmpegError:
        return False


class FrameFolder(Recording):
    def open(self) -> None:
        pictures = (path for path in self.path.iterdir() if path.suffix.lower() in PICTURE_SUFFIXES)
        self._files = sorted((path for path in pictures if not path.name.startswith(".")), key=_natural_order)
        if not self._files:
            raise SourceError(f"{self.name} holds no pictures. If it holds videos, name them: {self.name}/*")
        if self.given_fps is None and len(self._files) > 1:
            raise SourceError(
                f"{self.name} is a folder of frames: say how many there are a second, with --fps"
            )
        self.fps = self.given_fps or 1.0
        self.extent = self.frame_count = len(self._files)
        self.modified = max(path.stat().st_mtime for path in self._files)
        self._frames_read, self.seconds = 0, 0.0

    def read(self, spare: np.ndarray | None = None) -> np.ndarray | None:
        if self._frames_read == self.frame_count:
            return None
        path = self._files[self._frames_read]
        content = np.fromfile(path, np.uint8)
        image = cv2.imdecode(content, cv2.IMREAD_COLOR) if content.size else None
        if image is None:
            raise SourceError(f"{self.name} breaks off at {path.name}, which is not a readable picture")
        self.seconds = self._frames_read / self.fps
        self._frames_read += 1
        return image

    def close(self) -> None:
        self._files = []

    def digest(self, extent: int) -> str:
        digest = 0
        for path in [*self._files[: extent : max(1, extent // 32)], self._files[extent - 1]]:
            digest = zlib.crc32(path.read_bytes(), digest)
        return f"{digest:08x}"


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    """Puts frame9 before frame10."""
    parts = re.split(r"(\d+)", path.stem.lower())
    return [int(part) if part.isdecimal() else part for part in parts], path.name
