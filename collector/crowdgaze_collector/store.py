"""The shards as one store: who may use it, and where each device's rows are."""

import hashlib
import re
import secrets
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from crowdgaze.config.upload import NAME_PATTERN, NAME_RULE
from crowdgaze.errors import CrowdgazeError, brief
from crowdgaze_collector.clickhouse import ClickHouseShard
from crowdgaze_collector.sqlite import SqliteShard
from crowdgaze_collector.tables import Row, Shard, TokenRow

DEVICE, READER = "device", "reader"

R = TypeVar("R", bound=Row)


class UnknownName(CrowdgazeError):
    pass


def token_hash(token: str) -> str:
    """A fast hash will do, since a token is 256 random bits."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def read(shard: Shard, table: type[R], where: str = "1", *parameters: str | int) -> list[R]:
    return [table(*row) for row in shard.select(table, ", ".join(table.__struct_fields__), where, parameters)]


class Store:
    """A device's rows go to the shard that holds its token, so adding a shard moves nothing."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self.shards = sorted(shards, key=lambda shard: shard.name)

    @classmethod
    def open(cls, places: Sequence[str], password: str = "", *, create: bool = False) -> Self:
        """`places` is one SQLite file, or the URLs of ClickHouse servers."""
        if all(place.startswith(("http://", "https://")) for place in places):
            shards = [ClickHouseShard(url, password, create=create) for url in places]
            return cls(list({shard.name: shard for shard in shards}.values()))
        if len(places) > 1 or "://" in places[0]:
            raise CrowdgazeError(
                "--store takes either one SQLite file or the http(s) URLs of ClickHouse servers"
            )
        return cls([SqliteShard(Path(places[0]), create=create)])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for shard in self.shards:
            shard.close()

    def add_tokens(self, role: str, names: Sequence[str]) -> dict[str, str]:
        """The new tokens by name. Only their hashes are kept."""
        holders = {token.name: (shard, token) for shard, token in self._tokens(role)}
        tokens = {}
        new_rows: dict[Shard, list[Row]] = defaultdict(list)
        for name in dict.fromkeys(names):
            if not re.match(NAME_PATTERN, name):
                raise CrowdgazeError(f"{brief(name)} cannot be a {role}'s name: use {NAME_RULE}")
            shard, old = holders.get(name, (self.shards[zlib.crc32(name.encode()) % len(self.shards)], None))
            if old and not old.revoked:
                raise CrowdgazeError(f"the {role} {name} has a token already: revoke-{role} it first")
            tokens[name] = f"cg{role[0]}_{secrets.token_urlsafe(32)}"
            new_rows[shard].append(TokenRow(token_hash(tokens[name]), role, name))
        for shard, rows in new_rows.items():
            shard.write({TokenRow: rows})
        return tokens

    def revoke(self, role: str, name: str) -> None:
        for shard, token in self._named_tokens(role, name):
            shard.write({TokenRow: [msgspec.structs.replace(token, revoked=1)]})

    def shard_of(self, device: str) -> Shard:
        return self._named_tokens(DEVICE, device)[0][0]

    def _named_tokens(self, role: str, name: str) -> list[tuple[Shard, TokenRow]]:
        found = self._tokens(role, "name = ?", name) if re.match(NAME_PATTERN, name) else []
        if not found:
            raise UnknownName(f"there is no {role} named {brief(name)}")
        return found

    def _tokens(self, role: str, where: str = "1", *parameters: str) -> list[tuple[Shard, TokenRow]]:
        """The revoked ones first."""
        found = [
            (shard, token)
            for shard in self.shards
            for token in read(shard, TokenRow, f"role = ? AND {where}", role, *parameters)
        ]
        return sorted(found, key=lambda pair: not pair[1].revoked)
