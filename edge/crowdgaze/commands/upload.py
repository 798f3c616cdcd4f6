"""`crowdgaze upload`: sends what is waiting, then exits."""

import argparse
import os
import sys
import time
from pathlib import Path

from tqdm import tqdm

from crowdgaze.commands import add_config_argument
from crowdgaze.config import Config, load_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.log.database import DamagedLogError
from crowdgaze.log.reader import LogReader
from crowdgaze.log.writer import LogWriter
from crowdgaze.service.status import read_status
from crowdgaze.system.identity import hardware_id
from crowdgaze.upload.delivery import back_off
from crowdgaze.upload.endpoint import Unavailable
from crowdgaze.upload.state import Cursor, UploadState, upload_status
from crowdgaze.upload.uploader import Uploader

MOST_FAILURES_IN_A_ROW = 6
PATIENCE_SECONDS = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)
    parser.add_argument("--log", type=Path, metavar="FILE", help="the log (default: the config's)")
    parser.add_argument(
        "--again", action="store_true", help="send all that the log holds, to a new server, say"
    )
    parser.add_argument(
        "--same-camera", action="store_true", help="tell the collector that this log follows its earlier one"
    )
    parser.add_argument("--device-id", action="store_true", help="print this device's id and send nothing")


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config).overridden(log=args.log)
    if args.device_id:
        print(config.upload.device or hardware_id())
        return 0
    if not config.upload.url:
        raise CrowdgazeError(
            f"uploads are off: set upload.url in {config.path or 'a config (--config FILE)'}"
        )
    try:
        _send(config, args)
    except DamagedLogError as damage:
        _repair(config.log.path, damage)
        _send(config, args)
    return 0


def _send(config: Config, args: argparse.Namespace) -> None:
    log_path = config.log.path
    _prepare(log_path, args.again)

    uploader = Uploader(config, read_status, takes_over=args.same_camera)
    waiting = upload_status(log_path)["waiting"]
    with tqdm(total=waiting, unit=" poses", disable=None, leave=False) as progress:
        try:
            _drain_with_retries(uploader, progress)
        except CrowdgazeError as error:
            if isinstance(error, DamagedLogError):
                raise
            raise CrowdgazeError(f"{error}; what was not sent is kept") from None
    if uploader.objection:
        raise CrowdgazeError(uploader.objection)
    print(f"Sent {waiting:,} poses.", file=sys.stderr)
    if uploader.erased:
        print(
            f"The collector left out {uploader.erased:,}, from a period that it has erased.", file=sys.stderr
        )
    status = upload_status(log_path)
    for key, cause in (("forced_out", "The log's size cap has removed"), ("unreadable", "Damage has cost")):
        if status[key]:
            print(f"{cause} {status[key]:,} unsent poses.", file=sys.stderr)


def _repair(log_path: Path, damage: DamagedLogError) -> None:
    """Puts what can be read in a new log. A writer does so by itself if the old one is small."""
    damaged = log_path.stat()
    with LogWriter(log_path) as writer:
        if os.path.samestat(damaged, log_path.stat()):
            writer.abandon(damage)


def _prepare(log_path: Path, again: bool) -> None:
    with LogReader(log_path, writable=True) as log:
        if not os.access(log_path, os.W_OK):
            raise CrowdgazeError(
                f"uploading marks its place in {log_path}, which you may not write: use sudo"
            )
        if again:
            state = UploadState(log)
            state.advance(state.cursor(), Cursor())


def _drain_with_retries(uploader: Uploader, progress: tqdm) -> None:
    """Goes on for as long as it gets anywhere."""
    failures, give_up_at = 0, time.monotonic() + PATIENCE_SECONDS
    while True:
        before = uploader.acknowledged
        try:
            for poses in uploader.drain():
                progress.update(poses)
            return
        except Unavailable as error:
            if uploader.acknowledged > before:
                failures, give_up_at = 0, time.monotonic() + PATIENCE_SECONDS
            failures += 1
            wait = back_off(failures, error, first=0.25, longest=PATIENCE_SECONDS)
            if failures == MOST_FAILURES_IN_A_ROW or time.monotonic() + wait > give_up_at:
                asked = f", and asks to wait {error.retry_after:.0f} s" if error.retry_after else ""
                raise CrowdgazeError(f"{error}{asked}") from None
            time.sleep(wait)
