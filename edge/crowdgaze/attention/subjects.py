"""What a report has figures for, and the set-ups and versions by which each moment is judged."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from crowdgaze.attention.periods import ALL_TIME, DAY, Period
from crowdgaze.config.site import Door, Setup, Site, Target

# As a subject's index: everyone in the picture.
WHOLE_FRAME = -1
WHOLE_FRAME_NAME = "whole frame"


class Subject(NamedTuple):
    kind: str  # target, door or frame
    name: str


FRAME = Subject("frame", WHOLE_FRAME_NAME)


class Version(NamedTuple):
    subject: Subject
    shape: Target | Door | None
    held: Period


def eras(site: Site, period: Period) -> Iterator[tuple[Period, Setup]]:
    """The parts of the period, each with the set-up that was in force."""
    since = -math.inf
    for until, setup in (*site.earlier, (math.inf, site)):
        part, since = period.within((since, until)), until
        if not part.is_empty:
            yield part, setup


def versions(setup: Setup, site: Site) -> list[Version]:
    """Targets, then doors, then the whole frame."""
    kinds = (("target", setup.targets), ("door", setup.doors))
    shapes = [
        Version(Subject(kind, shape.name), shape, _held(shape, site))
        for kind, listed in kinds
        for shape in listed
    ]
    return [*shapes, Version(FRAME, None, ALL_TIME)]


def _held(shape: Target | Door, site: Site) -> Period:
    """A correction holds since 1970, and so also for time from a clock that was never set."""
    since, until = shape.holds(site.timezone)
    return Period(since if since > 365 * DAY else -math.inf, until)


def subjects_of(site: Site, period: Period) -> list[Subject]:
    """Today's in the config's order, with any others that an earlier set-up had in the period."""
    setups = (site, *(setup for _, setup in eras(site, period)))
    found = dict.fromkeys(version.subject for setup in setups for version in versions(setup, site))
    return sorted(found, key=lambda subject: ("target", "door", "frame").index(subject.kind))
