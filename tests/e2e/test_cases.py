"""Life after poison: held keys, halting, late acks and replays."""

import time

import pytest

from support import NEVER, Message, bodies, stays, wait_equal, wait_for
from support.orders import assert_once_in_key_order, events, named, rejecting


def test_followers_wait_behind_a_poisoned_message_and_return_in_order(rig):
    rig.create_topic()
    rig.send_all(named("a1", "b1", "a2", "b2", "a3"))
    sidecar = rig.sidecar(ack_deadline=NEVER)
    app = sidecar.app(concurrency=4)
    original = app.delivery("a1")
    app.reject(original)
    app.ack(app.delivery("b1"))
    app.ack(app.delivery("b2"))
    rig.wait_committed([5])
    wait_equal(rig.poison_reasons, [("a1", "rejected"), ("a2", "held"), ("a3", "held")])

    sidecar.run("poison", "replay", original.messages[0].id)
    replay = app.delivery("a1")
    assert replay.replay
    for field in ("id", "topic", "queue", "offset", "key", "born_unix_ms"):
        assert getattr(replay.messages[0], field) == getattr(original.messages[0], field)
    assert not [each for each in replay.messages[0].properties if each.name == "poison_reason"]
    rig.send("a4", key="a")
    app.ack(replay)
    for name in ("a2", "a3", "a4"):
        app.ack(app.delivery(name))
    wait_equal(sidecar.case_states, [])
    assert rig.broker.end_offsets(rig.topic) == [6]


def test_a_follower_that_fails_becomes_the_head(rig):
    rig.create_topic()
    rig.send_all(named("a1", "a2", "a3"))
    sidecar = rig.sidecar(ack_deadline=NEVER)
    app = sidecar.app()
    app.reject(app.delivery("a1"))
    rig.wait_committed([3])

    sidecar.run("poison", "replay", "--all")
    app.ack(app.delivery("a1"))
    failing = app.delivery("a2")
    app.reject(failing)
    heads = [(1, 1, "scheduled")]
    wait_equal(
        lambda: [(c["offset"], c["held"], c["state"]) for c in sidecar.subscription()["cases"]],
        heads,
    )
    app.expect_nothing(0.5)
    sidecar.run("poison", "drop", failing.messages[0].id, "--note", "refunded by hand")
    app.ack(app.delivery("a3"))
    wait_equal(sidecar.case_states, [])


def test_a_message_with_no_key_holds_nothing(rig):
    rig.create_topic()
    rig.send_all([Message("bad"), Message("next")])
    sidecar = rig.sidecar()
    app = sidecar.app().serve(rejecting("bad"))

    wait_equal(app.acked_bodies, ["next"])
    assert sidecar.subscription()["keyless"] >= 1


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_sidecar_with_an_empty_disk_takes_an_open_case_over(rig, ending):
    rig.create_topic()
    rig.send_all(named("a1", "a2", "b1"))
    first = rig.sidecar(ack_deadline="2s")
    first.app().serve(rejecting("a1"))
    rig.wait_committed([3])
    getattr(first, ending)()

    heir = rig.sidecar(ack_deadline="2s")
    app = heir.app().serve()
    rig.send_all(named("a3", "b2"))
    rig.wait_committed([5])
    assert app.acked_bodies() == ["b2"]
    heir.run("poison", "replay", "--all")
    wait_equal(app.acked_bodies, ["b2", "a1", "a2", "a3"])


def test_halt_keeps_the_queue_and_its_offset_at_the_message(rig):
    rig.create_topic()
    rig.send_all(named("a", "b", "c"))
    sidecar = rig.sidecar(after_poison="halt")
    before = sidecar.app().serve(rejecting("b"))
    wait_equal(sidecar.waits, ["halted"])
    rig.wait_poisoned(1)
    sidecar.stop()
    assert (rig.committed(), before.delivered_bodies()) == ([1], ["a", "b"])

    app = sidecar.start().app().serve()
    wait_equal(sidecar.waits, ["halted"])
    stays(app.delivered_bodies, [], seconds=0.5)
    sidecar.run("poison", "replay", "--all")
    rig.wait_committed([3])
    assert app.acked_bodies() == ["b", "c"]


def test_a_late_ack_frees_the_key_and_the_message_does_not_run_again(rig):
    rig.create_topic()
    rig.send_all(named("a1", "a2"))
    sidecar = rig.sidecar(ack_deadline="2s", replay_every="1s")
    app = sidecar.app(concurrency=2, answers_cancelled=True)
    slow = app.delivery("a1")
    app.expect("cancel")
    rig.wait_committed([2])

    wait_equal(sidecar.case_states, ["original_running"])
    app.expect_nothing(2)
    app.ack(slow)
    app.ack(app.delivery("a2"))
    wait_equal(sidecar.case_states, [])
    assert sidecar.count("late_ack") == 1

    sidecar.stop()
    heir = rig.sidecar(replay_every="1s")
    idle = heir.app()
    heir.wait_owning(1)
    assert heir.case_states() == []
    idle.expect_nothing(0)


def test_replays_run_on_a_schedule_and_then_wait_for_a_person(rig):
    rig.create_topic()
    rig.send_all(named("a1", "a2"))
    sidecar = rig.sidecar(ack_deadline=NEVER, replay_every="1s", replay_limit=2)
    app = sidecar.app()
    for _ in range(3):
        app.reject(app.delivery("a1"))
    assert [delivery.replay for delivery in app.deliveries] == [False, True, True]

    wait_equal(sidecar.case_states, ["needs_person"])
    app.expect_nothing(1.5)
    sidecar.run("poison", "replay", "--all")
    wait_equal(app.serve().acked_bodies, ["a1", "a2"])


def test_a_case_past_its_window_waits_for_a_person(rig):
    rig.create_topic()
    rig.send("a", key="a")
    sidecar = rig.sidecar(replay_every="1s", replay_limit=100, replay_window="2s")
    app = sidecar.app().serve(lambda app, delivery: app.reject(delivery))

    wait_equal(sidecar.case_states, ["needs_person"])
    assert len(app.deliveries) <= 4


def test_an_expired_case_is_dropped_and_its_followers_go_on(rig):
    rig.create_topic()
    rig.send_all(named("a1", "a2"))
    sidecar = rig.sidecar(replay_every="never", case_expiry="2s")
    app = sidecar.app().serve(rejecting("a1"))

    wait_equal(app.acked_bodies, ["a2"])
    wait_equal(lambda: sidecar.count("dropped"), 1)


def test_replays_are_capped_and_urgent_tags_go_first(rig):
    rig.create_topic()
    rig.send_all([*named("a", "b", "c", tag="VIEWED"), *named("d", tag="PAID")])
    settings = {"order": "key", "replay_concurrency": 2, "replay_first": "PAID"}
    sidecar = rig.sidecar(ack_deadline=NEVER, **settings)
    app = sidecar.app()
    for name in "abcd":
        app.reject(app.delivery(name))
    rig.wait_committed([4])
    sidecar.stop()

    sidecar.run("poison", "replay", "--all")
    app = sidecar.start().app(concurrency=8)
    replays = [app.delivery(), app.delivery()]
    assert ["d"] in map(bodies, replays)
    rig.send("live", key="e")
    app.ack(app.delivery("live"))
    for replay in replays:
        app.ack(replay)
    app.serve()
    wait_equal(lambda: sorted(app.acked_bodies()), [*"abcd", "live"])


def test_at_max_held_the_queue_waits_and_loses_nothing(rig):
    rig.create_topic()
    messages = events(keys=1, each=20)
    rig.send_all(messages)
    sidecar = rig.sidecar(max_held=5)
    app = sidecar.app().serve(rejecting("k0:0"))

    wait_equal(sidecar.waits, ["max_held"])
    assert sidecar.subscription()["held"] <= 5
    wait_equal(sidecar.case_states, ["scheduled"])
    sidecar.run("poison", "replay", "--all")
    rig.wait_committed([20])
    wait_equal(sidecar.case_states, [])
    assert_once_in_key_order(app.acked_bodies(), messages)


def test_an_old_copy_is_written_again_and_replayed_once(rig):
    rig.create_topic()
    rig.send("a", key="a")
    sidecar = rig.sidecar(rewrite_after="1s")
    app = sidecar.app().serve(rejecting("a"))

    wait_for(lambda: len(rig.poisoned()) >= 2, "a second copy")
    sidecar.run("poison", "replay", "--all")
    wait_equal(sidecar.case_states, [])
    assert app.acked_bodies() == ["a"]


def test_replay_rate_paces_heads_and_followers(rig):
    rig.create_topic(queues=2)
    messages = events(keys=2, each=15, queues=2)
    rig.send_all(messages)
    sidecar = rig.sidecar(ack_deadline=NEVER, replay_rate=20)
    app = sidecar.app(concurrency=2).serve(rejecting("k0:0", "k1:0"))
    rig.wait_committed([15, 15])

    asked_at = time.monotonic()
    sidecar.run("poison", "replay", "--all")
    wait_equal(lambda: len(app.acked), 30)
    assert max(app.received_at.values()) - asked_at > 1.3  # 1.5 s, less a burst of two
    assert_once_in_key_order(app.acked_bodies(), messages)
