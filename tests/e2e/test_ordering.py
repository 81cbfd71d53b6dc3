"""Order by key, no order, and batches."""

import pytest

from support import NEVER, Message, bodies, stays, wait_equal, wait_for
from support.orders import assert_once_in_key_order, assert_one_at_a_time, events, named


def test_by_key_a_slow_key_holds_up_only_itself_and_the_commit(rig):
    rig.create_topic()
    rig.send_all(named("a1", "b1", "b2", "a2", "c1", "a3"))
    app = rig.sidecar(order="key", ack_deadline=NEVER).app(concurrency=8)
    first, slow, other = (app.delivery(name) for name in ("a1", "b1", "c1"))
    app.ack(other)
    app.ack(first)
    app.ack(app.delivery("a2"))
    app.ack(app.delivery("a3"))

    rig.wait_committed([1])
    stays(rig.committed, [1], seconds=0.5)
    app.ack(slow)
    app.ack(app.delivery("b2"))
    rig.wait_committed([6])


def test_by_key_many_keys_run_at_once_and_each_in_order(rig):
    rig.create_topic(queues=2)
    messages = events(keys=40, each=15, queues=2)
    rig.send_all(messages)
    app = rig.sidecar(order="key", ack_deadline=NEVER).app(concurrency=32)
    for delivery in [app.delivery() for _ in range(32)]:
        app.ack(delivery)

    app.serve(lambda app, each: app.ack_later(each, each.messages[0].offset % 5 / 1000))
    rig.wait_committed([300, 300])
    assert_once_in_key_order(app.acked_bodies(), messages)
    assert_one_at_a_time([app], lambda message: message.key)


def test_a_json_key_is_the_same_as_number_or_text_and_may_be_missing(rig):
    rig.create_topic()
    number, text, broken, keyless = '{"o":{"id":7}}', '{"o": {"id": "7"}}', '{"o":', "{}"
    rig.send_all([Message(body) for body in (number, text, broken, keyless)])
    sidecar = rig.sidecar(order="key", key="json:/o/id", ack_deadline=NEVER)
    app = sidecar.app(concurrency=8)
    first, without = app.delivery(number), app.delivery(broken)
    assert (first.messages[0].key, without.messages[0].key) == (b"7", b"")
    app.expect_nothing(0.3)

    app.ack(first)
    app.ack(app.delivery(text))
    app.ack(without)
    app.ack(app.delivery(keyless))
    rig.wait_committed([4])
    assert sidecar.subscription()["keyless"] == 2


def test_a_key_can_be_a_property(rig):
    rig.create_topic()
    rig.send("a", key="unused", properties={"customer": "c-9"})
    app = rig.sidecar(key="property:customer").app().serve()
    wait_equal(lambda: [message.key for message in app.acked], [b"c-9"])


def test_with_no_order_one_key_runs_at_once_under_the_same_rules(rig):
    rig.create_topic()
    rig.send_all(named("a1", "a2", "a3"))
    app = rig.sidecar(order="none", ack_deadline="3s").app(concurrency=8)
    hung, second, third = (app.delivery(name) for name in ("a1", "a2", "a3"))
    app.ack(third)
    app.ack(second)

    assert app.expect("cancel").token == hung.token
    rig.wait_committed([3])
    wait_equal(rig.poison_reasons, [("a1", "deadline")])


def test_batches_are_consecutive_and_never_wait_to_fill(rig):
    rig.create_topic()
    messages = events(keys=1, each=100)
    rig.send_all(messages)
    app = rig.sidecar(batch=8, ack_deadline=NEVER).app(concurrency=4).serve()
    rig.wait_committed([100])

    assert_once_in_key_order(app.acked_bodies(), messages)
    assert max(len(delivery.messages) for delivery in app.deliveries) == 8
    rig.send("alone")
    wait_equal(lambda: bodies(app.deliveries[-1]), ["alone"])


@pytest.mark.parametrize("position", ["known", "unknown"])
def test_a_failing_batch_poisons_only_its_bad_message(rig, position):
    rig.create_topic()
    rig.send_all(events(keys=32, each=1))
    done = []

    def handle(app, delivery):
        texts = bodies(delivery)
        if "k5:0" not in texts:
            done.extend(texts)
            app.ack(delivery)
        elif position == "known":
            done.extend(texts[: texts.index("k5:0")])
            app.reject(delivery, position=texts.index("k5:0") + 1)
        else:
            app.reject(delivery)

    app = rig.sidecar(batch=16, ack_deadline=NEVER).app().serve(handle)
    rig.wait_committed([32])
    assert len(app.deliveries[0].messages) > 5
    assert done == [f"k{key}:0" for key in range(32) if key != 5]
    wait_equal(rig.poison_reasons, [("k5:0", "rejected")])


def test_switching_order_under_load_repeats_and_reorders_nothing(rig):
    rig.create_topic(queues=2)
    sidecar = rig.sidecar(ack_deadline=NEVER)
    app = sidecar.app(concurrency=16).serve(lambda app, each: app.ack_later(each, 0.005))
    messages = []

    for order in ("key", "queue", "key"):
        more = events(keys=16, each=20, queues=2, first=len(messages) // 16)
        messages.extend(more)
        rig.send_all(more)
        wait_for(lambda: len(app.acked) > len(messages) - 300, "work to be under way")
        sidecar.reconfigure(order=order)
        wait_equal(lambda: sidecar.subscription()["order"], order)

    rig.wait_committed([480, 480])
    assert_once_in_key_order(app.acked_bodies(), messages)
    assert_one_at_a_time([app], lambda message: message.key)
