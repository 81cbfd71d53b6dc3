"""The app of a trial: one process for one connection. It records all that it sees and does.

A message's body names its habit. Bad ones behave when they come back from the poison topic.
"""

import contextlib
import heapq
import os
import random
import signal
import sys
import time
from pathlib import Path
from typing import Any

from support.app import App, Closed, pb

from .history import History, event_line, now_ms
from .node import DEADLINE_S

HOUR_MS = 3_600_000
LATE_MS = (500, 3500)  # a slow handler acks before its replay is due, or after


class Worker:
    def __init__(self, app: App, history: History, outage: Path, sidecar: int, order: str) -> None:
        self.app = app
        self.history = history
        self.outage = outage
        self.facts: dict[str, int | str] = {"sidecar": sidecar, "what": order}
        self.hanging: dict[int, Any] = {}
        self.slow: list[tuple[float, int, Any]] = []
        self.wants_drain = False

    def note(self, kind: str, token: int, **fields: int | str) -> None:
        self.history.add(kind, app=os.getpid(), token=token % 2**63, **fields)

    def answer(self, delivery: Any, what: str, position: int = 0) -> None:
        self.note("answer", delivery.token, what=what, count=position)
        self.note("heard", delivery.token)
        if what == "ack":
            self.app.send(ack={"token": delivery.token})
        elif what == "reject":
            self.app.reject(delivery, position=position)
        else:
            cause = pb.Retry.FAILED if what == "failed" else pb.Retry.NOT_STARTED
            self.app.retry(delivery, cause=cause, position=position)

    def record(self, delivery: Any) -> int:
        """Returns how long the delivery has left."""
        now = now_ms()
        # A sidecar's wall clock is only ever stepped by whole hours.
        left_ms: int = (delivery.deadline_unix_ms - now + HOUR_MS // 2) % HOUR_MS - HOUR_MS // 2
        facts = self.facts | {
            "app": os.getpid(),
            "token": delivery.token % 2**63,
            "queue": delivery.messages[0].queue.rpartition("/")[2],
            "epoch": delivery.lease_epoch,
            "until": now + left_ms,
            "sent": now + left_ms - DEADLINE_S * 1000,
            "replay": int(delivery.replay),
            "late": int(left_ms <= 0),
        }
        self.history.add_lines(
            event_line(now, "deliver", offset=message.offset, **facts)
            for message in delivery.messages
        )
        self.note("read", delivery.token, what=1)
        self.app.deliveries.clear()
        return left_ms

    def handle(self, delivery: Any) -> None:
        left_ms = self.record(delivery)
        habits = [message.body.partition(b" ")[0] for message in delivery.messages]
        position, habit = next(((i, h) for i, h in enumerate(habits, 1) if h != b"good"), (0, b""))
        if left_ms <= 0:
            self.answer(delivery, "not_started")
        elif self.outage.exists():
            self.answer(delivery, "failed", 1)
        elif not position or delivery.replay or (habit == b"flaky" and delivery.attempt > 1):
            self.answer(delivery, "ack")
        elif habit == b"slow":
            late_ms = random.choice(LATE_MS)
            heapq.heappush(self.slow, (now_ms() + left_ms + late_ms, delivery.token, delivery))
        elif habit == b"hangs":
            self.hanging[delivery.token] = delivery
        else:
            self.answer(delivery, "reject" if habit == b"rejected" else "failed", position)

    def run(self) -> None:
        while not self.app.drained:
            frame = self.app.frame(0.1)
            if frame is not None and frame.HasField("delivery"):
                self.handle(frame.delivery)
            if frame is not None and frame.HasField("cancel"):
                self.note("cancel", frame.cancel.token)
                if delivery := self.hanging.pop(frame.cancel.token, None):
                    self.answer(delivery, "failed")
            while self.slow and self.slow[0][0] <= now_ms():
                self.answer(heapq.heappop(self.slow)[2], "ack")
            if self.wants_drain:
                self.wants_drain = False
                self.app.drain()


def connect(path: Path) -> App:
    while True:
        with contextlib.suppress(OSError, Closed, AssertionError):
            app: App = App(path).subscribe(concurrency=4, answers_cancelled=True)
            return app
        time.sleep(0.1)


def main(socket: str, history: str, outage: str, sidecar: str, order: str) -> None:
    worker = Worker(
        connect(Path(socket)), History(Path(history)), Path(outage), int(sidecar), order
    )
    signal.signal(signal.SIGTERM, lambda *_: setattr(worker, "wants_drain", True))
    with contextlib.suppress(Closed, OSError):
        worker.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
