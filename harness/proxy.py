"""Proxies on loopback: a shop's, and one that does to uploads what bad networks do."""

import base64
import http.client
import random
import select
import socket
import threading
import time
from collections import Counter
from contextlib import closing
from urllib.parse import urlsplit

from harness.fleet import LoopbackServer, QuietHandler

FAULTS = ("dropped request", "lost reply", "429", "500", "500 after storing", "stall", "cut body")


class ShopProxy(LoopbackServer):
    """Forwards to one port of this machine, whatever it is asked for."""

    def __init__(self, upstream_port, login=""):
        self.upstream_port, self.seen = upstream_port, []
        self.authorisation = f"Basic {base64.b64encode(login.encode()).decode()}" if login else None
        super().__init__(_Forwarder)


class _Forwarder(QuietHandler):
    def do_CONNECT(self):
        if self._admits():
            self.answer(200)
            with socket.create_connection(("127.0.0.1", self.server.upstream_port)) as upstream:
                other = {upstream: self.connection, self.connection: upstream}
                while (ready := select.select(list(other), [], [], 60)[0]) and (data := ready[0].recv(2**16)):
                    other[ready[0]].sendall(data)

    def do_POST(self):
        if self._admits():
            self.answer(_forwarded(self, urlsplit(self.path).path, self.body()).status)

    def _admits(self):
        self.server.seen.append(f"{self.command} {self.path}")
        if self.headers["Proxy-Authorization"] != self.server.authorisation:
            return self.answer(407)
        return True


class FaultyProxy(LoopbackServer):
    def __init__(self, upstream_port, stall_seconds, seed, share=0.3):
        self.upstream_port, self.stall_seconds = upstream_port, stall_seconds
        self.counts = Counter()
        self._random, self._share = random.Random(seed), share
        self._deck = []
        self._lock = threading.Lock()
        super().__init__(_Spoiler)

    def next_fault(self):
        """Dealt from a shuffled deck, so that even a short run meets them all."""
        with self._lock:
            if not self._deck:
                self._deck = [*FAULTS, *["none"] * round(len(FAULTS) * (1 / self._share - 1))]
                self._random.shuffle(self._deck)
            self.counts[fault := self._deck.pop()] += 1
        return fault


class _Spoiler(QuietHandler):
    def do_POST(self):
        body, fault = self.body(), self.server.next_fault()
        if fault == "dropped request":
            return
        if fault in ("429", "500"):
            return self.answer(int(fault), {"Retry-After": "1"} if fault == "429" else {})
        if fault == "stall":  # it arrives after the device has given up, perhaps after later batches
            time.sleep(self.server.stall_seconds)
        response = _forwarded(self, self.path, body, is_cut=fault == "cut body")
        if response and fault != "lost reply":
            wait = response.getheader("Retry-After")
            self.answer(
                500 if fault == "500 after storing" else response.status,
                {"Retry-After": wait} if wait else {},
            )


def _forwarded(handler, path, body, is_cut=False):
    with closing(
        http.client.HTTPConnection("127.0.0.1", handler.server.upstream_port, timeout=60)
    ) as upstream:
        upstream.request("POST", path, body[:-20] if is_cut else body, dict(handler.headers))
        return None if is_cut else upstream.getresponse()
