"""Tells a webhook, once, when a site goes silent, blind or faulty, and when it recovers."""

import asyncio
import time
from datetime import UTC
from urllib.parse import urlsplit

import aiohttp

from crowdgaze.errors import CrowdgazeError
from crowdgaze.times import format_time, now_ms
from crowdgaze_collector.devices import MISSED_HEARTBEATS, Device, faults, list_devices
from crowdgaze_collector.store import Store
from crowdgaze_collector.tables import AlertRow

TIMEOUT_SECONDS = 10
RECOVERED = "recovered"


class Webhook:
    def __init__(self, store: Store, url: str) -> None:
        self._store, self._url = store, url
        self._started = time.monotonic()

    async def tell_changes(self) -> None:
        """Raises CrowdgazeError if the receiver refuses any. Those are told by a later call."""
        devices = await asyncio.to_thread(list_devices, self._store)
        told = {row.device: row.event for _, row in await asyncio.to_thread(self._store.find, AlertRow)}
        refusal = None
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS)) as session:
            for device in devices:
                event = self._event(device)
                if event and event != told.get(device["device"], RECOVERED):
                    if 200 <= (status := await self._post(session, device, event)) < 300:
                        await asyncio.to_thread(self._note, device["device"], event)
                    else:
                        refusal = CrowdgazeError(f"the webhook answered {status}")
        if refusal:
            raise refusal

    def _event(self, device: Device) -> str | None:
        if device["state"] in ("never seen", "revoked"):
            return None
        if device["state"] == "silent":
            # While the collector was down, every device was silent.
            has_listened = time.monotonic() - self._started > MISSED_HEARTBEATS * (device["period"] or 60)
            return "silent" if has_listened else None
        return "blind" if device["blind"] else "faulty" if any(faults(device["health"])) else RECOVERED

    async def _post(self, session: aiohttp.ClientSession, device: Device, event: str) -> int:
        site = device["site"] or device["device"]
        words = {
            "silent": f"has been silent since {device['last_contact']}",
            "blind": f"is blind: {device['blind']}",
            "faulty": f"has a fault: {'; '.join(faults(device['health']))}",
            RECOVERED: "has recovered",
        }
        body = {
            "event": event,
            "device": device["device"],
            "site": site,
            "problems": device["problems"],
            "time": format_time(now_ms(), UTC),
            "text": f"{site} {words[event]}",
        }
        try:
            async with session.post(self._url, json=body, allow_redirects=False) as response:
                return response.status
        except (
            aiohttp.ClientError,
            TimeoutError,
        ) as error:  # their text can quote the secret URL
            raise CrowdgazeError(
                f"cannot reach the webhook at {urlsplit(self._url).hostname} ({type(error).__name__})"
            ) from None

    def _note(self, device: str, event: str) -> None:
        self._store.shard_of(device).write({AlertRow: [AlertRow(device, time.time_ns(), event)]})
