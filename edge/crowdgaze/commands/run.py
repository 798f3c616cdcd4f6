"""`crowdgaze run`: logs the heads in recordings, or in a live source."""

import argparse
import logging
import shlex
from contextlib import ExitStack, closing
from pathlib import Path

from crowdgaze.addresses import LOOP_PREFIX, PI_CAMERA, is_url
from crowdgaze.annotate import AnnotatedVideo
from crowdgaze.commands import add_config_argument, add_model_argument
from crowdgaze.config import Config, load_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.log.database import DamagedLogError
from crowdgaze.log.writer import LogWriter
from crowdgaze.service.analysis import PRESETS, Method, load_method
from crowdgaze.service.batch import Batch
from crowdgaze.service.placing import Start
from crowdgaze.sources import Source, make_source
from crowdgaze.sources.recordings import Recording
from crowdgaze.system.outputs import check_outputs
from crowdgaze.system.resources import keep_out_of_swap, share_one_heap, shed_start_up_memory
from crowdgaze.system.supervision import StopRequest, Systemd
from crowdgaze.times import parse_time

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)
    parser.add_argument(
        "--source",
        nargs="+",
        action="extend",
        metavar="S",
        help="picamera (the default), a USB camera's number, an RTSP or HTTP URL, videos, or frame folders",
    )
    parser.add_argument(
        "--fps", type=float, help="frames a second of a folder, a bare stream, or a video whose own are wrong"
    )
    parser.add_argument(
        "--start", metavar="T", help="when the first file begins (default: modified, less its length)"
    )
    parser.add_argument(
        "--redo", action="store_true", help="read files again, in place of their earlier runs"
    )
    parser.add_argument(
        "--rotate", metavar="DEGREES", help="90, 180 or 270 clockwise, to make the picture upright"
    )
    parser.add_argument("--aspect", metavar="W:H", help="the true shape of a squeezed picture, such as 4:3")
    add_model_argument(parser)
    parser.add_argument("--log", type=Path, metavar="FILE", help="the pose log to add to (default: poses.db)")
    parser.add_argument(
        "--every-frame", action="store_true", help="read and log each frame, not five a second at most"
    )
    parser.add_argument(
        "--annotate",
        type=Path,
        metavar="OUT.mp4",
        help="also write a video of the heads, and who was counted",
    )
    parser.add_argument(
        "--preset", choices=PRESETS, default="default", help="the paper's own method, in place of the default"
    )


def run(args: argparse.Namespace) -> int:
    config = _configure(args)
    sources = [make_source(name, config) for name in config.sources]
    recordings = [source for source in sources if isinstance(source, Recording)]
    if len(sources) > 1 and len(recordings) < len(sources):
        raise CrowdgazeError("a camera must be the only source: run one process, with its own log, for each")
    if args.start is not None and not recordings:
        raise CrowdgazeError("--start is for files: a camera's frames take their time from the clock")
    if args.redo and not recordings:
        raise CrowdgazeError("--redo is for files: a camera's frames cannot be read again")
    start = None if args.start is None else Start(parse_time(args.start, config.timezone), "given by --start")
    for recording in recordings:  # a bad last file should not show only after hours of work
        with closing(recording):
            recording.open()
    if args.annotate:
        sources_read = (Path(name.removeprefix(LOOP_PREFIX)) for name in config.sources)
        check_outputs([args.annotate], [config.log.path, config.path, *sources_read])
    # A mistyped device should fail at once. One that a config names may just not be plugged in yet.
    name = config.sources[0]
    if args.source and not (recordings or Systemd() or is_url(name) or name.lower() == PI_CAMERA):
        with closing(sources[0]):
            sources[0].open()
    method = load_method(config, preset=args.preset, every_frame=args.every_frame)

    with StopRequest() as stop, ExitStack() as stack:
        video = stack.enter_context(closing(AnnotatedVideo(args.annotate))) if args.annotate else None
        if recordings:
            with LogWriter(config.log.path) as writer:
                try:
                    whole = Batch(config, method, writer, video, stop).run(recordings, start, redo=args.redo)
                except DamagedLogError as damage:
                    writer.abandon(damage)
                    raise CrowdgazeError("run the same command again to go on") from None
        else:
            status = _serve(config, method, sources[0], stop, video)
    if video and video.frames:
        from crowdgaze.service.audit import add_audit  # here, to spare memory

        add_audit(video, config.log.path, config.site)
        logger.info("Video: %s", video.path)
    if not recordings:
        return status
    logger.info("To see the poses: crowdgaze log %s", shlex.quote(str(config.log.path)))
    return 0 if whole else 128 + stop.signal if stop.signal else 1


def _configure(args: argparse.Namespace) -> Config:
    # On a Pi, trying a file must not put its poses in the service's log, or upload them.
    config = load_config(args.config, system=not args.source)
    sources = args.source or config.sources or [PI_CAMERA]
    return config.overridden(
        sources=sources, fps=args.fps, rotate=args.rotate, aspect=args.aspect, model=args.model, log=args.log
    )


def _serve(
    config: Config, method: Method, source: Source, stop: StopRequest, video: AnnotatedVideo | None
) -> int:
    # Imported here, to spare a run over files the memory.
    from crowdgaze.service.feed import Feed
    from crowdgaze.service.live import Service

    share_one_heap()
    shed_start_up_memory()
    keep_out_of_swap()
    Service(config, method, Feed(source), stop, video).run()
    return 0
