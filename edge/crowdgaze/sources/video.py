"""Video files."""

import math
import zlib
from array import array
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import av
import numpy as np
from av.container import InputContainer

from crowdgaze.errors import SourceError
from crowdgaze.pictures import PICTURE_SUFFIXES
from crowdgaze.sources.decoding import Decoder, open_container
from crowdgaze.sources.recordings import Recording
from crowdgaze.sources.timeline import Timeline, display_order, mark_of, steady_times
from crowdgaze.sources.upright import LazyFrame, is_made
from crowdgaze.system.resources import release_freed_memory

SHORTFALL_SECONDS = 0.5  # headers are often this far out
FASTEST_RATE = 240  # a bare stream that states more is giving its clock's rate
FIRST_PACKETS = 2000  # among which there must be a frame
NO_TIMESTAMPS = 0x80  # among the flags of a format
MPEG_WRAP = 2**33 / 90_000
# Containers wrap these codecs' frames in different ways, so only a frame's end is the same in all.
REWRAPPED, TAIL_BYTES = ("h264", "hevc"), 64
SKIPPABLE = ("h264", "mpeg1video", "mpeg2video", "mpeg4")  # which can pass over a frame that no other needs


class Rhythm:
    """Foresees which frames will be looked at, once the last few were evenly spaced."""

    def __init__(self) -> None:
        self._last = self._interval = self._steady = 0

    def add(self, index: int) -> None:
        interval = index - self._last
        self._last, self._interval, self._steady = index, interval, interval * (interval == self._interval)

    def passes(self, index: int) -> bool:
        return self._steady > 1 and index > self._last and (index - self._last) % self._steady != 0


@dataclass(frozen=True)
class VideoTimeline(Timeline):
    frames: np.ndarray  # for each packet, its frame's number; -1 if it is not to be shown
    keys: np.ndarray  # the packets at which decoding can begin
    ordered: bool  # False: the file does not say in which order its packets are shown
    missing: int  # the frames by which it is shorter than it says


class VideoFile(Recording):
    def open(self) -> None:
        if self.path.is_fifo():
            raise SourceError(f"{self.name} is a pipe: give a file, or serve the stream by RTSP or HTTP")
        try:
            self.path.open("rb").close()
        except OSError as error:
            raise SourceError(f"cannot open the source {self.name}: {error.strerror}") from None
        if self.path.suffix.lower() in PICTURE_SUFFIXES:
            raise SourceError(
                f"{self.name} is a picture, not a video: use `crowdgaze detect`, or a folder of frames"
            )
        status = self.path.stat()
        self.modified, self.extent = status.st_mtime, status.st_size
        with self._opened() as (container, decoder):
            packets = zip(range(FIRST_PACKETS), container.demux(decoder.stream), strict=False)
            first = next((frame for _, packet in packets for frame in decoder.decode(packet)), None)
            if first is None:
                raise SourceError(f"{self.name} is not a video that can be read")
            self._coded_size = first.width, first.height
            self.shape = self.upright(decoder.picture(first)).shape
            form = container.format
            self._bare = bool(form.flags & NO_TIMESTAMPS) or form.name.endswith(("_pipe", "2pipe"))
            self._rate = float((decoder.codec.framerate if self._bare else decoder.stream.guessed_rate) or 0)
        if self._bare and not self.given_fps and not 0 < self._rate <= FASTEST_RATE:
            raise SourceError(
                f"{self.name} is a bare stream that does not state its frame rate: give it with --fps"
            )

    @cached_property
    def timeline(self) -> VideoTimeline:
        """From one pass over the packets, which decodes nothing."""
        shown, stored, marks, keys, hidden = array("d"), array("d"), array("q"), [], []
        with self._opened() as (container, decoder):
            stream, rewrapped, end = decoder.stream, decoder.codec.name in REWRAPPED, 0.0
            ticks = [float(each.time_base or 0) for each in container.streams]
            for packet in _packets(container):
                pts, dts, tick = packet.pts, packet.dts, ticks[packet.stream_index]
                end = max(end, (max(pts or 0, dts or 0) + (packet.duration or 0)) * tick)
                if packet.stream_index == stream.index:
                    keys += [len(marks)] * packet.is_keyframe
                    hidden += [len(marks)] * packet.is_discard
                    shown.append(math.nan if pts is None else pts * tick)
                    stored.append(math.nan if dts is None else dts * tick)
                    marks.append(_mark(memoryview(packet), rewrapped))
            form = container.format.name
            shortfall = _stated_end(container, stream) - end
        kept = np.delete(np.arange(len(marks)), hidden if len(hidden) < len(marks) else [])
        # An AVI has no timestamps of its own, only a place for each frame.
        ordered = form != "avi" and not np.isnan(shown).any()
        stamps = _filled(np.array(stored), self._rate)[kept]
        if ordered:
            order, stamps = display_order(np.array(shown)[kept], stamps)
            kept = kept[order]
        times, step = steady_times(stamps, self._rate, MPEG_WRAP if form in ("mpegts", "mpeg") else math.inf)
        missing = round(shortfall / step) if shortfall > max(SHORTFALL_SECONDS, 1.5 * step) else 0
        if self.given_fps or self._bare:
            step = 1 / (self.given_fps or self._rate)
            times = np.arange(len(kept)) * step
        frames = np.full(len(marks), -1)
        frames[kept] = np.arange(len(kept))
        length = float(times[-1]) + (1 + missing) * step
        return VideoTimeline(
            times, step, length, np.array(marks)[kept], frames, np.array(keys or [0]), ordered, missing
        )

    def frames(self, since: float = 0, *, sparse: bool = False) -> Generator[LazyFrame, None, None]:
        line = self.timeline
        wanted = int(line.times.searchsorted(since))
        early = line.keys[line.frames[line.keys] <= wanted]
        first = int(early[-1] if len(early) else line.keys[0])
        lost, last, looked_at = 0, None, Rhythm()
        with self._opened() as (container, decoder):
            sparse &= decoder.codec.name in SKIPPABLE and line.ordered and line.is_even
            for index, frame in self._numbered(container, decoder, first, looked_at):
                lost += 0 if last is None else index - last - 1
                last = index
                if index >= wanted:
                    picture = decoder.picture(frame, self._coded_size)
                    yield LazyFrame(self.upright(picture), index, float(line.times[index]))
                    if sparse and is_made(picture):
                        looked_at.add(index)
        count = len(line.times)
        if line.missing:
            raise SourceError(f"{self.name} breaks off after {count} of {count + line.missing} frames")
        lost += count - 1 - (-1 if last is None else last)
        # The last frame of a file that is still being written is often cut short.
        if last is None or (lost > 1 and lost * line.step > SHORTFALL_SECONDS):
            raise SourceError(f"{self.name} is damaged: {lost} of its {count} frames cannot be decoded")

    def digest(self, extent: int) -> str:
        """Reads 4 MiB at most, so that a pile of files that are already logged is skipped quickly."""
        block, digest = 2**16, 0
        extent = max(extent, 4096)
        with self.path.open("rb") as file:
            for start in [*range(0, extent, max(block, extent // 64)), max(0, extent - block)]:
                file.seek(start)
                digest = zlib.crc32(file.read(min(block, extent - start)), digest)
        return f"{digest:08x}"

    @contextmanager
    def _opened(self) -> Iterator[tuple[InputContainer, Decoder]]:
        try:
            with open_container(str(self.path.absolute())) as container:
                release_freed_memory()  # FFmpeg has just decoded some frames to learn the format
                yield container, Decoder(container, self.name)
        except av.FFmpegError:
            raise SourceError(f"{self.name} is not a video that can be read") from None

    def _numbered(
        self, container: InputContainer, decoder: Decoder, first: int, looked_at: Rhythm
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """Each frame with its number, from the packet `first` on."""
        line, last, before = self.timeline, -1, None
        inside: deque[int] = deque(maxlen=decoder.codec.reorder_depth + 1)  # the packets not yet out again
        passed: set[int] = set()
        packets = (packet for packet in _packets(container) if packet.stream_index == decoder.stream.index)
        # The file may have grown since it was scanned.
        for number, packet in enumerate(chain(islice(packets, first, len(line.frames)), [None]), first):
            if packet is not None:
                packet.pts = number
                inside.append(number)
                if unwanted := looked_at.passes(int(line.frames[number])):
                    passed.add(int(line.frames[number]))
                decoder.codec.skip_frame = "NONREF" if unwanted else "DEFAULT"
            failures, frames = decoder.failures, decoder.decode(packet)
            if decoder.failures > failures:
                passed.clear()
            for frame in [*frames, None] if packet is None else frames:
                if frame is None:
                    index = len(line.times)
                else:
                    source = frame.pts if line.ordered else inside.popleft() if inside else None
                    if (index := last + 1 if source is None else int(line.frames[source])) < 0:
                        continue
                while before and last + 1 < index and last + 1 in passed:
                    passed.remove(last := last + 1)
                    yield last, before
                passed.discard(last := max(index, last + 1))
                if frame and last < len(line.times):
                    yield last, (before := frame)


def _packets(container: InputContainer) -> Iterator[av.Packet]:
    """As far as they can be read."""
    with suppress(av.FFmpegError, IndexError):  # PyAV's answer to a stream that first shows in mid-file
        yield from (packet for packet in container.demux() if packet.size)


def _mark(content: memoryview, rewrapped: bool) -> int:
    if len(content) < 2 * TAIL_BYTES:  # such a packet says only that nothing has changed
        return 0
    return mark_of(bytes(content[-TAIL_BYTES - 8 :]).rstrip(b"\0")[-TAIL_BYTES:] if rewrapped else content)


def _filled(stamps: np.ndarray, rate: float) -> np.ndarray:
    """With those that are missing placed between the others, or evenly if all are."""
    places, known = np.arange(len(stamps)), ~np.isnan(stamps)
    return np.interp(places, places[known], stamps[known]) if known.any() else places / (rate or 25)


def _stated_end(container: InputContainer, stream: av.VideoStream) -> float:
    """0 where the format does not say. FFmpeg then guesses, and can be out a hundredfold."""
    if container.format.name == "avi":
        return float(stream.frames * (stream.time_base or 0)) if stream.frames < 2**30 else 0
    return (container.duration or 0) / av.time_base if container.format.name[:3] in ("mov", "mat") else 0
