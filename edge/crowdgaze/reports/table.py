"""A report as text for a terminal."""

import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from typing import TextIO

from crowdgaze.angles import CLASS_STEP
from crowdgaze.attention.compare import MEASURES
from crowdgaze.attention.occupancy import COLUMNS, ROWS
from crowdgaze.attention.report import WHOLE_FRAME, Report
from crowdgaze.attention.totals import Totals
from crowdgaze.reports.wording import (
    change_cells,
    dates,
    duration,
    figure_cells,
    label,
    notes,
    remarks,
    warnings,
)

HEADINGS = ("passers", "watchers", "conversion", "attention", "dwell")
# Unasked, hours are listed only while they fit on a screen or two.
MOST_HOURS = 48


def write_table(reports: Sequence[Report], by: str | None, out: TextIO) -> None:
    blocks = [_side_by_side(reports)] if len(reports) > 1 else []
    blocks += [block for report in reports for block in _blocks(report, by or ("total" if blocks else None))]
    out.write("\n\n".join("\n".join(block) for block in blocks if block) + "\n")


def _side_by_side(reports: Sequence[Report]) -> list[str]:
    rows = [
        (f"{report.site.name}: {name}", *figure_cells(report.total, target), remarks(report.total, target))
        for report in reports
        for target, name in report.subjects()
    ]
    return _grid([("site", *HEADINGS, ""), *rows])


def _blocks(report: Report, by: str | None) -> Iterator[list[str]]:
    total, subjects = report.total, report.subjects()
    people = (
        ""
        if total.missing
        else f": {total.sums(WHOLE_FRAME).passers:,.0f} people in {duration(total.watched)}"
    )
    yield [_printable(", ".join(filter(None, (report.site.name, dates(report)))) + people)]
    if report.site.targets:
        rows = [(name, *figure_cells(total, target), remarks(total, target)) for target, name in subjects]
        yield _grid([("target", *HEADINGS, ""), *rows])
    elif not total.missing:
        yield _rose(report)
        yield _map(report)
    for target, name in subjects:
        if report.baseline:
            changes = report.comparison(target).items()
            rows = [(MEASURES[key].label.lower(), *change_cells(key, change)) for key, change in changes]
            title = f"{name}, against {dates(report.baseline)}"
            yield [_printable(title), *_grid([("", "before", "after", "change", "95% range", ""), *rows])]
        for unit in ("day", "hour"):
            periods = report.totals_by(unit)
            if by == unit or (
                by is None and len(periods) > 1 and (unit == "day" or len(periods) <= MOST_HOURS)
            ):
                yield _time_grid(report, f"{name}, by {unit}", periods, target, unit)
    cautions = [f"{name}: {warning}" for target, name in subjects for warning in warnings(report, target)]
    yield [
        textwrap.fill(_printable(note), 100, subsequent_indent="  ") for note in (*notes(report), *cautions)
    ]


def _time_grid(report: Report, title: str, periods: list[Totals], target: int, unit: str) -> list[str]:
    count = 1 if target == WHOLE_FRAME else len(HEADINGS)
    rows = [
        (label(report, totals, unit), *figure_cells(totals, target)[:count], remarks(totals, target))
        for totals in periods
    ]
    return _grid([(title, *HEADINGS[:count], ""), *rows])


def _rose(report: Report) -> list[str]:
    directions = report.occupancy.directions()
    total = sum(directions.values()) or 1
    rows = [
        (name, f"{seconds / total:.0%}", "#" * round(50 * seconds / total))
        for name, seconds in directions.items()
    ]
    return _grid([("facing", "time", ""), *rows])


def _map(report: Report) -> list[str]:
    lines = [[" "] * COLUMNS for _ in range(ROWS)]
    for cell in report.occupancy.cells():
        arrow = "↓↘→↗↑↖←↙"[cell["angles"][0] // CLASS_STEP] if cell["angles"] else "·"
        lines[cell["row"]][cell["column"]] = arrow
    edge = f"+{'-' * (2 * COLUMNS + 1)}+"
    title = "where heads were, and their commonest direction (↓ is towards the camera)"
    return [title, edge, *(f"| {' '.join(line)} |" for line in lines), edge]


def _grid(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first and last columns are set to the left, and the rest to the right."""
    rows = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        pads = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        middle = (pad + cell for pad, cell in zip(pads[1:-1], row[1:-1], strict=True))
        lines.append("  ".join([row[0] + pads[0], *middle, row[-1]]).rstrip())
    return lines


def _printable(text: str) -> str:
    """Spells out control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _width(text: str) -> int:
    return sum(
        (unicodedata.east_asian_width(char) in "WF") + (not unicodedata.combining(char)) for char in text
    )
