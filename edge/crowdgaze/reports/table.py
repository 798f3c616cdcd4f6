"""A report as text for a terminal."""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from crowdgaze.angles import CLASS_STEP
from crowdgaze.attention.compare import MEASURES
from crowdgaze.attention.findings import best_hours, showings
from crowdgaze.attention.occupancy import COLUMNS, ROWS
from crowdgaze.attention.report import Report
from crowdgaze.attention.subjects import WHOLE_FRAME
from crowdgaze.attention.totals import Sums
from crowdgaze.reports import wording

# Unasked, hours are listed only while they fit on a screen or two.
MOST_HOURS = 48


def write_table(reports: Sequence[Report], by: str | None, out: TextIO) -> None:
    blocks = [_side_by_side(reports)] if len(reports) > 1 else []
    blocks += [block for report in reports for block in _blocks(report, by or ("total" if blocks else None))]
    out.write("\n\n".join("\n".join(block) for block in blocks if block) + "\n")


def _side_by_side(reports: Sequence[Report]) -> list[str]:
    rows = [
        (report, subject, f"{report.site.name}: {name}", report.total.sums(subject))
        for report in reports
        for subject, name in report.subjects()
    ]
    return _figures("site", rows)


def _blocks(report: Report, by: str | None) -> Iterator[list[str]]:
    whole, targets = report.total.sums(WHOLE_FRAME), report.of_kind("target")
    people = "" if whole.missing else f": {whole.passers:,.0f} people in {wording.duration(whole.watched)}"
    yield _text(", ".join(filter(None, (report.site.name, wording.dates(report)))) + people)
    if not whole.missing:
        yield _text(wording.trust(report).statement)
    for kind in ("target", "door"):
        yield _figures(
            kind, [(report, index, name, report.total.sums(index)) for index, name in report.of_kind(kind)]
        )
    if not targets and not whole.missing:
        yield _rose(report)
        yield _map(report)
    for subject, name in (*report.subjects(), *report.of_kind("door")):
        if (subject, name) in targets and (sums := report.total.sums(subject)).passers:
            steps = ", ".join(
                f"{value:,.0f} {step}" for step, value in wording.funnel(report, subject).items()
            )
            yield _text(f"{name}: {steps}.", wording.about_head_on(sums), wording.about_entering(sums))
        yield from _over_time(report, subject, name, by)
    cautions = [
        f"{name}: {line}" for index, name in report.subjects() for line in wording.warnings(report, index)
    ]
    yield _text(*wording.notes(report), *cautions, *wording.about_views(report))


def _over_time(report: Report, subject: int, name: str, by: str | None) -> Iterator[list[str]]:
    if ranked := showings(report, subject):
        rows = [(report, subject, *showing) for showing in ranked]
        yield [*_figures(f"{name}, by schedule", rows), *_text(wording.about_schedule(ranked))]
    if report.baseline:
        changes = report.comparison(subject).items()
        cells = [(MEASURES[key].label.lower(), *wording.change_cells(key, change)) for key, change in changes]
        yield [
            *_text(f"{name}, against {wording.dates(report.baseline)}"),
            *_grid([("", "before", "after", "change", "range", ""), *cells]),
            *_text(wording.about_comparison(report, subject)),
        ]
    if by is None and (best := best_hours(report, subject)):
        hours = [
            (wording.clock_hour(hour), wording.best_hour_cells(report, subject, hour), "") for hour in best
        ]
        yield [
            *_columns(f"{name}, best hours", hours),
            *_text(wording.about_best_hour(report, subject, best[0])),
        ]
    for unit in ("day", "hour"):
        periods = report.totals_by(unit)
        if by == unit or (by is None and len(periods) > 1 and (unit == "day" or len(periods) <= MOST_HOURS)):
            rows = [
                (report, subject, wording.label(report, part, unit), part.sums(subject)) for part in periods
            ]
            yield _figures(f"{name}, by {unit}", rows)


def _figures(title: str, rows: Iterable[tuple[Report, int, str, Sums]]) -> list[str]:
    return _columns(
        title,
        [
            (name, wording.figure_cells(report, subject, sums), wording.remarks(sums))
            for report, subject, name, sums in rows
        ],
    )


def _columns(title: str, rows: list[tuple[str, dict[str, str], str]]) -> list[str]:
    headings = list(dict.fromkeys(heading for _, cells, _ in rows for heading in cells))
    lines = [
        (name, *(cells.get(heading, "") for heading in headings), remark) for name, cells, remark in rows
    ]
    return _grid([(title, *headings, ""), *lines]) if rows else []


def _text(*paragraphs: str) -> list[str]:
    return [textwrap.fill(_printable(text), 100, subsequent_indent="  ") for text in paragraphs if text]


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
