"""No second handler of a key starts while the first runs, in any library, `exec` or `forward`.

Each test blocks one handler on every queue, with a second message of the same key behind it, and
then causes a fault. The blocked handlers ignore cancellation. All runners take part at once, since
the tests mostly wait; a failure names the runners that it concerns.
"""

import contextlib
import json
import signal

import pytest

from support import Message, stays, wait_equal, wait_for

from .runners import RUNNERS, Runners
from .unix_relay import UnixRelay

SETTINGS = {
    "key": "message",
    "ack_deadline": "1s",
    "retry_delay": "100ms",
    "replay_every": "1s",
    "replay_limit": 1000,
    "breaker_open_time": "1s",
}
OBSERVATION_S = 3.5  # longer than a deadline, a replay interval and a breaker period together
# An `exclusive` handler is cancelled before the fault, and an `extending` one is live at it.
MIXED_VERBS = ["exclusive", "extending"] * 2


class Scenario:
    """One queue for each verb. The key on queue N is key-N, and its handlers wait for gate N."""

    def __init__(self, rig, runners, verbs):
        self.rig = rig
        self.runners = runners
        self._verbs = verbs
        self._follower_ids = set()
        if rig.broker:
            rig.create_topic(queues=len(verbs))

    def create_sidecar(self, sections=None, **settings):
        """Returns a sidecar that is not started, with one subscription for each runner."""
        sections = dict(sections or {})
        if not self.rig.broker:
            sections["broker"] = {"queues": len(self._verbs)}
        for runner in RUNNERS:
            names = {"topic": self.rig.topic, "group": f"{self.rig.group}_{runner}"}
            sections[f"subscription {runner}"] = SETTINGS | names | settings
        sidecar = self.rig.sidecar(sections=sections, init=False, start=False)
        del sidecar.sections["subscription orders"]
        sidecar.write_config()
        if self.rig.broker and len(self.rig.sidecars) == 1:
            sidecar.run("init")
        return sidecar

    def send_to_queues(self, bodies, key_prefix):
        """Sends bodies[N] to queue N. Returns the set of ids."""
        lines = [{"body": b, "key": f"{key_prefix}-{n}", "queue": n} for n, b in enumerate(bodies)]
        if self.rig.broker:
            sent = self.rig.send_all([Message(**line) for line in lines])
            return {each.id or f"{self.rig.topic}-{each.queue}@{each.offset}" for each in sent}
        text = "".join(json.dumps(line) + "\n" for line in lines)
        arguments = ["send", "-s", RUNNERS[0], "--file", "-", "--json"]
        output = self.rig.sidecars[0].run(*arguments, input=text).stdout
        return {json.loads(line)["id"] for line in output.splitlines()}

    def block_handlers(self, sidecar, socket_path=None):
        """Starts the sidecar and its apps. Returns once each runner has a timed-out handler."""
        sidecar.start()
        self.runners.start_apps(socket_path or sidecar.socket)
        for runner in RUNNERS:
            sidecar.wait_owning(len(self._verbs), runner)
        bodies = [f"{verb} {gate}" for gate, verb in enumerate(self._verbs)]
        blocked_ids = self.send_to_queues(bodies, "key")
        self._follower_ids = self.send_to_queues(bodies, "key")
        self.wait_started(blocked_ids)
        wait_for(lambda: all(sidecar.count("timed_out", r) for r in RUNNERS), "the deadlines")

    def wait_started(self, ids):
        def find_missing():
            started = self.runners.collect_ids("start")
            return {runner: ids - started[runner] for runner in RUNNERS if ids - started[runner]}

        wait_equal(find_missing, {})

    def wait_other_keys_delivered(self):
        """Shows that the sidecars have resumed delivery on every queue."""
        self.wait_started(self.send_to_queues(["ack"] * len(self._verbs), "other"))

    def find_violations(self, forbidden_ids):
        overlaps, started = (self.runners.collect_ids(event) for event in ("overlap", "start"))
        violations = {r: overlaps[r] | (started[r] & forbidden_ids) for r in RUNNERS}
        return {runner: ids for runner, ids in violations.items() if ids}

    def check_keys_wait_for_their_handlers(self):
        stays(lambda: self.find_violations(self._follower_ids), {}, OBSERVATION_S)
        self.runners.open_gates(range(len(self._verbs)))
        self.wait_started(self._follower_ids)

        def find_runners_with_cases():
            return {r for s in self.rig.sidecars for r in RUNNERS if s.subscription(r)["cases"]}

        wait_equal(find_runners_with_cases, set())
        assert self.find_violations(set()) == {}


@pytest.fixture
def create_scenario(make_rig, installs, launch, tmp_path):
    with contextlib.closing(Runners(tmp_path, installs, launch)) as runners:
        yield lambda broker, verbs: Scenario(make_rig(broker), runners, verbs)


@pytest.mark.parametrize("order", ["queue", "key"])
def test_a_key_stays_busy_across_its_deadline(create_scenario, order):
    scenario = create_scenario(None, ["exclusive"] * 2)
    scenario.block_handlers(scenario.create_sidecar(order=order))
    scenario.wait_other_keys_delivered()
    scenario.check_keys_wait_for_their_handlers()


def test_a_key_stays_busy_across_the_breaker(create_scenario):
    scenario = create_scenario(None, ["exclusive"] * 8)
    sidecar = scenario.create_sidecar()
    scenario.block_handlers(sidecar)
    wait_for(
        lambda: all(sidecar.subscription(runner)["breaker"] != "closed" for runner in RUNNERS),
        "the breakers to act",
    )
    scenario.check_keys_wait_for_their_handlers()


def test_a_key_stays_busy_across_a_reconnect(create_scenario):
    scenario = create_scenario(None, MIXED_VERBS)
    sidecar = scenario.create_sidecar()
    relay_path = scenario.rig.folder / "relay.sock"
    with UnixRelay(relay_path, sidecar.socket) as relay:
        scenario.block_handlers(sidecar, relay_path)
        relay.close_connections()
        scenario.wait_other_keys_delivered()
        scenario.check_keys_wait_for_their_handlers()


def test_a_key_stays_busy_across_a_lapsed_lease(create_scenario, broker):
    scenario = create_scenario(broker, MIXED_VERBS)
    relay, sections = scenario.rig.relay()
    # A handler that was extending blocks its queue for max_extension, which must outlast the lease.
    sidecar = scenario.create_sidecar(sections, max_extension="10s")
    scenario.block_handlers(sidecar)
    relay.black_hole()
    wait_for(
        lambda: not any(queue["leased"] for runner in RUNNERS for queue in sidecar.queues(runner)),
        "the leases to lapse",
    )
    relay.heal()
    scenario.wait_other_keys_delivered()
    scenario.check_keys_wait_for_their_handlers()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=lambda each: each.name)
def test_a_key_stays_busy_across_a_restart(create_scenario, broker, number):
    scenario = create_scenario(broker, MIXED_VERBS)
    sidecar = scenario.create_sidecar({"sidecar": {"shutdown_timeout": "3s"}})
    scenario.block_handlers(sidecar)
    sidecar.signal(number)
    sidecar.wait_exit(None)
    sidecar.start()
    scenario.wait_other_keys_delivered()
    scenario.check_keys_wait_for_their_handlers()


def test_a_key_stays_busy_across_a_hand_over(create_scenario, broker):
    scenario = create_scenario(broker, MIXED_VERBS)
    first, second = (scenario.create_sidecar(max_extension="5s") for _ in range(2))
    scenario.runners.start_apps(second.socket)
    scenario.block_handlers(first)
    second.start()
    for runner in RUNNERS:
        second.wait_owning(len(MIXED_VERBS) // 2, runner)
    scenario.wait_other_keys_delivered()
    for runner in RUNNERS:
        second.run("poison", "replay", "--all", "-s", runner)
    scenario.check_keys_wait_for_their_handlers()
