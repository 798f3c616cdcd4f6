"""The shards as one store: who may use it, and where each device's rows are."""

import hashlib
import re
import secrets
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import msgspec

from crowdgaze.config.upload import NAME_PATTERN, NAME_RULE
from crowdgaze.errors import CrowdgazeError, brief
from crowdgaze_collector.clickhouse import ClickHouseShard
from crowdgaze_collector.sqlite import SqliteShard
from crowdgaze_collector.tables import R, Row, Shard, TokenRow, read

DEVICE, READER = "device", "reader"


class UnknownName(CrowdgazeError):
    pass


def token_hash(token: str) -> str:
    """A fast hash will do, since a secret is at least 128 random bits."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Store:
    """A device's rows go to the shard that holds its token, so adding a shard moves nothing."""

    def __init__(self, shards: Sequence[Shard], opened_with: tuple[Sequence[str], str]) -> None:
        self.opened_with = opened_with
        self.shards = sorted(shards, key=lambda shard: shard.name)

    @classmethod
    def open(cls, places: Sequence[str], password: str = "", *, create: bool = False) -> Self:
        """`places` is one SQLite file, or the URLs of ClickHouse servers."""
        if all(place.startswith(("http://", "https://")) for place in places):
            shards = [ClickHouseShard(url, password, create=create) for url in places]
            return cls(list({shard.name: shard for shard in shards}.values()), (places, password))
        if len(places) > 1 or "://" in places[0]:
            raise CrowdgazeError(
                "--store takes either one SQLite file or the http(s) URLs of ClickHouse servers"
            )
        return cls([SqliteShard(Path(places[0]), create=create)], (places, password))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for shard in self.shards:
            shard.close()

    def add_tokens(self, role: str, names: Sequence[str]) -> dict[str, str]:
        """The new tokens by name. Only their hashes are kept."""
        known = sorted(self.find(TokenRow, "role = ?", role), key=lambda pair: not pair[1].revoked)
        holders = {token.name: (shard, token) for shard, token in known}
        tokens = {}
        new_rows: dict[Shard, list[Row]] = defaultdict(list)
        for name in dict.fromkeys(names):
            if not re.match(NAME_PATTERN, name):
                raise CrowdgazeError(f"{brief(name)} cannot be a {role}'s name: use {NAME_RULE}")
            shard, old = holders.get(name, (self.shard_for(name), None))
            if old and not old.revoked:
                raise CrowdgazeError(f"the {role} {name} has a token already: revoke-{role} it first")
            tokens[name] = f"cg{role[0]}_{secrets.token_urlsafe(32)}"
            new_rows[shard].append(TokenRow(token_hash(tokens[name]), role, name))
        for shard, rows in new_rows.items():
            shard.write({TokenRow: rows})
        return tokens

    def revoke(self, role: str, name: str) -> None:
        for shard, token in self._named_tokens(role, name):
            revoke(shard, token)

    def shard_of(self, device: str) -> Shard:
        return self._named_tokens(DEVICE, device)[0][0]

    def shards_of(self, devices: Sequence[str]) -> dict[str, Shard]:
        known = {token.name: shard for shard, token in self.find(TokenRow, "role = ?", DEVICE)}
        return {device: known.get(device) or self.shard_of(device) for device in devices}

    def shard_for(self, key: str) -> Shard:
        """Where something new goes. Look for it with `find`, since shards may have been added."""
        return self.shards[zlib.crc32(key.encode()) % len(self.shards)]

    def find(self, table: type[R], where: str = "1", *parameters: str | int) -> list[tuple[Shard, R]]:
        return [(shard, row) for shard in self.shards for row in read(shard, table, where, *parameters)]

    def _named_tokens(self, role: str, name: str) -> list[tuple[Shard, TokenRow]]:
        is_valid = re.match(NAME_PATTERN, name)
        if not (found := is_valid and self.find(TokenRow, "role = ? AND name = ?", role, name)):
            raise UnknownName(f"there is no {role} named {brief(name)}" + ": give its id" * (role == DEVICE))
        return found


def revoke(shard: Shard, row: Row, **changes: str) -> None:
    """A token, an invite or a session."""
    shard.write({type(row): [msgspec.structs.replace(row, revoked=1, **changes)]})
