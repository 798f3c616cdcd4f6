"""Adds a period up by the hour. Tallies can be stored, and adjoining ones add up exactly."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import msgspec
import numpy as np

from crowdgaze.attention.clock import hour_starts
from crowdgaze.attention.occupancy import Occupancy
from crowdgaze.attention.passages import follow
from crowdgaze.attention.periods import Period
from crowdgaze.attention.schedule import Airtime
from crowdgaze.attention.subjects import Subject, eras, subjects_of
from crowdgaze.attention.survey import Surveys, view_of
from crowdgaze.attention.totals import COLUMN, added_up, as_sums, sums_of
from crowdgaze.attention.watching import stretches_of, times_of
from crowdgaze.config.site import Site
from crowdgaze.poses import History, Run, RunState

# Raise it whenever a rule or a sum changes, so that stored tallies are made again.
TALLY_VERSION = 2
# In place of an hour's start, for time from a clock that was never set.
UNDATED = -math.inf
STRETCHES_AT_ONCE = 2000


class Conditions(NamedTuple):
    """What must stay the same for figures to be compared."""

    size: str
    view: str  # "" if it is not known
    model: str


class ViewDetails(NamedTuple):
    source: str  # the first that showed it
    width: int
    height: int
    field_of_view: float
    tilt: float | None  # None: it cannot be told
    estimated: bool


class _Packed(msgspec.Struct, array_like=True):
    subjects: list[Subject]
    starts: bytes
    table: bytes
    conditions: list[tuple[Conditions, list[float]]]
    views: dict[str, ViewDetails]
    extent: Period
    occupancy: tuple[float, bytes] | None


@dataclass(frozen=True)
class Tally:
    subjects: list[Subject]
    starts: np.ndarray  # of the local hours that hold anything, in order
    table: np.ndarray  # by hour, subject and sum
    conditions: dict[Conditions, list[float]]  # with the hours in which each watched
    views: dict[str, ViewDetails]
    extent: Period  # from the first dated moment in the log to the last
    occupancy: Occupancy | None

    def to_bytes(self, occupancy: bool = True) -> bytes:
        held = self.occupancy if occupancy else None
        arrays = self.starts.astype("<f8").tobytes(), self.table.astype("<f8").tobytes()
        heads = (held.aspect, held.seconds.astype("<f8").tobytes()) if held else None
        packed = _Packed(
            self.subjects, *arrays, list(self.conditions.items()), self.views, self.extent, heads
        )
        return msgspec.msgpack.encode(packed)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        packed, occupancy = _DECODER.decode(content), None
        starts = np.frombuffer(packed.starts, "<f8")
        table = np.frombuffer(packed.table, "<f8").reshape(len(starts), len(packed.subjects), len(COLUMN))
        if packed.occupancy:
            occupancy = Occupancy()
            occupancy.aspect = packed.occupancy[0]
            occupancy.seconds += np.frombuffer(packed.occupancy[1], "<f8").reshape(occupancy.seconds.shape)
        return cls(
            packed.subjects, starts, table, dict(packed.conditions), packed.views, packed.extent, occupancy
        )

    @classmethod
    def join(cls, tallies: Iterable["Tally"], subjects: Sequence[Subject] | None = None) -> Self:
        """Takes them in order of time. With `subjects`, the result has just those."""
        parts = list(tallies)
        names = list(subjects or dict.fromkeys(subject for part in parts for subject in part.subjects))
        starts = np.unique(np.concatenate([[], *(part.starts for part in parts)]))
        table = np.zeros((len(starts), len(names), len(COLUMN)))
        conditions: dict[Conditions, list[float]] = {}
        views: dict[str, ViewDetails] = {}
        occupancy = Occupancy()
        for part in parts:
            hours = np.searchsorted(starts, part.starts)
            if part.subjects == names:
                table[hours] += part.table
            else:
                for index, subject in enumerate(part.subjects):
                    if subject in names:
                        table[hours, names.index(subject)] += part.table[:, index]
            for key, watched in part.conditions.items():
                conditions.setdefault(key, []).extend(watched)
            for name, view in part.views.items():
                views[name] = view._replace(source=views.get(name, view).source)
            if part.occupancy and part.occupancy.seconds.any():
                occupancy.aspect = part.occupancy.aspect
                occupancy.seconds += part.occupancy.seconds
        since = min((part.extent.since for part in parts), default=math.inf)
        until = max((part.extent.until for part in parts), default=-math.inf)
        return cls(names, starts, table, conditions, views, Period(since, until), occupancy)


_DECODER = msgspec.msgpack.Decoder(_Packed)


def tally(
    history: History,
    site: Site,
    period: Period,
    surveys: Surveys | None = None,
    airtime: Airtime | None = None,
) -> Tally:
    """`airtime` is filled in the same pass."""
    surveys, subjects, occupancy = surveys or Surveys(history, site), subjects_of(site, period), Occupancy()
    hours: dict[float, np.ndarray] = defaultdict(lambda: np.zeros((len(subjects), len(COLUMN))))

    def hour_of(seconds: np.ndarray, synced: np.ndarray) -> np.ndarray:
        return np.where(synced, hour_starts(seconds, site.timezone), UNDATED)

    def add(hour: np.ndarray, subject: np.ndarray | int, sums: np.ndarray) -> None:
        starts, index = np.unique(hour, return_inverse=True)
        table = added_up(index * len(subjects) + subject, sums, (len(starts), len(subjects), len(COLUMN)))
        for start, rows in zip(starts.tolist(), table, strict=True):
            hours[start] += rows

    runs = [run for run in history.runs() if run.state != RunState.REPLACED]
    stretches = stretches_of(history, runs, period)
    hour = hour_of(stretches["start"], stretches["synced"])
    for first in range(0, len(stretches), STRETCHES_AT_ONCE):
        some = slice(first, first + STRETCHES_AT_ONCE)
        for subject, sums in times_of(stretches[some], site, period):
            add(hour[some], subjects.index(subject), sums)
            if airtime:
                airtime.add_watching(subjects.index(subject), stretches[some], sums)
    for found in follow(history, site, period, surveys, occupancy):
        inwards = found.crossings["inwards"]
        for rows, sums in (
            (found.passages, sums_of(found.passages)),
            (found.crossings, as_sums(went_in=inwards, went_out=~inwards)),
            (found.staff, as_sums(staff=np.ones(len(found.staff)))),
        ):
            add(hour_of(rows["time"], rows["synced"]), rows["subject"], sums)
        if airtime:
            airtime.add_people(found)
            airtime.add_crossings(found.crossings)

    dated = stretches[stretches["synced"]]
    extent = Period(float(dated["start"].min(initial=math.inf)), float(dated["end"].max(initial=-math.inf)))
    seen = ~stretches["blind"] & ~stretches["expired"] & (stretches["synced"] | period.is_open)
    conditions: dict[Conditions, dict[float, None]] = {}
    for number, start in dict.fromkeys(
        zip(stretches["run"][seen].tolist(), hour[seen].tolist(), strict=True)
    ):
        run = runs[number]
        conditions.setdefault(Conditions(f"{run.width}x{run.height}", run.view, run.model), {})[start] = None
    starts = sorted(hours)
    table = np.array([hours.pop(start) for start in starts]).reshape(-1, len(subjects), len(COLUMN))
    views = _views(runs, stretches[seen], site, surveys)
    watched = {key: list(held) for key, held in conditions.items()}
    return Tally(subjects, np.array(starts, float), table, watched, views, extent, occupancy)


def _views(runs: list[Run], stretches: np.ndarray, site: Site, surveys: Surveys) -> dict[str, ViewDetails]:
    """Each as it was understood when it was last seen."""
    keys = [view_of(run) for run in runs]
    seen: dict[str, tuple[Run, float]] = {}
    for number, start in stretches[["run", "start"]].tolist():
        seen[keys[number]] = seen.get(keys[number], (runs[number],))[0], start
    views = {}
    for key, (run, start) in seen.items():
        _, setup = next(eras(site, Period(start)))
        survey = surveys.at(run, int(surveys.hour_of(round(start * 1000))), setup)
        tilt = round(survey.camera.tilt, 1) if survey.told else None
        views[key] = ViewDetails(
            run.source, run.width, run.height, setup.view.field_of_view, tilt, setup.view.tilt is None
        )
    return views
