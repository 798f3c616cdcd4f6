"""One ClickHouse server as a shard, over its HTTP interface. The SQL suits every release since 18.16."""

import http.client
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

import msgspec
import numpy as np

from crowdgaze.errors import CrowdgazeError
from crowdgaze_collector.formats import ADDED_COLUMNS, FORMAT_VERSION, check_version, first_touches
from crowdgaze_collector.tables import (
    PAGE_ROWS,
    POSE_NUMBERS,
    TABLES,
    Row,
    Rows,
    Seqs,
    SpanRow,
    StoreError,
    TallyRow,
    TouchRow,
    flattened,
    marks,
)

TIMEOUT_SECONDS = 25
DELETE_SECONDS = 3600
SETTINGS = {
    "wait_end_of_query": 1,  # or a failure could come after the status 200
    "output_format_json_quote_64bit_integers": 0,
}
_DURABLE = ("fsync_after_insert", "fsync_part_directory", "min_rows_to_fsync_after_merge")
_NARROW_TYPES = {
    **dict.fromkeys(
        ("state", "live", "every_frame", "synced", "revoked", "direction", "confidence"), "UInt8"
    ),
    **dict.fromkeys(("utc_offset", "frame_angle", "angle"), "Int16"),
    **dict.fromkeys(("x", "y", "size"), "Int32"),
    **dict.fromkeys(("progress", "received_ms", "stamp"), "UInt64"),
    "retimed": "UInt32",
}


class _Reply(msgspec.Struct):
    data: list[list[Any]]


class ClickHouseShard:
    # Each insert makes a part on disk, and a server can merge only so many a second.
    pause_between_writes = 0.25

    def __init__(self, url: str, password: str, *, create: bool) -> None:
        try:
            self._url = urlsplit(url)
            self._database = self._url.path.strip("/") or "crowdgaze"
            is_valid = (
                self._url.hostname
                and self._url.port != 0
                and re.fullmatch(r"[A-Za-z]\w*", self._database, re.A)
            )
        except ValueError:
            is_valid = False
        if not is_valid or self._url.query:
            raise CrowdgazeError("a ClickHouse store looks like http://USER@HOST:8123/DATABASE")
        if self._url.password:
            raise CrowdgazeError(
                "other users can see a command's words: give the password with --password-file"
            )
        self._host = self._url.netloc.rpartition("@")[2]
        self._password = password
        self.name = f"{self._host}/{self._database}"
        self.settings = dict(SETTINGS)
        self._prepare(create)

    def make_durable(self) -> bool:
        """Apart from creating the tables, so that they gain it when their server is upgraded."""
        known = {name for (name,) in self._query("SELECT name FROM system.merge_tree_settings")}
        if not known.issuperset(_DURABLE):
            return False
        engines, settings = self._engines(), [f"{name} = 1" for name in _DURABLE]
        for table in TABLES:
            if not all(re.search(rf"{setting}\b", engines[table.table]) for setting in settings):
                self.execute(f"ALTER TABLE {self._named(table)} MODIFY SETTING {', '.join(settings)}")
        return True

    def write(self, rows: Rows) -> None:
        for table in TABLES:
            if rows.get(table):
                statement = f"INSERT INTO {self._named(table)} FORMAT JSONEachRow"
                self.execute(statement, msgspec.json.Encoder().encode_lines(rows[table]))

    def select(
        self, table: type[Row], columns: str, where: str = "1", parameters: Sequence[str | int] = ()
    ) -> Sequence[Sequence[Any]]:
        # Rows with the same key are merged at the server's leisure. FINAL does it while reading.
        return self._query(f"SELECT {columns} FROM {self._named(table)} FINAL WHERE {where}", parameters)

    def poses(self, wanted: Sequence[Seqs], most: int = PAGE_ROWS) -> np.ndarray:
        key = "run" if wanted[0].device == wanted[-1].device else "device"
        names = [getattr(seqs, key) for seqs in wanted]
        columns = ", ".join(f"toInt64({name})" for name in POSE_NUMBERS)
        ranges = " OR ".join(["(device = ? AND run = ? AND seq BETWEEN ? AND ?)"] * len(wanted))
        body = self.execute(
            _filled(
                f"SELECT toInt64(indexOf(array{marks(names)}, {key}) - 1) AS place, {columns} "
                f"FROM `{self._database}`.pose FINAL WHERE {ranges} "
                f"ORDER BY place, seq LIMIT {most} FORMAT RowBinary",
                (*names, *flattened(wanted)),
            )
        )
        return np.frombuffer(body, "<i8").reshape(-1, 1 + len(POSE_NUMBERS)).T

    def delete(self, table: type[Row], where: str, parameters: Sequence[str | int] = ()) -> None:
        # A mutation rewrites whole parts, so none is begun for nothing.
        if not self._query(f"SELECT 1 FROM {self._named(table)} WHERE {where} LIMIT 1", parameters):
            return
        self.execute(_filled(f"ALTER TABLE {self._named(table)} DELETE WHERE {where}", parameters))
        unfinished = "SELECT * FROM system.mutations WHERE database = ? AND `table` = ? AND NOT is_done"
        for _ in range(DELETE_SECONDS * 10):
            if not self._query(unfinished, (self._database, table.table)):
                return
            time.sleep(0.1)
        raise StoreError(f"ClickHouse at {self.name} is still deleting: see its table system.mutations")

    def close(self) -> None:
        """No connection outlives its request."""

    def execute(self, statement: str, data: bytes = b"") -> bytes:
        connect = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        headers = {
            "X-ClickHouse-User": unquote(self._url.username or "default").encode(),
            "X-ClickHouse-Key": self._password.encode(),
        }
        try:
            with closing(connect(self._host, timeout=TIMEOUT_SECONDS)) as connection:
                connection.request(
                    "POST", f"/?{urlencode(self.settings)}", f"{statement}\n".encode() + data, headers
                )
                response = connection.getresponse()
                body = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise StoreError(f"cannot reach ClickHouse at {self.name}: {error}") from None
        if response.status != 200:
            reason = " ".join(body[:300].decode(errors="replace").split())
            raise StoreError(f"ClickHouse at {self.name} answered {response.status}: {reason}")
        return body

    def _query(self, template: str, parameters: Sequence[str | int] = ()) -> list[list[Any]]:
        statement = _filled(template, parameters)
        try:
            return msgspec.json.decode(self.execute(f"{statement} FORMAT JSONCompact"), type=_Reply).data
        except msgspec.DecodeError:
            raise StoreError(f"{self.name} does not answer as ClickHouse does") from None

    def _named(self, table: type[Row]) -> str:
        return f"`{self._database}`.`{table.table}`"

    def _engines(self) -> dict[str, str]:
        sql = "SELECT name, engine_full FROM system.tables WHERE database = ?"
        return {row[0]: row[1] for row in self._query(sql, (self._database,))}

    def _prepare(self, create: bool) -> None:
        # Old servers refuse a setting that they lack. New ones may answer an insert from a buffer.
        if self._query("SELECT name FROM system.settings WHERE name = 'async_insert'"):
            self.settings["async_insert"] = 0
        engines, version = self._engines(), 0
        if "format" in engines:
            version = self._query(f"SELECT max(version) FROM `{self._database}`.`format`")[0][0]
        elif any(table.table in engines for table in TABLES):
            raise CrowdgazeError(f"{self.name} is not a collector's store")
        check_version(self.name, version)
        if not version and not create:
            raise CrowdgazeError(f"there is no store at {self.name}")
        if version < FORMAT_VERSION:
            self._upgrade(version)

    def _upgrade(self, version: int) -> None:
        """Each step can be repeated, and the version comes last, so one that was cut short is done again."""
        if version == 2:  # its granularity cannot be altered, and its rows are made again unasked
            self.execute(f"DROP TABLE IF EXISTS {self._named(TallyRow)}")
        for statement in _schema(f"`{self._database}`"):
            self.execute(statement)
        present = "SELECT 1 FROM system.columns WHERE database = ? AND `table` = ? AND name = ?"
        for _, table, column in ADDED_COLUMNS:
            if not self._query(present, (self._database, table.table, column)):
                self.execute(f"ALTER TABLE {self._named(table)} ADD COLUMN `{column}` String")
        for (device,) in self.select(SpanRow, "DISTINCT device") if version == 1 else ():
            spans = self.select(SpanRow, "device, start_ms, length_ms", "device = ?", (device,))
            self.write({TouchRow: first_touches(spans)})
        self.execute(f"INSERT INTO `{self._database}`.`format` SELECT {FORMAT_VERSION}")


def _schema(database: str) -> Iterator[str]:
    def create(name: str, columns: str, engine: str, key: str) -> str:
        return (
            f"CREATE TABLE IF NOT EXISTS {database}.`{name}` ({columns}) ENGINE = {engine} ORDER BY ({key})"
        )

    yield f"CREATE DATABASE IF NOT EXISTS {database}"
    yield create("format", "version UInt32", "MergeTree()", "version")
    for table in TABLES:
        columns = ", ".join(
            f"{field.name} {'String' if field.type is str else _NARROW_TYPES.get(field.name, 'Int64')}"
            for field in msgspec.structs.fields(table)
        )
        sql = create(table.table, columns, f"ReplacingMergeTree({table.version})", ", ".join(table.key))
        # The server reads whole granules, and the usual 8,192 of these rows are tens of megabytes.
        yield sql + " SETTINGS index_granularity = 32" * (table is TallyRow)


def _filled(template: str, parameters: Sequence[str | int]) -> str:
    literals = (f"unhex('{v.encode().hex()}')" if isinstance(v, str) else f"{v:d}" for v in parameters)
    return template.replace("?", "{}").format(*literals)
