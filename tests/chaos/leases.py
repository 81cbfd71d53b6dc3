"""Bounds a sidecar's leases by the traffic through its relay, without taking its word for them.

A lease lasts LEASE_MS from when its renewal was sent, and begins once the answer is back. So when
a reply passes, no lease can outlast the latest request by more than that.
"""

import threading

from support.relay import Relay

from .history import History, event_line, now_ms

LEASE_MS = 5000
GRAIN_MS = 250  # a bound is rounded up by this much, so that few are written


class LeaseWatch:
    def __init__(self, relay: Relay, history: History, sidecar: int, queues: int) -> None:
        self._history = history
        self._places = [{"sidecar": sidecar, "queue": queue} for queue in range(queues)]
        self._rewrite = relay.on_reply or (lambda chunk: chunk)
        self._lock = threading.Lock()
        self._asked_ms = 0
        self._until_ms = 0
        relay.on_request = self._on_request
        relay.on_reply = self._on_reply

    def _on_request(self, chunk: bytes) -> bytes:
        with self._lock:
            self._asked_ms = now_ms()
        return chunk

    def _on_reply(self, chunk: bytes) -> bytes:
        with self._lock:
            if self._asked_ms + LEASE_MS > self._until_ms:
                self._until_ms = self._asked_ms + LEASE_MS + GRAIN_MS
                self._history.add_lines(
                    event_line(now_ms(), "lease", **place, until=self._until_ms)
                    for place in self._places
                )
        return self._rewrite(chunk)
