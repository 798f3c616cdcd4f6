"""Reads what a request asks for: sites, dates and a form. The pages' forms give days, and the API times."""

import re
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Self
from urllib.parse import urlencode

from aiohttp import web

from crowdgaze.attention.periods import PeriodChoice
from crowdgaze.errors import CrowdgazeError, brief, suggestion

DAY = timedelta(1)
DAY_KEYS = ("from", "to", "before_from", "before_to")
FORM_KEYS = (*DAY_KEYS, "split")
TIME_KEYS = ("since", "until", "split", "week_on_week")
# For each button: its words, its days, how many days ago it ends, and how many days follow the change.
RANGES = {
    "today": ("Today", 1, 0, 0),
    "week": ("7 days", 7, 1, 0),
    "month": ("30 days", 30, 1, 0),
    "weeks": ("Week on week", 14, 1, 7),
}
_LABELS = {
    "--since": "the first day",
    "--until": "the last day",
    "--split": "the date of change",
    "--compare": "the earlier period",
    "--week-on-week": "week on week",
}


@dataclass(frozen=True)
class Question:
    devices: tuple[str, ...]
    fields: dict[str, str]

    @classmethod
    def of(cls, request: web.Request, *allowed: str) -> Self:
        """A misspelt `since` must not quietly give all time. A form's empty fields count as absent."""
        for key in request.query:
            if key not in allowed:
                raise CrowdgazeError(f"{brief(key)} is not a parameter: {suggestion(key[:60], allowed)}")
        fields = {key: value for key, value in request.query.items() if value and key != "device"}
        return cls(tuple(request.query.getall("device", [])), fields)

    def choice(self, key: str, choices: tuple[str, ...]) -> str | None:
        value = self.fields.get(key, "").lower()
        if value and value not in choices:
            raise CrowdgazeError(f"{key} must be one of {', '.join(choices)}")
        return value or None

    def changed(self, *devices: str, **fields: object) -> Self:
        """None removes a field."""
        kept = {key: str(value) for key, value in (self.fields | fields).items() if value is not None}
        return replace(self, devices=devices or self.devices, fields=kept)

    def on_days(self, first: date, last: date, change: date | None = None) -> Self:
        cleared = dict.fromkeys((*DAY_KEYS, *TIME_KEYS, "range"))
        return self.changed(**cleared | {"from": first, "to": last, "split": change})

    def with_range(self, today: date) -> Self:
        """Turns a button's range into days."""
        if not (name := self.choice("range", tuple(RANGES))):
            return self
        _, days, ago, after = RANGES[name]
        last = today - ago * DAY
        return self.on_days(last - (days - 1) * DAY, last, last - (after - 1) * DAY if after else None)

    @property
    def has_dates(self) -> bool:
        return any(key in self.fields for key in (*DAY_KEYS, *TIME_KEYS))

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [*(("device", device) for device in self.devices), *self.fields.items()]

    @property
    def query(self) -> str:
        return urlencode(self.pairs)

    @property
    def dates_query(self) -> str:
        return replace(self, devices=()).query

    def day(self, key: str) -> date | None:
        if key not in self.fields:
            return None
        try:
            if 1900 < (day := date.fromisoformat(self.fields[key])).year < 8999:
                return day
        except ValueError:
            pass
        raise CrowdgazeError(f"{brief(self.fields[key])} is not a date such as 2026-05-11")

    def periods(self) -> PeriodChoice:
        first, last, before_first, before_last = map(self.day, DAY_KEYS)
        split = self.fields.get("split")
        for start, end in ((first, last), (before_first, before_last)):
            if start and end and start > end:
                raise CrowdgazeError(f"the first day, {start}, is after the last, {end}")
        if bool(before_first) != bool(before_last):
            raise CrowdgazeError("the earlier period needs both its first and its last day")
        if before_first and split:
            raise CrowdgazeError("give a date of change or an earlier period, not both")
        if before_last and first and before_last >= first:
            raise CrowdgazeError(f"the earlier period must end before {first}")
        return PeriodChoice(
            str(first) if first else self.fields.get("since"),
            str(last + DAY) if last else self.fields.get("until"),
            split,
            (str(before_first), str(before_last + DAY)) if before_last else None,
            self.choice("week_on_week", ("1", "true", "0", "false")) in ("1", "true"),
        )


def without_flags(message: str, *, for_page: bool) -> str:
    """The report's own errors name the command line's flags."""
    return re.sub(
        "|".join(_LABELS),
        lambda flag: _LABELS[flag[0]] if for_page else flag[0][2:].replace("-", "_"),
        message,
    )
