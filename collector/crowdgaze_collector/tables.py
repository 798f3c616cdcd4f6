"""What a collector stores, whichever database holds it.

Of two rows with the same key, the one with the higher version stands, whatever the order of their arrival.
That is what makes a repeated batch, or one from a restored log, harmless.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Protocol

from msgspec import Struct

from crowdgaze.errors import CrowdgazeError

FORMAT_VERSION = 1
RUN_STATES = ("unknown", "open", "finished", "broken", "replaced")
PAGE_ROWS = 20_000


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


# In the order of writing: a span vouches for its poses, so it comes after them.
TABLES: tuple[type[Row], ...] = (RunRow, PoseRow, SpanRow, HeartbeatRow, ContactRow, TokenRow)
POSE_NUMBERS = PoseRow.__struct_fields__[2:]

Rows = Mapping[type[Row], Sequence[Row]]


class StoreError(CrowdgazeError):
    """The database cannot be used just now."""


class Shard(Protocol):
    """A database that holds everything about some of the devices. Any thread may call it."""

    name: str
    pause_between_writes: float  # seconds
    warning: str | None  # about its durability

    def write(self, rows: Rows) -> None:
        """Returns once they are stored."""

    def select(
        self, table: type[Row], columns: str, where: str = "1", parameters: Sequence[str | int] = ()
    ) -> Sequence[Sequence[Any]]:
        """Sees only the rows that stand. `where` has a `?` for each parameter."""

    def pose_pages(self, device: str, run: str, first: int, last: int) -> Iterator[Sequence[Sequence[int]]]:
        """The POSE_NUMBERS of the poses with first <= seq <= last, in order, in pages of about PAGE_ROWS."""

    def close(self) -> None: ...


def check_version(name: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise CrowdgazeError(
            f"the store {name} has format {version}, and this release reads up to {FORMAT_VERSION}: "
            "upgrade crowdgaze"
        )
