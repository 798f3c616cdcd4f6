"""Hands poses on as they are logged, ahead of the commit: to the webhook, and to `looks --follow`."""

import queue
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np

from crowdgaze.config import Config
from crowdgaze.heads import Heads, Sighting
from crowdgaze.log.writer import LogWriter
from crowdgaze.poses import Poses
from crowdgaze.service.control import PoseUpdate

# Frames' worth of poses that may wait for a listener.
MOST_WAITING = 500
QUIET_SECONDS = 0.25
CLOSING_SECONDS = 3


class PoseFeed:
    """Costs nothing while there is no webhook and nobody listens."""

    def __init__(self, config: Config) -> None:
        self._queues: list[queue.Queue[PoseUpdate]] = []
        self._log = config.log.path
        self._wanted: object = None
        self._poster: tuple[threading.Thread, threading.Event] | None = None
        self._closed = threading.Event()
        self.reconfigure(config)

    def offer(self, writer: LogWriter, sighting: Sighting, logged: Heads) -> None:
        if not (self._queues and writer.run):
            return
        now_ms = round(sighting.seconds * 1000)
        poses = Poses.of_frame(writer.run, sighting.index, writer.time_ms(sighting.seconds), logged)
        poses = replace(poses, elapsed_ms=np.full(len(logged), now_ms))
        for waiting in list(self._queues):
            with suppress(queue.Full):
                waiting.put_nowait(PoseUpdate(poses, now_ms))

    def reconfigure(self, config: Config) -> None:
        wanted = (config.webhook, config.site) if config.webhook and config.targets else None
        if wanted == self._wanted:
            return
        self._wanted = wanted
        if self._poster:
            self._poster[1].set()
        if wanted:
            stop = threading.Event()
            thread = threading.Thread(target=self._post_looks, args=(config, stop), name="looks", daemon=True)
            self._poster = thread, stop
            thread.start()

    def listen(self) -> Iterator[PoseUpdate | None]:
        """Gives None now and then while no poses come."""
        return self._updates(self._closed)

    def close(self) -> None:
        self._closed.set()
        if self._poster:
            self._poster[1].set()
            self._poster[0].join(CLOSING_SECONDS)

    def _updates(self, stop: threading.Event) -> Iterator[PoseUpdate | None]:
        waiting: queue.Queue[PoseUpdate] = queue.Queue(MOST_WAITING)
        self._queues.append(waiting)
        try:
            while not (stop.is_set() and waiting.empty()):
                try:
                    yield waiting.get(timeout=QUIET_SECONDS)
                except queue.Empty:
                    yield None
        finally:
            self._queues.remove(waiting)

    def _post_looks(self, config: Config, stop: threading.Event) -> None:
        # Imported here, to spare memory.
        from crowdgaze.service.look_events import look_events
        from crowdgaze.service.webhook import Webhook

        assert config.webhook
        with closing(Webhook(config.webhook)) as webhook:
            for message in look_events(self._updates(stop), config.site, self._log):
                webhook.post(message)
