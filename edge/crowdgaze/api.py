"""The calls that `import crowdgaze` offers. Each raises CrowdgazeError, with the cause, on bad input."""

import io
import json
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crowdgaze.angles import DIRECTIONS, direction_index
from crowdgaze.attention.periods import PeriodChoice
from crowdgaze.attention.report import build_report
from crowdgaze.config import Config, load_config
from crowdgaze.config.schema import read_settings
from crowdgaze.config.site import Setup
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import InputError, SourceError, brief
from crowdgaze.heads import Frame, Heads, Sighting
from crowdgaze.log.reader import LogReader
from crowdgaze.pictures import as_bgr, read_picture
from crowdgaze.pipeline import Pipeline, find_heads
from crowdgaze.poses import POSE_KEYS, Poses, clock_name
from crowdgaze.reports.output import write_reports
from crowdgaze.service.live_view import watch
from crowdgaze.sources import make_source
from crowdgaze.sources.recordings import Recording
from crowdgaze.sources.upright import LazyFrame, Upright
from crowdgaze.times import parse_range
from crowdgaze.vision.masks import Polygons

AnyPath = str | os.PathLike[str]

_shipped_model = cache(DirectionModel.load)


def detect(
    image: ArrayLike | AnyPath, *, model: AnyPath | DirectionModel | None = None, masks: Polygons = ()
) -> Heads:
    """The heads in one picture, as arrays `x`, `y`, `size`, `angle` and `confidence`.

    `image` is BGR from 0 to 255, as OpenCV gives it, or a file's path. `masks` are polygons in which heads
    are ignored, in fractions of the picture.
    """
    picture = read_picture(Path(image)) if isinstance(image, str | os.PathLike) else as_bgr(image)
    return find_heads(picture, _model(model), _masks(masks))


def track(
    source: AnyPath | int | Iterable[ArrayLike],
    *,
    fps: float | None = None,
    rotate: int = 0,
    aspect: float | str | None = None,
    model: AnyPath | DirectionModel | None = None,
    masks: Polygons = (),
) -> Generator[Sighting, None, None]:
    """Follows heads through a video, and gives an item for each frame: `index`, `seconds` and `heads`.

    `source` is whatever `crowdgaze run --source` takes, or BGR pictures in order. Those, and a folder of
    frames, need `fps`. A camera's frames are dropped if the caller falls behind. Nothing is logged.
    """
    config = read_settings(Config, {"fps": _plain(fps), "rotate": _plain(rotate), "aspect": _plain(aspect)})
    pipeline = Pipeline(_model(model), _masks(masks))
    if isinstance(source, str | os.PathLike | int):
        named = make_source(str(source) if isinstance(source, int) else os.fspath(source), config)
        if not isinstance(named, Recording):
            return (Sighting(frame.index, frame.seconds, heads) for frame, heads in watch(named, pipeline))
        named.open()  # now, so that a bad file fails here and not at the first frame
        return _follow(pipeline, _played(named))
    if isinstance(source, np.ndarray) and (source.ndim < 3 or source.shape[2] <= 4):
        raise InputError(f"the shape {source.shape} is not a series of pictures: for one, use detect()")
    if not isinstance(source, Iterable) or (rate := config.fps) is None:
        raise InputError(
            "the source must be a video's path, a camera, or pictures with their rate, as fps=10"
        )
    upright = Upright(config.rotate, config.aspect)
    return _follow(
        pipeline, (LazyFrame(upright(as_bgr(image)), n, n / rate) for n, image in enumerate(source))
    )


def read_log(
    path: AnyPath, since: str | date | None = None, until: str | date | None = None
) -> dict[str, np.ndarray]:
    """A log's poses, as the columns of `crowdgaze log`, which `pandas.DataFrame` takes. `time` is in UTC.

    `since` and `until` are datetimes, dates, or text as for `crowdgaze log --since`.
    """
    period = parse_range(_text(since), _text(until), load_config().timezone)
    with LogReader(_path(path)) as log:
        batches = list(log.poses(*period, after_seq=0))
    poses = Poses.join(batches or [Poses.empty()])
    lengths = [len(batch) for batch in batches]
    derived = {
        "time": poses.time_ms.astype("datetime64[ms]"),
        "run": np.array([batch.run.id for batch in batches], object).repeat(lengths),
        "source": np.array([batch.run.source for batch in batches], object).repeat(lengths),
        "direction": np.array(DIRECTIONS, object)[direction_index(poses.angle, poses.confidence)],
        "clock": np.array([clock_name(False), clock_name(True)], object)[poses.synced.astype(int)],
    }
    return {key: derived[key] if key in derived else getattr(poses, key) for key in (*POSE_KEYS, "source")}


def report(
    path: AnyPath,
    config: AnyPath | None = None,
    *,
    since: str | date | None = None,
    until: str | date | None = None,
) -> dict[str, Any]:
    """What `crowdgaze report PATH --config CONFIG --format json` prints."""
    site = load_config(None if config is None else _path(config)).site
    period, _ = PeriodChoice(_text(since), _text(until)).periods(site.timezone)
    with LogReader(_path(path)) as log:
        write_reports([build_report(log, site, period)], "json", out := io.StringIO())
    return json.loads(out.getvalue())


def _played(recording: Recording) -> Iterator[Frame]:
    with closing(recording):
        yield from recording.frames()


def _follow(pipeline: Pipeline, frames: Iterator[Frame]) -> Generator[Sighting, None, None]:
    try:
        for frame in frames:
            yield from pipeline.process(frame)
    except SourceError:  # the frames before the break still count
        yield from pipeline.flush()
        raise
    yield from pipeline.flush()


def _model(model: AnyPath | DirectionModel | None) -> DirectionModel:
    if isinstance(model, DirectionModel):
        return model
    return _shipped_model() if model is None else DirectionModel.load(_path(model))


def _masks(masks: object) -> Polygons:
    return read_settings(Setup, {"masks": _plain(masks)}).masks


def _plain(value: object) -> object:
    """Arrays, numpy's numbers and tuples, as a config file would hold them."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected a path, not {brief(path)}")
    return Path(path)


def _text(time: object) -> str | None:
    if not (time is None or isinstance(time, str | date | np.datetime64)):
        raise InputError(f"expected a datetime, a date or text such as '2026-05-01 14:30', not {brief(time)}")
    if isinstance(time, np.datetime64):  # as in the column `time`
        return f"{time.astype('datetime64[ms]')}Z"
    return None if time is None else str(time)
