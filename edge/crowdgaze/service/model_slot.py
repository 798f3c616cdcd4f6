"""Where the service finds its model: a link that is swapped in one step, so a power cut leaves old or new."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crowdgaze.direction.bundle import MANIFEST, Bundle
from crowdgaze.errors import CrowdgazeError
from crowdgaze.system.resources import sync_folder


class ModelSlot:
    def __init__(self, link: Path) -> None:
        self.link = link
        self._prefix = f"{link.name}.installed-"

    @contextmanager
    def trying(self, bundle: Bundle | None) -> Iterator[None]:
        """Puts a model in place (None: the shipped one), and the old one back if the block fails."""
        if self.link.exists() and not self.link.is_symlink():
            raise CrowdgazeError(
                f"{self.link} was copied there by hand: move it away, and install it from there"
            )
        old = self.link.readlink() if self.link.is_symlink() else None
        try:
            with self._as_owner():
                self._point_at(self._store(bundle) if bundle else None)
            yield
        except BaseException:
            with self._as_owner():
                self._point_at(old)
            raise
        finally:
            with self._as_owner():
                self._remove_unused()

    def _store(self, bundle: Bundle) -> Path:
        """Writes the bytes that were checked, not whatever their folder holds by now."""
        folder = Path(tempfile.mkdtemp(prefix=self._prefix, dir=self.link.parent))
        folder.chmod(0o750)
        for name, content in {
            **bundle.files,
            MANIFEST: json.dumps(bundle.manifest, indent=2).encode(),
        }.items():
            with (folder / name).open("wb") as file:
                os.fchmod(file.fileno(), 0o640)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        sync_folder(folder)
        return Path(folder.name)

    def _point_at(self, target: Path | None) -> None:
        if target is None:
            self.link.unlink(missing_ok=True)
        else:
            draft = self.link.with_suffix(".new")
            draft.unlink(missing_ok=True)
            draft.symlink_to(target)
            draft.replace(self.link)
        sync_folder(self.link.parent)

    def _remove_unused(self) -> None:
        for folder in self.link.parent.glob(f"{self._prefix}*"):
            if folder.resolve() != self.link.resolve():
                shutil.rmtree(folder)

    @contextmanager
    def _as_owner(self) -> Iterator[None]:
        """Root must not follow links in a folder that the service can change."""
        owner, user, group = self.link.parent.stat(), os.geteuid(), os.getegid()
        os.setegid(owner.st_gid)
        os.seteuid(owner.st_uid)
        try:
            yield
        finally:
            os.seteuid(user)
            os.setegid(group)
