"""Outages and hand-overs at their real durations, with default settings."""

import time
from itertools import pairwise

import pytest

from support import stays, wait_equal, wait_for
from support.orders import (
    acked_by,
    assert_once_in_key_order,
    assert_one_at_a_time,
    by_key,
    events,
    named,
)

pytestmark = pytest.mark.slow


class Feed:
    """Keeps the apps supplied with events for 12 keys on 4 queues."""

    def __init__(self, rig, apps):
        self.rig = rig
        self.apps = apps
        self.messages = []

    def until(self, condition, what, timeout=90):
        def top_up():
            if len(self.messages) - sum(len(app.acked_deliveries) for app in self.apps) < 60:
                more = events(keys=12, each=5, queues=4, first=len(self.messages) // 12)
                self.rig.send_all(more)
                self.messages += more
            return condition()

        wait_for(top_up, what, timeout)

    def assert_all_handled_once(self):
        self.rig.wait_committed([len(self.messages) // 4] * 4)
        assert by_key(acked_by(*self.apps)) == by_key(each.body for each in self.messages)
        assert_one_at_a_time(self.apps)
        assert self.rig.poisoned() == []


def in_200_ms(app, delivery):
    app.ack_later(delivery, 0.2)


@pytest.mark.parametrize("failure", ["errors", "hangs"])
def test_a_25_s_outage_poisons_at_most_ten_and_heals_with_nobody_acting(rig, failure):
    rig.create_topic(queues=4)
    messages = events(keys=40, each=5, queues=4)
    rig.send_all(messages)
    sidecar = rig.sidecar()

    def handle(app, delivery):
        if app.received_at[delivery.token] - min(app.received_at.values()) >= 25:
            app.ack(delivery)
        elif failure == "errors":
            app.retry(delivery, reason="the database is down")

    app = sidecar.app(concurrency=4).serve(handle)
    wait_equal(lambda: len(app.acked), len(messages), timeout=120)
    wait_equal(sidecar.case_states, [])
    rig.wait_committed([50] * 4)
    assert_once_in_key_order(app.acked_bodies(), messages)
    assert 4 <= len([why for _, why in rig.poison_reasons() if why != "held"]) <= 10
    assert sidecar.subscription()["breaker"] == "closed"


def test_fifty_bad_messages_in_a_row_drain(rig):
    rig.create_topic()
    rig.send_all([*events(keys=50, each=1), *named("good")])
    app = rig.sidecar().app()
    app.serve(lambda app, each: (app.ack if each.messages[0].body == b"good" else app.retry)(each))

    wait_equal(rig.committed, [51], timeout=240)
    assert app.acked_bodies() == ["good"]
    assert len({copy.text for copy in rig.poisoned()}) == 50


def test_a_second_sidecar_comes_and_goes_twenty_times_under_load(rig):
    rig.create_topic(queues=4)
    apps = [rig.sidecar().app(concurrency=4).serve(in_200_ms)]
    visitor = rig.sidecar(start=False)
    feed = Feed(rig, apps)

    def has_worked_on(app, queues):
        since = len(app.acked)
        return lambda: len({message.queue for message in app.acked[since:]}) >= queues

    for _ in range(20):
        feed.until(has_worked_on(apps[0], 4), "the first sidecar to work on every queue")
        apps.append(visitor.start().app(concurrency=4).serve(in_200_ms))
        feed.until(has_worked_on(apps[-1], 2), "the visitor to work on its share")
        visitor.stop()
    feed.assert_all_handled_once()


def test_three_minutes_of_load_pass_without_a_pause_and_a_long_freeze_does_no_harm(rig):
    """A RocketMQ lock lasts a minute unless it is renewed."""
    rig.create_topic(queues=4)
    first = rig.sidecar()
    old = first.app(concurrency=4, answers_cancelled=True).serve(in_200_ms)
    feed = Feed(rig, [old])

    def load_for(seconds):
        end = time.monotonic() + seconds
        feed.until(lambda: time.monotonic() > end, "the time to pass", timeout=seconds + 30)

    load_for(180)
    assert old.cancels == [] and "lease lapsed" not in first.log()
    for queue in first.queues():
        own = [each for each in old.deliveries if each.messages[0].queue == queue["name"]]
        assert {each.lease_epoch for each in own} == {queue["lease_epoch"]}
        assert max(b - a for a, b in pairwise(old.received_at[each.token] for each in own)) < 5

    first.freeze()
    second = rig.sidecar()
    new = second.app(concurrency=4).serve(in_200_ms)
    feed.apps.append(new)
    load_for(70)
    feed.until(lambda: len({m.queue for m in new.acked}) >= 2, "the second sidecar to get work")
    heirs_epoch = {queue["name"]: queue["lease_epoch"] for queue in second.queues()}
    committed, delivered = rig.committed(), len(old.deliveries)

    def is_back_at_work():
        assert all(now >= then for now, then in zip(rig.committed(), committed, strict=True))
        return len(old.deliveries) > delivered + 20

    first.thaw()
    feed.until(is_back_at_work, "the first sidecar to get work again")
    rig.wait_committed([len(feed.messages) // 4] * 4)
    for each in old.deliveries[delivered:]:
        assert each.lease_epoch > heirs_epoch.get(each.messages[0].queue, -1)
    # What it had not committed when it froze comes again.
    assert_once_in_key_order(dict.fromkeys(acked_by(old, new)), feed.messages)
    assert_one_at_a_time(feed.apps)
    assert rig.poisoned() == []


def test_a_message_that_is_open_for_a_minute_is_neither_repeated_nor_committed(rig):
    rig.create_topic()
    rig.send("a")
    sidecar = rig.sidecar(ack_deadline="70s")
    app = sidecar.app(concurrency=2)
    app.delivery("a")

    stays(lambda: (app.readable(), sidecar.queues()[0]["lag"]), (False, 1), seconds=60)
    assert rig.committed() == [0]
    sidecar.kill()
    again = sidecar.start().app()
    again.ack(again.delivery("a", timeout=120))
    rig.wait_committed([1])


def test_a_backlog_outwaits_five_deadlines_with_no_app_before_and_after_a_crash(rig):
    rig.create_topic()
    rig.send_all(named("a", "b", "c"))
    sidecar = rig.sidecar()
    five_deadlines_s = 5 * sidecar.subscription()["ack_deadline_ms"] / 1000

    stays(lambda: sidecar.count("delivered"), 0, five_deadlines_s)
    doomed = sidecar.app()
    doomed.ack(doomed.delivery("a"))
    doomed.delivery("b")
    doomed.close()
    stays(lambda: sidecar.count("poisoned"), 0, five_deadlines_s)
    app = sidecar.app().serve()
    rig.wait_committed([3])
    assert (app.delivered_bodies(), rig.poisoned()) == (["b", "c"], [])
