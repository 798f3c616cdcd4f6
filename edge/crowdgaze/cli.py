"""The `crowdgaze` command. It imports only the subcommand that was chosen."""

import argparse
import importlib
import io
import logging
import os
import re
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

from crowdgaze import __version__
from crowdgaze.errors import CrowdgazeError
from crowdgaze.sources import public_name

COMMANDS = {
    "demo": "do the whole job on a built-in clip",
    "run": "find heads in a camera's view or a video, and log which way they face",
    "log": "print the poses in a log",
    "report": "count who looked at what, and for how long",
    "classify": "give the direction of each head in a set of crops",
    "preview": "open a page for aiming the camera and drawing masks and targets",
    "status": "show the service's health",
    "doctor": "check a set-up, and give the fix for each problem",
    "upload": "send the poses that are waiting",
    "record": "save a clip from the camera, to adapt the model to a site",
    "install-model": "check a model and put it in service",
}


class OneLineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = re.sub(r"\w+://\S+", lambda url: public_name(url[0]), message)
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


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
    return run_program("crowdgaze", lambda: _dispatch(list(sys.argv[1:] if argv is None else argv)))


def run_program(name: str, work: Callable[[], int]) -> int:
    """Gives the exit status, with any fault in the input or the set-up told in one line."""
    # OpenCV and FFmpeg print whole URLs, passwords included. Every failure is reported by its caller.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("crowdgaze").setLevel(logging.INFO)
    try:
        status = work()
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Keep the flush at exit from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    except CrowdgazeError as error:
        print(f"{name}: {error}", file=sys.stderr)
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        print(f"{name}: {subject}{error.strerror or error}", file=sys.stderr)
    return 1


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
