"""Writes a command's output files: never over an input or a log, and whole or not at all."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from crowdgaze.errors import CrowdgazeError

SQLITE_HEADER = b"SQLite format 3\0"


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path | None] = ()) -> None:
    """Refuses an output that would replace a log or an input, under any name. Neither need exist yet."""
    kept = {_identity(path) for path in inputs if path}
    for path in outputs:
        if path.is_dir():
            raise CrowdgazeError(f"cannot write {path}: it is a folder")
        real = Path(os.path.realpath(path))
        whole = real.with_name(re.sub(r"(?<=.)-(wal|shm|journal|lock|tap|spare)$", "", real.name))
        if _identity(real) in kept or _identity(whole) in kept:
            raise CrowdgazeError(f"this would overwrite {path}, which the command uses: choose another name")
        if _is_log(whole):
            raise CrowdgazeError(f"this would overwrite {path}, a log or database: choose another name")
        if path.exists() and not os.access(path, os.W_OK):
            raise CrowdgazeError(f"cannot write {path}: it is read-only")


@contextmanager
def replacing(path: Path, inputs: Iterable[Path | None] = (), *, private: bool = False) -> Iterator[Path]:
    """Gives an empty file with the same suffix, which takes the place of `path` if the block succeeds.

    `private` is for pictures of people, which only the owner may read.
    """
    check_outputs([path], inputs)
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
        yield path
        return
    real = Path(os.path.realpath(path))
    draft = real.with_name(f"{real.stem[:40]}.part-{os.urandom(4).hex()}{path.suffix}")
    try:
        draft.touch(0o600 if private else 0o666, exist_ok=False)
        try:
            if real.exists() and not private:
                shutil.copymode(real, draft)
            yield draft
            with draft.open("ab") as file:
                os.fsync(file.fileno())
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise CrowdgazeError(f"cannot write {path}: {error.strerror}") from None


def _identity(path: Path) -> tuple[int, int] | str:
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _is_log(path: Path) -> bool:
    if not path.is_file():
        return False
    # The lock file also marks a log whose header is wrecked.
    if os.path.exists(f"{path}-lock"):
        return True
    with path.open("rb") as file:
        return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER
