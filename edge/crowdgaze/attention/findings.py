"""What the sums say: the best hours, the best advert, and whether watchers go in."""

from typing import NamedTuple

from crowdgaze.attention.compare import Difference, difference, share
from crowdgaze.attention.periods import HOUR
from crowdgaze.attention.report import Report
from crowdgaze.attention.totals import Sums

BEST_HOURS = 5


class HourOfDay(NamedTuple):
    hour: int
    sums: Sums

    def usual(self, count: float) -> float:
        """In one such hour. Hours that are missing do not drag it down, and a short clip is not scaled up."""
        return count / max(1, self.sums.watched / HOUR)


class Showing(NamedTuple):
    name: str
    sums: Sums


def best_hours(report: Report, subject: int) -> list[HourOfDay]:
    """By watchers where they can be told, and otherwise by people. Empty if there is no choice."""
    hours = [HourOfDay(*pair) for pair in enumerate(report.hours_of_day(subject)) if not pair[1].missing]
    total = report.total.sums(subject)
    if len(hours) < 2 or total.clashes:
        return []

    def merit(hour: HourOfDay) -> tuple[float, float]:
        watchers = 0 if total.faults or hour.sums.faults else hour.sums.watchers
        return hour.usual(watchers), hour.usual(hour.sums.passers + hour.sums.went_in)

    return [hour for hour in sorted(hours, key=merit, reverse=True)[:BEST_HOURS] if any(merit(hour))]


def showings(report: Report, subject: int) -> list[Showing]:
    """Each name in the schedule, by the share that it is sure of, so that one lucky passer does not win."""
    if (airtime := report.airtime) is None or report.names[subject] not in airtime.subjects:
        return []
    rows = airtime.table[:, airtime.subjects.index(report.names[subject])].tolist()

    def merit(showing: Showing) -> tuple[float, float]:
        looked = None if showing.sums.faults else share(showing.sums.watchers, showing.sums.judged)
        return round(looked.low, 9) if looked else -1, showing.sums.passers + showing.sums.went_in

    found = (Showing(name, Sums(*row)) for name, row in zip(airtime.schedule.names, rows, strict=True))
    return sorted(found, key=merit, reverse=True)


def did_best(ranked: list[Showing]) -> bool:
    """Whether the first is clearly ahead of every other that people passed."""
    first, *others = [share(sums.watchers, sums.judged) for _, sums in ranked if sums.judged] or [None]
    trusted = not any(sums.flags for _, sums in ranked if sums.judged)
    return trusted and bool(others) and all(difference(other, first).verdict == "higher" for other in others)


def entry_lift(sums: Sums) -> Difference:
    """The share of other passers who went in, as `before`, and of watchers, as `after`."""
    if sums.faults:
        return Difference(None, None, reason=sums.faults[0])
    return difference(
        share(sums.others_entered, sums.others_at_door), share(sums.watchers_entered, sums.watchers_at_door)
    )
