"""Figures in the words and units that the table and the page share."""

from crowdgaze.attention.compare import Difference
from crowdgaze.attention.slots import HOUR, Slot
from crowdgaze.attention.trust import FLAG_WORDS

UNKNOWN = "-"


def duration(seconds: float) -> str:
    if seconds < 600:
        return f"{seconds:.1f} s" if seconds < 100 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 2 * HOUR else f"{seconds / HOUR:,.1f} h"


def figure_cells(slot: Slot, target: int) -> tuple[str, ...]:
    """Passers, watchers, conversion, attention and dwell. The whole frame has passers alone."""
    if slot.missing:
        return (UNKNOWN,) * 5
    sums = slot.sums(target)
    if target < 0:
        return (f"{sums.passers:,.0f}", *[UNKNOWN] * 4)
    share = f"{sums.watchers / sums.passers:.1%}" if sums.passers else UNKNOWN
    return (
        f"{sums.passers:,.0f}",
        f"{sums.watchers:,.0f}",
        share,
        duration(sums.attention),
        duration(sums.dwell),
    )


def remarks(slot: Slot, target: int) -> str:
    coverage = {
        "complete": "",
        "partial": f"watched for {duration(slot.watched)}",
        "missing": "missing: not watching",
        "expired": "missing: poses expired",
    }
    return ", ".join(
        filter(None, (coverage[slot.status], *(FLAG_WORDS[flag] for flag in slot.flags(target))))
    )


def change_cells(measure: str, change: Difference) -> tuple[str, ...]:
    """Before, after, the change, its range and the verdict."""
    scale, unit, step = (100, "%", " points") if measure == "conversion" else (1, "", "")
    before, after = (UNKNOWN if value is None else f"{value * scale:,.1f}{unit}" for value in change[:2])
    amount = UNKNOWN if change.change is None else f"{change.change * scale:+,.1f}{step}"
    if change.low is None or change.high is None:
        return before, after, amount, UNKNOWN, "too few to tell"
    return before, after, amount, f"{change.low * scale:+,.1f} to {change.high * scale:+,.1f}", change.verdict
