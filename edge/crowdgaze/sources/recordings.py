"""Sources that have an end: what they have in common, and folders of frames."""

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Generator
from functools import cached_property
from pathlib import Path

import numpy as np

from crowdgaze.errors import CrowdgazeError, SourceError
from crowdgaze.pictures import PICTURE_SUFFIXES, read_picture
from crowdgaze.sources.timeline import Timeline, mark_of
from crowdgaze.sources.upright import LazyFrame, Upright


class Recording(ABC):
    """A source with an end, read with no frame skipped. Its figures are known once it is open."""

    shape: tuple[int, ...]  # of each frame
    seconds: float  # the time of the frame that `read` last gave, from 0
    modified: float  # as from time.time()
    extent: int  # bytes or pictures

    def __init__(self, path: Path, fps: float | None = None, upright: Upright | None = None) -> None:
        self.path = path
        self.name = str(path)
        self.given_fps = fps
        self.upright = upright or Upright()
        self._reading: Generator[LazyFrame, None, None] | None = None

    @abstractmethod
    def open(self) -> None: ...

    @cached_property
    @abstractmethod
    def timeline(self) -> Timeline: ...

    @abstractmethod
    def frames(self, since: float = 0, *, sparse: bool = False) -> Generator[LazyFrame, None, None]:
        """From that second on. If the recording breaks off or is damaged, SourceError follows the last.

        `sparse` is for a caller that looks at frames at a steady interval. Those between may not be decoded,
        and then show the picture before them.
        """

    @abstractmethod
    def digest(self, extent: int) -> str:
        """Of the content's first `extent` bytes or pictures."""

    def refresh(self) -> None:
        """Opens it again if it has changed, as a file does while it is being recorded."""
        if self.path.is_dir() or self.path.stat().st_mtime != self.modified:
            self.open()

    def read(self) -> np.ndarray | None:
        self._reading = self._reading or self.frames()
        if (frame := next(self._reading, None)) is None:
            return None
        self.seconds = frame.seconds
        return frame.image

    def close(self) -> None:
        self._reading = None
        vars(self).pop("timeline", None)

    @property
    def fps(self) -> float:
        return 1 / self.timeline.step

    @property
    def frame_count(self) -> int:
        return len(self.timeline.times)

    @property
    def length_seconds(self) -> float:
        return self.timeline.length

    def fingerprint(self) -> str:
        """The same for the same content, whatever its name. Its first part stays as the content grows."""
        return f"{self.digest(1)}:{self.extent}:{self.digest(self.extent)}"

    def begins_with(self, fingerprint: str) -> bool:
        """Whether this is that recording, or what it has grown into."""
        _, extent, digest = fingerprint.split(":")
        return int(extent) <= self.extent and self.digest(int(extent)) == digest


class FrameFolder(Recording):
    def open(self) -> None:
        pictures = (path for path in self.path.iterdir() if path.suffix.lower() in PICTURE_SUFFIXES)
        files = sorted((path for path in pictures if not path.name.startswith(".")), key=_natural_order)
        if not files:
            raise SourceError(f"{self.name} holds no pictures. If it holds videos, name them: {self.name}/*")
        if self.given_fps is None and len(files) > 1:
            raise SourceError(
                f"{self.name} is a folder of frames: say how many there are a second, with --fps"
            )
        self._paths, self.extent = files, len(files)
        self.modified = max(path.stat().st_mtime for path in files)
        self.shape = self._frame(0).shape

    @cached_property
    def timeline(self) -> Timeline:
        step = 1 / (self.given_fps or 1)
        marks = np.array([mark_of(_tail(path)) for path in self._paths])
        return Timeline(np.arange(self.extent) * step, step, self.extent * step, marks)

    def frames(self, since: float = 0, *, sparse: bool = False) -> Generator[LazyFrame, None, None]:
        for index in range(int(self.timeline.times.searchsorted(since)), self.extent):
            frame = self._frame(index)
            if frame.shape != self.shape:
                raise SourceError(f"{self.name} breaks off at frame {index}, which has another size")
            yield frame

    def digest(self, extent: int) -> str:
        digest = 0
        for path in [*self._paths[: extent : max(1, extent // 32)], self._paths[extent - 1]]:
            digest = zlib.crc32(path.read_bytes(), digest)
        return f"{digest:08x}"

    def _frame(self, index: int) -> LazyFrame:
        try:
            image = read_picture(self._paths[index])
        except CrowdgazeError as error:
            raise SourceError(f"{self.name} breaks off: {error}") from None
        return LazyFrame(self.upright(image), index, index / (self.given_fps or 1))


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2**20, 0))
        return file.read()


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    """Puts frame9 before frame10."""
    parts = re.split(r"(\d+)", path.stem.lower())
    return [int(part) if part.isdecimal() else part for part in parts], path.name
