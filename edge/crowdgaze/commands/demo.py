"""`crowdgaze demo`: the whole job, on a built-in clip."""

import argparse
import shlex
import sys
from contextlib import closing
from pathlib import Path

from crowdgaze.annotate import AnnotatedVideo
from crowdgaze.attention.report import build_report
from crowdgaze.config import load_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.log import database
from crowdgaze.log.database import sidecar
from crowdgaze.log.reader import LogReader
from crowdgaze.log.writer import LogWriter
from crowdgaze.reports.output import open_output, write_reports
from crowdgaze.service.analysis import load_method
from crowdgaze.service.audit import add_audit
from crowdgaze.service.batch import Batch
from crowdgaze.service.placing import Start
from crowdgaze.sources.video import VideoFile
from crowdgaze.system.supervision import StopRequest
from crowdgaze.times import now_ms

ASSETS = Path(__file__).parent.parent / "assets"
SOURCE_NAME = "the demo clip"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("crowdgaze-demo"),
        metavar="DIR",
        help="where to put poses.db, annotated.mp4 and report.html (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    log, video_path, page = (args.output / name for name in ("poses.db", "annotated.mp4", "report.html"))
    config = load_config(ASSETS / "demo.yaml")
    clip = VideoFile(ASSETS / "demo.mp4")
    clip.name = SOURCE_NAME
    with closing(clip):
        clip.open()
    start = Start(now_ms() - round(clip.length_seconds * 1000), "as if it had just been filmed")
    method = load_method(config)
    _clear_earlier_demo(log)
    with StopRequest() as stop, LogWriter(log) as writer, closing(AnnotatedVideo(video_path)) as video:
        if not Batch(config, method, writer, video, stop).run([clip], start):
            return 1
    sidecar(log, "lock").unlink()
    add_audit(video, log, site := config.at("Demo"))
    with LogReader(log) as reader, open_output(page) as out:
        report = build_report(reader, site)
        write_reports([report], "html", out)
    write_reports([report], "table", sys.stdout)
    print(f"\nVideo:  {video_path}\nPoses:  crowdgaze log {shlex.quote(str(log))}\nReport: {page}")
    return 0


def _clear_earlier_demo(log: Path) -> None:
    if database.is_vacant(log):
        return
    with LogReader(log) as reader:
        if any(run.source != SOURCE_NAME for run in reader.runs()):
            raise CrowdgazeError(f"{log} holds poses of your own: choose another folder with -o")
    with LogWriter(log):  # refuses if another process is writing it
        pass
    log.unlink()
