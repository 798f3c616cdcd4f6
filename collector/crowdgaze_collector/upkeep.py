"""What a running collector does unasked."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Sequence

from crowdgaze.errors import CrowdgazeError
from crowdgaze.times import now_ms
from crowdgaze_collector.alerts import Webhook
from crowdgaze_collector.catch_up import CatchUp
from crowdgaze_collector.erasing import EVERY_DEVICE, erase
from crowdgaze_collector.intake import Intake
from crowdgaze_collector.store import Store
from crowdgaze_collector.tables import InviteRow, SessionRow

DAY_SECONDS = 86_400
ALERT_SECONDS = 2
CATCH_UP_SECONDS = 5
RETRY_SECONDS = 60

logger = logging.getLogger(__name__)


def start_upkeep(
    store: Store,
    intakes: Sequence[Intake],
    max_age_days: float | None,
    webhook: str | None,
    stop: threading.Event,
) -> None:
    """Each job has a thread, which never holds up the exit: all that they do can be cut short."""
    jobs: list[tuple[Callable[[], None], float]] = [
        (CatchUp(store, intakes), CATCH_UP_SECONDS),
        (lambda: _forget_passes(store), DAY_SECONDS),
    ]
    if max_age_days:
        age = max_age_days * DAY_SECONDS
        jobs.append((lambda: _expire(store, age), min(max(age / 24, 1), DAY_SECONDS)))
    if webhook:
        hook = Webhook(store, webhook)
        jobs.append((lambda: asyncio.run(hook.tell_changes()), ALERT_SECONDS))
    for job, seconds in jobs:
        threading.Thread(target=_repeat, args=(job, seconds, stop), daemon=True).start()


def _repeat(job: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    failures = 0
    while not stop.is_set():
        try:
            job()
            failures = 0
        except Exception as error:  # the job must go on, whatever stopped this round
            if not failures and not stop.is_set():
                logger.error("%s", error, exc_info=not isinstance(error, CrowdgazeError))
            failures += 1
        stop.wait(min(2 ** min(failures, 10), RETRY_SECONDS) if failures else seconds)


def _expire(store: Store, age_seconds: float) -> None:
    for shard in store.shards:
        erase(shard, EVERY_DEVICE, until=round((time.time() - age_seconds) * 1000))


def _forget_passes(store: Store) -> None:
    """An invite stays for a month, so that its refusal can be explained."""
    for shard in store.shards:
        shard.delete(SessionRow, "until_ms < ?", (now_ms(),))
        shard.delete(InviteRow, "until_ms < ?", (now_ms() - 30 * DAY_SECONDS * 1000,))
