"""Delay and cost under live traffic, at rest, and behind a stalled app."""

import statistics
import time
from itertools import pairwise

from support import wait_for

from .consumer import cpu_s
from .report import Figure, scenario

RATE = 5200


def seconds_of(lab, seconds):
    return max(seconds * min(lab.scale, 1), 2)


def live_run(lab, start):
    """Returns the Drain of the consumer that start(topic, count) gives, and its waits in ms."""
    seconds = seconds_of(lab, 25)
    with lab.scope():
        topic = lab.fill(lab.topic(4), 4)
        consumer = start(topic, 4 + int(RATE * seconds))
        consumer.wait("first")
        lab.pace(topic, RATE, seconds)
        drain = consumer.drain()
    waits = [each.wait_s * 1000 for each in consumer.handled()[consumer.count // 5 :]]
    return drain, statistics.quantiles(waits, n=100)


@scenario
def live(lab):
    """5,200 messages a second on 4 queues, against Java's ordered consumer."""

    def start_ours(topic, count):
        return lab.app(lab.sidecar(lab.rig(topic)), 4, 4, count, traced=True)

    # The broker's path for single sends has not run yet, so the first pass only warms it up.
    lab.pace(lab.topic(4), RATE, seconds_of(lab, 10)).wait()
    peer, peer_waits = live_run(lab, lambda topic, count: lab.peer(topic, None, count, True))
    ours, waits = live_run(lab, start_ours)
    name = "steady load: rate reached"
    yield Figure(name, "/s", ours.rate, peer.rate, at_least=0.95 * RATE, absolute=True)
    yield Figure("  send to handler, p50", "ms", waits[49], peer_waits[49])
    yield Figure("  send to handler, p99", "ms", waits[98], peer_waits[98], at_most=1)
    yield Figure("  processor time per message", "us", ours.cpu_us, peer.cpu_us, at_most=0.5)
    yield Figure("  peak memory", "MiB", ours.peak_mib, peer.peak_mib, at_most=20, absolute=True)


@scenario
def incident(lab):
    """The same by key, with one message in 1,001 hanging for ever."""
    topic = lab.topic(4)
    sidecar = lab.sidecar(lab.rig(topic), order="key")
    app = lab.app(sidecar, 64, topic.keys, traced=True)
    sidecar.wait_owning(4)
    lab.pace(topic, RATE, seconds_of(lab, 15), bad_every=1001).wait()
    wait_for(lambda: sidecar.count("timed_out") >= topic.count // 1001, "the last deadline")
    app.stop()
    healthy = [each.wait_s for each in app.handled() if each.fate == "a"]
    assert len(healthy) == topic.count - topic.count // 1001, "healthy messages are missing"
    name = "hanging handlers: longest wait of a healthy message"
    # The producer's first sends are slow by themselves, as its classes load.
    yield Figure(name, "ms", max(healthy[100:]) * 1000, at_most=500)


@scenario
def deadline(lab):
    """How long after a missed deadline of 500 ms the next message is delivered."""
    topic = lab.fill(lab.topic(1), 21, bad_every=2)
    app = lab.app(lab.sidecar(lab.rig(topic), ack_deadline="500ms"), 1, 1, 21, traced=True)
    app.drain()
    gaps = [b.handled_s - a.handled_s for a, b in pairwise(app.handled()) if a.fate == "h"]
    name = "missed deadline to next delivery, worst of 10"
    yield Figure(name, "ms", max(gaps) * 1000 - 500, at_most=250)


@scenario
def idle(lab):
    """64 queues with nothing to read."""
    sidecar = lab.sidecar(lab.rig(lab.topic(64)))
    lab.app(sidecar, 64, 64)
    sidecar.wait_owning(64)
    time.sleep(2)
    seconds, before = seconds_of(lab, 20), cpu_s(sidecar.process.pid)
    time.sleep(seconds)
    share = (cpu_s(sidecar.process.pid) - before) / seconds
    yield Figure("idle on 64 queues, share of a core", "%", share * 100, at_most=0.5)


@scenario
def stalled(lab):
    """Memory when a backlog waits behind hung handlers."""
    for order in ("queue", "key"):
        with lab.scope():
            sidecar = lab.sidecar(lab.rig(lab.backlog(64)), order=order, ack_deadline="10m")
            app = sidecar.app(concurrency=4096)
            wait_for(app.readable, "a delivery")
            time.sleep(3)
            name = f"stalled app on 64 queues, order = {order}: peak memory"
            yield Figure(name, "MiB", sidecar.memory_mib("VmHWM"), at_most=32 + 16)
