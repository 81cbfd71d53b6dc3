"""Open cases and dropped messages, when topics are resized, deleted or rewound."""

import pytest

from support import NEVER, wait_equal, wait_for
from support.orders import acked_by, named, rejecting


def resize_topic(rig, sidecar, queue_count):
    rig.create_topic(queues=queue_count)
    sidecar.run("init")


def send_when_routed(rig, messages):
    """The Java producer learns of new queues some time after they are made."""
    wait_for(lambda: len(rig.broker.end_offsets(rig.topic)) > messages[0].queue, "the new queue")
    rig.send_all(messages)


@pytest.mark.parametrize("sidecar_count", [1, 2])
def test_a_held_key_is_held_on_its_new_queue_after_the_topic_grows(rig, sidecar_count):
    rig.create_topic(queues=2)
    rig.send_all(named("b0", "b1", queue=0))
    sidecars = [rig.sidecar(ack_deadline=NEVER) for _ in range(sidecar_count)]
    apps = [sidecar.app().serve(rejecting("b0")) for sidecar in sidecars]
    rig.wait_committed([2, 0])

    resize_topic(rig, sidecars[0], 4)
    send_when_routed(rig, named("b2", "c1", queue=3))
    wait_equal(lambda: acked_by(*apps), ["c1"])
    wait_for(lambda: any("behind_other_queue" in each.case_states() for each in sidecars))

    for sidecar in sidecars:
        sidecar.stop()
    apps = [rig.sidecar(ack_deadline=NEVER).app().serve() for _ in range(sidecar_count)]
    rig.send_all(named("b3", "c2", queue=3))
    wait_equal(lambda: acked_by(*apps), ["c2"])
    sidecars[0].run("poison", "replay", "--all")
    wait_equal(lambda: acked_by(*apps), ["c2", "b0", "b1", "b2", "b3"])


def test_a_key_is_not_held_on_another_queue_while_the_topic_is_unchanged(rig):
    rig.create_topic(queues=2)
    rig.send_all(named("a1", queue=0))
    app = rig.sidecar(ack_deadline=NEVER).app().serve(rejecting("a1"))
    rig.wait_committed([1, 0])
    rig.send_all(named("a2", queue=1))
    wait_equal(app.acked_bodies, ["a2"])


@pytest.mark.brokers("rocketmq", "rocketmq-4.9.4")
@pytest.mark.parametrize("is_running", [True, False])
def test_a_case_on_a_removed_queue_holds_its_key_and_is_replayed(rig, is_running):
    rig.create_topic(queues=4)
    rig.send_all(named("a1", "a2", queue=3))
    sidecar = rig.sidecar(ack_deadline=NEVER)
    app = sidecar.app().serve(rejecting("a1"))
    rig.wait_committed([0, 0, 0, 2])

    if not is_running:
        sidecar.stop()
    resize_topic(rig, sidecar, 2)
    rig.send_all(named("a3", "b1", queue=1))
    if not is_running:
        sidecar = rig.sidecar(ack_deadline=NEVER)
        app = sidecar.app().serve()
    wait_equal(app.acked_bodies, ["b1"])
    sidecar.wait_owning(3)
    wait_equal(sidecar.case_states, ["behind_other_queue", "scheduled"])

    sidecar.run("poison", "replay", "--all")
    wait_equal(app.acked_bodies, ["b1", "a1", "a2", "a3"])
    sidecar.wait_owning(2)
    assert sidecar.json("poison", "list") == []


def open_case_and_drop_one(rig):
    """Poisons a1, holds a2, and drops r1."""
    rig.create_topic()
    rig.send_all(named("a1", "a2", "r1", "b1"))
    sidecar = rig.sidecar()
    app = sidecar.app().serve(rejecting("a1", "r1"))
    rig.wait_committed([4])
    sidecar.run("poison", "drop", "--key", "r", "--yes")
    wait_equal(lambda: sidecar.count("dropped"), 1)
    return sidecar, app


def test_the_owner_records_its_cases_again_in_a_recreated_state_topic(rig):
    sidecar, app = open_case_and_drop_one(rig)
    rig.broker.delete_topic(rig.state_topic)
    wait_for(lambda: sidecar.run("init", check=False).returncode == 0, "init to succeed")
    rig.send_all(named("a3", "b2"))
    rig.wait_committed([6])
    assert set(app.acked_bodies()) == {"b1", "b2"}
    assert len(sidecar.json("poison", "list", "--held")) == 3

    sidecar.stop()
    heir = rig.sidecar(ack_deadline=NEVER)
    app = heir.app().serve()
    heir.run("poison", "replay", "--all")
    wait_equal(app.acked_bodies, ["a1", "a2", "a3"])
    wait_equal(heir.case_states, [])
    heir.run("seek", "--queue", rig.broker.queue_name(0), "--to", "2")
    wait_equal(app.acked_bodies, ["a1", "a2", "a3", "b1", "a3", "b2"])


def test_cases_are_restored_from_their_copies_if_the_state_topic_was_lost_with_no_owner(rig):
    sidecar, _ = open_case_and_drop_one(rig)
    sidecar.stop()
    rig.broker.delete_topic(rig.state_topic)
    wait_for(lambda: sidecar.run("init", check=False).returncode == 0, "init to succeed")
    rig.send_all(named("a3", "b2"))

    app = sidecar.start().app().serve()
    wait_equal(app.acked_bodies, ["b2"])
    wait_equal(sidecar.case_states, ["needs_person"] * 2)
    assert "state records lost" in sidecar.log()
    rig.wait_committed([6])
    sidecar.run("poison", "replay", "--key", "a")
    wait_equal(app.acked_bodies, ["b2", "a1", "a2", "a3"])


def test_no_rewind_delivers_a_dropped_or_expired_message(rig):
    sidecar, app = open_case_and_drop_one(rig)
    refund_id = app.deliveries[1].messages[0].id
    sidecar.reconfigure(case_expiry="100ms", rewrite_after="1s")
    wait_equal(app.acked_bodies, ["b1", "a2"])
    wait_equal(sidecar.case_states, [])

    sidecar.run("seek", "--to", "earliest")
    wait_equal(app.acked_bodies, ["b1", "a2", "a2", "b1"])

    state_group = f"{rig.group}_state"
    drops_end = rig.broker.end_offsets(rig.state_topic)
    wait_for(
        lambda: rig.broker.committed(state_group, rig.state_topic) > drops_end,
        "the checkpoint to pass the records of the drops",
    )
    sidecar.stop()
    rig.broker.commit(rig.group, rig.topic, 0, 0)
    heir = rig.sidecar(ack_deadline=NEVER)
    app = heir.app().serve()
    wait_equal(app.delivered_bodies, ["a2", "b1"])

    heir.run("poison", "replay", refund_id, "--dropped", "--wait")
    wait_equal(app.acked_bodies, ["a2", "b1", "r1"])
