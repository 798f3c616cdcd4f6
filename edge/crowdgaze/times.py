"""Times as users type and read them. Inside, a time is whole milliseconds since 1970 UTC."""

import re
import time
from datetime import UTC, datetime, timedelta, tzinfo

from crowdgaze.errors import CrowdgazeError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
UNIT_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}
TIME_FORMS = "2026-05-01, '2026-05-01 14:30', today, yesterday, or an age such as 90s, 15m, 2h or 7d"
FOREVER = 2**62  # in milliseconds: an open end, for SQL


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def format_time(ms: int, zone: tzinfo | None = None) -> str:
    """ISO 8601 with offset, to the millisecond. With no zone, in the system's."""
    return (EPOCH + ms * MILLISECOND).astimezone(zone).isoformat(timespec="milliseconds")


def parse_time(text: str, zone: tzinfo | None = None) -> int:
    """A time with no offset is taken to be in `zone`, or in the system's."""
    try:
        moment = _parse(text.strip().lower(), zone)
        if not 1900 < moment.year < 9000:
            raise ValueError
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=zone) if zone else moment.astimezone()
    except (ValueError, OverflowError):
        raise CrowdgazeError(f"{text!r} is not a time: write {TIME_FORMS}") from None
    return (moment - EPOCH) // MILLISECOND


def _parse(text: str, zone: tzinfo | None) -> datetime:
    if text == "now":
        return datetime.now(UTC)
    if text in ("today", "yesterday"):
        midnight = datetime.combine(datetime.now(zone).date(), datetime.min.time())
        return midnight - timedelta(days=text == "yesterday")
    if age := re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]+)(?: ago)?", text):
        unit = {"secs": "s", "mins": "m", "hr": "h", "hrs": "h"}.get(age[2], age[2])
        for name, seconds in UNIT_SECONDS.items():
            if name.startswith(unit):
                return datetime.now(UTC) - timedelta(seconds=float(age[1]) * seconds)
    return datetime.fromisoformat(text.upper())


def parse_range(since: str | None, until: str | None, zone: tzinfo | None) -> tuple[int | None, int | None]:
    """Either end may be open."""
    since_ms, until_ms = (None if text is None else parse_time(text, zone) for text in (since, until))
    if since_ms is not None and until_ms is not None and since_ms > until_ms:
        raise CrowdgazeError("--since is later than --until")
    return since_ms, until_ms


def closed_range(since_ms: int | None, until_ms: int | None) -> tuple[int, int]:
    return -FOREVER if since_ms is None else since_ms, FOREVER if until_ms is None else until_ms
