"""When the camera watched, was blind, or was said to be watching two things at once."""

from collections.abc import Iterator
from datetime import tzinfo

import numpy as np

from crowdgaze.attention.clock import open_seconds
from crowdgaze.attention.periods import QUARTER, Period
from crowdgaze.attention.subjects import Subject, eras, versions
from crowdgaze.attention.totals import as_sums
from crowdgaze.attention.trust import SLOWEST_RATE
from crowdgaze.config.site import Site
from crowdgaze.poses import History, Run

# Seconds. A recorder's clock alone can make one file overlap the next by this much.
CLOCK_SLACK = 3

STRETCH = np.dtype(
    [
        *((name, float) for name in ("start", "end", "claimed_until")),
        *((name, bool) for name in ("synced", "slow", "blind", "expired")),
        ("run", np.int32),
    ]
)


def stretches_of(history: History, runs: list[Run], period: Period) -> np.ndarray:
    """The spans of those runs, cut to the period and at each quarter of an hour."""
    numbers = {run.id: number for number, run in enumerate(runs)}
    rows = (
        (
            *(span.start_ms / 1000, span.end_ms / 1000, -np.inf),
            *(span.synced, span.fps < SLOWEST_RATE, bool(span.blind), span.expired, numbers[span.run]),
        )
        for span in history.spans(*period.milliseconds)
        if span.run in numbers
    )
    spans = np.fromiter(rows, STRETCH)
    spans = spans[np.lexsort((spans["start"], ~spans["synced"]))]
    dated = spans[: np.count_nonzero(spans["synced"])]
    claimed = np.minimum(np.maximum.accumulate(dated["end"])[:-1], dated["end"][1:])
    dated["claimed_until"][1:] = np.where(claimed - dated["start"][1:] > CLOCK_SLACK, claimed, -np.inf)

    spans["start"], spans["end"] = (np.clip(spans[end], *period) for end in ("start", "end"))
    spans = spans[spans["end"] > spans["start"]]
    first = spans["start"] // QUARTER
    span, later = expanded((np.ceil(spans["end"] / QUARTER) - first).astype(int))
    pieces, quarter = spans[span], (first[span] + later) * QUARTER
    pieces["start"], pieces["end"] = (
        np.maximum(pieces["start"], quarter),
        np.minimum(pieces["end"], quarter + QUARTER),
    )
    return pieces


def times_of(stretches: np.ndarray, site: Site, period: Period) -> Iterator[tuple[Subject, np.ndarray]]:
    """For each version of each subject, a row of Sums for each stretch."""
    start, synced, seen = stretches["start"], stretches["synced"], ~stretches["blind"] & ~stretches["expired"]
    for part, setup in eras(site, period):
        for subject, _, held in versions(setup, site):
            held = part.within(held)
            length = seconds_within(start, stretches["end"], held, setup.opening_hours, site.timezone)
            length = np.where(synced, length, (stretches["end"] - start) * held.is_open)
            claimed = seconds_within(
                start,
                np.minimum(stretches["claimed_until"], stretches["end"]),
                held,
                setup.opening_hours,
                site.timezone,
            )
            yield (
                subject,
                as_sums(
                    watched=length * seen,
                    watched_slowly=length * (seen & stretches["slow"]),
                    clashing=claimed * seen,
                    blind=length * stretches["blind"],
                    expired=length * (stretches["expired"] & ~stretches["blind"]),
                ),
            )


def seconds_within(
    start: np.ndarray, end: np.ndarray, held: Period, opening_hours: tuple[str, ...], zone: tzinfo | None
) -> np.ndarray:
    return open_seconds(np.maximum(start, held.since), np.minimum(end, held.until), opening_hours, zone)


def expanded(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each index as many times as its count, and beside it 0, 1, 2 and so on."""
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts)[index]
