"""Slows those who guess at a token or an invite."""

import asyncio
import time
from dataclasses import dataclass

from crowdgaze_collector.uploads import Refusal

FREE_MISTAKES = 5
SECONDS_A_TRY = 1.0
LONGEST_QUEUE_SECONDS = 10
FORGET_SECONDS = 600
MOST_ADDRESSES = 10_000


@dataclass
class _Record:
    mistakes: int = 0
    last_turn: float = 0.0


class Throttle:
    """It queues, and locks nobody out: a guesser can share an address with the operator."""

    def __init__(self) -> None:
        self._records: dict[str, _Record] = {}

    async def wait_turn(self, address: str) -> None:
        record, now = self._records.get(address), time.monotonic()
        if record is None or record.mistakes < FREE_MISTAKES:
            return
        if now > record.last_turn + FORGET_SECONDS:
            del self._records[address]
        elif record.last_turn > now + LONGEST_QUEUE_SECONDS:
            raise Refusal(429, "there have been too many wrong tries from your address: wait a minute")
        else:
            record.last_turn = max(record.last_turn, now) + SECONDS_A_TRY
            await asyncio.sleep(record.last_turn - now)

    def note_mistake(self, address: str) -> None:
        record = self._records[address] = self._records.pop(address, _Record())
        record.mistakes += 1
        record.last_turn = max(record.last_turn, time.monotonic())
        if len(self._records) > MOST_ADDRESSES:
            del self._records[next(iter(self._records))]
