"""How every program of the project reads its arguments and reports a failure."""

import argparse
import io
import logging
import os
import re
import sys
from collections.abc import Callable
from typing import NoReturn

from crowdgaze.addresses import public_name
from crowdgaze.errors import CrowdgazeError


class OneLineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = re.sub(r"\w+://\S+", lambda url: public_name(url[0]), message)
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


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


def note(message: str) -> None:
    print(message, file=sys.stderr)
