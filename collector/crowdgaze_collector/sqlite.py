"""The embedded store: one SQLite file."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple, fields

from crowdgaze.errors import CrowdgazeError
from crowdgaze_collector.formats import ADDED_COLUMNS, FORMAT_VERSION, check_version, first_touches
from crowdgaze_collector.tables import (
    PAGE_ROWS,
    POSE_NUMBERS,
    TABLES,
    PoseRow,
    Row,
    Rows,
    RunRow,
    Seqs,
    StoreError,
    TouchRow,
    flattened,
)

APPLICATION_ID = int.from_bytes(b"CrGc")
_ROWS_A_STATEMENT = 512
_NUMBERS = ", ".join(POSE_NUMBERS)
# Parsing a column's text in numpy is twice as fast as making a Python object of every value.
_TEXTS = ", ".join(f"group_concat({name})" for name in ("place", *POSE_NUMBERS))


class SqliteShard:
    pause_between_writes = 0.0

    def __init__(self, path: Path, *, create: bool) -> None:
        self.name = str(path)
        self._path = path
        self._lock = threading.Lock()
        self._idle_readers: list[sqlite3.Connection] = []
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

    def make_durable(self) -> bool:
        return True

    def write(self, rows: Rows) -> None:
        with self._transaction():
            for table in TABLES:
                self._insert(table, rows.get(table, ()))

    def select(
        self, table: type[Row], columns: str, where: str = "1", parameters: Sequence[str | int] = ()
    ) -> Sequence[Sequence[Any]]:
        # As one value: fetching rows would queue for the GIL after each, behind a busy event loop.
        rows = f"SELECT json_array({columns}) AS cells FROM {table.table} WHERE {where}"
        ((text,),) = self._query(f"SELECT group_concat(cells) FROM ({rows})", parameters)
        return msgspec.json.decode(f"[{text or ''}]")

    def poses(self, wanted: Sequence[Seqs], most: int = PAGE_ROWS) -> np.ndarray:
        values = ", ".join(f"({place}, ?, ?, ?, ?)" for place in range(len(wanted)))
        # CROSS JOIN fixes the order of the loops, and so of the rows, with no sorting.
        (texts,) = self._query(
            f"""SELECT {_TEXTS} FROM (SELECT column1 AS place, {_NUMBERS}
            FROM (VALUES {values}) CROSS JOIN run CROSS JOIN packed_pose USING (number)
            WHERE device = column2 AND run = column3 AND seq BETWEEN column4 AND column5 LIMIT {most})""",
            flattened(wanted),
        )
        return np.array([np.fromstring(text or "", np.int64, sep=",") for text in texts])

    def delete(self, table: type[Row], where: str, parameters: Sequence[str | int] = ()) -> None:
        if table is PoseRow:
            self._delete_poses(where, parameters)
        else:
            if table is RunRow:  # poses may have come meanwhile, and are found only through their run
                where = f"({where}) AND NOT EXISTS (SELECT 1 FROM packed_pose WHERE number = run.number)"
            with self._transaction():
                self._writer.execute(f"DELETE FROM {table.table} WHERE {where}", parameters)
        with self._lock, self._explained():  # the WAL still holds the pages as they were
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        while self._idle_readers:
            self._idle_readers.pop().close()
        with self._lock:
            self._writer.close()

    def _delete_poses(self, where: str, parameters: Sequence[str | int]) -> None:
        """In short transactions, so that uploads go on."""
        chosen = f"FROM run NATURAL JOIN packed_pose WHERE ({where})"
        for number, first, last in self._query(
            f"SELECT number, min(seq), max(seq) {chosen} GROUP BY number, seq / {PAGE_ROWS}", parameters
        ):
            with self._transaction():
                self._writer.execute(
                    f"""DELETE FROM packed_pose WHERE number = {number} AND seq IN
                    (SELECT seq {chosen} AND number = {number} AND seq BETWEEN {first} AND {last})""",
                    parameters,
                )

    def _insert(self, table: type[Row], rows: Sequence[Row]) -> None:
        """executemany would queue for the GIL after every row, behind a busy event loop."""
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            part = rows[start : start + _ROWS_A_STATEMENT]
            count = 1 << (len(part) - 1).bit_length()  # repeating a row is harmless, and keeps statements few
            padded = chain(part, repeat(part[-1], count - len(part)))
            self._writer.execute(_upsert(table, count), [*chain.from_iterable(map(astuple, padded))])

    def _query(self, sql: str, parameters: Sequence[str | int]) -> list[Any]:
        with self._explained():
            try:
                reader = self._idle_readers.pop()
            except IndexError:
                reader = self._connect()
            try:
                return reader.execute(sql, parameters).fetchall()
            finally:
                self._idle_readers.append(reader)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock, self._explained(), self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            yield

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self._path.resolve().as_uri()}?mode=rw"
        return sqlite3.connect(uri, uri=True, timeout=20, isolation_level=None, check_same_thread=False)

    def _prepare(self) -> None:
        execute = self._writer.execute
        execute("PRAGMA synchronous = FULL")
        if self._version() < FORMAT_VERSION:
            with self._transaction():
                self._upgrade(self._version())  # anew, since another process may have done it
        execute("PRAGMA journal_mode = WAL")
        execute(f"PRAGMA journal_size_limit = {64 * 2**20}")
        execute("PRAGMA cache_size = -16384")
        execute("PRAGMA secure_delete = ON")  # what is erased must not linger in free pages

    def _version(self) -> int:
        """0 for an empty file."""
        tables, application, version = self._writer.execute(
            "SELECT * FROM (SELECT count(*) FROM sqlite_schema), pragma_application_id, pragma_user_version"
        ).fetchone()
        if not tables:
            return 0
        if application != APPLICATION_ID:
            raise CrowdgazeError(f"{self.name} is not a collector's store")
        check_version(self.name, version)
        return version

    def _upgrade(self, version: int) -> None:
        execute = self._writer.execute
        for statement in _schema():
            execute(statement)
        for since, table, column in ADDED_COLUMNS:
            if 0 < version < since:
                execute(f"ALTER TABLE {table.table} ADD COLUMN {column} TEXT DEFAULT ''")
        if version == 1:
            spans = execute("SELECT device, start_ms, length_ms FROM span")
            self._insert(TouchRow, first_touches(spans))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise StoreError(f"cannot use the store {self.name}: {error}") from None


def _schema() -> Iterator[str]:
    yield f"PRAGMA application_id = {APPLICATION_ID}"
    yield f"PRAGMA user_version = {FORMAT_VERSION}"
    create = "CREATE TABLE IF NOT EXISTS"
    for table in TABLES:
        columns = [f"{field.name} {'TEXT' if field.type is str else 'INT'}" for field in fields(table)]
        key = ", ".join(table.key)
        if table is RunRow:
            yield f"{create} run (number INTEGER PRIMARY KEY, {', '.join(columns)}, UNIQUE ({key}))"
        elif table is PoseRow:
            # Holding the run's number in place of two names halves a pose's size.
            packed = ", ".join(columns[2:])
            yield f"{create} packed_pose (number INT, {packed}, PRIMARY KEY (number, seq)) WITHOUT ROWID"
            view = f"SELECT device, run, {_NUMBERS} FROM run NATURAL JOIN packed_pose"
            yield f"CREATE VIEW IF NOT EXISTS pose AS {view}"
        else:
            yield f"{create} {table.table} ({', '.join(columns)}, PRIMARY KEY ({key})) WITHOUT ROWID"
    yield "CREATE INDEX IF NOT EXISTS span_end ON span (device, start_ms + length_ms, start_ms)"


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
        f"DO UPDATE SET {changes} WHERE excluded.{table.version} >= {name}.{table.version}"
    )
