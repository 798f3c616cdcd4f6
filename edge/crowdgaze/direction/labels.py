"""Reads which crop has which label, from class folders or from a CSV."""

import csv
import difflib
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from crowdgaze.angles import CLASS_ANGLES, CLASS_NAMES
from crowdgaze.direction.decoding import BACKGROUND, OUTPUTS
from crowdgaze.errors import CrowdgazeError
from crowdgaze.pictures import find_pictures, is_litter, read_picture
from crowdgaze.system.console import note

DATASET_HELP = (
    "a folder with one subfolder a class, or a CSV with the columns file, angle and, if known, person"
)
MOST_CROPS = 200_000
_LARGEST_TABLE = 64 * 2**20
_HEADER_WITHIN_LINES = 20
_ANGLE_OF_NAME = {
    "".join(words): float(angle)
    for name, angle in zip(CLASS_NAMES, CLASS_ANGLES, strict=True)
    for words in (name.split("-"), name.split("-")[::-1])
} | {BACKGROUND: math.nan}
_NUMBER = re.compile(r"([+-]?\d+(?:[.,]\d*)?(?:e[+-]?\d+)?)[\s_-]*(?:°|º|deg|degrees?)?")
_NUMBER_AND_NAME = re.compile(r"(\d+)[\s_-]+(\D+)")
_NO_VALUE = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "unsure"}
# How `export-model --video --save-crops` names its files. One track is one person.
_SAVED_CROP = re.compile(r"(.*track\d+)_frame\d+")


@dataclass(frozen=True)
class Label:
    file: Path
    angle: float  # NaN for background
    person: str  # empty if unknown


def parse_angle(text: str) -> float | None:
    """The angle that a number or a class's name stands for, or None."""
    text = text.strip().casefold().replace("\N{MINUS SIGN}", "-")
    if number := _NUMBER.fullmatch(text):
        angle = float(number[1].replace(",", "."))
        return angle % 360 if abs(angle) <= 360 else None
    if both := _NUMBER_AND_NAME.fullmatch(text):
        return parse_angle(both[1]) if parse_angle(both[1]) == parse_angle(both[2]) else None
    return _ANGLE_OF_NAME.get(re.sub(r"[\s_-]", "", text))


def read_labels(path: Path) -> list[Label]:
    if not path.exists():
        raise CrowdgazeError(f"the dataset {path} does not exist")
    labels = list(_from_folders(path) if path.is_dir() else _from_table(path))
    if not labels:
        raise CrowdgazeError(f"the dataset {path} is empty: it has no labelled pictures")
    return labels


def _from_folders(root: Path) -> Iterator[Label]:
    entries = sorted(entry for entry in root.iterdir() if not is_litter(entry.name))
    angles = {entry: parse_angle(entry.name) for entry in entries if entry.is_dir()}
    if all(angle is None for angle in angles.values()):
        tables = [entry for entry in entries if entry.suffix.lower() == ".csv"]
        if len(tables) == 1:
            note(f"{root} has no class folders: reading {tables[0]}")
            yield from _from_table(tables[0])
            return
        raise CrowdgazeError(
            f"the dataset {root} {'has no class folders' if entries else 'is empty'}: expected folders "
            f"named by angle (0, 45, ... 315) or direction (front, front-right, ...), or one CSV"
        )
    for folder, angle in angles.items():
        files = list(find_pictures(folder))
        if angle is not None:
            if not files:
                note(f"{folder} has no pictures")
            for file in files:
                saved = _SAVED_CROP.match(file.name)
                yield Label(file, angle, saved[1] if saved else "")
        elif files:
            if near := difflib.get_close_matches(folder.name.casefold(), OUTPUTS, 1, 0.8):
                raise CrowdgazeError(f"the folder {folder} is not named for a class; did you mean {near[0]}?")
            note(f"left out {folder} ({len(files)} pictures): its name is not an angle or a direction")


def _from_table(path: Path) -> Iterator[Label]:
    if path.stat().st_size > _LARGEST_TABLE:
        raise CrowdgazeError(
            f"{path} is larger than {_LARGEST_TABLE >> 20} MiB, too large for a table of labels"
        )
    finder = _FileFinder(path.parent)
    unlabelled = 0
    for line, row in _rows(path):
        where = f"{path}, line {line}"
        if row["angle"].casefold() in _NO_VALUE:
            unlabelled += bool(row["file"])
            continue
        angle = parse_angle(row["angle"])
        if angle is None:
            raise CrowdgazeError(
                f"{where}: {row['angle'][:40]!r} is neither an angle from -360 to 360 nor a direction"
            )
        file = finder.find(row["file"])
        if file is None:
            raise CrowdgazeError(f"{where}: there is no file {row['file'][:200]!r} in {path.parent}")
        yield Label(file, angle, _person(row.get("person", "")))
    if unlabelled:
        note(f"left out {unlabelled} of the rows in {path}: they have no angle")


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row below the header, by column name, with its line number."""
    lines = io.StringIO(path.read_text(encoding="utf-8-sig", errors="surrogateescape")).readlines()
    try:
        start, separator, header = _find_header(path, lines)
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            line = start + reader.line_num
            if any(cells[len(header) :]):
                raise CrowdgazeError(f"{path}, line {line}: the row has more cells than the header")
            if [cell.casefold() for cell in cells] != header:
                yield line, dict(zip(header, cells + [""] * len(header), strict=False))
    except csv.Error as error:
        raise CrowdgazeError(f"{path} is not a readable CSV: {error}") from error


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(islice(lines, _HEADER_WITHIN_LINES), 1):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            header = [cell.strip().casefold() for cell in cells]
            if "file" in header and "angle" in header:
                for name in ("file", "angle", "person"):
                    if header.count(name) > 1:
                        raise CrowdgazeError(f"{path} has two columns named {name}")
                return number, separator, header
    raise CrowdgazeError(f"{path} is not a dataset: expected a UTF-8 CSV with the columns file and angle")


def _person(cell: str) -> str:
    """The same for each way in which a spreadsheet may write one person: Ann and ann, 7 and 07 and 7.0."""
    if whole := re.fullmatch(r"0*(\d+?)(?:[.,]0+)?", cell):
        return whole[1]
    return "" if cell.casefold() in _NO_VALUE else " ".join(cell.casefold().split())


class _FileFinder:
    """Finds files that were listed on Windows or a Mac, where letter case does not count."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._listings: dict[Path, dict[str, Path]] = {}

    def find(self, name: str) -> Path | None:
        place = self._root
        try:
            for part in Path(name.replace("\\", "/")).parts:
                exact = place / part
                place = exact if exact.exists() else self._listing(place).get(part.casefold(), exact)
            return place if place.is_file() else None
        except OSError:
            return None

    def _listing(self, folder: Path) -> dict[str, Path]:
        if folder not in self._listings:
            self._listings[folder] = {entry.name.casefold(): entry for entry in folder.iterdir()}
        return self._listings[folder]


def read_labelled_pictures(path: Path) -> Iterator[tuple[Label, np.ndarray]]:
    """Each picture of a dataset that can be read. The others are named on standard error."""
    labels = read_labels(path)
    if len(labels) > MOST_CROPS:
        raise CrowdgazeError(f"the dataset {path} has {len(labels):,} crops; the limit is {MOST_CROPS:,}")
    has_head = False
    for label in tqdm(labels, "reading", unit=" crops", leave=False, disable=None):
        try:
            yield label, read_picture(label.file)
            has_head |= not math.isnan(label.angle)
        except CrowdgazeError as error:
            note(f"left out: {error}")
    if not has_head:
        raise CrowdgazeError(f"the dataset {path} has no readable picture of a head")
