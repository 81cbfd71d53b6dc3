"""Kafka's consumer groups: rebalances, static members, Java neighbours, and a broker that fails."""

import json
import shutil
import subprocess
import time
from itertools import pairwise
from pathlib import Path

import pytest

from localbroker import free_port
from support import NEVER, stays, wait_equal, wait_for
from support.orders import (
    acked_by,
    assert_once_in_key_order,
    assert_one_at_a_time,
    events,
    named,
    rejecting,
)

pytestmark = pytest.mark.brokers("kafka")

ASSIGNORS = ["cooperative-sticky", "range"]


def librdkafka(settings):
    return {"broker": {f"librdkafka.{name}": value for name, value in settings.items()}}


def owned(sidecar):
    return {queue["name"]: queue["lease_epoch"] for queue in sidecar.queues()}


@pytest.mark.parametrize(
    ("assignor", "visits"),
    [("range", 1), *(pytest.param(name, 10, marks=pytest.mark.slow) for name in ASSIGNORS)],
)
def test_a_third_member_comes_and_goes_under_load(rig, assignor, visits):
    rig.create_topic(queues=12)
    sections = librdkafka({"partition.assignment.strategy": assignor})
    sections["sidecar"] = {"buffer_memory": "1MiB"}
    *steady, visitor = (rig.sidecar(ack_deadline=NEVER, sections=sections) for _ in range(3))

    def fast_and_slow(app, delivery):
        slow = delivery.messages[0].offset % 10 == 0
        app.ack_later(delivery, 0.05) if slow else app.ack(delivery)

    apps = [sidecar.app(concurrency=12).serve(fast_and_slow) for sidecar in steady]
    messages = []

    def settle(sidecars):
        more = events(keys=12, each=300, queues=12, first=len(messages) // 12)
        rig.send_all(more)
        messages.extend(more)
        for sidecar in sidecars:
            sidecar.wait_owning(12 // len(sidecars))

    settle(steady)
    for _ in range(visits):
        apps.append(visitor.app(concurrency=12).serve(fast_and_slow))
        settle([*steady, visitor])
        visitor.stop()
        visitor.start()
        settle(steady)

    rig.wait_committed([len(messages) // 12] * 12)
    assert_once_in_key_order(acked_by(*apps), messages)
    assert_one_at_a_time(apps)


def late_thread(rig):
    plugin = rig.folder / "late.so"
    source = Path(__file__).with_name("kafka_late_thread.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-lrdkafka", "-o", plugin], check=True)
    return {"plugin.library.paths": plugin}


def test_a_thread_that_runs_late_in_a_rebalance_costs_no_partition(rig):
    """A commit that slipped in behind the JoinGroup would make librdkafka drop them all."""
    rig.create_topic(queues=2)
    messages = events(keys=2, each=2000, queues=2)
    rig.send_all(messages)
    late = rig.sidecar(ack_deadline=NEVER, sections=librdkafka(late_thread(rig)))
    visitor = rig.sidecar(ack_deadline=NEVER)
    pause_s = 0.05

    def handle(app, delivery):
        app.ack_later(delivery, pause_s) if pause_s else app.ack(delivery)

    apps = [late.app(concurrency=2).serve(handle)]
    late.wait_owning(2)
    apps.append(visitor.app().serve(handle))
    wait_for(lambda: apps[1].acked or "queue lost" in late.log(), "the visitor to get work")
    visitor.stop()
    late.wait_owning(2)
    assert "queue lost" not in late.log()
    pause_s = 0
    rig.wait_committed([2000, 2000])
    assert_once_in_key_order(acked_by(*apps), messages)


@pytest.mark.slow
def test_adding_partitions_under_load_costs_none_of_the_others(rig):
    """librdkafka also rejoins on new metadata. Only some of those joins meet a commit."""
    rig.create_topic(queues=4)
    messages = events(keys=4, each=5000, queues=4)
    rig.send_all(messages)
    settings = late_thread(rig) | {"topic.metadata.refresh.interval.ms": 530}
    sidecar = rig.sidecar(ack_deadline=NEVER, sections=librdkafka(settings))
    pause_s = 0.03

    def handle(app, delivery):
        app.ack_later(delivery, pause_s) if pause_s else app.ack(delivery)

    app = sidecar.app(concurrency=4).serve(handle)
    sidecar.wait_owning(4)
    for count in range(5, 17):
        # Over a second's worth, so that librdkafka may rejoin at once.
        enough = len(app.acked) + 160
        wait_for(lambda enough=enough: len(app.acked) >= enough, "a steady flow")
        rig.create_topic(queues=count)
        sidecar.run("init")
        sidecar.wait_owning(count)
        assert "queue lost" not in sidecar.log()
    pause_s = 0
    rig.wait_committed([5000] * 4 + [0] * 12)
    assert_once_in_key_order(acked_by(app), messages)


def test_a_stop_in_the_middle_of_the_first_join_is_clean(rig):
    rig.create_topic()
    relay, sections = rig.relay()
    withheld = []

    def withhold_sync_group(chunk):
        if chunk[4:6] == b"\0\x0e":
            withheld.append(chunk)
            return b""
        return chunk

    relay.on_request = withhold_sync_group
    sections["broker"]["instance_id"] = "pod-0"  # so that it does not wait to leave the group
    sidecar = rig.sidecar(sections=sections)
    sidecar.app()
    wait_for(lambda: withheld, "a SyncGroup")
    sidecar.stop()


def test_partitions_that_stay_are_not_disturbed_by_a_slow_revoke(rig):
    rig.create_topic(queues=2)
    rig.send_all(events(keys=2, each=2, queues=2))
    first, second = (rig.sidecar(ack_deadline=NEVER) for _ in range(2))
    old = first.app(concurrency=2)
    open_ones = [old.delivery(), old.delivery()]
    new = second.app(concurrency=2).serve()
    wait_for(lambda: "releasing" in first.waits(), "a partition to be revoked")

    old.expect_nothing(6)  # longer than a lease
    for delivery in open_ones:
        old.ack(delivery)
    old.serve()
    rig.wait_committed([2, 2])
    assert (len(old.acked), len(new.acked)) == (3, 1)
    assert "lease lapsed" not in first.log()


@pytest.mark.parametrize(
    "assignor", ["cooperative-sticky", pytest.param("range", marks=pytest.mark.slow)]
)
def test_full_partitions_with_open_deliveries_outlast_a_member_that_comes_and_goes(rig, assignor):
    rig.create_topic(queues=2)
    messages = events(keys=2, each=300, queues=2)
    for message in messages:
        message.properties = {"padding": "x" * 4000}
    rig.send_all(messages)
    sections = librdkafka({"partition.assignment.strategy": assignor})
    sections["sidecar"] = {"buffer_memory": "1MiB"}
    sidecar, visitor = (rig.sidecar(ack_deadline=NEVER, sections=sections) for _ in range(2))
    held = []

    def hold_the_sixth(app, delivery):
        held.append(delivery) if delivery.messages[0].offset == 5 else app.ack(delivery)

    app = sidecar.app(concurrency=2).serve(hold_the_sixth)
    wait_equal(lambda: (len(held), rig.committed()), (2, [5, 5]))
    assert all(queue["received"] < 150 for queue in sidecar.queues()), "fetching has stopped"

    passing = visitor.app(concurrency=2)
    wait_for(lambda: "releasing" in sidecar.waits(), "a partition to be revoked")
    visitor.stop()
    passing.expect_closed()
    assert (passing.deliveries, len(app.deliveries), rig.committed()) == ([], 12, [5, 5])

    for delivery in held:
        app.ack(delivery)
    rig.wait_committed([300, 300])
    assert_once_in_key_order(app.acked_bodies(), messages)
    assert rig.poisoned() == []


@pytest.mark.slow
def test_an_old_ack_settles_nothing_after_the_partition_has_come_back(rig):
    rig.create_topic()
    rig.send_all(named("a", "b"))
    sections = librdkafka({"partition.assignment.strategy": "range"})
    sidecar = rig.sidecar(ack_deadline=NEVER, sections=sections)
    app = sidecar.app(concurrency=2)
    old = app.delivery("a")
    visitor = rig.sidecar(sections=sections)
    visitor.app()
    wait_equal(sidecar.waits, ["releasing"])
    visitor.kill()
    app.retry(old, cause="NOT_STARTED")

    again = app.delivery("a")
    app.ack(old)
    app.expect_nothing(1)
    assert rig.committed() == [0]
    app.ack(again)
    app.ack(app.delivery("b"))
    rig.wait_committed([2])


@pytest.mark.slow
@pytest.mark.parametrize("assignor", ASSIGNORS)
def test_a_member_that_is_late_to_rejoin_costs_the_others_nothing(rig, assignor):
    rig.create_topic(queues=6)
    sections = librdkafka({"partition.assignment.strategy": assignor})
    busy, late, newcomer = (rig.sidecar(ack_deadline="20s", sections=sections) for _ in range(3))
    apps = [s.app(concurrency=6).serve(lambda a, d: a.ack_later(d, 0.02)) for s in (busy, late)]
    busy.wait_owning(3)
    late.wait_owning(3)
    messages = events(keys=6, each=400, queues=6)
    rig.send_all([message for message in messages if str(message.queue) in owned(busy)])
    rest = [message for message in messages if str(message.queue) not in owned(busy)]

    late.freeze()
    apps.append(newcomer.app(concurrency=6).serve())
    stays(lambda: "lease lapsed" in busy.log(), False, seconds=6)
    late.thaw()
    for sidecar in (busy, late, newcomer):
        sidecar.wait_owning(2)
    rig.send_all(rest)
    rig.wait_committed([400] * 6)
    assert_once_in_key_order(acked_by(*apps), messages)


@pytest.mark.slow
def test_neither_idling_nor_a_long_handler_costs_membership(rig):
    rig.create_topic()
    sections = librdkafka({"max.poll.interval.ms": 10_000, "session.timeout.ms": 6000})
    sidecar = rig.sidecar(ack_deadline="60s", sections=sections)
    app = sidecar.app()
    sidecar.wait_owning(1)
    before = owned(sidecar)

    app.expect_nothing(40)
    rig.send("slow")
    delivery = app.delivery("slow")
    app.expect_nothing(40)
    app.ack(delivery)
    rig.wait_committed([1])
    assert owned(sidecar) == before and "lease lapsed" not in sidecar.log()


@pytest.mark.slow
def test_a_member_that_is_cut_off_stops_before_its_heir_starts(rig):
    rig.create_topic()
    rig.send("a")
    relay, sections = rig.relay()
    old = rig.sidecar(ack_deadline=NEVER, sections=sections).app(answers_cancelled=True)
    old.delivery("a")
    heir = rig.sidecar(ack_deadline="1s")

    relay.black_hole()
    app = heir.app().serve()
    old.expect("cancel")
    stopped = time.monotonic()
    assert not any(queue["leased"] for queue in heir.queues())
    rig.wait_committed([1])
    assert min(app.received_at.values()) > stopped
    relay.heal()


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_restart_takes_its_own_place_again(rig, ending):
    """After a kill, always; after a clean stop, with instance_id."""
    rig.create_topic(queues=4)
    sections = librdkafka({"session.timeout.ms": 120_000})  # more than the test will wait
    neighbour = rig.sidecar(sections=sections)
    if ending == "stop":
        sections["broker"]["instance_id"] = "pod-0"
    sidecar = rig.sidecar(ack_deadline="1s", sections=sections)
    for each in (neighbour, sidecar):
        each.app()
    for each in (neighbour, sidecar):
        each.wait_owning(2)
    before = owned(neighbour), set(owned(sidecar))

    getattr(sidecar, ending)()
    sidecar.start().app()
    sidecar.wait_owning(2)
    assert (owned(neighbour), set(owned(sidecar))) == before


HANDOVER_TIMEOUT_S = 15


def get_leased_partitions(*sidecars):
    return sorted(int(q["name"]) for sidecar in sidecars for q in sidecar.queues() if q["leased"])


def start_blocked_handover(rig, sections=None):
    """Returns an owner that cannot drain 2 of its 4 partitions, its app, and the new member."""
    rig.create_topic(queues=4)
    rig.send_all(events(keys=4, each=1, queues=4))
    owner, receiver = rig.sidecar(ack_deadline=NEVER, sections=sections), rig.sidecar()
    app = owner.app(concurrency=4)
    for _ in range(4):
        app.delivery()
    receiver.app(concurrency=4).serve()
    wait_equal(lambda: owner.waits().count("releasing"), 2)
    return owner, app, receiver


@pytest.mark.parametrize("restart", ["same_state_dir", "twice", "new_state_dir"])
def test_all_partitions_are_assigned_after_the_revoking_member_restarts(rig, restart):
    sections = librdkafka({"session.timeout.ms": 120_000})  # excludes recovery by session expiry
    if restart == "new_state_dir":
        sections["broker"]["instance_id"] = "pod-0"
    owner, _, receiver = start_blocked_handover(rig, sections)

    owner.kill()
    if restart == "new_state_dir":
        owner = rig.sidecar(sections=sections, start=False)
    owner.start().app(concurrency=4).serve()
    if restart == "twice":
        # The second process replaces the member metadata that lists the revoked partitions.
        wait_equal(lambda: owner.subscription()["members"], 2)
        owner.kill()
        owner.start().app(concurrency=4).serve()

    wait_equal(lambda: get_leased_partitions(owner, receiver), [0, 1, 2, 3], HANDOVER_TIMEOUT_S)
    assert "queue lost" not in owner.log() + receiver.log()


def test_a_third_member_keeps_its_leases_when_the_revoking_member_restarts(rig):
    rig.create_topic(queues=4)
    *owners, receiver = (rig.sidecar(ack_deadline=NEVER) for _ in range(3))
    apps = [sidecar.app(concurrency=2) for sidecar in owners]
    for sidecar in owners:
        sidecar.wait_owning(2)
    rig.send_all(events(keys=4, each=1, queues=4))
    for app in apps * 2:
        app.delivery()
    receiver.app(concurrency=2).serve()
    [revoking] = wait_for(lambda: [s for s in owners if "releasing" in s.waits()], "a revocation")
    [third] = (sidecar for sidecar in owners if sidecar is not revoking)
    expected_epochs = owned(third)

    revoking.kill()
    revoking.start().app(concurrency=2).serve()
    wait_equal(lambda: get_leased_partitions(*owners, receiver), [0, 1, 2, 3], HANDOVER_TIMEOUT_S)
    assert owned(third) == expected_epochs
    assert "queue lost" not in third.log() and "lease lapsed" not in third.log()


def test_a_rejoin_waits_for_the_leases_of_a_replaced_process_that_still_runs(rig):
    relay, sections = rig.relay()
    sections["broker"]["instance_id"] = "pod-0"
    owner, _, receiver = start_blocked_handover(rig, sections)
    replacement = rig.sidecar(sections={"broker": {"instance_id": "pod-0"}})

    relay.black_hole()
    replacement.app(concurrency=4).serve()
    wait_for(lambda: get_leased_partitions(replacement, receiver), "a new lease")
    assert get_leased_partitions(owner) == []
    wait_equal(
        lambda: get_leased_partitions(replacement, receiver), [0, 1, 2, 3], HANDOVER_TIMEOUT_S
    )
    relay.heal()


def test_a_restart_of_the_receiving_member_starts_no_rebalance(rig):
    owner, app, receiver = start_blocked_handover(rig)
    wait_equal(lambda: receiver.subscription()["members"], 2)

    receiver.kill()
    receiver.start().app(concurrency=4).serve()
    wait_equal(lambda: receiver.subscription()["members"], 2)
    stays(lambda: ("rejoining" in receiver.log(), receiver.queues()), (False, []), seconds=3)
    for delivery in app.deliveries:
        app.ack(delivery)
    for sidecar in (owner, receiver):
        sidecar.wait_owning(2)
    assert "queue lost" not in owner.log()


def test_all_partitions_are_assigned_after_the_revoking_member_is_killed(rig):
    owner, _, receiver = start_blocked_handover(rig)
    owner.kill()
    wait_equal(lambda: get_leased_partitions(receiver), [0, 1, 2, 3], HANDOVER_TIMEOUT_S)


def test_a_clean_stop_hands_over_without_waiting_for_the_session(rig):
    rig.create_topic()
    sections = librdkafka({"session.timeout.ms": 120_000})
    first, heir = (rig.sidecar(sections=sections) for _ in range(2))
    first.app()
    first.wait_owning(1)
    first.stop()
    heir.app()
    heir.wait_owning(1)


def test_a_duplicate_instance_id_is_reported_and_never_overlaps(rig):
    rig.create_topic()
    sections = {"broker": {"instance_id": "pod-0"}}
    first, second = (rig.sidecar(sections=sections) for _ in range(2))
    first.app()
    first.wait_owning(1)

    second.app()
    wait_for(lambda: any(queue["leased"] for queue in second.queues()), "the second's lease")
    assert first.queues() == []
    wait_for(lambda: "same instance id" in first.subscription()["detail"], "the reason")
    stays(first.queues, [], seconds=1.5)


@pytest.mark.slow
def test_twins_with_one_client_id_do_not_take_turns(rig):
    rig.create_topic()
    first, twin = rig.sidecar(), rig.sidecar(start=False)
    first.app()
    first.wait_owning(1)
    shutil.copytree(first.state_dir, twin.state_dir, ignore=shutil.ignore_patterns("*.sock"))
    twin.start().app()
    wait_for(lambda: "same instance id" in (first.subscription()["detail"] or ""), "the reason")
    twin.wait_owning(1)
    stays(lambda: (first.queues(), len(twin.queues())), ([], 1), seconds=3)


@pytest.mark.parametrize("leader", ["java", "sidecar"])
def test_a_group_is_shared_with_a_java_consumer(rig, leader):
    rig.create_topic(queues=4)
    sidecar = rig.sidecar()
    if leader == "sidecar":
        app = sidecar.app().serve()
        sidecar.wait_owning(4)
    with rig.broker.java_consumer(rig.group, rig.topic) as java:
        if leader == "java":
            first = rig.send_all(events(keys=4, each=1, queues=4, first=-1))
            rig.wait_committed([1] * 4)
            assert len(java.received()) == len(first)
            app = sidecar.app().serve()
        sidecar.wait_owning(2)
        wait_equal(lambda: sidecar.subscription()["foreign_members"], 1)
        rig.send_all(events(keys=4, each=5, queues=4))
        rig.wait_committed(rig.broker.end_offsets(rig.topic))
        assert len(app.acked) == 10
        assert {m.queue for m in app.acked}.isdisjoint(m.queue for m in java.received()[-10:])
    sidecar.wait_owning(4)
    wait_equal(lambda: sidecar.subscription()["foreign_members"], 0)


def test_a_member_on_another_topic_is_pointed_out(rig):
    rig.create_topic()
    other = rig.broker.create_topic()
    sidecar = rig.sidecar()
    sidecar.app()
    with rig.broker.java_consumer(rig.group, other):
        wait_for(lambda: other in (sidecar.subscription()["warning"] or ""), "a warning")
    wait_for(lambda: not sidecar.subscription()["warning"], "the warning to go")


def test_a_sidecar_with_other_tags_is_pointed_out(rig):
    rig.create_topic(queues=2)
    sidecar, alike, other = (rig.sidecar(tags=tags) for tags in ("A || B", "B || A", "A"))
    for each in (sidecar, alike):
        each.app()
    wait_equal(lambda: sidecar.subscription()["members"], 2)
    assert not sidecar.subscription()["warning"]

    other.app()
    for each in (sidecar, other):
        each.wait_log("subscribes differently: other tags")
    other.stop()
    wait_for(lambda: not sidecar.subscription()["warning"], "the warning to go")


@pytest.mark.slow
def test_partitions_added_while_running_are_read(rig):
    rig.create_topic()
    sidecar = rig.sidecar()
    app = sidecar.app().serve(lambda app, delivery: app.reject(delivery))
    sidecar.wait_owning(1)
    rig.create_topic(queues=2)
    rig.send("new", queue=1)
    wait_for(lambda: "init" in str(sidecar.subscription()), "it to ask for wider poison topics")
    sidecar.run("init")
    rig.wait_committed([0, 1])
    assert (app.delivered_bodies(), rig.poison_reasons()) == (["new"], [("new", "rejected")])


def test_an_outage_longer_than_any_request_is_survived(rig):
    rig.create_topic()
    relay, sections = rig.relay()
    sidecar = rig.sidecar(sections=sections)
    app = sidecar.app().serve()
    sidecar.wait_owning(1)
    relay.refuse()
    wait_for(lambda: f"group {rig.group}: " in str(sidecar.subscription()), "a request to fail")
    relay.heal()
    rig.send("after")
    wait_equal(app.acked_bodies, ["after"])


@pytest.mark.slow
@pytest.mark.parametrize("version", ["kafka", "kafka-3.9.1"])
def test_a_broker_that_restarts_or_freezes_loses_nothing(make_rig, private_broker, version):
    rig = make_rig(private_broker(version))
    rig.create_topic(queues=2)
    cluster = rig.broker.cluster
    sidecar = rig.sidecar()
    app = sidecar.app().serve()
    for number, (fail, recover) in enumerate(
        [
            (cluster.broker.stop, cluster.start_broker),
            (cluster.broker.kill, cluster.start_broker),
            (cluster.broker.freeze, cluster.broker.thaw),
        ]
    ):
        rig.send_all(events(keys=2, each=10, queues=2, first=10 * number))
        rig.wait_committed([10 * number + 10] * 2)
        fail()
        wait_equal(lambda: {queue["leased"] for queue in sidecar.queues()} - {False}, set())
        wait_for(lambda: "idle" not in sidecar.waits(), "the wait to be explained")
        recover()
        sidecar.wait_owning(2)
    rig.send_all(events(keys=2, each=10, queues=2, first=30))
    rig.wait_committed([40, 40])
    for queue in "01":
        offsets = [message.offset for message in app.acked if message.queue == queue]
        assert offsets[0] == 0 and all(b <= a + 1 for a, b in pairwise(offsets))


@pytest.mark.slow
def test_a_stop_with_the_broker_frozen_is_in_time_and_names_the_offsets(make_rig, private_broker):
    rig = make_rig(private_broker("kafka"))
    rig.create_topic()
    rig.send("a")
    sidecar = rig.sidecar(ack_deadline=NEVER, sections={"sidecar": {"shutdown_timeout": "3s"}})
    app = sidecar.app()
    delivery = app.delivery("a")
    rig.broker.cluster.broker.freeze()
    app.ack(delivery)
    wait_equal(lambda: sidecar.count("acked"), 1)

    sidecar.terminate()
    sidecar.process.wait(15)
    sidecar.wait_exit()
    assert "queue=0 committed=0 finished=1" in sidecar.log()


@pytest.mark.slow
def test_the_coordinator_and_the_leaders_move_to_another_broker(make_rig, private_broker):
    first = private_broker("kafka")
    address = f"127.0.0.1:{(port := free_port())}"
    settings = {"process.roles": "broker", "node.id": 2, "listeners": f"PLAINTEXT://{address}"}
    settings["controller.quorum.voters"] = f"1@{first.cluster.controller_address}"
    rig = make_rig(first)
    rig.create_topic()
    sidecar = rig.sidecar()
    app = sidecar.app().serve(rejecting("bad"))
    rig.send("before", key="a")
    rig.wait_committed([1])

    private_broker("kafka", settings, port=port)
    topics = ["__consumer_offsets", rig.topic, rig.poison_topic, rig.state_topic]
    moves = [{"topic": topic, "partition": 0, "replicas": [2]} for topic in topics]
    plan = rig.folder / "plan.json"
    plan.write_text(json.dumps({"version": 1, "partitions": moves}))
    tool = ["reassign.ReassignPartitionsCommand", "--reassignment-json-file", plan]
    first.admin(*tool, "--execute")
    wait_for(lambda: first.admin(*tool, "--verify").count("is completed") == 4, "the moves")

    stays(lambda: len(sidecar.queues()), 1, seconds=6)  # longer than a lease
    rig.send("bad", key="b")
    rig.send("after", key="a")
    rig.wait_committed([3])
    assert (app.acked_bodies(), rig.poison_reasons()) == (
        ["before", "after"],
        [("bad", "rejected")],
    )
    assert "queue lost" not in sidecar.log()
