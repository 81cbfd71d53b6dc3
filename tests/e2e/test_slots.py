"""Slots, and apps that hang, freeze, drain or die."""

from support import NEVER, bodies, stays, wait_equal, wait_for
from support.orders import events, named


def test_an_app_gets_no_more_than_its_capacity(rig):
    rig.create_topic(queues=4)
    rig.send_all(events(keys=4, each=1, queues=4))
    app = rig.sidecar(ack_deadline=NEVER).app(concurrency=2)
    app.delivery()
    app.delivery()
    app.expect_nothing(0.5)

    app.capacity(3)
    app.delivery()
    app.expect_nothing(0.5)
    app.ack(app.deliveries[0])
    app.delivery()
    for delivery in app.deliveries[1:]:
        app.ack(delivery)
    rig.wait_committed([1] * 4)


def test_a_cancelled_delivery_keeps_its_slot_until_it_is_answered(rig):
    rig.create_topic()
    rig.send_all(named("a", "b"))
    sidecar = rig.sidecar(ack_deadline="2s")
    app = sidecar.app(answers_cancelled=True)
    hung = app.delivery("a")
    app.expect("cancel")

    wait_equal(sidecar.waits, ["no_slot"])
    app.expect_nothing(0.5)
    app.retry(hung, reason="interrupted")
    app.ack(app.delivery("b"))
    wait_equal(rig.poison_reasons, [("a", "deadline")])


def test_a_frozen_app_is_not_fed_a_message_for_each_deadline(rig):
    rig.create_topic()
    rig.send_all(named("a", "b", "c"))
    sidecar = rig.sidecar(ack_deadline="500ms")
    frozen = sidecar.app()
    frozen.delivery("a")

    wait_equal(rig.poison_reasons, [("a", "deadline")])
    stays(lambda: sidecar.count("delivered"), 1, seconds=2)
    sidecar.reconfigure(ack_deadline=NEVER)
    wait_equal(lambda: sidecar.subscription()["ack_deadline_ms"], 600_000)
    wait_equal(frozen.serve().acked_bodies, ["b", "c"])


def test_a_message_that_the_app_never_read_is_not_poisoned(rig):
    rig.create_topic()
    sidecar = rig.sidecar(ack_deadline="2s")
    frozen = sidecar.app()
    rig.send("a")
    assert frozen.readable(timeout=60)

    wait_equal(sidecar.app().serve().acked_bodies, ["a"])
    rig.wait_committed([1])
    assert rig.poisoned() == []


def test_an_app_with_only_cancelled_slots_is_closed(rig):
    rig.create_topic()
    rig.send_all(named("a", "b"))
    sidecar = rig.sidecar(ack_deadline="1s", stuck_timeout="2s")
    stuck = sidecar.app(answers_cancelled=True)
    stuck.delivery("a")

    assert stuck.expect_closed().retryable
    assert stuck.delivered_bodies() == ["a"]
    wait_equal(sidecar.app().serve().acked_bodies, ["b"])


def test_a_draining_app_finishes_its_work_and_gets_no_more(rig):
    rig.create_topic()
    rig.send_all(named("a", "b"))
    sidecar = rig.sidecar(ack_deadline=NEVER)
    app = sidecar.app()
    last = app.delivery("a")

    app.drain()
    app.expect_nothing(0.5)
    app.ack(last)
    app.expect("drained")
    app.close()
    rig.wait_committed([1])
    wait_equal(sidecar.queues, [])
    wait_equal(sidecar.app().serve().acked_bodies, ["b"])


def test_the_message_of_a_dead_app_comes_again_after_one_deadline(rig):
    rig.create_topic()
    rig.send_all(named("a", "b"))
    sidecar = rig.sidecar(ack_deadline="3s")
    dying = sidecar.app()
    first = dying.delivery("a")
    heir = sidecar.app()
    dying.close()

    wait_equal(sidecar.waits, ["handler_may_run"])
    again = heir.delivery("a")
    assert heir.received_at[again.token] - dying.received_at[first.token] > 2
    assert again.messages[0].id == first.messages[0].id
    heir.ack(again)
    heir.ack(heir.delivery("b"))
    rig.wait_committed([2])
    assert rig.poisoned() == []


def test_only_the_message_that_keeps_killing_the_app_is_poisoned(rig):
    rig.create_topic(queues=3)
    rig.send_all(events(keys=3, each=1, queues=3))
    sidecar = rig.sidecar(ack_deadline="2s", retries=1, retry_delay="0s")
    first = sidecar.app(concurrency=3)
    for _ in range(3):
        first.delivery()
    first.close()

    def die_on_one(app, delivery):
        if bodies(delivery) == ["k1:0"]:
            app.close()
        else:
            app.ack(delivery)

    lives = []

    def restart_until_done():
        if not lives or lives[-1].socket.fileno() < 0:
            lives.append(sidecar.app(concurrency=3).serve(die_on_one))
        return rig.committed() == [1, 1, 1]

    wait_for(restart_until_done, "every queue to be committed")
    wait_equal(rig.poison_reasons, [("k1:0", "crash")])
    assert sorted(body for app in lives for body in app.acked_bodies()) == ["k0:0", "k2:0"]


def test_a_sidecar_whose_app_stays_dead_gives_its_queues_up(rig):
    rig.create_topic(queues=2)
    abandoned, healthy = rig.sidecar(), rig.sidecar()
    dying, app = abandoned.app(), healthy.app().serve()
    abandoned.wait_owning(1)
    healthy.wait_owning(1)

    dying.close()
    healthy.wait_owning(2)
    rig.send_all(events(keys=2, each=1, queues=2))
    wait_equal(lambda: sorted(app.acked_bodies()), ["k0:0", "k1:0"])
    assert abandoned.subscription()["wait"] == "no_app"
