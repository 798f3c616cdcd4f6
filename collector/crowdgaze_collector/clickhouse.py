"""One ClickHouse server as a shard, over its HTTP interface. The SQL suits every release since 18.16."""

import http.client
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

import msgspec

from crowdgaze.errors import CrowdgazeError
from crowdgaze_collector.tables import (
    FORMAT_VERSION,
    PAGE_ROWS,
    POSE_NUMBERS,
    TABLES,
    PoseRow,
    Row,
    Rows,
    StoreError,
    check_version,
)

TIMEOUT_SECONDS = 25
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
    **dict.fromkeys(("progress", "received_ms"), "UInt64"),
    "retimed": "UInt32",
}


class _Reply(msgspec.Struct):
    data: list[list[Any]]


class ClickHouseShard:
    # Each insert makes a part on disk, and a server can merge only so many a second.
    pause_between_writes = 0.25
    warning: str | None = None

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
        self._prepare(create)

    def write(self, rows: Rows) -> None:
        for table in TABLES:
            if rows.get(table):
                statement = f"INSERT INTO `{self._database}`.{table.table} FORMAT JSONEachRow"
                self.execute(statement, msgspec.json.Encoder().encode_lines(rows[table]))

    def select(
        self, table: type[Row], columns: str, where: str = "1", parameters: Sequence[str | int] = ()
    ) -> Sequence[Sequence[Any]]:
        # Rows with the same key are merged at the server's leisure. FINAL does it while reading.
        return self._query(
            f"SELECT {columns} FROM `{self._database}`.{table.table} FINAL WHERE {where}", parameters
        )

    def pose_pages(self, device: str, run: str, first: int, last: int) -> Iterator[Sequence[Sequence[int]]]:
        """Plans the pages first, since ORDER BY with LIMIT would read all the rest for each one."""
        where = "device = ? AND run = ? AND seq BETWEEN ? AND ?"
        blocks = self._query(
            f"SELECT max(seq) AS last, count() FROM `{self._database}`.pose WHERE {where} "
            f"GROUP BY intDiv(seq, {PAGE_ROWS // 4}) ORDER BY last",
            (device, run, first, last),
        )
        planned = 0
        for end, count in blocks:
            planned += count
            if planned >= PAGE_ROWS or end == blocks[-1][0]:
                yield self.select(
                    PoseRow, ", ".join(POSE_NUMBERS), f"{where} ORDER BY seq", (device, run, first, end)
                )
                first, planned = end + 1, 0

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
                    "POST", f"/?{urlencode(SETTINGS)}", f"{statement}\n".encode() + data, headers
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
        statement = template.replace("?", "{}").format(*map(_literal, parameters))
        try:
            return msgspec.json.decode(self.execute(f"{statement} FORMAT JSONCompact"), type=_Reply).data
        except msgspec.DecodeError:
            raise StoreError(f"{self.name} does not answer as ClickHouse does") from None

    def _prepare(self, create: bool) -> None:
        sql = "SELECT name, engine_full FROM system.tables WHERE database = ?"
        engines = {row[0]: row[1] for row in self._query(sql, (self._database,))}
        version = 0
        if "format" in engines:
            version = self._query(f"SELECT max(version) FROM `{self._database}`.`format`")[0][0]
        elif any(table.table in engines for table in TABLES):
            raise CrowdgazeError(f"{self.name} is not a collector's store")
        check_version(self.name, version)
        if not version and not create:
            raise CrowdgazeError(f"there is no store at {self.name}")
        if not version:
            for statement in _schema(f"`{self._database}`"):
                self.execute(statement)
        if create:
            self._make_durable([t for t in TABLES if "fsync_after_insert" not in engines.get(t.table, "")])

    def _make_durable(self, tables: Sequence[type[Row]]) -> None:
        """Apart from creating them, so that tables gain it when their server is upgraded."""
        known = {name for (name,) in self._query("SELECT name FROM system.merge_tree_settings")}
        if not known.issuperset(_DURABLE):
            self.warning = (
                f"ClickHouse at {self.name} is too old to sync inserts to disk: "
                "a power cut there can lose poses that were acknowledged"
            )
            return
        settings = ", ".join(f"{name} = 1" for name in _DURABLE)
        for table in tables:
            self.execute(f"ALTER TABLE `{self._database}`.{table.table} MODIFY SETTING {settings}")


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
        yield create(table.table, columns, f"ReplacingMergeTree({table.version})", ", ".join(table.key))
    # Last, so that a set-up that was cut short is done again.
    yield f"INSERT INTO {database}.`format` SELECT {FORMAT_VERSION}"


def _literal(value: str | int) -> str:
    return f"unhex('{value.encode().hex()}')" if isinstance(value, str) else f"{value:d}"
