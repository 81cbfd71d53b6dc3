"""How fast a backlog of 256-byte messages drains."""

import contextlib
import os
import sqlite3
import sys
import time

from support import ROOT, wait_for

from .consumer import RUN_TIMEOUT_S
from .lab import BACKLOG
from .report import Figure, scenario

SLOW_HANDLER_US = 10_000


def java_drain(lab, queues, batch=1):
    topic = lab.backlog(queues)
    return lab.once(
        (queues, batch), lambda: lab.typical(lambda: lab.peer_drain(topic, batch=batch))
    )


def compare(name, ours, peer, target):
    yield Figure(name, "/s", ours.rate, peer.rate, at_least=target)
    yield Figure("  processor time per message", "us", ours.cpu_us, peer.cpu_us)
    yield Figure("  peak memory", "MiB", ours.peak_mib, peer.peak_mib, at_most=48, absolute=True)


@scenario
def queue4(lab):
    """4 queues, one message at a time, against Java's ordered consumer."""
    topic, peer = lab.backlog(4), java_drain(lab, 4)
    yield from compare("4 queues, one at a time", lab.typical(lambda: lab.drain(topic)), peer, 0.8)
    asleep = lab.drain(topic, topic.count // 2, poll_us=0)
    yield Figure("  with an app that sleeps rather than polls", "/s", asleep.rate, peer.rate)


@scenario
def one_core(lab):
    """The sidecar and a sleeping app on one core between them, and Java on one."""
    topic, cores = lab.backlog(4), os.sched_getaffinity(0)
    count = topic.count // 2
    os.sched_setaffinity(0, {min(cores)})  # what is started from here on inherits it
    try:
        ours, peer = lab.drain(topic, count, poll_us=0), lab.peer_drain(topic, count)
    finally:
        os.sched_setaffinity(0, cores)
    yield Figure("4 queues, one at a time, on one core", "/s", ours.rate, peer.rate)


@scenario
def queue64(lab):
    """The same on 64 queues."""
    ours = lab.typical(lambda: lab.drain(lab.backlog(64)))
    yield from compare("64 queues, one at a time", ours, java_drain(lab, 64), 2)


@scenario
def batch(lab):
    """4 queues in batches of 32, on both sides."""
    ours = lab.typical(lambda: lab.drain(lab.backlog(4), batch=32))
    yield from compare("4 queues, batch = 32", ours, java_drain(lab, 4, batch=32), 3)


@scenario
def key(lab):
    """4 queues by a key in the JSON body, against Java's ordered consumer."""
    ours = lab.typical(lambda: lab.drain(lab.backlog(4), order="key"))
    yield from compare("4 queues, order = key", ours, java_drain(lab, 4), 2.5)


@scenario
def kafka(lab):
    """4 partitions by key, against Confluent's Parallel Consumer."""
    topic = lab.fill(lab.topic(4, lab.start_broker("kafka", lab.stack)), lab.scaled(BACKLOG // 2))
    peer = lab.typical(lambda: lab.peer_drain(topic))
    yield from compare(
        "Kafka, order = key", lab.typical(lambda: lab.drain(topic, order="key")), peer, 4
    )


@scenario
def slow(lab):
    """A 10 ms handler with 256 slots on 4 queues."""
    topic = lab.backlog(4)
    ours = lab.drain(topic, lab.scaled(150_000), delay_us=SLOW_HANDLER_US, order="key")
    peer = lab.peer_drain(topic, lab.scaled(1500), delay_us=SLOW_HANDLER_US)
    name = "10 ms handler, 256 slots, order = key"
    yield Figure(name, "/s", ours.rate, peer.rate, at_least=0.95 * 25_600, absolute=True)


@scenario
def switch(lab):
    """Changing `order` under load, with a 10 ms handler and 64 slots."""
    topic = lab.backlog(4)
    for order, lanes in (("key", topic.keys), ("none", 0)):
        sidecar = lab.sidecar(lab.rig(topic))
        app = lab.app(sidecar, 64, lanes, delay_us=SLOW_HANDLER_US, traced=True)
        app.wait("first")
        times = []
        for setting in (order, "queue", None):
            time.sleep(2)
            times.append(time.time())
            if setting:
                sidecar.reconfigure(order=setting)
        app.stop()
        sidecar.stop()
        handled = app.handled()
        before, after, back = ([h for h in handled if t - 1 <= h.handled_s < t] for t in times)
        assert len({each.sequence for each in handled}) == len(handled), "a message came twice"
        for queue in range(topic.queues):
            sequences = [each.sequence for each in back if each.sequence % topic.queues == queue]
            assert sequences and sequences == sorted(sequences), "queue order did not come back"
        name = f"speed-up 1 to 2 s after switching to order = {order}"
        yield Figure(name, "x", len(after) / len(before), at_least=3.2)


@scenario
def total_order(lab):
    """One order over all messages: on one queue, and by the two-phase example."""
    topic = lab.fill(lab.topic(1), lab.scaled(BACKLOG // 4))
    yield Figure("one queue, batch = 32", "/s", lab.drain(topic, batch=32).rate, at_least=16_000)

    topic = lab.fill(lab.topic(4), lab.scaled(BACKLOG // 10))
    sidecar = lab.sidecar(lab.rig(topic), batch=256)
    library, path = ROOT / "proto" / "python", sidecar.folder / "ledger.db"
    env = os.environ | {"PYTHONPATH": str(library), "MQ_SIDECAR_SOCKET": str(sidecar.socket)}
    lab.spawn([sys.executable, library / "examples" / "global_order.py", path], env=env)

    def applied():
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as database:
            return database.execute("SELECT applied FROM account").fetchone()[0]

    wait_for(lambda: sidecar.count("delivered"), "the example to start")
    began = time.monotonic()
    wait_for(lambda: applied() == topic.count, "the example to finish", RUN_TIMEOUT_S)
    rate = topic.count / (time.monotonic() - began)
    yield Figure("two phases on SQLite, in Python", "/s", rate, at_least=16_000)
