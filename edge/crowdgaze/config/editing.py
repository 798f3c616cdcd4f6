"""Changes a config file that a person wrote. Its comments, encoding, owner and mode are kept."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from crowdgaze.config import parse_config
from crowdgaze.config.yaml_edit import Origins, edited
from crowdgaze.config.yaml_text import parse_yaml
from crowdgaze.errors import CrowdgazeError


def change_config(file: Path, changes: dict[str, Any]) -> None:
    """Sets top-level keys. A section keeps the keys that `changes` does not name, and None removes one."""
    content = read_content(file)
    parse_config(content, file)
    values: Any = parse_yaml(content, file) or {}
    old, new = {key: values.get(key) for key in changes}, dict(changes)
    for key, section in changes.items():
        if isinstance(section, dict):
            new[key] = {name: item for name, item in ((old[key] or {}) | section).items() if item is not None}
    rewrite(file, content, old, new, {}, lambda changed: parse_yaml(changed, file) == values | new)


def rewrite(
    file: Path,
    content: bytes,
    old: dict[str, Any],
    new: dict[str, Any],
    origins: dict[str, Origins],
    is_right: Callable[[bytes], bool],
) -> None:
    """Writes `content`, as `yaml_edit.edited` changes it, but only as a valid config that `is_right`."""
    if new == old:
        return
    encoding = yaml.reader.Reader(content).encoding or "utf-8"
    problem = "the result would not read back the same"
    for afresh in (False, True):
        changed = edited(content.decode(encoding), old, new, origins, afresh=afresh).encode(encoding)
        try:
            parse_config(changed, file)
        except CrowdgazeError as error:
            problem = str(error)
            continue
        if is_right(changed):
            return _write(file, changed)
    raise CrowdgazeError(f"cannot save, so the config is as it was: {problem}")


def read_content(file: Path) -> bytes:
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
        hint = ": run this as a user who may" if isinstance(error, PermissionError) else ""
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
