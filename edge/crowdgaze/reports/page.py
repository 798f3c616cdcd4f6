"""A report as one HTML page that needs no script and loads nothing.

Bars are HTML and not SVG, so that their labels stay legible on a phone.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple, TextIO

import jinja2

from crowdgaze.angles import CLASS_ANGLES, CLASS_NAMES
from crowdgaze.attention.compare import MEASURES
from crowdgaze.attention.occupancy import COLUMNS, ROWS, Occupancy
from crowdgaze.attention.report import WHOLE_FRAME, Report
from crowdgaze.attention.totals import HOUR, Totals
from crowdgaze.reports import wording

MOST_HOUR_BARS = 48
MOST_DAY_BARS = 92
MOST_CALENDAR_DAYS = 35
# What fits under a chart on a phone.
AXIS_CHARACTERS = 30
MAP_WIDTH = 480


class Bar(NamedTuple):
    label: str
    title: str
    passers: float | None  # None: missing
    watchers: float = 0
    flagged: bool = False
    partial: bool = False


class Chart(NamedTuple):
    title: str
    bars: list[Bar]

    @property
    def top(self) -> float:
        """A round number that is at least the tallest bar, and whose half is round too."""
        tallest = max(2, *(bar.passers or 0 for bar in self.bars))
        unit = 10 ** math.floor(math.log10(tallest))
        return next(
            step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= tallest and step * unit != 3
        )

    @property
    def label_every(self) -> int:
        return math.ceil(len(self.bars) * len(self.bars[-1].label) / AXIS_CHARACTERS)


def time_charts(report: Report, target: int) -> list[Chart]:
    charts = []
    if len(report.hours) > MOST_HOUR_BARS:
        charts.append(Chart("An average day, hour by hour", _average_day(report, target)))
    elif len(report.hours) > 1:
        charts.append(Chart("Hour by hour", [_bar(report, hour, target, "hour") for hour in report.hours]))
    if len(report.days) > 1:
        title = "Day by day" if len(report.days) <= MOST_DAY_BARS else f"The last {MOST_DAY_BARS} days"
        charts.append(
            Chart(title, [_bar(report, day, target, "day") for day in report.days[-MOST_DAY_BARS:]])
        )
    return charts


def _bar(report: Report, totals: Totals, target: int, unit: str) -> Bar:
    start, sums = report.local(totals.start), totals.sums(target)
    day = f"{start:%a}" if len(report.days) <= 7 else f"{start.day} {start:%b}"
    label = f"{start:%H:%M}" if unit == "hour" else day
    counts = "" if totals.missing else _counts(sums.passers, sums.watchers, target)
    details = ", ".join(filter(None, (counts, wording.remarks(totals, target))))
    title = f"{wording.label(report, totals, unit)}: {details}"
    passers = None if totals.missing else sums.passers
    return Bar(label, title, passers, sums.watchers, bool(totals.flags(target)), totals.status == "partial")


def _counts(passers: float, watchers: float, target: int) -> str:
    return f"{passers:,.0f} passed" + (f", {watchers:,.0f} looked" if target != WHOLE_FRAME else "")


def _average_day(report: Report, target: int) -> list[Bar]:
    """Divides by the time watched, so that hours which are missing do not drag the average down."""
    merged = [Totals(0, 0, report.total.table * 0) for _ in range(24)]
    for hour in report.hours:
        merged[report.local(hour.start).hour].absorb(hour)
    bars = []
    for number, totals in enumerate(merged):
        label, sums, hours = f"{number:02}:00", totals.sums(target), max(1, totals.watched / HOUR)
        if totals.missing:
            bars.append(Bar(label, f"{label}: never watched", None))
        else:
            passers, watchers = sums.passers / hours, sums.watchers / hours
            title = f"{label}: {_counts(passers, watchers, target)}"
            bars.append(
                Bar(label, title, passers, watchers, bool(totals.flags(target)), totals.watched < 0.95 * HOUR)
            )
    return bars


def calendar(report: Report) -> list[tuple[str, list[tuple[int, str, str]]]]:
    """For each recent day, its label and its hours: the hour's number, its state, and that in words."""
    rows = []
    targets = [target for target, _ in report.subjects()]
    recent = [hour for hour in report.hours[-MOST_CALENDAR_DAYS * 24 :] if hour.end - hour.start <= HOUR]
    for day, hours in groupby(recent, lambda hour: report.local(hour.start).date()):
        cells = []
        for hour in hours:
            target = next((target for target in targets if hour.flags(target)), targets[0])
            state = "missing" if hour.missing else "flagged" if hour.flags(target) else hour.status
            title = f"{wording.label(report, hour, 'hour')}: {wording.remarks(hour, target) or 'watched'}"
            cells.append((report.local(hour.start).hour, state, title))
        rows.append((f"{day:%a} {day.day} {day:%b}", cells))
    return rows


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


def write_html(reports: Sequence[Report], out: TextIO) -> None:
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
        **{function.__name__: function for function in (time_charts, calendar, rose, head_map)},
        "MOST_HOUR_BARS": MOST_HOUR_BARS,
        "wording": wording,
        "MEASURES": MEASURES,
        "WHOLE_FRAME": WHOLE_FRAME,
    }
    out.writelines(environment.get_template("report.html").generate(reports=reports))
