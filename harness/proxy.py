"""A proxy on loopback that does to uploads what bad networks do."""

import http.client
import random
import threading
import time
from collections import Counter
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = ("dropped request", "lost reply", "429", "500", "500 after storing", "stall", "cut body")


class FaultyProxy(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, upstream_port, stall_seconds, seed, share=0.3):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream_port, self.stall_seconds = upstream_port, stall_seconds
        self.url = f"http://127.0.0.1:{self.server_port}/poses"
        self.counts = Counter()
        self._random, self._share = random.Random(seed), share
        self._deck = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Both ends are killed in mid-request. The other then sees a closed connection."""

    def next_fault(self):
        """Dealt from a shuffled deck, so that even a short run meets them all."""
        with self._lock:
            if not self._deck:
                self._deck = [*FAULTS, *["none"] * round(len(FAULTS) * (1 / self._share - 1))]
                self._random.shuffle(self._deck)
            self.counts[fault := self._deck.pop()] += 1
        return fault


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        fault = self.server.next_fault()
        if fault == "dropped request":
            return
        if fault in ("429", "500"):
            return self._answer(int(fault), "1" if fault == "429" else None)
        if fault == "stall":  # it arrives after the device has given up, perhaps after later batches
            time.sleep(self.server.stall_seconds)
        with closing(
            http.client.HTTPConnection("127.0.0.1", self.server.upstream_port, timeout=60)
        ) as upstream:
            upstream.request(
                "POST", self.path, body[:-20] if fault == "cut body" else body, dict(self.headers)
            )
            if fault == "cut body":
                return
            response = upstream.getresponse()
        if fault != "lost reply":
            self._answer(
                500 if fault == "500 after storing" else response.status, response.getheader("Retry-After")
            )

    def _answer(self, status, retry_after):
        self.send_response(status)
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()

    def log_message(self, *_):
        pass
