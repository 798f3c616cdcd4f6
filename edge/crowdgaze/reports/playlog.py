"""Reads a schedule: a CSV of name, start and end, as a media player or a spreadsheet saves it."""

import codecs
import csv
import math
import re
from array import array
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import TextIO

import numpy as np

from crowdgaze.attention.schedule import Schedule
from crowdgaze.errors import CrowdgazeError, brief

MAX_PLAYS = 2_000_000
MAX_NAMES = 2000
MAX_LINE = 10_000
MOST_TITLE_LINES = 30
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
HEADINGS = {
    "name": ("name", "advert", "ad", "media", "medianame", "title", "display", "content", "file", "filename"),
    "start": ("start", "starttime", "started", "startdate", "startdatetime", "from", "begin"),
    "end": ("end", "endtime", "ended", "enddate", "enddatetime", "to", "until", "stop", "finish"),
    "duration": ("duration", "durations", "durationseconds", "seconds"),
}
_LOCAL_DATE = re.compile(
    r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})\.?(?:[\sT,]+(\d\d?)[:.](\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?\s*([AP]M)?)?",
    re.IGNORECASE,
)
# A spreadsheet counts days from here.
DAY_ZERO = datetime(1899, 12, 30)


def read_schedule(path: Path, zone: tzinfo | None) -> Schedule:
    """Times with no offset are in `zone`."""
    try:
        with path.open("rb") as file:
            head = file.read(4)
        if head.startswith((b"PK\3\4", b"\xd0\xcf")):
            raise CrowdgazeError("it is a workbook: save it as CSV")
        try:
            return _read(
                path,
                "utf-16" if head[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig",
                zone,
            )
        except UnicodeDecodeError:
            return _read(path, "cp1252", zone)  # a spreadsheet's plain "CSV" on Windows
    except OSError as error:
        raise CrowdgazeError(f"cannot read the schedule {path}: {error.strerror}") from None
    except (UnicodeError, csv.Error):
        raise CrowdgazeError(f"the schedule {path} is not CSV text: save it as CSV in UTF-8") from None
    except CrowdgazeError as error:
        raise CrowdgazeError(f"the schedule {path}: {error}") from None


def _read(path: Path, encoding: str, zone: tzinfo | None) -> Schedule:
    @lru_cache(1)
    def day_first() -> bool:
        with path.open(encoding=encoding, newline="") as again:
            return _is_day_first(_plays(again))

    @lru_cache(2)  # a play often begins as the last one ends
    def moment(text: str, fold: int = 0) -> float:
        try:
            when = _any_date(text, zone, day_first) if text[4:5] != "-" else datetime.fromisoformat(text)
        except ValueError:
            when = _any_date(text, zone, day_first)
        if not 1900 < when.year < 9000:
            raise ValueError
        return (when if when.tzinfo else when.replace(tzinfo=zone, fold=fold)).timestamp()

    names: dict[str, int] = {}
    name, start, end = array("i"), array("d"), array("d")
    with path.open(encoding=encoding, newline="") as file:
        for line, title, first, last, length in _plays(file):
            try:
                began = moment(text := first)
                if not last:
                    ended = began + _seconds(text := length) if length else math.nan
                elif (ended := moment(text := last)) < began:
                    ended = moment(last, 1)  # perhaps the clocks went back
            except (ValueError, OverflowError):
                problem = f"{brief(text)} is not a time such as 2026-05-04 14:30:15"
                raise CrowdgazeError(f"line {line}: {problem}") from None
            if ended < began:
                raise CrowdgazeError(f"line {line} ends before it starts")
            start.append(began)
            end.append(ended)
            name.append(names.setdefault(title.replace("\xa0", " "), len(names)))
            if name[-1] >= MAX_NAMES or line > MAX_PLAYS + 1:
                raise CrowdgazeError(f"it has over {MAX_NAMES:,} names or {MAX_PLAYS:,} rows: split it")
    starts, ends = np.frombuffer(start), np.frombuffer(end)
    if not names:
        raise CrowdgazeError("it has no rows of name,start,end")
    if np.mean(starts == ends) > 0.1:
        raise CrowdgazeError("many rows end as they start: a spreadsheet may have dropped the seconds")
    # With no end, a play lasts until the next begins.
    if (endless := np.isnan(ends)).any():
        later = np.append(np.sort(starts), starts.max() + 2**31)
        ends[endless] = later[np.searchsorted(later, starts[endless], "right")]
    return Schedule(list(names), np.frombuffer(name, np.intc), starts, ends)


def _plays(file: TextIO) -> Iterator[tuple[int, str, str, str, str]]:
    """Each row's line number, name, start, end and duration."""
    lines = iter(lambda: file.readline(MAX_LINE), "")
    for skipped, first in enumerate(islice(lines, MOST_TITLE_LINES)):  # noqa: B007
        delimiter = max(";\t,|", key=first.count)
        heading = next(csv.reader([first], delimiter=delimiter, skipinitialspace=True), [])
        words = [re.sub("[^a-z]", "", cell.lower()) for cell in heading]
        columns = [next((words.index(w) for w in known if w in words), -1) for known in HEADINGS.values()]
        headless = len(heading) == 3 and all(cell.strip()[:2].isdigit() for cell in heading[1:])
        if headless or min(columns[0], columns[1], max(columns[2:])) >= 0:
            break
    else:
        raise CrowdgazeError("it needs a line at the top that names the columns name,start,end")
    rows = csv.reader(chain([first], lines), delimiter=delimiter, skipinitialspace=True)
    width, chosen = len(heading), itemgetter(*((0, 1, 2, -1) if headless else columns))
    for row in rows:
        line = rows.line_num + skipped
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise CrowdgazeError(f"line {line} has too many columns: put a name with a comma in quotes")
            row += [""] * (width - len(row))
        if row == heading and not headless:  # again, where files were joined
            continue
        name, start, end, duration = map(str.strip, chosen([*row, ""]))
        if name and start:
            yield line, name, start, end, duration
        elif name or start or end:
            raise CrowdgazeError(f"line {line} has no {'start' if name else 'name'}")


def _any_date(text: str, zone: tzinfo | None, day_first: Callable[[], bool]) -> datetime:
    if named := re.match(
        r"(?:(\d\d?)[ -]([a-z]{3,})|([a-z]{3,}) (\d\d?)),?[ -](\d{4}|\d\d)\b", text, re.IGNORECASE
    ):
        month = MONTHS.index((named[2] or named[3])[:3].lower()) + 1
        text = f"{named[1] or named[4]}.{month}.{named[5]}{text[named.end() :]}"
    if parts := _LOCAL_DATE.fullmatch(text):
        return _local_date(parts, len(parts[1]) < 4 and (parts[2] == "." or day_first()))
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return DAY_ZERO + timedelta(seconds=round(86400 * float(text.replace(",", "."))))
    if re.fullmatch(r"\d{10}(\.\d+)?|\d{13}", text):
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), zone)
    return datetime.fromisoformat(text.upper().replace(" UTC", "Z").replace(" GMT", "Z"))


def _is_day_first(plays: Iterator[tuple[int, str, str, str, str]]) -> bool:
    example = None
    for _, _, *times, _ in plays:
        for parts in filter(None, map(_LOCAL_DATE.fullmatch, times)):
            first, second = int(parts[1]), int(parts[3])
            if len(parts[1]) < 4 and max(first, second) > 12:
                return first > 12
            example = example or (len(parts[1]) < 4 and first != second and parts[0])
    if example:
        raise CrowdgazeError(
            f"{brief(example)} may have the day or the month first: write dates as 2026-05-04"
        )
    return True


def _local_date(parts: re.Match[str], day_first: bool) -> datetime:
    first, _, second, third, hour, minute, seconds, half = parts.groups("0")
    year, month, day = (
        (first, second, third)
        if len(first) == 4
        else (third, second, first)
        if day_first
        else (third, first, second)
    )
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half.upper() == "PM")
    if hours > 24 or int(minute) > 59:
        raise ValueError
    date = datetime(int(year) + 2000 * (len(year) == 2), int(month), int(day))
    return date + timedelta(hours=hours, minutes=int(minute), seconds=float(seconds.replace(",", ".")))


def _seconds(text: str) -> float:
    """From `15`, `0:15` or `00:00:15`."""
    total = sum(float(part) * 60**power for power, part in enumerate(text.replace(",", ".").split(":")[::-1]))
    if not 0 <= total < 2**31:
        raise ValueError
    return total
