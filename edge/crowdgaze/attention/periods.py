"""The command-line flags that choose a period, and another to compare it with."""

import argparse
import re
import time
from datetime import datetime, timedelta, tzinfo

from crowdgaze.attention.record import Period
from crowdgaze.errors import CrowdgazeError
from crowdgaze.times import TIME_FORMS, parse_time


def add_period_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", metavar="T", help=f"leave out earlier poses: {TIME_FORMS}")
    parser.add_argument("--until", metavar="T", help="leave out poses from this time on")
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--split", metavar="T", help="compare the time after T with the time before it")
    group.add_argument(
        "--compare", nargs=2, metavar=("SINCE", "UNTIL"), help="compare the period with this earlier one"
    )
    group.add_argument(
        "--week-on-week",
        action="store_true",
        help="compare the 7 days before --until (default: today) with the 7 before them",
    )


def chosen_periods(args: argparse.Namespace, zone: tzinfo | None) -> tuple[Period, Period | None]:
    """The period to report on, and its baseline if one was asked for."""
    period = _period(args.since, args.until, zone, "--since must be before --until")
    if args.since and not args.until and not re.match(r"\s*\d{4}-?\d\d", args.since):
        # "7d" and "today" run up to now, so that a camera which has died shows as missing.
        period = Period(period.since, max(time.time(), period.since + 1))
    if args.week_on_week:
        if args.since:
            raise CrowdgazeError("--week-on-week sets its own start: leave out --since")
        return week_on_week(period.until if args.until else None, zone)
    if args.split:
        split = parse_time(args.split, zone) / 1000
        if not period.since < split < period.until:
            raise CrowdgazeError("--split must lie between --since and --until")
        return Period(split, period.until), Period(period.since, split)
    if args.compare:
        baseline = _period(args.compare[0], args.compare[1], zone, "--compare takes the earlier time first")
        if args.since is None and period.until > baseline.until:
            period = Period(baseline.until, period.until)
        if baseline.until > period.since:
            raise CrowdgazeError("--compare must end before the period of --since and --until begins")
        return period, baseline
    return period, None


def week_on_week(until: float | None, zone: tzinfo | None) -> tuple[Period, Period]:
    """The 7 days before `until` (None: last midnight) and the 7 before them, on the local clock."""
    end = datetime.fromtimestamp(time.time() if until is None else until, zone)
    if until is None:
        end = end.replace(hour=0, minute=0, second=0, microsecond=0)
    last, middle, first = ((end - timedelta(weeks=weeks)).timestamp() for weeks in range(3))
    return Period(middle, last), Period(first, middle)


def _period(since: str | None, until: str | None, zone: tzinfo | None, complaint: str) -> Period:
    ends = {"since": since, "until": until}
    period = Period(**{end: parse_time(text, zone) / 1000 for end, text in ends.items() if text is not None})
    if period.since >= period.until:
        raise CrowdgazeError(complaint)
    return period
