"""A report as one HTML page that needs no script and loads nothing.

Bars are HTML and not SVG, so that their labels stay legible on a phone.
"""

import base64
import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple, TextIO

import jinja2

from crowdgaze.angles import CLASS_ANGLES, CLASS_NAMES
from crowdgaze.attention.compare import MEASURES
from crowdgaze.attention.findings import HourOfDay, best_hours, showings
from crowdgaze.attention.occupancy import COLUMNS, ROWS, Occupancy
from crowdgaze.attention.periods import HOUR, Period
from crowdgaze.attention.report import Report
from crowdgaze.attention.subjects import WHOLE_FRAME, Version, eras, versions
from crowdgaze.attention.totals import Sums, Totals
from crowdgaze.attention.trust import MOST_LOST
from crowdgaze.reports import wording

MOST_HOUR_BARS = 48
MOST_DAY_BARS = 92
MOST_CALENDAR_DAYS = 35
# What fits under a chart on a phone.
AXIS_CHARACTERS = 30
MAP_WIDTH = 480
STATES = {
    "complete": "watched",
    "partial": "partly watched",
    "flagged": "not reliable",
    "missing": "not watching, or no longer held",
    "blind": "blind",
    "pending": "not received yet",
    "closed": "closed, or not in force",
}


class Bar(NamedTuple):
    label: str
    title: str
    people: float
    watchers: float
    state: str  # a key of STATES, or ""


class Chart(NamedTuple):
    title: str
    bars: list[Bar]

    @property
    def top(self) -> float:
        """A round number that is at least the tallest bar, and whose half is round too."""
        tallest = max(2, *(bar.people for bar in self.bars))
        unit = 10 ** math.floor(math.log10(tallest))
        return next(
            step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= tallest and step * unit != 3
        )

    @property
    def label_every(self) -> int:
        return math.ceil(len(self.bars) * len(self.bars[-1].label) / AXIS_CHARACTERS)


def time_charts(report: Report, subject: int) -> list[Chart]:
    charts = []
    if len(report.hours) > MOST_HOUR_BARS:
        charts.append(Chart("An average day, hour by hour", _average_day(report, subject)))
    elif len(report.hours) > 1:
        charts.append(
            Chart("Hour by hour", [_dated_bar(report, hour, subject, "hour") for hour in report.hours])
        )
    if len(report.days) > 1:
        title = "Day by day" if len(report.days) <= MOST_DAY_BARS else f"The last {MOST_DAY_BARS} days"
        charts.append(
            Chart(title, [_dated_bar(report, day, subject, "day") for day in report.days[-MOST_DAY_BARS:]])
        )
    return charts


def _dated_bar(report: Report, totals: Totals, subject: int, unit: str) -> Bar:
    start = report.local(totals.start)
    day = f"{start:%a}" if len(report.days) <= 7 else f"{start.day} {start:%b}"
    label, sums = f"{start:%H:%M}" if unit == "hour" else day, totals.sums(subject)
    return _bar(report, subject, sums, label, wording.label(report, totals, unit), sums.status == "partial")


def _average_day(report: Report, subject: int) -> list[Bar]:
    bars = []
    for number, sums in enumerate(report.hours_of_day(subject)):
        label, partial = (
            f"{number:02}:00",
            not sums.missing and sums.watched < min(sums.due, HOUR) * (1 - MOST_LOST),
        )
        bars.append(_bar(report, subject, sums, label, label, partial, HourOfDay(number, sums).usual(1)))
    return bars


def _bar(
    report: Report, subject: int, sums: Sums, label: str, title: str, partial: bool, scale: float = 1
) -> Bar:
    kind = report.names[subject].kind
    people, watchers = scale * (sums.passers + sums.went_in), 0 if sums.faults else scale * sums.watchers
    counts = [f"{people:,.0f} {'came in' if kind == 'door' else 'passed'}"] * (not sums.missing)
    counts += [f"{watchers:,.0f} looked"] * (kind == "target" and not sums.missing and not sums.faults)
    details = ", ".join(filter(None, (*counts, wording.remarks(sums))))
    state = _absence(sums) or ("flagged" if sums.flags else "partial" if partial else "")
    return Bar(label, f"{title}: {details}", people, watchers, state)


def _absence(sums: Sums) -> str | None:
    """As a key of STATES."""
    why = sums.why_missing
    return why and {
        "blind": "blind",
        "not received yet": "pending",
        "closed": "closed",
        "not in force": "closed",
    }.get(why, "missing")


def calendar(report: Report) -> list[tuple[str, list[tuple[int, str, str]]]]:
    """For each recent day, its label and its hours: the hour's number, its state, and that in words."""
    rows = []
    recent = [hour for hour in report.hours[-MOST_CALENDAR_DAYS * 24 :] if hour.end - hour.start <= HOUR]
    for day, hours in groupby(recent, lambda hour: report.local(hour.start).date()):
        cells = []
        for hour in hours:
            sums = hour.sums(WHOLE_FRAME)
            title = f"{wording.label(report, hour, 'hour')}: {wording.remarks(sums) or 'watched'}"
            cells.append((report.local(hour.start).hour, _absence(sums) or sums.status, title))
        rows.append((f"{day:%a} {day.day} {day:%b}", cells))
    return rows


def drawn(report: Report) -> list[Version]:
    """The shapes that held at the period's end, or last before it."""
    period = Period(report.total.start, report.total.end) if report.total.end else report.period
    latest = {
        version.subject: version
        for part, setup in eras(report.site, period)
        for version in sorted(versions(setup, report.site), key=lambda version: version.held)
        if version.shape and not part.within(version.held).is_empty
    }
    return list(latest.values())


class Petal(NamedTuple):
    name: str
    share: float
    path: str
    label_at: tuple[float, float]


def _on_screen(angle: float, radius: float) -> tuple[float, float]:
    """The camera is at the bottom of the picture, so 0 points down."""
    return round(radius * math.sin(math.radians(angle)), 1), round(radius * math.cos(math.radians(angle)), 1)


def rose(occupancy: Occupancy) -> list[Petal]:
    """A petal's area, not its length, is in proportion to its share. The longest reaches 100."""
    petals, sure = [], occupancy.seconds.sum(axis=0)[:-1]
    for name, angle, seconds in zip(CLASS_NAMES, CLASS_ANGLES, sure.tolist(), strict=True):
        radius = 100 * math.sqrt(seconds / (sure.max() or 1))
        (x0, y0), (x1, y1) = _on_screen(angle - 21, radius), _on_screen(angle + 21, radius)
        path = f"M0 0L{x0} {y0}A{radius:.1f} {radius:.1f} 0 0 0 {x1} {y1}Z"
        petals.append(Petal(name, seconds / (sure.sum() or 1), path, _on_screen(angle, 124)))
    return petals


class Tile(NamedTuple):
    x: float
    y: float
    shade: float
    angles: list[int]
    seconds: float


class Map(NamedTuple):
    width: float
    height: float
    tile_width: float
    tile_height: float
    tiles: list[Tile]

    def points(self, polygon: Sequence[Sequence[float]]) -> str:
        return " ".join(f"{x * self.width:.1f},{y * self.height:.1f}" for x, y in polygon)


def head_map(occupancy: Occupancy) -> Map:
    height = round(MAP_WIDTH / occupancy.aspect)
    across, down = MAP_WIDTH / COLUMNS, round(height / ROWS, 2)
    busiest = occupancy.seconds.sum(axis=1).max()
    tiles = [
        Tile(
            cell["column"] * across,
            round(cell["row"] * down, 2),
            round(0.08 + 0.62 * math.sqrt(cell["seconds"] / busiest), 2),
            cell["angles"],
            cell["seconds"],
        )
        for cell in occupancy.cells()
    ]
    return Map(MAP_WIDTH, height, across, down, tiles)


def write_html(reports: Sequence[Report], out: TextIO, nav: str = "", backdrop: bytes = b"") -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("crowdgaze.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": "{:,.0f}".format,
        "percent": "{:.0%}".format,
        "duration": wording.duration,
    }
    environment.globals |= {
        **{
            function.__name__: function
            for function in (time_charts, calendar, drawn, rose, head_map, best_hours, showings)
        },
        "MOST_HOUR_BARS": MOST_HOUR_BARS,
        "wording": wording,
        "STATES": STATES,
        "MEASURES": MEASURES,
        "WHOLE_FRAME": WHOLE_FRAME,
    }
    page = environment.get_template("report.html")
    out.writelines(page.generate(reports=reports, nav=nav, backdrop=base64.b64encode(backdrop).decode()))
