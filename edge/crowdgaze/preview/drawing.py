"""Reads what was drawn (masks, targets and the view) from the config file, and saves it back."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from msgspec.structs import replace

from crowdgaze.config import Config, parse_config
from crowdgaze.config.schema import read_settings
from crowdgaze.config.site import Setup, View
from crowdgaze.errors import CrowdgazeError
from crowdgaze.preview.yaml_edit import edited

Drawing = dict[str, Any]


def load_drawing(file: Path) -> Drawing:
    return _meaning(_content(file), file)[0]


def save_drawing(file: Path, drawing: object, based_on: object) -> Drawing:
    """Refuses if the file's drawing is no longer `based_on`. Edits made meanwhile to other keys are kept."""
    new = read_settings(Setup, drawing).as_config()
    content = _content(file)
    old, others = _meaning(content, file)
    if old != based_on:
        raise CrowdgazeError(f"the masks or targets in {file} have changed since this page opened: reload it")
    if new != old:
        _write(file, _with_drawing(content, file, old, new, others))
    return new


def _with_drawing(content: bytes, file: Path, old: Drawing, new: Drawing, others: object) -> bytes:
    encoding = yaml.reader.Reader(content).encoding or "utf-8"
    problem = "the result would not read back the same"
    for afresh in (False, True):
        changed = edited(content.decode(encoding), old, new, afresh=afresh).encode(encoding)
        try:
            if _meaning(changed, file) == (new, others):
                return changed
        except CrowdgazeError as error:
            problem = str(error)
    raise CrowdgazeError(f"cannot save, so the config is as it was: {problem}")


def _meaning(content: bytes, file: Path) -> tuple[Drawing, Config]:
    """The drawing, with its defaults filled in, and the rest of the config."""
    config = parse_config(content, file)
    return config.as_config(), replace(config, targets=(), view=View(), masks=())


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise CrowdgazeError(f"cannot read {file}: {error.strerror}") from None


def _write(file: Path, content: bytes) -> None:
    try:
        with os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0) as stream:
            try:
                _replace(file.resolve(), content)
            except PermissionError:
                # On a Pi the user may write this file, but neither its folder nor a file with its owner.
                size = os.fstat(stream.fileno()).st_size
                if len(content) > size:
                    os.posix_fallocate(stream.fileno(), 0, len(content))  # a full disk fails before any harm
                stream.write(content)
                stream.truncate()
                os.fsync(stream.fileno())
    except OSError as error:
        hint = ": run `crowdgaze preview` as a user who may" if isinstance(error, PermissionError) else ""
        raise CrowdgazeError(f"cannot write {file} ({error.strerror}){hint}") from None


def _replace(file: Path, content: bytes) -> None:
    """In one step, so that a power cut leaves the old config or the new. Owner, mode and ACLs are kept."""
    descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            os.chown(descriptor, file.stat().st_uid, file.stat().st_gid)
            shutil.copystat(file, draft)
            stream.write(content)
            stream.flush()
            os.fsync(descriptor)
        os.replace(draft, file)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
