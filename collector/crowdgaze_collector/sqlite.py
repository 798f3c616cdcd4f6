"""The embedded store: one SQLite file."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from msgspec.structs import astuple, fields

from crowdgaze.errors import CrowdgazeError
from crowdgaze_collector.tables import (
    FORMAT_VERSION,
    PAGE_ROWS,
    POSE_NUMBERS,
    TABLES,
    PoseRow,
    Row,
    Rows,
    RunRow,
    StoreError,
    check_version,
)

APPLICATION_ID = int.from_bytes(b"CrGc")
_ROWS_A_STATEMENT = 512
_NUMBERS = ", ".join(POSE_NUMBERS)


class SqliteShard:
    pause_between_writes = 0.0
    warning: str | None = None

    def __init__(self, path: Path, *, create: bool) -> None:
        self.name = str(path)
        self._path = path
        self._lock = threading.Lock()
        if create:
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        if not path.is_file():
            raise CrowdgazeError(f"there is no store at {path}: name one with --store")
        with self._explained():
            self._writer = self._connect()
            try:
                self._prepare()
            except BaseException:
                self._writer.close()
                raise

    def write(self, rows: Rows) -> None:
        with self._lock, self._explained(), self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            for table in TABLES:
                table_rows = rows.get(table, ())
                for start in range(0, len(table_rows), _ROWS_A_STATEMENT):
                    self._insert(table, table_rows[start : start + _ROWS_A_STATEMENT])

    def select(
        self, table: type[Row], columns: str, where: str = "1", parameters: Sequence[str | int] = ()
    ) -> Sequence[Sequence[Any]]:
        with self._explained(), closing(self._connect()) as reader:
            return reader.execute(f"SELECT {columns} FROM {table.table} WHERE {where}", parameters).fetchall()

    def pose_pages(self, device: str, run: str, first: int, last: int) -> Iterator[Sequence[Sequence[int]]]:
        where = f"device = ? AND run = ? AND seq BETWEEN ? AND ? ORDER BY seq LIMIT {PAGE_ROWS}"
        while page := self.select(PoseRow, _NUMBERS, where, (device, run, first, last)):
            yield page
            first = page[-1][0] + 1

    def close(self) -> None:
        with self._lock:
            self._writer.close()

    def _insert(self, table: type[Row], rows: Sequence[Row]) -> None:
        """executemany would queue for the GIL after every row, behind a busy event loop."""
        count = 1 << (len(rows) - 1).bit_length()  # repeating a row is harmless, and keeps statements few
        padded = chain(rows, repeat(rows[-1], count - len(rows)))
        self._writer.execute(_upsert(table, count), [*chain.from_iterable(map(astuple, padded))])

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self._path.resolve().as_uri()}?mode=rw"
        return sqlite3.connect(uri, uri=True, timeout=20, isolation_level=None, check_same_thread=False)

    def _prepare(self) -> None:
        execute = self._writer.execute
        execute("PRAGMA synchronous = FULL")
        if self._is_empty():
            with self._writer:
                execute("BEGIN IMMEDIATE")
                if self._is_empty():
                    for statement in _schema():
                        execute(statement)
        if execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise CrowdgazeError(f"{self.name} is not a collector's store")
        check_version(self.name, execute("PRAGMA user_version").fetchone()[0])
        execute("PRAGMA journal_mode = WAL")
        execute(f"PRAGMA journal_size_limit = {64 * 2**20}")
        execute("PRAGMA cache_size = -16384")

    def _is_empty(self) -> bool:
        return not self._writer.execute("SELECT count(*) FROM sqlite_schema").fetchone()[0]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise StoreError(f"cannot use the store {self.name}: {error}") from None


def _schema() -> Iterator[str]:
    yield f"PRAGMA application_id = {APPLICATION_ID}"
    yield f"PRAGMA user_version = {FORMAT_VERSION}"
    for table in TABLES:
        columns = [f"{field.name} {'TEXT' if field.type is str else 'INT'}" for field in fields(table)]
        key = ", ".join(table.key)
        if table is RunRow:
            yield f"CREATE TABLE run (number INTEGER PRIMARY KEY, {', '.join(columns)}, UNIQUE ({key}))"
        elif table is PoseRow:
            # Holding the run's number in place of two names halves a pose's size.
            packed = ", ".join(columns[2:])
            yield f"CREATE TABLE packed_pose (number INT, {packed}, PRIMARY KEY (number, seq)) WITHOUT ROWID"
            yield f"CREATE VIEW pose AS SELECT device, run, {_NUMBERS} FROM run NATURAL JOIN packed_pose"
        else:
            yield f"CREATE TABLE {table.table} ({', '.join(columns)}, PRIMARY KEY ({key})) WITHOUT ROWID"


@cache
def _upsert(table: type[Row], count: int) -> str:
    name, columns, key = table.table, table.__struct_fields__, table.key
    values = ", ".join([f"({', '.join('?' * len(columns))})"] * count)
    source = f"SELECT * FROM (VALUES {values}) WHERE true"
    if table is PoseRow:
        numbers = ", ".join(f"column{place}" for place in range(3, len(columns) + 1))
        source = f"SELECT number, {numbers} FROM (VALUES {values}) CROSS JOIN run"
        source += " WHERE device = column1 AND run = column2"
        name, columns, key = "packed_pose", ("number", *POSE_NUMBERS), ("number", "seq")
    changes = ", ".join(f"{column} = excluded.{column}" for column in columns if column not in key)
    return (
        f"INSERT INTO {name} ({', '.join(columns)}) {source} ON CONFLICT ({', '.join(key)}) "
        f"DO UPDATE SET {changes} WHERE excluded.{table.version} > {name}.{table.version}"
    )
