"""Stores the totals that reports will need. It is a process of its own, so that it never holds up uploads."""

import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Sequence

from crowdgaze.errors import CrowdgazeError
from crowdgaze.system.console import run_program
from crowdgaze_collector.intake import Intake
from crowdgaze_collector.shared_reads import closed_until
from crowdgaze_collector.sites import SiteRecord
from crowdgaze_collector.store import Store
from crowdgaze_collector.tables import ContactRow, StoreError

SETTLE_SECONDS = 12  # over the usual interval, so that a backlog is added up once, when it has all come


class CatchUp:
    """Runs for every device each quarter of an hour, and sooner for those whose past has changed."""

    def __init__(self, store: Store, intakes: Sequence[Intake]) -> None:
        self._store, self._intakes = store, intakes
        self._closed: float | None = None
        self._due: set[str] = set()
        self._changed_at: dict[str, float] = {}

    def __call__(self) -> None:
        if (closed := closed_until()) != self._closed:
            self._due |= {row.device for _, row in self._store.find(ContactRow)}
            self._closed = closed
        for intake in self._intakes:
            while intake.outdated:
                self._changed_at[intake.outdated.pop()] = time.monotonic()
        for device, moment in [*self._changed_at.items()]:
            if time.monotonic() >= moment + SETTLE_SECONDS:
                self._due.add(device)
                del self._changed_at[device]
        if self._due:
            order = json.dumps([*self._store.opened_with, sorted(self._due)])
            command = [sys.executable, "-P", "-m", __name__]
            if subprocess.run(command, input=order, text=True).returncode:
                raise CrowdgazeError("totals could not be stored, so reports will be slow")
            self._due.clear()


def main() -> int:
    collector, (places, password, devices) = os.getppid(), json.load(sys.stdin)
    with Store.open(places, password) as store:
        for device, shard in store.shards_of(devices).items():
            try:
                for _ in SiteRecord(shard, device).tallies(with_map=False).catch_up():
                    if os.getppid() != collector:
                        return 0
            except StoreError:
                raise
            except Exception:  # one device's record must not hold up the others
                logging.exception("cannot store the totals of %s", device)
    return 0


if __name__ == "__main__":
    sys.exit(run_program("crowdgaze-collector", main))
