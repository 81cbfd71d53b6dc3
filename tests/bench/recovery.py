"""Pauses when members come, go and die, and the cost of open and closed cases."""

import time

from support import unique_name, wait_equal, wait_for

from .consumer import RUN_TIMEOUT_S
from .lab import BACKLOG, POLL_US, median_drain
from .report import Figure, scenario

RATE = 1000
SETTLE_S = 4


class Sidecars:
    """Members of one group, each a sidecar with the bare app."""

    def __init__(self, lab, topic):
        self.lab = lab
        self.rig = lab.rig(topic)
        self.sidecars = {}

    def join(self, killed=None):
        sidecar = self.sidecars[killed].start() if killed else self.lab.sidecar(self.rig)
        app = self.lab.app(sidecar, 4, 4, traced=True)
        self.sidecars[app] = sidecar
        return app

    def leave(self, app):
        self.sidecars[app].stop()
        app.stop()

    def kill(self, app):
        self.sidecars[app].kill()


class Peers:
    """The same for Java's ordered consumer."""

    def __init__(self, lab, topic):
        self.lab = lab
        self.topic = topic
        self.group = unique_name("peer")

    def join(self, killed=None):
        return self.lab.peer(self.topic, self.group, traced=True)

    def leave(self, peer):
        peer.process.terminate()
        peer.process.wait()

    def kill(self, peer):
        peer.kill()


def under_load(lab, kind):
    """A group with one member at work on live traffic."""
    topic = lab.topic(4)
    group = kind(lab, topic)
    first = group.join()
    lab.pace(topic, RATE, RUN_TIMEOUT_S)
    first.wait("first")
    time.sleep(SETTLE_S)
    return group, first


def handover_pauses(lab, kind):
    """The longest wait of any message after a join and after a leave, and the repeats."""
    with lab.scope():
        group, first = under_load(lab, kind)
        joined_s = time.time()
        second = group.join()
        second.wait("first")
        time.sleep(SETTLE_S)
        left_s = time.time()
        group.leave(second)
        time.sleep(SETTLE_S)
        group.leave(first)
    handled = first.handled() + second.handled()
    queues = {each.sequence % 4 for each in handled if each.sent_s > left_s + SETTLE_S / 2}
    assert len(queues) == 4, f"a queue stayed paused for over {SETTLE_S} s"
    join = max(each.wait_s for each in handled if joined_s <= each.sent_s < left_s)
    leave = max(each.wait_s for each in handled if left_s <= each.sent_s)
    return join * 1000, leave * 1000, len(handled) - len({each.sequence for each in handled})


@scenario
def handover(lab):
    """A second member joins and leaves, at 1,000 messages a second."""
    join, leave, repeats = handover_pauses(lab, Sidecars)
    peer_join, peer_leave, peer_repeats = handover_pauses(lab, Peers)
    yield Figure("pause when a member joins", "ms", join, peer_join, at_most=250, absolute=True)
    yield Figure("pause when a member leaves", "ms", leave, peer_leave, at_most=250, absolute=True)
    yield Figure("  messages repeated", "", repeats, peer_repeats, at_most=0, absolute=True)


def pause_after_kill(lab, kind, same_disk):
    """Seconds from the kill until every queue has moved again."""
    with lab.scope():
        group, first = under_load(lab, kind)
        group.kill(first)
        killed_s = time.time()
        second = group.join(first if same_disk else None)
        second.wait("first")
        time.sleep(2)
        group.leave(second)
    resumed = {each.sequence % 4: each.handled_s for each in reversed(second.handled())}
    assert len(resumed) == 4, "not every queue has moved"
    return max(resumed.values()) - killed_s


@scenario
def crash(lab):
    """kill -9, then a restart or an heir. Java's locks take up to a minute to expire."""
    peer = pause_after_kill(lab, Peers, same_disk=True)
    restart, heir = (pause_after_kill(lab, Sidecars, same_disk) for same_disk in (True, False))
    yield Figure("pause after kill -9 and a restart", "s", restart, peer, at_most=5, absolute=True)
    yield Figure("pause after kill -9, for an heir", "s", heir, peer, at_most=10, absolute=True)


def run_from(lab, rig, offsets, count, **settings):
    """A new owner with an empty disk reads from offsets: its Drain, and its time to deliver."""
    sidecar = lab.sidecar(rig, start=False, **settings)
    for queue, offset in enumerate(offsets):
        rig.broker.commit(rig.group, rig.topic, queue, offset)
    began_s = time.time()
    app = lab.app(sidecar.start(), 4, 4, count, poll_us=POLL_US)
    drain = app.drain()
    sidecar.stop()
    return drain, app.wait("first").unix_s - began_s


@scenario
def held(lab):
    """100,000 held messages, beside a group that has none."""
    count, healthy = lab.scaled(100_000), lab.scaled(BACKLOG // 2)
    topic = lab.fill(lab.topic(4), count + 100, bad_every=1, bad_keys=100, fate="r")
    settings = {"max_held": 2 * count, "replay_every": "never"}
    burdened, free = lab.rig(topic), lab.rig(topic)
    sidecar = lab.sidecar(burdened, **settings)
    lab.app(sidecar, 4, 4)
    offsets = topic.broker.end_offsets(topic.name)
    wait_equal(burdened.committed, offsets, RUN_TIMEOUT_S)
    assert sidecar.subscription()["held"] == count
    sidecar.stop()

    lab.fill(topic, healthy)
    runs = [
        [run_from(lab, rig, offsets, healthy, **settings) for rig in (burdened, free)]
        for _ in range(3 * lab.repeats)  # the difference is smaller than that between two runs
    ]
    with_held, without = (median_drain([run[side][0] for run in runs]) for side in (0, 1))
    name = f"healthy traffic with {count:,} held, against none"
    yield Figure(name, "/s", with_held.rate, without.rate, at_least=0.9)
    yield Figure("  a new owner delivers after", "s", max(run[0][1] for run in runs), at_most=3)
    yield Figure("  peak memory", "MiB", with_held.peak_mib, at_most=48)


@scenario
def closed(lab):
    """A new owner's start after a million cases were opened and closed."""
    count = lab.scaled(1_000_000)
    topic = lab.fill(lab.topic(4), count, bad_every=1, fate="r")
    used, fresh = lab.rig(topic), lab.rig(topic)
    sidecar = lab.sidecar(used, order="key", replay_every="1s", replay_concurrency=256)
    app = lab.app(sidecar, 512, 0)
    wait_for(lambda: sidecar.count("replayed") >= count, "every replay", RUN_TIMEOUT_S)
    rate = count / (time.time() - app.began_s)
    wait_equal(sidecar.case_states, [])
    sidecar.stop()
    yield Figure(f"{count:,} messages poisoned, replayed and closed", "/s", rate)

    offsets = topic.broker.end_offsets(topic.name)
    lab.fill(topic, 1000)
    after, before = (run_from(lab, rig, offsets, 1000)[1] * 1000 for rig in (used, fresh))
    name = "  start to first delivery, against a new group's"
    yield Figure(name, "ms", after, before, at_most=before + 250, absolute=True)
