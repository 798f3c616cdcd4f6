"""The model folder: its files, its manifest, and the checks made before anything in it is trusted."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from crowdgaze.errors import CrowdgazeError

FORMAT_VERSION = 1
SHIPPED_MODEL = Path(__file__).parent.parent / "assets" / "model"
PAPER_MODEL = SHIPPED_MODEL.with_name("paper-model")

MANIFEST = "model.json"
SVM = "pose.onnx"
TEMPLATES = "templates.npz"
EMBEDDING = "embedding.onnx"

KL = "kl"
JOINED = "kl+embedding"
FILES_FOR_FEATURES = {KL: (SVM, TEMPLATES), JOINED: (SVM, TEMPLATES, EMBEDDING)}
_LARGEST_FILE = 32 * 2**20


def checksum(content: bytes) -> str:
    # This guards against damage, not forgery, and hashlib would load OpenSSL: nearly 4 MiB.
    return f"crc32:{zlib.crc32(content):08x}"


def damaged(folder: Path, cause: object) -> CrowdgazeError:
    return CrowdgazeError(f"the model in {folder} is damaged: {cause}; copy or export it again")


@dataclass(frozen=True)
class Bundle:
    manifest: dict[str, Any]
    files: dict[str, bytes]
    folder: Path | None = None  # where it was read from

    @classmethod
    def read(cls, folder: Path) -> Self:
        manifest = _read_manifest(folder)
        files = {name: _read(folder, name) for name in FILES_FOR_FEATURES[manifest["features"]]}
        for name, content in files.items():
            if checksum(content) != manifest["checksums"].get(name):
                raise damaged(folder, f"{name} does not match its checksum")
        return cls(manifest, files, folder.resolve())

    def network(self, name: str) -> Path | bytes:
        """What to open an ONNX file by. onnxruntime keeps the bytes that it is given, so a path is better."""
        return self.folder / name if self.folder else self.files[name]


def _read(folder: Path, name: str) -> bytes:
    path = folder / name
    try:
        if not path.is_file():
            raise damaged(folder, f"{name} is missing")
        if path.stat().st_size > _LARGEST_FILE:
            raise damaged(folder, f"{name} is larger than {_LARGEST_FILE >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise CrowdgazeError(f"cannot read the model file {path}: {error.strerror}") from error


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        if not folder.exists():
            raise CrowdgazeError(f"the model folder {folder} does not exist")
        if not (folder / MANIFEST).exists():
            raise CrowdgazeError(
                f"{folder} is not a model: expected a folder with a {MANIFEST}, as export-model writes"
            )
        manifest = json.loads(_read(folder, MANIFEST))
    except OSError as error:
        raise CrowdgazeError(f"cannot read the model in {folder}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise damaged(folder, f"{MANIFEST} is not valid JSON") from error
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if not isinstance(version, int) or version < 1:
        raise damaged(folder, f"{MANIFEST} has no valid format_version")
    if version > FORMAT_VERSION:
        raise CrowdgazeError(
            f"the model in {folder} has format version {version}, which is newer than this crowdgaze "
            f"reads ({FORMAT_VERSION}); upgrade crowdgaze"
        )
    if manifest.get("features") not in tuple(FILES_FOR_FEATURES):
        raise damaged(folder, f"{MANIFEST} names no known features")
    if not isinstance(manifest.get("checksums"), dict):
        raise damaged(folder, f"{MANIFEST} has no checksums")
    return manifest
