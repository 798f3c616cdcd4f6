"""Opening hours, as people write them on a shop's door."""

import re
from functools import cache

from crowdgaze.config.schema import SettingError
from crowdgaze.errors import brief

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAY_MINUTES = 24 * 60
DAY_GROUPS = {"daily": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun", "weekend": "sat-sun"}
_CLOCK = r"(\d\d?)(?:[:.]([0-5]\d))?(am|pm)?"
_EXAMPLE = "write days and hours such as `mon-fri: 09:00-17:30`"


def opening_lines(value: object) -> list[str]:
    """From a mapping of days to hours, or lines that hold both, to lines such as `mon 09:00-17:30`."""
    entries = value.items() if isinstance(value, dict) else [("", value)]
    lines = []
    for days, hours in entries:
        for item in hours if isinstance(hours, list) else [hours or "closed"]:
            if not isinstance(item, str):
                raise SettingError("", f"cannot hold {brief(item)}: {_EXAMPLE}")
            lines += [
                f"{DAYS[day][:3]} {start // 60:02}:{start % 60:02}-{end // 60:02}:{end % 60:02}"
                for day, start, end in _parsed(f"{days} {item}")
            ]
    if value and not lines:
        raise SettingError("", "names no time at which the site is open")
    return lines


@cache
def open_minutes(lines: tuple[str, ...]) -> bytes:
    """For each minute of the week from Monday, 1 if the site is open. A night may run into the next day."""
    week = bytearray(7 * DAY_MINUTES)
    for day, start, end in (entry for line in lines for entry in _parsed(line)):
        for minute in range(start, end + DAY_MINUTES * (end <= start)):
            week[(day * DAY_MINUTES + minute) % len(week)] = 1
    return bytes(week)


def _parsed(line: str) -> list[tuple[int, int, int]]:
    """Each opening's day, and its first and last minute."""
    plain = re.sub(r"\s*(?:[-\u2010-\u2015]|\bto\b)\s*", "-", line.lower())
    plain = re.sub(r"\s+(?=[ap]m)", "", plain)
    days, hours = [], []
    for word in re.split(r"[\s,;]+", plain.strip()):
        if times := re.fullmatch(f"{_CLOCK}-{_CLOCK}", word):
            hours.append((_minute(times.groups()[:3], line), _minute(times.groups()[3:], line)))
        elif hours:
            raise SettingError(
                "", f"cannot be {brief(line.strip())}: give each set of days a line of its own"
            )
        elif word != "closed":
            first, _, last = DAY_GROUPS.get(word.rstrip(":"), word.rstrip(":")).partition("-")
            start, end = _day(first, line), _day(last or first, line)
            days += [(start + step) % 7 for step in range((end - start) % 7 + 1)]
    if not hours and "closed" not in plain:
        raise SettingError("", f"cannot be {brief(line.strip())}: {_EXAMPLE}")
    return [(day, start, end) for day in days or range(7) for start, end in hours]


def _day(word: str, line: str) -> int:
    for number, name in enumerate(DAYS):
        if len(word) >= 2 and name.startswith(word):
            return number
    raise SettingError("", f"cannot be {brief(line.strip())}: {_EXAMPLE}")


def _minute(clock: tuple[str, ...], line: str) -> int:
    hour, minute, half = clock
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    if (result := hours * 60 + int(minute or 0)) > DAY_MINUTES:
        raise SettingError("", f"cannot be {brief(line.strip())}: a day ends at 24:00")
    return result
