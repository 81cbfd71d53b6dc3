"""The move to the poison topic: what the copy holds, and that no failure on the way loses it."""

import signal

import pytest

from support import NEVER, Message, stays, wait_equal, wait_for
from support.orders import named, rejecting


def test_the_copy_keeps_the_message_and_says_where_it_came_from(rig):
    rig.create_topic(queues=2)
    rig.send("fine", key="x", queue=1)
    body = b"\x00\xff binary"
    sent = rig.send(body, key="order-7", queue=1, tag="REFUND_CLOSED", properties={"shop": "北京"})
    app = rig.sidecar(ack_deadline=NEVER).app()
    app.ack(app.delivery("fine"))
    delivery = app.delivery()
    app.reject(delivery, reason="没有 handler")

    (copy,) = rig.wait_poisoned(1)
    assert (copy.body, copy.key, copy.tag) == (body, b"order-7", "REFUND_CLOSED")
    expected = {
        "shop": "北京",
        "poison_reason": "rejected",
        "poison_detail": "没有 handler",
        "poison_attempts": "1",
        "origin_id": delivery.messages[0].id,
        "origin_topic": rig.topic,
        "origin_group": rig.group,
        "origin_queue": sent.queue,
        "origin_offset": "1",
    }
    assert {name: copy.properties.get(name) for name in expected} == expected
    rig.wait_committed([0, 2])


def test_a_long_reason_with_control_characters_does_not_break_the_write(rig):
    rig.create_topic()
    rig.send("a", key="a")
    app = rig.sidecar(ack_deadline=NEVER).app()
    app.reject(app.delivery("a"), reason="bad\x01origin_id\x02\n" + "错" * 20_000)

    (copy,) = rig.wait_poisoned(1)
    assert copy.properties["poison_detail"].startswith("bad")
    assert "\ufffd" not in copy.properties["poison_detail"]
    assert copy.properties["origin_id"] == app.deliveries[0].messages[0].id


def test_with_continue_the_key_is_not_held(rig):
    rig.create_topic()
    rig.send_all(named("a1", "a2"))
    app = rig.sidecar(after_poison="continue").app().serve(rejecting("a1"))

    wait_equal(app.acked_bodies, ["a2"])
    rig.wait_committed([2])
    wait_equal(rig.poison_reasons, [("a1", "rejected")])


def test_a_sidelined_tag_is_poisoned_without_being_delivered(rig):
    rig.create_topic()
    rig.send_all([Message("a1", key="a", tag="REFUND_CLOSED"), *named("a2", "b1", tag="PAID")])
    app = rig.sidecar(sideline_tags="REFUND_CLOSED").app().serve()

    rig.wait_committed([3])
    assert app.delivered_bodies() == ["b1"]
    wait_equal(rig.poison_reasons, [("a1", "sidelined"), ("a2", "held")])


def test_without_its_topics_a_subscription_waits_and_names_init(rig):
    rig.create_topic()
    rig.send("a")
    sidecar = rig.sidecar(init=False)
    app = sidecar.app()

    wait_for(lambda: "mq-sidecar init" in (sidecar.subscription()["detail"] or ""), "advice")
    app.expect_nothing(0)
    sidecar.run("init")
    wait_equal(app.serve().acked_bodies, ["a"])


def test_the_offset_waits_for_a_failing_poison_write_across_a_restart(rig):
    rig.create_topic()
    rig.send_all(named("a", "b", "c"))
    sidecar = rig.sidecar(sections={"sidecar": {"shutdown_timeout": "2s"}}, start=False)
    rig.broker.set_writable(rig.poison_topic, False)
    sidecar.start().app().serve(rejecting("b"))

    wait_equal(sidecar.waits, ["poison_write"])
    assert rig.poison_topic in sidecar.queues()[0]["detail"]
    rig.wait_committed([1])
    sidecar.stop()
    app = sidecar.start().app().serve(rejecting("b"))
    wait_equal(sidecar.waits, ["poison_write"])
    stays(rig.committed, [1], seconds=0.5)

    rig.broker.set_writable(rig.poison_topic, True)
    rig.wait_committed([3])
    wait_equal(rig.poison_reasons, [("b", "rejected")])
    assert app.acked_bodies() == ["c"]


@pytest.mark.parametrize("arrives", [False, True], ids=["lost", "stored"])
@pytest.mark.parametrize("step", ["copy", "record"])
def test_a_kill_at_each_step_loses_and_reorders_nothing(rig, step, arrives):
    rig.create_topic()
    rig.send_all(named("a1", "a2", "b1", "a3"))
    relay, through_relay = rig.relay()
    if rig.broker.kind == "kafka":
        through_relay["broker"]["librdkafka.compression.codec"] = "none"  # so the relay can read
    sidecar = rig.sidecar(ack_deadline="2s", sections=through_relay)
    daemon = sidecar.process

    def kill_at_the_step(chunk):
        # The reason for the reject is in both writes; only the copy has properties.
        if b"no handler for it" not in chunk or (b"poison_reason" in chunk) != (step == "copy"):
            return chunk
        relay.on_request = None
        daemon.kill()
        return chunk if arrives else b""

    relay.on_request = kill_at_the_step
    before = sidecar.app().serve(rejecting("a1"))
    sidecar.wait_exit(-signal.SIGKILL)
    assert rig.committed() == [0]

    after = sidecar.start().app().serve(rejecting("a1"))
    rig.wait_committed([4])
    assert set(before.acked_bodies() + after.acked_bodies()) == {"b1"}
    sidecar.run("poison", "replay", "--all")
    wait_equal(lambda: [x for x in after.acked_bodies() if x != "b1"], ["a1", "a2", "a3"])
    wait_equal(sidecar.case_states, [])
