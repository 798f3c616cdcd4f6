"""The `crowdgaze` command. It imports only the subcommand that was chosen."""

import importlib
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from crowdgaze import __version__
from crowdgaze.system.console import OneLineParser, run_program

COMMANDS = {
    "demo": "do the whole job on a built-in clip",
    "run": "find heads in a camera's view or a video, and log which way they face",
    "log": "print the poses in a log",
    "report": "count who looked at what, and for how long",
    "looks": "list each look at a target, or follow them live",
    "detect": "find the heads in still photos, and which way they face",
    "classify": "give the direction of each head in a set of crops",
    "evaluate": "score a direction model on labelled crops",
    "preview": "open a page for aiming the camera and drawing masks and targets",
    "status": "show the service's health",
    "doctor": "check a set-up, and give the fix for each problem",
    "upload": "send the poses that are waiting",
    "enrol": "join a collector's fleet, with the command that its invite printed",
    "record": "save a clip from the camera, to adapt the model to a site",
    "install-model": "check a model and put it in service",
}


def program() -> NoReturn:
    """`main`, as the whole of a process."""
    status = main()
    if any(thread.daemon for thread in threading.enumerate()):
        # A thread that wakes inside OpenCV or a camera's library while Python is shutting down would abort.
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    # numpy's BLAS would otherwise keep a thread and its buffers for every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Huge pages make the heap count in steps of 2 MiB, holes included.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    return run_program("crowdgaze", lambda: _dispatch(list(sys.argv[1:] if argv is None else argv)))


def _dispatch(argv: list[str]) -> int:
    parser = OneLineParser(prog="crowdgaze", description="Tells which way every head in a crowd is facing.")
    parser.add_argument("--version", action="version", version=f"crowdgaze {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        if argv[:1] == [name]:
            command = importlib.import_module(f"crowdgaze.commands.{name.replace('-', '_')}")
            command.add_arguments(subparser)
            subparser.set_defaults(run_command=command.run)
    args = parser.parse_args(argv or ["--help"])
    return args.run_command(args)
