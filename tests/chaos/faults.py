"""The faults, and the storm that deals them out. Each undoes itself before it returns."""

import contextlib
import random
import resource
import signal
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from support import ToolError, wait_for

from .history import event_line, now_ms
from .leases import LEASE_MS
from .node import Node
from .trial import Trial

# How long after a fault's end a hand-over may still be unclean.
AFTERMATH_S = 45


@dataclass(frozen=True)
class Blow:
    trial: Trial
    node: Node
    dice: random.Random

    def last(self) -> None:
        """Waits for a while: shorter than a deadline, longer than a lease, or longer than both."""
        time.sleep(self.dice.choice([0.3, 1.5, 3, 7, 12]))


def restart_sidecar(blow: Blow) -> None:
    blow.node.sidecar.stop()
    time.sleep(blow.dice.choice([0, 2]))
    blow.node.sidecar.start()


def drain_app(blow: Blow) -> None:
    blow.node.signal_app(signal.SIGTERM)


def reload(blow: Blow) -> None:
    order = blow.dice.choice(["queue", "key"]) if blow.node.changes_order else "queue"
    if blow.node.changes_order:
        blow.node.history.add("reorder", sidecar=blow.node.number)
    blow.node.sidecar.reconfigure(order=order, batch=blow.dice.choice([1, 1, 8]))


def step_wall_clock(blow: Blow) -> None:
    blow.node.step_clock(blow.dice.choice([-3, -1, 1, 3]))
    blow.last()
    blow.node.step_clock(0)


@contextlib.contextmanager
def full_disk(node: Node) -> Iterator[None]:
    filler = node.sidecar.state_dir / "filler"
    with filler.open("wb", buffering=0) as file, contextlib.suppress(OSError):
        while file.write(bytes(4096)):
            pass
    yield
    filler.unlink()


def fill_state_dir(blow: Blow) -> None:
    with full_disk(blow.node):
        blow.last()
        restart_sidecar(blow)


def kill_sidecar(blow: Blow) -> None:
    blow.node.sidecar.kill()
    blow.last()
    blow.node.sidecar.start()


def lose_disk(blow: Blow) -> None:
    blow.node.sidecar.kill()
    for file in blow.node.sidecar.state_dir.iterdir():
        file.unlink()
    blow.last()
    blow.node.sidecar.start()


def freeze_sidecar(blow: Blow) -> None:
    blow.node.sidecar.freeze()
    blow.last()
    blow.node.sidecar.thaw()


def kill_app(blow: Blow) -> None:
    blow.node.signal_app(signal.SIGKILL)


def freeze_app(blow: Blow) -> None:
    blow.node.signal_app(signal.SIGSTOP)
    blow.last()
    blow.node.signal_app(signal.SIGCONT)


def fail_everything(blow: Blow) -> None:
    blow.node.outage_file.touch()
    time.sleep(blow.dice.choice([3, 7, 12]))
    blow.node.outage_file.unlink()


def cut_connections(blow: Blow) -> None:
    blow.node.relay.cut()


def refuse_connections(blow: Blow) -> None:
    blow.node.relay.refuse()
    blow.last()
    blow.node.relay.heal()


def delay_connections(blow: Blow) -> None:
    blow.node.relay.delay_s = blow.dice.choice([0.05, 0.4, 2])
    blow.last()
    blow.node.relay.heal()


def black_hole(blow: Blow) -> None:
    blow.node.relay.black_hole()
    blow.last()
    blow.node.relay.heal()


def strand(blow: Blow) -> None:
    """Leaves it with messages in its buffer and a willing app, just after its leases have ended."""
    blow.node.signal_app(signal.SIGSTOP)
    time.sleep(1)
    blow.node.relay.black_hole()
    time.sleep(LEASE_MS / 1000 + 1)
    blow.node.signal_app(signal.SIGCONT)
    time.sleep(2)
    blow.node.relay.heal()


def exhaust_descriptors(blow: Blow) -> None:
    """Leaves it unable to open any, and then makes it need some."""
    pid = blow.node.sidecar.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (8, limits[1]))
    blow.dice.choice([cut_connections, kill_app])(blow)
    blow.last()
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)


def fail_poison_writes(blow: Blow) -> None:
    topic = blow.dice.choice([blow.trial.rig.poison_topic, blow.trial.rig.state_topic])

    def set_writable(writable: bool) -> bool:
        with contextlib.suppress(ToolError):
            blow.trial.broker.set_writable(topic, writable)
            return True
        return False

    wait_for(lambda: set_writable(False), "the topic to be made read-only", 120)
    blow.last()
    wait_for(lambda: set_writable(True), "the topic to be made writable", 120)


def kill_broker(blow: Blow) -> None:
    blow.trial.cluster.broker.kill()
    blow.trial.cluster.start_broker()


def freeze_broker(blow: Blow) -> None:
    blow.trial.cluster.broker.freeze()
    blow.last()
    blow.trial.cluster.broker.thaw()


def kill_name_server(blow: Blow) -> None:
    blow.trial.cluster.name_server.kill()
    blow.trial.cluster.start_name_server()


def freeze_name_server(blow: Blow) -> None:
    blow.trial.cluster.name_server.freeze()
    blow.last()
    blow.trial.cluster.name_server.thaw()


@dataclass(frozen=True)
class Fault:
    strike: Callable[[Blow], None]
    weight: int
    is_clean: bool = False  # it is no excuse for a repeat
    ends_sidecar: bool = False
    on_cluster: bool = False
    only_on: str | None = None


CHURN = [
    Fault(restart_sidecar, 4, is_clean=True, ends_sidecar=True),
    Fault(drain_app, 3, is_clean=True),
    Fault(reload, 3, is_clean=True),
    Fault(kill_sidecar, 3, ends_sidecar=True),
    Fault(lose_disk, 2, ends_sidecar=True),
    Fault(kill_app, 3),
    Fault(freeze_app, 2),
    Fault(cut_connections, 3),
]
CHAOS = [
    *CHURN,
    Fault(step_wall_clock, 2, is_clean=True, only_on="rocketmq"),
    # libfaketime fakes the time that librdkafka reads but not the cnd_timedwait() that it passes it
    # to. So its threads oversleep by the whole step, and leases can lapse.
    Fault(step_wall_clock, 2, only_on="kafka"),
    Fault(fill_state_dir, 1, is_clean=True, ends_sidecar=True),
    Fault(fail_everything, 2, is_clean=True),
    Fault(freeze_sidecar, 3),
    Fault(strand, 2),
    Fault(refuse_connections, 2),
    Fault(delay_connections, 2),
    Fault(black_hole, 3),
    Fault(exhaust_descriptors, 2),
    Fault(fail_poison_writes, 2, on_cluster=True),
    Fault(kill_broker, 1, on_cluster=True),
    Fault(freeze_broker, 1, on_cluster=True),
    Fault(kill_name_server, 1, on_cluster=True, only_on="rocketmq"),
    Fault(freeze_name_server, 1, on_cluster=True, only_on="rocketmq"),
]


class Storm:
    """Faults overlap, but each node, and the cluster, has one at a time."""

    def __init__(
        self, trial: Trial, dice: random.Random, gap_s: float, survivor: Node | None = None
    ) -> None:
        self.trial = trial
        self.dice = dice
        self.gap_s = gap_s
        self.survivor = survivor
        self.tally: Counter[str] = Counter()
        self._cluster_lock = threading.Lock()

    def blow(self, faults: Sequence[Fault], count: int) -> None:
        """Deals from shuffled decks, so that every kind comes up. Returns once all are undone."""
        usable = [fault for fault in faults if fault.only_on in (None, self.trial.kind)]
        deck: list[Fault] = []
        threads = []
        while usable and len(threads) < count and not self.trial.failed.wait(self.gap_s):
            if not deck:
                deck = [fault for fault in usable for _ in range(fault.weight)]
                self.dice.shuffle(deck)
            fault = deck.pop()
            blow = Blow(self.trial, self._target(fault), random.Random(self.dice.random()))
            threads.append(threading.Thread(target=self._strike, args=[fault, blow]))
            threads[-1].start()
        for thread in threads:
            thread.join()

    def _target(self, fault: Fault) -> Node:
        nodes = self.trial.nodes
        if fault.strike is step_wall_clock:
            nodes = [node for node in nodes if node.clock_file]
        if fault.ends_sidecar:
            nodes = [node for node in nodes if node is not self.survivor]
        return self.dice.choice([node for node in nodes if not node.lock.locked()] or nodes)

    def _strike(self, fault: Fault, blow: Blow) -> None:
        name = fault.strike.__name__
        with self._cluster_lock if fault.on_cluster else blow.node.lock:
            if self.trial.failed.is_set():
                return
            self.trial.say(name if fault.on_cluster else f"{name} {blow.node.number}")
            self.tally[name] += 1
            began_ms = now_ms()
            try:
                fault.strike(blow)
            except Exception:
                self.trial.fail(traceback.format_exc())
            if not fault.is_clean:
                until = now_ms() + AFTERMATH_S * 1000
                self.trial.history.add_lines([event_line(began_ms, "fault", until=until)])
