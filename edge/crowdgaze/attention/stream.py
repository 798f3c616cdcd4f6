"""Reads a history in overlapping windows, in one pass and in bounded memory."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from crowdgaze.attention.looks import REACH
from crowdgaze.attention.periods import Period
from crowdgaze.attention.survey import view_of
from crowdgaze.poses import History, Poses, Run, RunState

# Enough to spread numpy's cost a call, and little enough to stay in the processor's cache.
BATCH = 15_000
# No track is found again after this long.
LOST_MS = 60_000
# A person's number is their track's, plus this for each recording or live run before theirs.
TRACKS = 2**32


class Window(NamedTuple):
    """Poses of one view. It has enough context to judge those from `since` to `until`."""

    poses: Poses
    since: float
    until: float


class Stream:
    """Puts all runs on one clock, `elapsed_ms`, and numbers people across them in `track`, so that many
    short runs cost no more than a long one.
    """

    def __init__(self, history: History, period: Period) -> None:
        self._history, self._period = history, period
        self._starts: list[int] = []
        self._runs: list[Run] = []

    def run_at(self, elapsed_ms: int) -> Run:
        return self._runs[bisect_right(self._starts, elapsed_ms) - 1]

    def windows(self) -> Iterator[Window]:
        for _, batches in groupby(self._batches(), lambda batch: view_of(batch.run)):
            held: list[Poses] = []
            count, carried, settled = 0, 0, -math.inf
            for batch in batches:
                for start in range(0, len(batch), BATCH):
                    held.append(batch[start : start + BATCH] if len(batch) > BATCH else batch)
                    count += len(held[-1])
                    if count >= max(BATCH, carried):
                        poses = Poses.join(held)
                        until = max(settled, poses.elapsed_ms[-1] - REACH)
                        held = [poses[poses.elapsed_ms >= until - REACH]]
                        yield Window(poses, settled, until)
                        count, carried, settled = 0, len(held[0]), until
            yield Window(Poses.join(held), settled, math.inf)

    def _batches(self) -> Iterator[Poses]:
        since, _ = self._period.reach.milliseconds
        batches = self._history.poses(since, self._period.milliseconds[1])
        counted = (batch for batch in batches if len(batch) and batch.run.state != RunState.REPLACED)
        clock = 0
        for number, (_, whole) in enumerate(groupby(counted, lambda batch: batch.run.whole)):
            last = -(2**62)
            for batch in self._until_all_have_gone(whole):
                # A silence is cut short, so that a track outlives a jump in a recorder's clock.
                steady = batch.steady_ms
                gaps = np.minimum(steady - np.concatenate([[last], steady[:-1]]), REACH + 1)
                last, track = steady[-1], batch.track % TRACKS + number * TRACKS
                batch = replace(batch, track=track, elapsed_ms=clock + np.cumsum(np.maximum(gaps, 0)))
                if not self._runs or self._runs[-1].id != batch.run.id:
                    self._starts.append(int(batch.elapsed_ms[0]))
                    self._runs.append(batch.run)
                clock = int(batch.elapsed_ms[-1])
                yield batch

    def _until_all_have_gone(self, batches: Iterator[Poses]) -> Iterator[Poses]:
        """Follows those who are in view at the period's end."""
        end = self._period.milliseconds[1]
        if end is None or self._period.reach.until == self._period.until:
            yield from batches
            return
        present: set[int] = set()
        for batch in batches:
            present.update(batch.track[batch.time_ms >= end - LOST_MS].tolist())
            yield batch
        whole, step = batch.run.whole, LOST_MS
        while present:
            followed, present = list(present), set()
            for batch in self._history.poses(end, end + step):
                if batch.run.whole == whole and len(batch := batch[np.isin(batch.track, followed)]):
                    present.update(batch.track[batch.time_ms >= end + step - LOST_MS].tolist())
                    yield batch
            end, step = end + step, 2 * step
