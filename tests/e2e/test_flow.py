"""What shapes the flow: rate limit, automatic deadline, de-duplication and the memory bound."""

import time

import pytest

from support import NEVER, Message, wait_equal, wait_for
from support.orders import assert_once_in_key_order, events


def test_the_rate_limit_slows_delivery(rig):
    rig.create_topic(queues=2)
    rig.send_all(events(keys=2, each=75, queues=2))
    app = rig.sidecar(rate_limit=50).app(concurrency=2).serve()

    rig.wait_committed([75, 75])
    times = app.received_at.values()
    assert max(times) - min(times) > 1.9  # 3 s, less a burst of at most a second's worth


def test_an_automatic_deadline_follows_the_handler(rig):
    rig.create_topic()
    rig.send_all(events(keys=1, each=2000))
    sidecar = rig.sidecar(ack_deadline="auto", ack_deadline_min="5s", ack_deadline_max="60s")
    app = sidecar.app().serve()
    rig.wait_committed([2000])

    wait_equal(lambda: sidecar.subscription()["ack_deadline_ms"], 5000)
    rig.send("next")
    wait_for(lambda: len(app.deliveries) > 2000, "one more delivery")
    assert app.deliveries[-1].deadline_unix_ms <= time.time() * 1000 + 5000


def test_a_business_key_that_was_acked_is_skipped(rig):
    rig.create_topic()
    texts = [f'{{"event": "{event}", "copy": {copy}}}' for copy, event in enumerate("abab")]
    rig.send_all([Message(text) for text in texts])
    sidecar = rig.sidecar(dedupe_window="1h", dedupe_key="json:/event")
    app = sidecar.app().serve()

    rig.wait_committed([4])
    assert app.delivered_bodies() == texts[:2]
    assert sidecar.count("duplicate") == 2


@pytest.mark.brokers("rocketmq")
def test_a_message_that_the_producer_sent_twice_is_skipped(rig):
    rig.create_topic()
    rig.send_all([Message("a", properties={"UNIQ_KEY": "C0FFEE01"})] * 2 + [Message("b")])
    app = rig.sidecar(dedupe_window="1h").app().serve()

    rig.wait_committed([3])
    assert app.delivered_bodies() == ["a", "b"]


@pytest.mark.brokers("rocketmq")
def test_very_many_queues_are_paid_for_from_the_buffer_and_leave_half_of_it(rig):
    rig.create_topic(queues=256)
    messages = events(keys=256, each=2, queues=256)
    rig.send_all(messages)
    sidecar = rig.sidecar(sections={"sidecar": {"buffer_memory": "1MiB"}})
    assert sidecar.status()["buffer"]["limit_bytes"] == 1 << 20
    app = sidecar.app(concurrency=8).serve()

    rig.wait_committed([2] * 256)
    assert sidecar.status()["buffer"]["limit_bytes"] == 1 << 19
    assert_once_in_key_order(app.acked_bodies(), messages)


@pytest.mark.parametrize("order", ["queue", "key"])
def test_a_backlog_larger_than_the_buffer_stays_within_it_and_drains(rig, order):
    rig.create_topic(queues=4)
    messages = events(keys=40, each=60, queues=4)
    for message in messages:
        message.properties = {"padding": "x" * 4000}
    rig.send_all(messages)
    sections = {"sidecar": {"buffer_memory": "4MiB"}}
    sidecar = rig.sidecar(order=order, ack_deadline=NEVER, sections=sections)
    app = sidecar.app(concurrency=4)
    waiting = [app.delivery() for _ in range(4)]
    used = []

    def measure():
        used.append(sidecar.status()["buffer"]["used_bytes"])
        return used[-1]

    wait_for(lambda: measure() > 0 and used[-5:] == used[-1:] * 5, "the buffer to fill")
    for delivery in waiting:
        app.ack(delivery)
    app.serve()
    wait_for(lambda: measure() >= 0 and len(app.acked) == len(messages), "the backlog to drain")
    assert max(used) <= 4 << 20
    assert_once_in_key_order(app.acked_bodies(), messages)


def test_a_message_larger_than_the_buffer_is_still_delivered(rig):
    rig.create_topic(settings={"max.message.bytes": 8 << 20} if rig.broker.kind == "kafka" else {})
    large = bytes(range(256)) * 12_000
    rig.send_all([Message(large), Message("small")])
    sidecar = rig.sidecar(ack_deadline=NEVER, sections={"sidecar": {"buffer_memory": "1MiB"}})
    app = sidecar.app().serve()

    rig.wait_committed([2])
    assert [message.body for message in app.acked] == [large, b"small"]
