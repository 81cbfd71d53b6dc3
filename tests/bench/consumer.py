"""Follows one run of app.c or of a Java peer, which report in the same way."""

import subprocess
import threading
import time
from dataclasses import dataclass
from typing import NamedTuple

from support import wait_for
from support.sidecar import memory_mib

RUN_TIMEOUT_S = 150


def cpu_s(pid):
    """The processor time that a process has used, from its POSIX CPU clock."""
    return time.clock_gettime((~pid << 3) | 2)


class Moment(NamedTuple):
    unix_s: float
    out_of_turn: int
    cpu_s: float | None  # of the measured process, if it still ran
    peak_mib: float | None


class Handled(NamedTuple):
    sequence: int
    order: int
    fate: str
    sent_s: float
    handled_s: float

    @property
    def wait_s(self):
        return self.handled_s - self.sent_s


@dataclass
class Drain:
    """Rate and processor time are for the messages after the first fifth."""

    rate: float
    cpu_us: float  # per message
    peak_mib: float


class Consumer:
    """Processor time and memory are those of `measured`: the sidecar, or by default itself."""

    def __init__(self, argv, count, trace=None, env=None, measured=None):
        self.count = count
        self.trace = trace
        self.began_s = time.time()
        self.process = subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True)
        self.pid = measured or self.process.pid
        self._moments = {}
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            event, *numbers = line.split() or [""]
            if event in ("first", "warm", "done", "exit"):
                try:
                    usage = cpu_s(self.pid), memory_mib(self.pid, "VmHWM")
                except OSError:
                    usage = None, None
                self._moments[event] = Moment(int(numbers[0]) / 1e6, int(numbers[1]), *usage)

    def wait(self, event):
        """The Moment of "first", "warm" or "done"."""
        wait_for(
            lambda: event in self._moments or not self._reader.is_alive(), event, RUN_TIMEOUT_S
        )
        assert event in self._moments, f"the consumer ended before {event!r}"
        return self._moments[event]

    def drain(self):
        """Waits for all `count` messages, and stops."""
        warm, done = self.wait("warm"), self.wait("done")
        self.stop()
        measured = self.count - self.count // 5
        rate = measured / (done.unix_s - warm.unix_s)
        return Drain(rate, (done.cpu_s - warm.cpu_s) / measured * 1e6, done.peak_mib)

    def stop(self):
        """Ends it cleanly. A figure counts only if every message came in its turn."""
        self.process.terminate()
        self.process.wait(RUN_TIMEOUT_S)
        out_of_turn = self.wait("exit").out_of_turn
        assert out_of_turn == 0, f"{out_of_turn} messages came out of turn or twice"

    def kill(self):
        self.process.kill()
        self.process.wait()
        self._reader.join()

    def handled(self):
        """Its trace, once it has stopped."""
        rows = (line.split() for line in self.trace.read_text().splitlines())
        return [
            Handled(int(sequence), int(order), fate, int(sent) / 1e6, int(handled) / 1e6)
            for sequence, order, fate, sent, handled in rows
        ]
