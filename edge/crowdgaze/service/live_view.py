"""Live frames for the commands that look through the camera, whether or not the service holds it."""

import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from crowdgaze.addresses import PI_CAMERA
from crowdgaze.config import Config
from crowdgaze.errors import CrowdgazeError, SourceError
from crowdgaze.heads import Frame, Heads
from crowdgaze.service.analysis import HeadFinder, load_method
from crowdgaze.service.control import fetch_frame, fetch_health
from crowdgaze.service.feed import Feed
from crowdgaze.sources import Source, make_source
from crowdgaze.sources.cameras import Loop
from crowdgaze.sources.recordings import Recording
from crowdgaze.sources.upright import LazyFrame
from crowdgaze.system.resources import keep_out_of_swap

WAIT_SECONDS = 35.0  # a stream's first key frame can take that long


@contextmanager
def live_view(
    config: Config, *, heads: bool = True, service: bool = True
) -> Iterator[Iterator[tuple[Frame, Heads]]]:
    """Gives the newest frames, each with its heads. The iterator raises SourceError if they stop.

    They come from the service if one writes the config's log and `service` is true. Otherwise the config's
    source is opened here, and a recording plays in a loop.
    """
    keep_out_of_swap()
    served = service and fetch_health(config.log.path) is not None
    with closing(_from_service(config.log.path, heads) if served else _from_source(config, heads)) as frames:
        yield frames


def _from_service(log_path: Path, heads: bool) -> Generator[tuple[Frame, Heads], None, None]:
    last = None
    while answer := fetch_frame(log_path, heads=heads, after=last):
        last = answer[0].index
        yield answer
    raise SourceError("the service has stopped")


def _from_source(config: Config, heads: bool) -> Generator[tuple[Frame, Heads], None, None]:
    source = make_source(config.sources[0] if config.sources else PI_CAMERA, config)
    pipeline = load_method(config).make_pipeline(config.masks) if heads else None
    yield from watch(Loop(source) if isinstance(source, Recording) else source, pipeline)
    raise CrowdgazeError(f"{source.name} has ended")


def watch(source: Source, pipeline: HeadFinder | None) -> Generator[tuple[Frame, Heads], None, None]:
    """A live source's newest frames, each with its heads. Frames that come too fast are dropped."""
    feed = Feed(source, must_open=True)
    feed.start()
    held: deque[Frame] = deque()
    origin, deadline = None, time.monotonic() + WAIT_SECONDS
    try:
        while not feed.ended:
            capture = feed.take(0.25)
            if capture is None:
                if time.monotonic() > deadline:
                    raise SourceError(feed.problem or f"{source.name} is giving no frames")
                continue
            origin = origin or capture.uptime
            frame = LazyFrame(capture.image, capture.index, capture.uptime - origin)
            if pipeline is None:
                yield frame, Heads.empty()
            else:
                held.append(frame)
                for sighting in pipeline.process(frame):
                    yield held.popleft(), sighting.heads
            deadline = time.monotonic() + WAIT_SECONDS
        for sighting in pipeline.flush() if pipeline else ():
            yield held.popleft(), sighting.heads
    finally:
        feed.stop()
