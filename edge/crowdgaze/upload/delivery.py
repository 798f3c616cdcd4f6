"""Gets as many of a batch's lines accepted as the server will take."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from crowdgaze.errors import CrowdgazeError
from crowdgaze.upload.endpoint import BadContent, Refused, TimedOut, TooLarge, Unavailable

MOST_LINES = 500  # more would cost the service memory, and save few bytes
# Twice what it takes to corner one bad line. Past that, the server is refusing everything.
_MOST_REFUSALS_IN_A_ROW = 20
_FEWEST_LINES_AFTER_TIMEOUT = 100


@dataclass
class Outcome:
    settled: int = 0  # how many lines, from the first, are either acknowledged or rejected
    rejected: list[int] = field(default_factory=list)  # their positions
    objection: Refused | None = None  # to the last of those
    failure: CrowdgazeError | None = None  # why the rest is not settled


class Delivery:
    def __init__(self, post: Callable[[Sequence[bytes]], None]) -> None:
        self._post = post
        self.batch_lines = MOST_LINES
        self._successes_to_grow = 0

    def deliver(self, lines: Sequence[bytes]) -> Outcome:
        """Sends in order, halving what is refused until the lines at fault stand alone."""
        outcome = Outcome()
        ends = [len(lines)]
        refusals = 0
        while outcome.settled < len(lines):
            start = outcome.settled
            end = min(ends[-1], start + self.batch_lines)
            try:
                self._post(lines[start:end])
            except BadContent as error:
                refusals += 1
                if refusals == _MOST_REFUSALS_IN_A_ROW:
                    outcome.failure = error
                    break
                if end - start > 1:
                    if isinstance(error, TooLarge):
                        self._shrink((end - start) // 2, successes_to_grow=50)
                    ends.append((start + end) // 2)
                    continue
                outcome.rejected.append(start)
                outcome.objection = error
            except CrowdgazeError as error:
                if isinstance(error, TimedOut):  # a slow link may manage less
                    fewer = max(self.batch_lines // 2, min(self.batch_lines, _FEWEST_LINES_AFTER_TIMEOUT))
                    self._shrink(fewer, successes_to_grow=5)
                outcome.failure = error
                break
            else:
                refusals = 0
                self._grow()
            outcome.settled = end
            while ends and ends[-1] <= end:
                ends.pop()
        return outcome

    def _shrink(self, lines: int, successes_to_grow: int) -> None:
        self.batch_lines, self._successes_to_grow = lines, successes_to_grow

    def _grow(self) -> None:
        self._successes_to_grow -= 1
        if self._successes_to_grow <= 0:
            self.batch_lines = min(self.batch_lines * 2, MOST_LINES)


def back_off(failures: int, error: CrowdgazeError, first: float, longest: float) -> float:
    """Seconds to wait. The jitter keeps a fleet from returning all at once after an outage."""
    ceiling = min(first * 2 ** min(failures - 1, 30), longest)
    asked = error.retry_after if isinstance(error, Unavailable) else 0.0
    return asked + random.uniform(ceiling / 2, ceiling)
