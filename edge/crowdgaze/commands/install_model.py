"""`crowdgaze install-model`: checks a model, and swaps it in for the service's."""

import argparse
import fcntl
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from crowdgaze.config import SYSTEM_CONFIG, SYSTEM_MODEL, load_config, read_config
from crowdgaze.direction.bundle import Bundle
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from crowdgaze.service import installed
from crowdgaze.service.model_slot import ModelSlot


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("model", nargs="?", type=Path, metavar="DIR", help="a folder that export-model wrote")
    choice.add_argument(
        "--shipped", action="store_true", help="go back to the model that comes with crowdgaze"
    )


def run(args: argparse.Namespace) -> int:
    name = DirectionModel.load(args.model).name  # this runs it once, too
    bundle = Bundle.read(args.model) if args.model else None
    if not SYSTEM_MODEL.parent.is_dir():
        raise CrowdgazeError("the service is not installed here: pass the model to `crowdgaze run --model`")
    if os.geteuid() != 0:
        raise CrowdgazeError("the model is good, but changing the service's needs root: run this with sudo")
    config = load_config(SYSTEM_CONFIG)
    named = read_config(SYSTEM_CONFIG).model
    if named and (named != SYSTEM_MODEL or args.shipped):
        raise CrowdgazeError(f"{SYSTEM_CONFIG} names a model of its own: remove its `model` line first")

    for number in (signal.SIGTERM, signal.SIGHUP):  # a dropped SSH connection must put the old model back
        signal.signal(number, signal.default_int_handler)
    running = installed.unit_state().get("ActiveState", "inactive") != "inactive"
    with SYSTEM_CONFIG.open() as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        _swap(bundle, config.log.path if running else None)
    print(f"The service {'now uses' if running else 'is stopped, and will use'} {name}.", file=sys.stderr)
    return 0


def _swap(bundle: Bundle | None, running_log: Path | None) -> None:
    restarted = False
    try:
        with ModelSlot(SYSTEM_MODEL).trying(bundle):
            if running_log:
                restarted = True
                installed.restart(running_log)
    except (CrowdgazeError, KeyboardInterrupt) as error:
        if not (restarted and running_log):
            raise
        with suppress(CrowdgazeError):
            installed.restart(running_log)
        cause = str(error) or "interrupted"
        raise CrowdgazeError(f"{cause}, so the old model is back; {installed.JOURNAL_HINT}") from None
