"""A history of made-up poses, for reports that need no log."""

from dataclasses import dataclass

import numpy as np

from crowdgaze.poses import Poses, Span


@dataclass
class MemoryHistory:
    held: Poses | list[Poses]  # of each run
    watched: list[Span]
    batch: int = 10**9

    def runs(self):
        return [poses.run for poses in self._each()]

    def spans(self, since_ms, until_ms, *, run=None):
        since, until = _bounds(since_ms, until_ms)
        return [span for span in self.watched if span.end_ms >= since and span.start_ms < until]

    def poses(self, since_ms, until_ms, *, run=None):
        since, until = _bounds(since_ms, until_ms)
        for held in self._each():
            poses = held[(held.time_ms >= since) & (held.time_ms < until)]
            yield from (poses[start : start + self.batch] for start in range(0, len(poses), self.batch))

    def _each(self):
        return self.held if isinstance(self.held, list) else [self.held]


def _bounds(since_ms, until_ms):
    return -np.inf if since_ms is None else since_ms, np.inf if until_ms is None else until_ms
