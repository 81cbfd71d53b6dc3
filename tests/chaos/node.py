"""One pod of a trial: a sidecar behind a relay of its own, and an app that is kept running."""

import os
import subprocess
import sys
import threading
from pathlib import Path

from support import Rig

from .history import History
from .leases import LeaseWatch

QUEUES = 8
BUFFER_MIB = 8
BREAKER_FAILURES = 5
BREAKER_OPEN_S = 2
DEADLINE_S = 2
RETRIES = 1
SETTINGS = {
    "ack_deadline": f"{DEADLINE_S}s",
    "retries": RETRIES,
    "retry_delay": "100ms",
    "replay_every": "2s",
    "replay_limit": 100,
    "breaker_failures": BREAKER_FAILURES,
    "breaker_open_time": f"{BREAKER_OPEN_S}s",
    "rewrite_after": "10s",
}


def faketime_library() -> Path:
    return next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))


class Node:
    """The first two keep `order = queue`; the third changes its order. The second's clock steps."""

    def __init__(self, rig: Rig, history: History, number: int) -> None:
        self.number = number
        self.history = history
        self.lock = threading.Lock()  # held by the fault that is at work on it
        self.relay, sections = rig.relay()
        LeaseWatch(self.relay, history, number, QUEUES)
        sections["sidecar"] = {"buffer_memory": f"{BUFFER_MIB}MiB"}
        if rig.broker.kind == "kafka":
            sections["broker"]["librdkafka.session.timeout.ms"] = 10000
        self.sidecar = rig.sidecar(sections=sections, start=False, **SETTINGS)
        self.outage_file = self.sidecar.folder / "outage"  # while it exists, the app fails all
        self.changes_order = number == 3
        self.clock_file = self.sidecar.folder / "faketime" if number == 2 else None
        if self.clock_file:
            self.step_clock(0)
            self.sidecar.env |= {
                "LD_PRELOAD": str(faketime_library()),
                "FAKETIME_TIMESTAMP_FILE": str(self.clock_file),
                "FAKETIME_CACHE_DURATION": "1",
                "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            }
        self.app: subprocess.Popen[bytes] | None = None
        self._closing = False
        self._keeper = threading.Thread(target=self._keep_app)

    def start(self) -> None:
        self.sidecar.state_dir.mkdir(exist_ok=True)
        mount = ["mount", "-t", "tmpfs", "-o", "size=256k,mode=700", "tmpfs"]
        subprocess.run([*mount, self.sidecar.state_dir], check=True)
        self.sidecar.start()
        self._keeper.start()

    def step_clock(self, hours: int) -> None:
        assert self.clock_file
        partial = self.clock_file.with_suffix(".partial")
        partial.write_text(f"{hours:+}h\n")
        partial.replace(self.clock_file)

    def signal_app(self, number: int) -> None:
        if self.app is not None:
            self.app.send_signal(number)

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.sidecar.process.pid}/fd"))

    def _keep_app(self) -> None:
        order = "by_key" if self.changes_order else "by_queue"
        arguments = [
            self.sidecar.socket,
            self.history.path,
            self.outage_file,
            str(self.number),
            order,
        ]
        while not self._closing:
            self.history.add("breaker", sidecar=self.number)  # the sidecar may be a new one
            self.app = subprocess.Popen([sys.executable, "-m", "chaos.app", *arguments])
            self.app.wait()
            self.history.add("hang_up", app=self.app.pid)

    def close(self) -> None:
        self._closing = True
        while self._keeper.is_alive():
            if self.app is not None:
                self.app.kill()
            self._keeper.join(0.1)
        self.relay.heal()
        try:
            self.sidecar.close()
        finally:
            subprocess.run(["umount", "--quiet", self.sidecar.state_dir], check=False)
