"""Posts JSON to a URL from a thread of its own, so that a slow receiver holds nothing up."""

import json
import logging
import threading
from collections import deque
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

TIMEOUT_SECONDS = 2
# Beyond this the oldest are dropped: the newest say who is looking now.
MOST_WAITING = 100

logger = logging.getLogger(__name__)


class Webhook:
    def __init__(self, url: str) -> None:
        self.url = url
        self._waiting: deque[dict[str, Any]] = deque(maxlen=MOST_WAITING)
        self._changed = threading.Condition()
        self._closing = False
        self._thread = threading.Thread(target=self._work, name="webhook", daemon=True)
        self._thread.start()

    def post(self, message: dict[str, Any]) -> None:
        with self._changed:
            self._waiting.append(message)
            self._changed.notify()

    def close(self) -> None:
        """Gives what is waiting a moment to go."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join(TIMEOUT_SECONDS)
        with self._changed:
            self._waiting.clear()

    def _work(self) -> None:
        failing = False
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing)
                if not self._waiting:
                    return
                message = self._waiting.popleft()
            problem = self._send(message)
            if problem and not failing:
                # The path is left out, since it is often the secret.
                logger.warning("The webhook at %s %s", urlsplit(self.url).hostname, problem)
            failing = bool(problem)

    def _send(self, message: dict[str, Any]) -> str | None:
        url = urlsplit(self.url)
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        connection = kind(url.netloc, timeout=TIMEOUT_SECONDS)
        path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        try:
            connection.request(
                "POST", path, json.dumps(message).encode(), {"Content-Type": "application/json"}
            )
            status = connection.getresponse().status
            return None if 200 <= status < 300 else f"answered with status {status}"
        except (OSError, HTTPException) as error:
            return f"cannot be reached: {getattr(error, 'strerror', None) or type(error).__name__}"
        finally:
            connection.close()
