"""The main job: one at a time, commit what is acked, retry what fails, poison what is late."""

import time
from itertools import pairwise

import pytest

from support import NEVER, Message, bodies, pb, stays, unique_name, wait_equal
from support.orders import (
    acked_by,
    assert_once_in_key_order,
    assert_one_at_a_time,
    events,
    named,
)


def test_a_message_arrives_as_it_was_sent(rig):
    rig.create_topic(queues=2)
    body = bytes(range(256))
    sent = rig.send(body, key="订单-7", queue=1, tag="PAID", properties={"shop": "北京 🛒"})
    app = rig.sidecar(ack_deadline=NEVER).app()

    delivery = app.delivery()
    (message,) = delivery.messages
    assert (app.subscribed.revision, app.subscribed.ack_deadline_ms) == (2, 600_000)
    assert (delivery.attempt, delivery.replay) == (1, False)
    assert delivery.token != 0
    assert delivery.deadline_unix_ms == pytest.approx(time.time() * 1000 + 600_000, abs=60_000)
    assert (message.topic, message.queue, message.offset) == (rig.topic, sent.queue, 0)
    assert (message.body, message.key.decode(), message.tag) == (body, "订单-7", "PAID")
    assert {each.name: each.value for each in message.properties}["shop"] == "北京 🛒".encode()
    assert message.id and sent.id in (None, message.id)
    assert message.stored_unix_ms == pytest.approx(time.time() * 1000, abs=240_000)
    app.ack(delivery)
    rig.wait_committed([0, 1])


@pytest.mark.brokers("rocketmq", "rocketmq-5.1.4", "rocketmq-4.9.4", "kafka")
def test_an_unanswered_message_is_poisoned_and_its_queue_goes_on(rig):
    rig.create_topic()
    rig.send_all(named("a", "b", "c", "d", "e"))
    sidecar = rig.sidecar(ack_deadline="2s")
    app = sidecar.app()
    app.ack(app.delivery("a"))
    app.ack(app.delivery("b"))

    ignored = app.delivery("c")
    assert app.expect("cancel").token == ignored.token
    assert time.time() * 1000 >= ignored.deadline_unix_ms - 20
    app.ack(app.delivery("d"))
    app.ack(app.delivery("e"))
    rig.wait_committed([5])
    assert [copy.text for copy in rig.wait_poisoned(1)] == ["c"]
    assert rig.poison_reasons() == [("c", "deadline")]

    sidecar.run("poison", "replay", ignored.messages[0].id)
    replay = app.delivery("c")
    assert replay.replay
    app.ack(replay)
    wait_equal(sidecar.case_states, [])


def test_each_queue_has_one_delivery_at_a_time_across_apps(rig):
    rig.create_topic(queues=4)
    sidecar = rig.sidecar(ack_deadline=NEVER)
    apps = [sidecar.app(concurrency=3).serve(lambda a, d: a.ack_later(d, 0.002)) for _ in range(2)]
    sidecar.wait_owning(4)
    messages = events(keys=8, each=50, queues=4)
    rig.send_all(messages)

    rig.wait_committed([100] * 4)
    assert_once_in_key_order(acked_by(*apps), messages)
    assert_one_at_a_time(apps)
    assert all(app.acked for app in apps)


def test_the_commit_waits_at_an_unanswered_message(rig):
    rig.create_topic()
    rig.send_all(named("a", "b"))
    sidecar = rig.sidecar(ack_deadline=NEVER)
    app = sidecar.app(concurrency=4)
    app.ack(app.delivery("a"))
    held = app.delivery("b")
    rig.wait_committed([1])

    stays(rig.committed, [1], seconds=2)
    app.expect_nothing(0)
    wait_equal(lambda: [(q["lag"], q["wait"]) for q in sidecar.queues()], [(1, "handler")])
    app.ack(held)
    rig.wait_committed([2])
    wait_equal(lambda: [(q["lag"], q["wait"]) for q in sidecar.queues()], [(0, "idle")])


def test_the_commit_passes_filtered_messages_but_not_an_open_one(rig):
    rig.create_topic()
    rig.send("wanted", tag="A")
    rig.send_all([Message("other", tag="B")] * 5000)
    app = rig.sidecar(tags="A", ack_deadline=NEVER).app()
    wanted = app.delivery("wanted")

    stays(rig.committed, [0], seconds=1)
    app.ack(wanted)
    rig.wait_committed([5001])
    app.expect_nothing(0)


def test_a_retried_message_blocks_its_queue_and_backs_off(rig):
    rig.create_topic()
    rig.send_all(named("a", "b"))
    sidecar = rig.sidecar(ack_deadline=NEVER, retry_delay="100ms", retry_delay_max="1s")
    app = sidecar.app(concurrency=4)
    for _ in range(4):
        app.retry(app.delivery("a"), reason="the row is locked")
    app.ack(app.delivery("b"))

    attempts = app.deliveries[:4]
    assert [each.attempt for each in attempts] == [1, 2, 3, 4]
    assert len({each.token for each in attempts}) == 4
    delays = [app.received_at[b.token] - app.answered_at[a.token] for a, b in pairwise(attempts)]
    assert all(got > wanted - 0.02 for got, wanted in zip(delays, [0.1, 0.2, 0.4], strict=True))
    (copy,) = rig.wait_poisoned(1)
    assert copy.properties["poison_reason"] == "retries"
    assert copy.properties["poison_attempts"] == "4"
    assert "the row is locked" in copy.properties["poison_detail"]


def test_an_app_can_choose_the_delay_and_hand_work_back_for_free(rig):
    rig.create_topic()
    rig.send("a")
    app = rig.sidecar(ack_deadline=NEVER, retries=1, retry_delay="10m").app()
    for _ in range(3):
        app.retry(app.delivery("a"), cause=pb.Retry.NOT_STARTED, delay_ms=1)

    failed = app.delivery("a")
    app.retry(failed, delay_ms=300)
    last = app.delivery("a")
    assert app.received_at[last.token] - app.answered_at[failed.token] > 0.28
    app.ack(last)
    rig.wait_committed([1])
    assert rig.poisoned() == []


def test_extend_restarts_the_deadline_up_to_a_limit(rig):
    rig.create_topic()
    rig.send("a")
    app = rig.sidecar(ack_deadline="2s", max_extension="2s").app()
    delivery = app.delivery("a")
    assert app.subscribed.max_extension_ms == 2000

    for _ in range(150):
        if app.frame(timeout=0.2):
            break
        app.extend(delivery)
    assert [cancel.token for cancel in app.cancels] == [delivery.token]
    assert time.time() * 1000 > delivery.deadline_unix_ms + 1900
    wait_equal(rig.poison_reasons, [("a", "deadline")])


def test_a_stale_or_unknown_answer_settles_nothing(rig):
    rig.create_topic()
    rig.send_all(named("a", "b"))
    sidecar = rig.sidecar(ack_deadline=NEVER)
    app, other = sidecar.app(), sidecar.connect()
    first = app.delivery("a")
    app.ack(first)
    second = app.delivery("b")

    app.ack(first)
    app.reject(first)
    app.send(ack={"token": 0})
    other.subscribe().ack(second)
    rig.wait_committed([1])
    stays(rig.committed, [1], seconds=1)
    app.ack(second)
    rig.wait_committed([2])
    assert rig.poisoned() == []


def test_no_deadline_runs_before_an_app_has_the_message(rig):
    rig.create_topic()
    rig.send("a")
    sidecar = rig.sidecar(ack_deadline="2s")
    assert sidecar.subscription()["wait"] == "no_app"
    app = sidecar.app()
    app.ack(app.delivery("a"))
    app.capacity(0)
    rig.wait_committed([1])

    rig.send("b")
    wait_equal(sidecar.waits, ["no_slot"])
    app.expect_nothing(3)
    app.capacity(1)
    delivery = app.delivery("b")
    app.ack(delivery)
    assert delivery.attempt == 1
    rig.wait_committed([2])
    assert rig.poisoned() == []


def test_subscriptions_of_one_daemon_are_independent(rig):
    rig.create_topic()
    rig.send_all(named("a", "b"))
    audit = {"topic": rig.topic, "group": unique_name("audit"), "key": "none"}
    sidecar = rig.sidecar(ack_deadline=NEVER, sections={"subscription audit": audit})
    orders = sidecar.app()
    stuck = orders.delivery("a")

    wait_equal(sidecar.app("audit").serve().acked_bodies, ["a", "b"])
    assert rig.committed() == [0]
    orders.ack(stuck)
    orders.ack(orders.delivery("b"))


def test_a_new_group_can_start_at_the_end(rig):
    rig.create_topic()
    rig.send("old")
    wait_equal(lambda: rig.broker.end_offsets(rig.topic), [1])
    sidecar = rig.sidecar(sections={"subscription orders": {"start": "latest"}})
    app = sidecar.app()
    sidecar.wait_owning(1)

    rig.send("new")
    delivery = app.delivery()
    app.ack(delivery)
    assert bodies(delivery) == ["new"]


def test_a_missing_topic_is_waited_for(rig):
    sidecar = rig.sidecar(init=False)
    app = sidecar.app().serve()
    wait_equal(lambda: rig.topic in (sidecar.subscription()["detail"] or ""), True)

    rig.create_topic()
    sidecar.run("init")
    rig.send("a")
    wait_equal(app.acked_bodies, ["a"])


def test_an_unreachable_broker_is_waited_for(rig):
    rig.create_topic()
    rig.send("a")
    relay, through_relay = rig.relay()
    sidecar = rig.sidecar(sections=through_relay, start=False)
    relay.refuse()
    app = sidecar.start().app().serve()
    wait_equal(lambda: bool(sidecar.subscription()["detail"]), True)

    assert sidecar.subscription()["wait"] == "joining"
    relay.heal()
    wait_equal(app.acked_bodies, ["a"])
