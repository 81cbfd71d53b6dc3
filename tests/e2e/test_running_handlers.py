"""No second handler of a key starts while a cancelled one is known to run.

tests/clients holds the libraries to the same rule. Here the test plays the app, frame by frame.
"""

import pytest

from support import Message, bodies, pb, wait_equal, wait_for
from support.orders import named


def subscribe(sidecar, *running, concurrency=4):
    """Connects as a client library does, and reports the deliveries that it still runs."""
    app = sidecar.app(concurrency=concurrency, answers_cancelled=True, reports_running=True)
    for delivery in running:
        for message in delivery.messages:
            names = ("topic", "queue", "offset", "id", "key")
            fields = {name: getattr(message, name) for name in names}
            app.send(running={"token": delivery.token, **fields})
    app.capacity(concurrency)
    return app


def time_out(rig, **settings):
    """Lets a1 miss its deadline. Returns the sidecar, the app and that delivery."""
    rig.create_topic()
    rig.send_all(named("a1"))
    sidecar = rig.sidecar(ack_deadline="1s", **settings)
    app = subscribe(sidecar)
    hung = app.delivery("a1")
    app.expect("cancel")
    rig.wait_committed([1])
    return sidecar, app, hung


def test_a_message_that_the_breaker_parked_is_not_probed_beside_its_handler(rig):
    rig.create_topic(queues=8)
    rig.send_all([Message(f"k{queue}", key=f"k{queue}", queue=queue) for queue in range(8)])
    sidecar = rig.sidecar(ack_deadline="1s")
    app = subscribe(sidecar, concurrency=16)
    wait_for(lambda: app.frame() and len(app.cancels) == 8, "eight deadlines to pass")
    app.expect_nothing(3)
    for delivery in app.deliveries:
        app.ack(delivery)
    rig.wait_committed([1] * 8)
    wait_equal(sidecar.case_states, [])
    app.expect_nothing(0.5)
    assert len(app.deliveries) == 8


@pytest.mark.parametrize("after_poison", ["hold-key", "continue"])
def test_the_next_message_of_a_key_waits_for_a_dropped_messages_handler(rig, after_poison):
    sidecar, app, hung = time_out(rig, after_poison=after_poison, stuck_timeout="1s")
    sidecar.run("poison", "drop", hung.messages[0].id)
    rig.send_all(named("a2", "b1"))
    app.ack(app.delivery("b1"))
    sidecar.wait_log("a cancelled handler of its key has not ended")
    assert sidecar.case_states() == ["original_running"]
    app.retry(hung)
    app.ack(app.delivery("a2"))
    wait_equal(lambda: sidecar.subscription()["needs_person"], 0)


@pytest.mark.parametrize("succeeds", [False, True])
def test_a_new_owner_waits_for_the_old_owners_handler_and_for_no_other_key(rig, succeeds):
    old, old_app, hung = time_out(rig)
    new = rig.sidecar(ack_deadline="1s")
    app = subscribe(new)
    old_app.drain()
    old_app.expect("drained")
    new.wait_owning(1)
    new.run("poison", "replay", "--all")
    rig.send_all(named("a2", "b1"))
    app.ack(app.delivery("b1"))
    app.expect_nothing(2)
    assert new.case_states() == ["original_running"]

    (old_app.ack if succeeds else old_app.retry)(hung)
    for name in ["a2"] if succeeds else ["a1", "a2"]:
        app.ack(app.delivery(name, timeout=15))  # sooner than the report would expire
    assert old.queues() == []


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_restarted_sidecar_learns_of_a_running_handler_and_counts_its_ack(rig, end):
    sidecar, _, hung = time_out(rig)
    getattr(sidecar, end)()
    sidecar.run("poison", "replay", "--all")
    rig.send_all(named("a2", "b1"))
    app = subscribe(sidecar.start(), hung)
    app.ack(app.delivery("b1"))
    app.expect_nothing(2.5)
    app.ack(hung)
    assert bodies(app.delivery()) == ["a2"]


def test_an_app_that_is_stuck_keeps_its_connection_and_gives_up_its_queues(rig):
    sidecar, app, hung = time_out(rig, stuck_timeout="500ms")
    app.capacity(1)
    wait_equal(lambda: sidecar.subscription()["wait"], "no_app")
    assert "stuck" in sidecar.subscription()["detail"]
    assert sidecar.queues() == []
    rig.send_all(named("b1"))
    app.retry(hung)
    app.ack(app.delivery("b1"))


@pytest.mark.parametrize(
    ("fields", "running", "expected"),
    [
        ({}, pb.Running(token=1, topic="t", queue="0"), "needs reports_running"),
        ({"reports_running": True}, pb.Running(token=1), "needs the token, topic and queue"),
    ],
)
def test_a_wrong_running_frame_closes_its_connection(make_rig, fields, running, expected):
    app = make_rig().sidecar().app(**fields)
    app.send(running=running)
    assert expected in app.expect_closed().message
