"""Leases: shutdown, restart, rebalance, take-over, and a sidecar that is frozen or cut off."""

import pytest

from support import NEVER, stays, wait_equal, wait_for
from support.orders import (
    acked_by,
    assert_once_in_key_order,
    assert_one_at_a_time,
    events,
    named,
)


def slowly(app, delivery):
    app.ack_later(delivery, 0.02)


def test_shutdown_waits_for_the_open_delivery_and_commits_it(rig):
    rig.create_topic()
    rig.send_all(named("a", "b"))
    sidecar = rig.sidecar(ack_deadline=NEVER)
    app = sidecar.app()
    last = app.delivery("a")

    sidecar.terminate()
    app.expect_nothing(1)
    app.ack(last)
    assert app.expect_closed().retryable
    sidecar.wait_exit()
    assert (app.delivered_bodies(), rig.committed()) == (["a"], [1])

    heir = rig.sidecar(ack_deadline=NEVER).app()
    next_one = heir.delivery("b", timeout=25)  # an unclean hand-over would wait for 30 s
    assert next_one.lease_epoch > last.lease_epoch
    heir.ack(next_one)


def test_shutdown_gives_up_on_a_handler_without_poisoning_its_message(rig):
    rig.create_topic()
    rig.send("a")
    sidecar = rig.sidecar(ack_deadline=NEVER, sections={"sidecar": {"shutdown_timeout": "2s"}})
    sidecar.app().delivery("a")

    sidecar.stop()
    assert (rig.committed(), rig.poisoned()) == ([0], [])


@pytest.mark.parametrize("first", ["sidecar", "app", "both"])
def test_stopping_in_any_order_poisons_and_repeats_nothing(rig, first):
    rig.create_topic()
    messages = events(keys=1, each=300)
    rig.send_all(messages)
    sidecar = rig.sidecar(ack_deadline=NEVER)
    app = sidecar.app().serve(slowly)
    wait_for(lambda: len(app.acked) > 3, "work to begin")

    if first != "sidecar":
        app.drain()
    if first == "app":
        wait_for(lambda: app.drained, "Drained")
        app.close()
    sidecar.stop()
    heir = rig.sidecar(ack_deadline=NEVER).app().serve()
    rig.wait_committed([300])
    assert_once_in_key_order(acked_by(app, heir), messages)
    assert rig.poisoned() == []


@pytest.mark.parametrize("order", ["queue", "key"])
def test_sidecars_that_come_and_go_under_load_repeat_nothing(rig, order):
    rig.create_topic(queues=4)
    steady, visitor = (rig.sidecar(ack_deadline=NEVER, order=order) for _ in range(2))
    apps = [steady.app(concurrency=4).serve(slowly)]
    steady.wait_owning(4)
    messages = []

    def keep_busy(condition):
        if len(messages) - len(acked_by(*apps)) < 100:
            more = events(keys=12, each=10, queues=4, first=len(messages) // 12)
            rig.send_all(more)
            messages.extend(more)
        return condition()

    for _ in range(3):
        apps.append(visitor.app(concurrency=4).serve(slowly))
        wait_for(lambda: keep_busy(lambda: len(apps[-1].acked) > 10), "the visitor to get work")
        visitor.stop()
        visitor.start()

    rig.wait_committed([len(messages) // 4] * 4)
    assert_once_in_key_order(acked_by(*apps), messages)
    assert_one_at_a_time(apps, lambda message: getattr(message, order))


@pytest.mark.parametrize("order", ["key", "none"])
def test_acks_ahead_of_the_commit_are_not_repeated_by_the_next_owner(rig, order):
    rig.create_topic()
    rig.send_all(named("a", "b", "c", "d"))
    settings = {"ack_deadline": NEVER, "order": order}
    sidecar = rig.sidecar(retry_delay=NEVER, **settings)
    app = sidecar.app(concurrency=4)
    for delivery in [app.delivery(name) for name in "abcd"]:
        (app.retry if delivery.messages[0].body in b"ac" else app.ack)(delivery)
    wait_equal(lambda: sidecar.count("acked"), 2)

    sidecar.stop()
    assert rig.committed() == [0]
    heir = rig.sidecar(**settings).app(concurrency=4).serve()
    rig.wait_committed([4])
    assert heir.delivered_bodies() == ["a", "c"]


def test_a_rebalance_neither_commits_nor_poisons_an_open_delivery(rig):
    rig.create_topic(queues=2)
    rig.send_all(events(keys=2, each=2, queues=2))
    first, second = (rig.sidecar(ack_deadline=NEVER) for _ in range(2))
    old = first.app(concurrency=2)
    open_ones = [old.delivery(), old.delivery()]

    new = second.app(concurrency=2).serve()
    wait_for(lambda: "releasing" in first.waits(), "a queue to be asked for")
    stays(lambda: (new.deliveries, rig.committed()), ([], [0, 0]), seconds=1)
    for delivery in open_ones:
        old.ack(delivery)
    old.serve()
    rig.wait_committed([2, 2])
    assert_once_in_key_order(acked_by(old, new), events(keys=2, each=2))
    assert rig.poisoned() == []


def test_twins_share_the_queues_evenly(rig):
    rig.create_topic(queues=8)
    twins = [rig.sidecar(), rig.sidecar()]
    for twin in twins:
        twin.app()
    for twin in twins:
        twin.wait_owning(4)
    assert len({queue["name"] for twin in twins for queue in twin.queues()}) == 8


@pytest.mark.parametrize("successor", ["restart", "heir"])
def test_after_a_kill_delivery_resumes_at_the_commit_before_locks_expire(rig, successor):
    rig.create_topic()
    rig.send_all(named("a", "b", "c"))
    sidecar = rig.sidecar(ack_deadline="4s")
    app = sidecar.app()
    app.ack(app.delivery("a"))
    unanswered = app.delivery("b")
    rig.wait_committed([1])
    sidecar.kill()

    after = (sidecar.start() if successor == "restart" else rig.sidecar(ack_deadline="4s")).app()
    again = after.delivery("b", timeout=40)
    assert after.received_at[again.token] > app.received_at[unanswered.token] + 3.5
    assert again.token != unanswered.token and again.lease_epoch > unanswered.lease_epoch
    after.ack(again)
    after.ack(after.delivery("c"))
    rig.wait_committed([3])


def test_a_sidecar_that_is_cut_off_stops_and_then_carries_on(rig):
    rig.create_topic()
    rig.send_all(named("a", "b"))
    relay, through_relay = rig.relay()
    sidecar = rig.sidecar(ack_deadline="20s", sections=through_relay)
    app = sidecar.app(answers_cancelled=True)
    open_one = app.delivery("a")

    relay.black_hole()
    assert app.expect("cancel", timeout=18).token == open_one.token
    assert not any(queue["leased"] for queue in sidecar.queues())
    app.ack(open_one)
    app.expect_nothing(0.5)
    relay.heal()
    app.serve()
    rig.wait_committed([2])
    assert app.delivered_bodies() in (["a", "b"], ["a", "a", "b"])
    assert rig.poisoned() == []


def test_a_deposed_sidecar_does_nothing_beside_its_heir(rig):
    rig.create_topic()
    rig.send_all(named("a", "b", "c"))
    relay, through_relay = rig.relay()
    old = rig.sidecar(ack_deadline="3s", sections=through_relay)
    old_app = old.app()
    stale = old_app.delivery("a")
    old.freeze()
    relay.refuse()

    heir = rig.sidecar(ack_deadline="3s")
    app = heir.app().serve()
    rig.wait_committed([3])
    old_app.reject(stale)
    relay.heal()
    old.thaw()
    old_app.serve()
    wait_equal(lambda: heir.subscription()["members"], 2)
    stays(lambda: (rig.committed(), rig.poisoned()), ([3], []), seconds=2)
    assert (old_app.delivered_bodies(), app.acked_bodies()) == (["a"], ["a", "b", "c"])


def test_shutdown_ends_in_time_when_the_broker_does_not_answer(rig):
    rig.create_topic()
    rig.send("a")
    relay, through_relay = rig.relay()
    sections = through_relay | {"sidecar": {"shutdown_timeout": "2s"}}
    sidecar = rig.sidecar(ack_deadline=NEVER, sections=sections)
    app = sidecar.app()
    delivery = app.delivery("a")
    relay.black_hole()
    app.ack(delivery)
    wait_equal(lambda: sidecar.count("acked"), 1)

    logged = len(sidecar.log())
    sidecar.terminate()
    sidecar.process.wait(15)
    assert sidecar.wait_exit(None) >= 0
    assert "commit" in sidecar.log()[logged:]


@pytest.mark.slow
def test_a_lease_outlives_the_brokers_lock_time_under_one_long_delivery(rig):
    rig.create_topic()
    rig.send_all(events(keys=1, each=20_000))
    sidecar = rig.sidecar(ack_deadline="15m", sections={"sidecar": {"buffer_memory": "1MiB"}})
    app = sidecar.app()
    held = app.delivery("k0:0")

    app.expect_nothing(310)
    assert rig.committed() == [0]
    app.ack(held)
    app.serve()
    wait_equal(rig.committed, [20_000], timeout=240)
    assert len(app.deliveries) == 20_000


@pytest.mark.slow
def test_a_sidecar_frozen_past_its_locks_does_nothing_stale(rig):
    rig.create_topic(queues=2)
    messages = events(keys=2, each=2, queues=2)
    rig.send_all(messages)
    old = rig.sidecar()
    old_app = old.app(concurrency=2)
    stale = [old_app.delivery(), old_app.delivery()]
    old.freeze()

    app = rig.sidecar().app().serve()
    wait_equal(rig.committed, [2, 2], timeout=240)
    for delivery in stale:
        old_app.reject(delivery)
    old.thaw()
    old_app.serve()
    old.wait_owning(1)
    stays(lambda: (rig.committed(), rig.poisoned()), ([2, 2], []), seconds=5)
    assert len(old_app.deliveries) == 2
    assert_once_in_key_order(app.acked_bodies(), messages)
