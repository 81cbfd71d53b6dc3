"""The breaker: an outage must not poison the whole stream, nor a run of bad messages jam it."""

import threading

from support import NEVER, pb, stays, wait_equal, wait_for
from support.orders import assert_once_in_key_order, events, named, rejecting

FAST = {"ack_deadline": NEVER, "retries": 0, "breaker_open_time": "1s"}


class Database:
    """A handler that fails while it is down."""

    def __init__(self, cause=pb.Retry.FAILED):
        self.up = threading.Event()
        self.cause = cause

    def __call__(self, app, delivery):
        if self.up.is_set():
            app.ack(delivery)
        else:
            app.retry(delivery, reason="the database is down", cause=self.cause)


def wait_all_handled(rig, sidecar, app, messages):
    wait_equal(lambda: len(app.acked), len(messages))
    wait_equal(sidecar.case_states, [])
    wait_equal(lambda: sum(rig.committed()), len(messages))
    assert_once_in_key_order(app.acked_bodies(), messages)


def test_an_outage_poisons_few_and_heals_with_nobody_acting(rig):
    """Two and a half open times, as a 25 s outage is with the default of 10 s."""
    rig.create_topic(queues=4)
    messages = events(keys=40, each=5, queues=4)
    rig.send_all(messages)
    sidecar = rig.sidecar(**FAST | {"breaker_open_time": "2s"})

    def fail_for_five_seconds(app, delivery):
        elapsed = app.received_at[delivery.token] - min(app.received_at.values())
        (app.retry if elapsed < 5 else app.ack)(delivery)

    app = sidecar.app(concurrency=4).serve(fail_for_five_seconds)
    wait_all_handled(rig, sidecar, app, messages)
    assert 4 <= len([why for _, why in rig.poison_reasons() if why != "held"]) <= 10
    assert sidecar.subscription()["breaker_openings"] >= 1
    assert sidecar.subscription()["breaker"] == "closed"


def test_hung_handlers_open_it_too(rig):
    rig.create_topic(queues=4)
    messages = events(keys=40, each=2, queues=4)
    rig.send_all(messages)
    sidecar = rig.sidecar(ack_deadline="1s", breaker_open_time="1s")
    up = threading.Event()
    app = sidecar.app(concurrency=4).serve(lambda app, delivery: up.is_set() and app.ack(delivery))

    wait_equal(lambda: sidecar.subscription()["breaker"], "open")
    up.set()
    wait_all_handled(rig, sidecar, app, messages)


def test_unavailable_opens_it_at_once_and_poisons_nothing(rig):
    rig.create_topic(queues=2)
    messages = events(keys=4, each=3, queues=2)
    rig.send_all(messages)
    sidecar = rig.sidecar(**FAST)
    database = Database(pb.Retry.UNAVAILABLE)
    app = sidecar.app().serve(database)

    wait_equal(lambda: sidecar.subscription()["breaker"], "open")
    assert "the database is down" in sidecar.subscription()["breaker_cause"]
    wait_for(lambda: len(app.deliveries) >= 3, "probes")
    database.up.set()
    wait_all_handled(rig, sidecar, app, messages)
    assert rig.poisoned() == []


def test_scattered_failures_and_any_number_of_rejects_leave_it_closed(rig):
    rig.create_topic()
    rig.send_all(events(keys=1000, each=1))
    sidecar = rig.sidecar(**FAST)
    reject_some = rejecting(*(f"k{key}:0" for key in range(1, 21)))

    def handle(app, delivery):
        if delivery.messages[0].offset % 100 == 50:
            app.retry(delivery)
        else:
            reject_some(app, delivery)

    sidecar.app().serve(handle)
    rig.wait_committed([1000])
    assert (sidecar.subscription()["breaker_openings"], sidecar.count("poisoned")) == (0, 30)


def test_fifty_bad_messages_in_a_row_drain(rig):
    rig.create_topic()
    rig.send_all([*events(keys=50, each=1), *named("good")])
    sidecar = rig.sidecar(**FAST)
    app = sidecar.app().serve(
        lambda app, each: (app.ack if each.messages[0].body == b"good" else app.retry)(each)
    )

    rig.wait_committed([51])
    assert app.acked_bodies() == ["good"]
    assert len({copy.text for copy in rig.poisoned()}) == 50


def test_a_ratio_opens_it_though_some_messages_succeed(rig):
    rig.create_topic()
    rig.send_all(events(keys=400, each=1))
    sidecar = rig.sidecar(**FAST | {"breaker_ratio": "30%", "breaker_open_time": "4m"})
    sidecar.app().serve(
        lambda app, each: (app.retry if each.messages[0].offset % 2 else app.ack)(each)
    )

    wait_equal(lambda: sidecar.subscription()["breaker"], "open")
    assert sidecar.count("poisoned") < 100


def test_divert_parks_the_stream_and_replays_it_in_order(rig):
    rig.create_topic(queues=2)
    messages = events(keys=10, each=10, queues=2)
    rig.send_all(messages)
    sidecar = rig.sidecar(breaker_action="divert", **FAST)
    database = Database()
    app = sidecar.app(concurrency=2).serve(database)

    wait_for(lambda: len(rig.poisoned()) >= 90, "the stream to be diverted")
    database.up.set()
    wait_all_handled(rig, sidecar, app, messages)


def test_opened_by_hand_it_stays_open(rig):
    rig.create_topic()
    sidecar = rig.sidecar(**FAST)
    app = sidecar.app().serve()
    sidecar.run("breaker", "open")
    rig.send("a")

    wait_equal(sidecar.waits, ["breaker"])
    stays(app.delivered_bodies, [], seconds=2)
    sidecar.run("breaker", "close")
    wait_equal(app.acked_bodies, ["a"])
