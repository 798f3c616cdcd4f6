"""`crowdgaze record`: saves a clip from the camera."""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from crowdgaze.annotate import AnnotatedVideo
from crowdgaze.commands import add_config_argument
from crowdgaze.config import load_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.heads import Frame, Heads
from crowdgaze.service.live_view import live_view
from crowdgaze.system.supervision import StopRequest

MAX_MINUTES = 600
SPARE_BYTES = 200 * 2**20  # left free for the log and the system


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Unlike the service, this stores pictures of people. Ctrl-C ends it early and keeps the clip."
    )
    add_config_argument(parser)
    parser.add_argument("--minutes", type=float, default=10, metavar="N", help="how long (default: 10)")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="such as site.mp4")
    parser.add_argument("--source", metavar="S", help="another camera than the config's")


def run(args: argparse.Namespace) -> int:
    if not 0 < args.minutes <= MAX_MINUTES:
        raise CrowdgazeError(f"--minutes must be above 0 and at most {MAX_MINUTES}, not {args.minutes:g}")
    if os.path.lexists(args.output):
        raise CrowdgazeError(f"{args.output} exists already: delete it, or choose another name")
    config = load_config(args.config, system=not args.source).overridden(
        sources=args.source and [args.source]
    )
    video = AnnotatedVideo(args.output)
    try:
        with live_view(config, heads=False, service=not args.source) as view, closing(video):
            frames = (frame for frame, _ in view)
            first = next(frames)
            print(f"This stores PICTURES of the people in view, in {args.output}.", file=sys.stderr)
            _record(chain([first], frames), first.seconds, video, args.minutes * 60)
    finally:
        if video.frames:
            print(
                f"Saved {video.frames:,} {'frame' if video.frames == 1 else 'frames'}. On a workstation: "
                f"export-model --video {args.output.name} -o site-model. Delete the clip afterwards.",
                file=sys.stderr,
            )
    return 0


def _record(frames: Iterator[Frame], origin: float, video: AnnotatedVideo, seconds: float) -> None:
    # A frame's own time restarts when the service begins a new run, so the length goes by our clock.
    began = time.monotonic()
    bar = tqdm(total=seconds, disable=None, leave=False, bar_format="{l_bar}{bar}| {remaining} left")
    with StopRequest() as stop, bar:
        for frame in frames:
            if shutil.disk_usage(video.path.parent).free < SPARE_BYTES:
                raise CrowdgazeError(f"stopped, since the disk has under {SPARE_BYTES >> 20} MiB free")
            video.hold(replace(frame, seconds=frame.seconds - origin))
            video.write(Heads.empty())
            elapsed = time.monotonic() - began
            if stop or elapsed >= seconds:
                return
            bar.update(elapsed - bar.n)
