"""The store's format, and what both databases need to upgrade an older one."""

from collections.abc import Iterable, Sequence
from typing import Any

from crowdgaze.errors import CrowdgazeError
from crowdgaze_collector.tables import RunRow, SpanRow, TouchRow, quarters_of

FORMAT_VERSION = 3
# Each with the format that brought it.
ADDED_COLUMNS = ((2, RunRow, "view"), (2, RunRow, "recording"), (2, SpanRow, "blind"), (3, RunRow, "camera"))


def first_touches(spans: Iterable[Sequence[Any]]) -> list[TouchRow]:
    """For a store of format 1, from each span's device, start and length."""
    touched = {(device, quarter) for device, *times in spans for quarter in quarters_of(*times)}
    return [TouchRow(device, quarter, 1) for device, quarter in touched]


def check_version(name: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise CrowdgazeError(
            f"the store {name} has format {version}, and this release reads up to {FORMAT_VERSION}: "
            "upgrade crowdgaze"
        )
