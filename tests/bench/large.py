"""Ten times the usual size: memory keeps to its bound, and nothing starves."""

from collections import defaultdict
from itertools import pairwise

from support import wait_equal

from .consumer import RUN_TIMEOUT_S
from .report import Figure, scenario

BOUND_MIB = 32 + 16  # the default buffer_memory, and what the process may use besides


def peak_memory(sidecar):
    return Figure("  peak memory", "MiB", sidecar.memory_mib("VmHWM"), at_most=BOUND_MIB)


def work_through(sidecar, topic, apps):
    """What each of the traced apps handled, once every event has been handled just once."""
    wait_equal(lambda: sidecar.count("acked"), topic.count, RUN_TIMEOUT_S)
    for app in apps:
        app.stop()
    traces = [app.handled() for app in apps]
    sequences = sorted(each.sequence for trace in traces for each in trace)
    assert sequences == list(range(1, topic.count + 1)), "events were lost or repeated"
    return traces


def flow(name, topic, traces):
    """The rate, and the longest that a queue with a backlog went unserved, as a share of the run.

    Queues that were drained one after another would give nearly 100%.
    """
    times = defaultdict(list)
    for trace in traces:
        for each in trace:
            times[each.sequence % topic.queues].append(each.handled_s)
    began, ended = min(map(min, times.values())), max(map(max, times.values()))
    gap = max(b - a for own in times.values() for a, b in pairwise([began, *sorted(own)]))
    yield Figure(name, "/s", topic.count / (ended - began))
    yield Figure("  a queue's longest wait", "s", gap)
    yield Figure("  as a share of the run", "%", 100 * gap / (ended - began), at_most=50)


@scenario
def many_queues(lab):
    """1,000 queues that compete for 64 slots."""
    topic = lab.fill(lab.topic(1000), lab.scaled(400_000))
    sidecar = lab.sidecar(lab.rig(topic))
    app = lab.app(sidecar, 64, topic.queues, delay_us=1000, traced=True)
    name = "1,000 queues, 64 slots, 1 ms handler"
    yield from flow(name, topic, work_through(sidecar, topic, [app]))
    yield peak_memory(sidecar)


@scenario
def many_keys(lab):
    """A million keys under order = key."""
    count = lab.scaled(1_000_000)
    topic = lab.fill(lab.topic(64), count, keys=count)
    sidecar = lab.sidecar(lab.rig(topic), order="key")
    traces = work_through(sidecar, topic, [lab.app(sidecar, 256, 0, delay_us=1000, traced=True)])
    assert len({each.order for each in traces[0]}) == count
    yield from flow(f"{count:,} keys on 64 queues, 1 ms handler", topic, traces)
    yield peak_memory(sidecar)


@scenario
def many_apps(lab):
    """200 apps of one slot each, by key."""
    topic = lab.fill(lab.topic(64), lab.scaled(200_000))
    sidecar = lab.sidecar(lab.rig(topic), order="key")
    sidecar.run("pause")
    apps = [lab.app(sidecar, 1, 0, delay_us=5000, traced=True) for _ in range(200)]
    wait_equal(lambda: len(sidecar.subscription()["apps"]), len(apps))
    sidecar.run("resume")
    traces = work_through(sidecar, topic, apps)
    yield from flow("200 apps on 64 queues, 5 ms handlers", topic, traces)
    share = min(map(len, traces)) * len(apps) / topic.count
    yield Figure("  the least busy app, against the mean", "%", 100 * share, at_least=50)
    yield peak_memory(sidecar)


@scenario
def many_large(lab):
    """4 MiB bodies on 64 queues, of which the buffer can hold at most eight, and a slow app."""
    topic = lab.fill(lab.topic(64), lab.scaled(64 * 6), size=(4 << 20) - 1024)
    for slots, delay_ms in ((1, 20), (64, 200)):
        with lab.scope():
            sidecar = lab.sidecar(lab.rig(topic))
            app = lab.app(sidecar, slots, 64, delay_us=delay_ms * 1000, traced=True)
            name = f"4 MiB bodies on 64 queues, {delay_ms} ms handler, slots: {slots}"
            yield from flow(name, topic, work_through(sidecar, topic, [app]))
            yield peak_memory(sidecar)
