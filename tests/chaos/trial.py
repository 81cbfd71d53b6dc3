"""One broker with three nodes and a steady load on it, and the verdict on what happened there."""

import contextlib
import random
import shutil
import subprocess
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from support import ROOT, Broker, Message, Rig, ToolError
from support.clusters import new_cluster

from .history import History, event_line, now_ms
from .node import BREAKER_FAILURES, BREAKER_OPEN_S, BUFFER_MIB, QUEUES, RETRIES, Node

KEYS = 400
HABITS = {"good": 9900, "flaky": 40, "fails": 20, "rejected": 20, "slow": 10, "hangs": 10}
SETTLE_S = 240
MIB = 1 << 20


def queue_index(name: str) -> int:
    return int(name.rpartition("/")[2])


class Trial(contextlib.ExitStack):
    """Entering it starts everything, and leaving it stops everything."""

    def __init__(self, kind: str, folder: Path, rate: int) -> None:
        super().__init__()
        folder.mkdir()
        self.kind = kind
        self.folder = folder
        self.rate = rate
        self.history = History(folder / "events")
        self.nodes: list[Node] = []
        self.failed = threading.Event()
        self._ending = threading.Event()
        self._loading = True
        self._load_lock = threading.Lock()
        self._started = time.monotonic()
        # The checker needs to know when each poisoned copy was stored.
        settings = {"log.message.timestamp.type": "LogAppendTime"} if kind == "kafka" else {}
        self.cluster = new_cluster(kind, folder / "cluster", settings)
        self.broker = Broker(self.cluster)

    def __enter__(self) -> Trial:
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _start(self) -> None:
        self.callback(self.cluster.kill)
        self.cluster.start()
        self.callback(self.broker.close)
        self.rig = self.enter_context(contextlib.closing(Rig(self.broker)))
        self.rig.create_topic(QUEUES)
        for number in (1, 2, 3):
            node = Node(self.rig, self.history, number)
            self.callback(shutil.copy, node.sidecar.log_path, self.folder / f"sidecar-{number}.log")
            self.callback(node.close)
            self.nodes.append(node)
            node.start()
            self.every(2, lambda node=node: self._watch(node))
        self.every(0.25, self._produce)
        self.every(1, self._note_commits)
        self.say("started")

    def say(self, text: str) -> None:
        print(f"{time.monotonic() - self._started:6.1f} {self.kind}: {text}", flush=True)

    def fail(self, why: str) -> None:
        self.say(f"FAILED: {why}")
        self.failed.set()

    def every(self, seconds: float, work: Callable[[], None]) -> None:
        """Repeats work on a thread until the trial ends. The broker may be down meanwhile."""

        def repeat() -> None:
            while not self._ending.wait(seconds):
                try:
                    with contextlib.suppress(ToolError):
                        work()
                except Exception:
                    self.fail(traceback.format_exc())
                    return

        thread = threading.Thread(target=repeat, daemon=True)
        thread.start()
        self.callback(thread.join)
        self.callback(self._ending.set)

    def _produce(self) -> None:
        """Whether a send worked is of no account: the topic itself is read in the end."""
        habits = random.choices(list(HABITS), list(HABITS.values()), k=self.rate // 4)
        keys = [random.randint(1, KEYS) for _ in habits]
        messages = [
            Message(f"{habit} {'.' * 200}", key=str(key), queue=key % QUEUES)
            for habit, key in zip(habits, keys, strict=True)
        ]
        with self._load_lock:
            if self._loading:
                self.rig.send_all(messages)

    def _note_commits(self) -> list[int]:
        offsets: list[int] = self.rig.committed()
        for queue, offset in enumerate(offsets):
            self.history.add("commit", queue=queue, offset=offset)
        return offsets

    def _watch(self, node: Node) -> None:
        if not node.lock.acquire(blocking=False):
            return
        try:
            if (status := node.sidecar.process.poll()) is not None:
                raise RuntimeError(f"sidecar {node.number} exited by itself with {status}")
            peak = int(node.sidecar.memory_mib("VmHWM") * MIB)
            self.history.add(
                "memory", sidecar=node.number, count=peak, limit=(BUFFER_MIB + 16) * MIB
            )
            for queue in node.sidecar.queues():
                has_reason = queue["wait"] not in ("moving", "idle")
                place = {"sidecar": node.number, "queue": queue_index(queue["name"])}
                self.history.add("status", **place, what=int(has_reason))
        finally:
            node.lock.release()

    def _open_cases(self) -> int:
        return sum(node.sidecar.subscription()["open_cases"] for node in self.nodes)

    def _is_settled(self) -> bool:
        queues = [queue for node in self.nodes for queue in node.sidecar.queues()]
        return (
            [queue["wait"] for queue in queues] == ["idle"] * QUEUES
            and not self._open_cases()
            and self._note_commits() == self.broker.end_offsets(self.rig.topic)
        )

    def _settle(self) -> None:
        with self._load_lock:
            self._loading = False
        calm = time.monotonic()
        while time.monotonic() < calm + SETTLE_S and not self.failed.wait(1):
            with contextlib.suppress(ToolError):
                if self._is_settled():
                    self.say(f"caught up {time.monotonic() - calm:.0f} s after the last fault")
                    return
        self.fail(f"it has not caught up:\n{self.rig.describe()}")

    def _add_what_the_broker_stored(self) -> None:
        messages: list[Any] = self.broker.read(self.rig.topic)
        copies: list[Any] = self.rig.poisoned()
        self.say(f"{len(messages)} messages, and {len(copies)} copies in the poison topic")
        breaker = {"limit": BREAKER_FAILURES, "until": BREAKER_OPEN_S * 1000}
        self.history.add_lines([event_line(0, "settings", count=RETRIES, **breaker)])
        self.history.add_lines(
            event_line(0, "produce", queue=queue_index(m.queue), offset=m.offset, key=int(m.key))
            for m in messages
        )
        self.history.add_lines(
            event_line(
                copy.stored_at_ms,
                "copy",
                queue=queue_index(copy.properties["origin_queue"]),
                offset=copy.properties["origin_offset"],
                what=copy.properties["poison_reason"],
            )
            for copy in copies
        )

    def judge(self) -> bool:
        """Stops the load, lets everything catch up, and has the history checked."""
        self._settle()
        self._add_what_the_broker_stored()
        path = self.folder / "history"
        self.history.sort_into(path)
        with path.open("a") as history:
            history.write(event_line(now_ms(), "end"))
        checker = [ROOT / "build" / "simulator", "--check", path]
        verdict = subprocess.run(checker, capture_output=True, text=True, check=False)
        self.say((verdict.stdout + verdict.stderr).strip())
        return verdict.returncode == 0 and not self.failed.is_set()
