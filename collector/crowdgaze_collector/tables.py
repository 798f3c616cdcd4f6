"""What a collector stores, whichever database holds it.

Of two rows with the same key, the one with the higher version stands, whatever the order of their arrival,
and of equal versions the last. That makes a repeated batch, or one from a restored log, harmless.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
from msgspec import Struct

from crowdgaze.errors import CrowdgazeError

RUN_STATES = ("unknown", "open", "finished", "broken", "replaced")
REPLACED = RUN_STATES.index("replaced")
# A DOUBTED run may be a second camera's. The others are, and no more of them is taken: a FOREIGN one does not
# count, and a REFUSED one was merged before that was known, so what is stored of it still does.
DOUBTED, REFUSED, FOREIGN = "doubted", "refused", "foreign"
PAGE_ROWS = 20_000
HOUR_MS = 3_600_000
QUARTER_MS = 900_000
# A quarter's touch also covers this much of the next, by when those who came in it have nearly all left.
LINGER_MS = 180_000


class Row(Struct, gc=False):
    table: ClassVar[str]
    key: ClassVar[tuple[str, ...]]
    version: ClassVar[str]


class RunRow(Row):
    table, key, version = "run", ("device", "run"), "state"

    device: str
    run: str
    state: int = 0  # in RUN_STATES
    source: str = ""
    live: int = 0
    width: int = 0
    height: int = 0
    model: str = ""
    every_frame: int = 0
    view: str = ""
    recording: str = ""
    camera: str = ""  # DOUBTED, REFUSED or FOREIGN, for a release 0.1 device


class PoseRow(Row):
    table, key, version = "pose", ("device", "run", "seq"), "retimed"

    device: str
    run: str
    seq: int
    time_ms: int
    utc_offset: int  # minutes
    synced: int
    retimed: int  # rises each time that the device corrects time_ms
    frame: int
    track: int
    x: int  # this and the next four in tenths
    y: int
    size: int
    frame_angle: int
    angle: int
    direction: int  # in DIRECTIONS
    confidence: int  # hundredths


class SpanRow(Row):
    table, key, version = "span", ("device", "run", "span"), "progress"

    device: str
    run: str
    span: int
    start_ms: int
    elapsed_ms: int
    length_ms: int
    frames: int
    first_seq: int
    poses: int
    synced: int
    retimed: int
    progress: int
    blind: str = ""


class TouchRow(Row):
    """When anything last changed in a quarter of an hour, or LINGER_MS after. With no row, it is empty."""

    table, key, version = "touch", ("device", "quarter"), "stamp"

    device: str
    quarter: int  # since 1970 UTC
    stamp: int


class TallyRow(Row):
    """A report's totals for a day or an hour on the site's clock, or for as much of this hour as is over."""

    table, key, version = "tally", ("device", "is_day", "since_ms"), "stamp"

    device: str
    is_day: int
    since_ms: int
    until_ms: int
    stamp: int
    read_until_ms: int  # later than until_ms if somebody stayed
    inputs: int  # a checksum of the set-up and the touches up to then
    surveyed_until_ms: int  # the tilt came from poses before this
    newest_touch: int  # when they were read
    figures: str  # this and the next are zlib in base 64
    with_map: str


class SurveyRow(Row):
    """How a view sees the floor, once its first people have settled that."""

    table, key, version = "survey", ("device", "inputs"), "stamp"

    device: str
    inputs: int  # a checksum of the view and the set-up
    stamp: int
    from_hour: int  # as Surveys counts them
    surveyed_until_ms: int
    newest_touch: int
    survey: str  # zlib in base 64


class SetupRow(Row):
    """A device that has had only one set-up has no such row: its heartbeat tells."""

    table, key, version = "setup", ("device", "since_ms"), "received_ms"

    device: str
    since_ms: int
    received_ms: int
    scene: str


class ErasureRow(Row):
    table, key, version = "erasure", ("device", "since_ms"), "stamp"

    device: str  # "": all of them
    since_ms: int
    until_ms: int
    stamp: int


class CameraRow(Row):
    """The log that uploads as this device."""

    table, key, version = "camera", ("device",), "received_ms"

    device: str
    received_ms: int
    place: str
    first_run: str


class HeartbeatRow(Row):
    table, key, version = "heartbeat", ("device",), "received_ms"

    device: str
    received_ms: int
    line: str


class ContactRow(Row):
    table, key, version = "contact", ("device",), "received_ms"

    device: str
    received_ms: int


class TokenRow(Row):
    table, key, version = "token", ("hash",), "revoked"

    hash: str
    role: str
    name: str
    revoked: int = 0


class InviteRow(Row):
    table, key, version = "invite", ("hash",), "revoked"

    hash: str  # with a slash and a random number after it, the row is a collector's claim to use that invite
    site: str
    device: str  # the one that it is for, or that used it
    until_ms: int
    revoked: int = 0


class SessionRow(Row):
    table, key, version = "session", ("hash",), "revoked"

    hash: str
    token: str  # the hash of the reader's
    until_ms: int
    revoked: int = 0


class AlertRow(Row):
    """What the webhook was last told."""

    table, key, version = "alert", ("device",), "stamp"

    device: str
    stamp: int
    event: str


class AddressRow(Row):
    """Where a collector last listened, for `invite`."""

    table, key, version = "address", ("name",), "stamp"

    name: str
    stamp: int
    url: str
    fingerprint: str


# In the order of writing: a span vouches for its poses, a touch for both, and a heartbeat for its set-up.
TABLES: tuple[type[Row], ...] = (
    *(CameraRow, RunRow, PoseRow, SpanRow, TouchRow, TallyRow, SurveyRow, SetupRow, HeartbeatRow, ContactRow),
    *(ErasureRow, InviteRow, TokenRow, SessionRow, AlertRow, AddressRow),
)
POSE_NUMBERS = PoseRow.__struct_fields__[2:]

Rows = Mapping[type[Row], Sequence[Row]]
R = TypeVar("R", bound=Row)


class Seqs(NamedTuple):
    """Some of a run's poses, with both ends included."""

    device: str
    run: str
    first: int
    last: int


class StoreError(CrowdgazeError):
    """The database cannot be used just now."""


class Shard(Protocol):
    """A database that holds everything about some of the devices. Any thread may call it."""

    name: str
    pause_between_writes: float  # seconds

    def make_durable(self) -> bool:
        """Whether what `write` has stored will now outlast a power cut."""

    def write(self, rows: Rows) -> None:
        """Returns once they are stored."""

    def select(
        self, table: type[Row], columns: str, where: str = "1", parameters: Sequence[str | int] = ()
    ) -> Sequence[Sequence[Any]]:
        """Sees only the rows that stand. `where` has a `?` for each parameter."""

    def poses(self, wanted: Sequence[Seqs], most: int = PAGE_ROWS) -> np.ndarray:
        """As columns: an index of `wanted` with the pose's run, then POSE_NUMBERS.

        `wanted` is of one device, with a run's entries together and in order, or has one entry a device.
        """

    def delete(self, table: type[Row], where: str, parameters: Sequence[str | int] = ()) -> None:
        """Returns once they are gone."""

    def close(self) -> None: ...


def read(shard: Shard, table: type[R], where: str = "1", *parameters: str | int) -> list[R]:
    return [table(*row) for row in shard.select(table, ", ".join(table.__struct_fields__), where, parameters)]


def marks(values: Sequence[object]) -> str:
    """For `IN`."""
    return f"({', '.join('?' * len(values))})"


def flattened(wanted: Sequence[Seqs]) -> list[str | int]:
    return [value for device, run, first, last in wanted for value in (device, run, first, last)]


def quarters_of(start_ms: int, length_ms: int) -> range:
    """Those that a change in that time touches."""
    return range((start_ms - LINGER_MS) // QUARTER_MS, (start_ms + length_ms) // QUARTER_MS + 1)
