"""The protocol's state, shared by threads and asyncio: bytes in, jobs and bytes out."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import DecodeError

from . import _wire
from ._delivery import Delivery, Job, log
from ._errors import NotStarted, Refused

MAX_CONCURRENCY = 4096
RUNNING_REVISION = 2  # the first protocol revision that accepts Running
SMALL_FRAME_BYTES = 64 * 1024
FIRST_RETRY_S = 0.025
LAST_RETRY_S = 1.0
LATE_ANSWER_S = 2.0  # how long a stop waits for handlers that are already cancelled


@dataclass(frozen=True)
class Options:
    subscription: str
    socket_path: str
    app_name: str
    concurrency: int
    spare_workers: int
    drain_timeout: float


class Session:
    """Outlives its connections. Its owner does the I/O, and calls it from one thread at a time.

    `wake` is called when `should_connect`, `finished` or `pause` may have a new answer.
    """

    def __init__(
        self,
        options: Options,
        wake: Callable[[], None],
        extend: Callable[[Delivery], None],
    ) -> None:
        self.out = bytearray()  # for the owner to write and clear
        self.waiting: deque[Job] = deque()
        self.running = 0  # handlers, cancelled or not
        self.max_running = options.concurrency + options.spare_workers
        self.connected = False
        self.refusal: Refused | None = None

        self._options = options
        self._wake = wake
        self._extend = extend
        self._in = bytearray()
        self._live: dict[int, Job] = {}
        self._cancelled: set[Job] = set()  # still running, from any connection
        # Those of them that the sidecar does not know: none once subscribed, except on revision 1.
        self._unreported: set[Job] = set()
        self._told_capacity: int | None = None
        self._limits: Any = None  # the Subscribed frame of this connection
        self._retry_s = 0.0
        self._connect_at = 0.0
        self._complaint = ""
        self._draining = False
        self._drained = False
        self._give_up_at = math.inf

    def should_connect(self) -> bool:
        return not (self.connected or self._draining) and time.monotonic() >= self._connect_at

    def finished(self) -> bool:
        now = time.monotonic()
        if self._draining and (self._drained or not self.connected):
            self._give_up_at = min(self._give_up_at, now + LATE_ANSWER_S if self.running else now)
        if now >= self._give_up_at and self.running:
            self._log(logging.WARNING, f"leaving {self.running} handlers that did not stop")
        return now >= self._give_up_at

    def pause(self) -> float:
        """The longest that the owner may sleep before it asks again."""
        now = time.monotonic()
        if self._draining:
            return max(0, min(self._give_up_at - now, LAST_RETRY_S))
        if self.connected:
            return LAST_RETRY_S
        return max(0, self._connect_at - now)

    def connect_failed(self, error: OSError) -> None:
        self._complain(f"waiting for the sidecar at {self._options.socket_path}: {error}")
        self._back_off()

    def open(self) -> None:
        self.connected = True
        self._told_capacity = None
        self.out += _wire.encode(
            subscribe={
                "subscription": _wire.clean(self._options.subscription),
                "app_name": _wire.clean(self._options.app_name),
                "concurrency": self._compute_capacity(),
                "answers_cancelled": True,
                "reports_running": True,
            }
        )

    def close(self) -> None:
        if not self._draining:
            self._log(logging.WARNING, "lost the connection")
        self.connected = False
        self._limits = None
        self._in.clear()
        self.out.clear()
        self.waiting.clear()
        for token in list(self._live):
            self._on_cancel(token)
        self._unreported = set(self._cancelled)
        self._back_off()
        self._wake()

    def drain(self) -> None:
        if self._draining:
            return
        self._draining = True
        self._give_up_at = time.monotonic() + self._options.drain_timeout
        if self.connected:
            self.out += _wire.encode(drain={})
            while self.waiting:
                self._hand_back(self.waiting.popleft())

    def receive(self, data: bytes) -> bool:
        """Acts on every whole frame. False if the connection must end."""
        buffer = self._in
        buffer += data
        done = 0
        while len(buffer) - done >= 4:
            size = int.from_bytes(buffer[done : done + 4], "big")
            if size > SMALL_FRAME_BYTES and size > getattr(self._limits, "max_frame_bytes", 0):
                self._log(logging.ERROR, f"the sidecar sent an oversized frame ({size} bytes)")
                return False
            end = done + 4 + size
            if end > len(buffer):
                break
            try:
                frame = _wire.SidecarFrame.FromString(bytes(buffer[done + 4 : end]))
            except DecodeError:
                self._log(logging.ERROR, "the sidecar sent a malformed frame")
                return False
            if not self._on_frame(frame):
                return False
            done = end
        del buffer[:done]
        return True

    def start(self) -> Job | None:
        """The next job to run. It must come back through `finish`."""
        if not self.waiting or self.running >= self.max_running:
            return None
        job = self.waiting.popleft()
        self._live[job.token] = job
        self.running += 1
        return job

    def finish(self, job: Job) -> None:
        self.running -= 1
        known_to_sidecar = True
        if not job.cancelled:
            del self._live[job.token]
        else:
            known_to_sidecar = job not in self._unreported
            self._cancelled.remove(job)
            self._unreported.discard(job)
            # Before the answer, or the sidecar would fill the slot that is about to go.
            self._update_capacity()
        if known_to_sidecar and job.error is None:
            self.out += _wire.encode_ack(job.token)
        elif known_to_sidecar and job.error is not None:
            self.out += _wire.encode_failure(job.token, job.error, job.position)
        job.error = None  # its traceback refers back to the job
        if self._draining or not self.connected:
            self._wake()

    def extend(self, job: Delivery) -> None:
        if isinstance(job, Job) and self._live.get(job.token) is job:
            job.postpone(self._limits.ack_deadline_ms, self._limits.max_extension_ms)
            self.out += _wire.encode(extend={"token": job.token})

    def _on_frame(self, frame: Any) -> bool:
        kind = frame.WhichOneof("kind")
        if kind == "delivery":
            job = Job(frame.delivery, self._extend)
            if self._draining:
                self._hand_back(job)
            else:
                self.waiting.append(job)
        elif kind == "cancel":
            self._on_cancel(frame.cancel.token)
        elif kind == "subscribed":
            self._on_subscribed(frame.subscribed)
        elif kind == "drained":
            self._drained = True
            self._wake()
        elif kind == "error":
            if frame.error.retryable:
                self._complain(f"the sidecar says: {frame.error.message}")
            else:
                self.refusal = Refused(frame.error.message)
                self.drain()
        return bool(kind != "error")

    def _on_subscribed(self, subscribed: Any) -> None:
        self._limits = subscribed
        self._retry_s = 0
        self._complaint = ""
        if subscribed.revision >= RUNNING_REVISION:
            for job in self._unreported:
                for message in job.raw_messages:
                    self.out += _wire.encode_running(job.token, message)
            self._unreported.clear()
        self._update_capacity()
        self._log(logging.INFO, "subscribed")

    def _on_cancel(self, token: int) -> None:
        if job := self._live.pop(token, None):
            self._cancelled.add(job)
            job.cancel()
            self._update_capacity()
        elif job := next((job for job in self.waiting if job.token == token), None):
            self.waiting.remove(job)
            self._hand_back(job)

    def _hand_back(self, job: Job) -> None:
        self.out += _wire.encode_failure(job.token, NotStarted(), 0)

    def _compute_capacity(self) -> int:
        """A cancelled handler occupies a slot, so each one that has a spare worker adds a slot.

        The sidecar does not count unreported handlers, so their slots are withheld here.
        """
        spares = min(len(self._cancelled), self._options.spare_workers)
        return min(self._options.concurrency + spares - len(self._unreported), MAX_CONCURRENCY)

    def _update_capacity(self) -> None:
        """Sends nothing before Subscribed: the first Capacity ends the list of Running frames."""
        capacity = self._compute_capacity()
        if self._limits is not None and capacity != self._told_capacity:
            self._told_capacity = capacity
            self.out += _wire.encode(capacity={"concurrency": capacity})

    def _back_off(self) -> None:
        self._retry_s = min(max(2 * self._retry_s, FIRST_RETRY_S), LAST_RETRY_S)
        self._connect_at = time.monotonic() + self._retry_s

    def _complain(self, text: str) -> None:
        if text != self._complaint:
            self._complaint = text
            self._log(logging.WARNING, text)

    def _log(self, level: int, text: str) -> None:
        log.log(level, "%s: %s", self._options.subscription, text)
