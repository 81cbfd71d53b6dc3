"""Every library gives its users the same behaviour against the real daemon."""

import signal

import pytest

from support import wait_equal, wait_for

# Long enough that a healthy handler makes it on a loaded machine.
DEADLINE = "1s"


def started(app):
    return [line[0] for line in app.said("start")]


def test_ack_retry_and_reject(start_daemon, start_app):
    daemon = start_daemon(retries=2, retry_delay="10ms")
    app = start_app(daemon.socket)
    ok, flaky, broken, bad, garbled = daemon.send("ack", "fail 2", "crash", "reject", "garbage")
    daemon.wait_outcomes(acked=2, poisoned=3)

    assert started(app) == [ok, *[flaky] * 3, *[broken] * 3, bad, garbled]
    assert app.said("start", flaky) == [["1", "0"], ["2", "0"], ["3", "0"]]
    cases = daemon.cases()
    assert cases[bad] == ("rejected", "no such status")
    assert cases[broken][0] == "retries"
    assert "it broke" in cases[broken][1]
    assert cases[garbled][1].startswith("a?订订")


def test_a_retry_delay_replaces_the_setting_and_unavailable_opens_the_breaker(
    start_daemon, start_app
):
    daemon = start_daemon(retries=1, retry_delay="10m", breaker_open_time="1s")
    app = start_app(daemon.socket)
    daemon.send("delay 10", "unavailable 1")
    wait_for(lambda: daemon.sidecar.subscription()["breaker_openings"], "the breaker to open")
    app.open_gate(1)
    daemon.wait_outcomes(acked=2, retried=1, poisoned=0)


@pytest.mark.parametrize("mode", ["each", "batch", "blind"])
def test_only_the_bad_message_of_a_batch_is_poisoned(start_daemon, start_app, mode):
    daemon = start_daemon(batch=8, retry_delay="10ms")
    ids = daemon.send("ack", "ack", "reject", "ack", "ack")
    app = start_app(daemon.socket, mode=mode)
    daemon.wait_outcomes(acked=4, poisoned=1)

    assert list(daemon.cases()) == [ids[2]]
    assert mode == "each" or app.said("batch")[0] == ["5"]
    assert mode == "blind" or started(app) == ids


def test_a_missed_deadline_interrupts_the_handler_unless_it_extends(start_daemon, start_app):
    daemon = start_daemon(ack_deadline=DEADLINE)
    app = start_app(daemon.socket, concurrency=2, spares=0)
    hung, _, _ = daemon.send("hang", "ack", {"body": "extend 1500", "queue": 1})
    daemon.wait_outcomes(acked=2, timed_out=1, poisoned=1)

    assert app.said("cancelled") == [[hung]]
    assert daemon.cases()[hung][0] == "deadline"


def test_a_spare_stands_in_for_a_hung_worker_whose_late_ack_frees_the_key(start_daemon, start_app):
    daemon = start_daemon(ack_deadline=DEADLINE)
    app = start_app(daemon.socket, concurrency=1, spares=1)
    hung, follower, other = daemon.send(
        {"body": "gate 1", "key": "A"}, {"body": "ack", "key": "A"}, "ack"
    )
    daemon.wait_outcomes(acked=1, poisoned=1, held=1)
    assert started(app) == [hung, other]

    app.open_gate(1)
    daemon.wait_outcomes(acked=2, late_ack=1)
    assert started(app) == [hung, other, follower]
    assert app.said("start", follower)[0][1] == "1", "it is a replay"
    wait_equal(daemon.cases, {})
    assert [each["slots"] for each in daemon.sidecar.subscription()["apps"]] == [1]


def test_a_late_ack_counts_after_every_worker_was_stuck_past_stuck_timeout(start_daemon, start_app):
    daemon = start_daemon(ack_deadline=DEADLINE, stuck_timeout="100ms")
    app = start_app(daemon.socket, spares=0)
    stuck, other = daemon.send("gate 1", "ack")
    daemon.wait_outcomes(timed_out=1)
    wait_equal(lambda: [queue for queue in daemon.sidecar.queues() if queue["leased"]], [])

    app.open_gate(1)
    daemon.sidecar.wait_log("detail=late_ack")
    daemon.wait_outcomes(acked=1)
    wait_equal(daemon.cases, {})
    assert started(app) == [stuck, other]


@pytest.mark.parametrize("key_setting", ["message", "property:colour"])
def test_the_record_key_arrives_whole_under_any_key_setting(start_daemon, start_app, key_setting):
    daemon = start_daemon(key=key_setting)
    app = start_app(daemon.socket)
    record_key, colour = "k" * 316, "c" * 400
    daemon.send({"body": "keys", "key": record_key, "properties": {"colour": colour}})
    order_key = record_key if key_setting == "message" else colour
    expected = [text.encode().hex() for text in (order_key, record_key, colour, colour)]
    assert app.wait_for("keys") == [expected]


def test_a_frozen_app_does_not_start_what_timed_out_meanwhile(start_daemon, start_app):
    daemon = start_daemon(ack_deadline=DEADLINE)
    app = start_app(daemon.socket)
    daemon.wait_apps(1)
    app.freeze()
    daemon.send("ack")
    wait_for(lambda: daemon.sidecar.subscription()["apps"][0]["cancelled"], "the deadline")
    app.process.send_signal(signal.SIGCONT)

    daemon.wait_outcomes(acked=1, late_ack=0)
    assert len(started(app)) == 1


def test_the_app_outlives_restarts_of_the_sidecar(start_daemon, start_app):
    daemon = start_daemon(ack_deadline=DEADLINE)
    app = start_app(daemon.socket, spares=0)
    daemon.wait_apps(1)
    daemon.sidecar.stop()
    daemon.sidecar.start()
    (hung,) = daemon.send("hang")
    app.wait_for("start", hung)

    daemon.sidecar.kill()
    app.wait_for("cancelled", hung)
    daemon.sidecar.start()
    daemon.send("ack")
    daemon.wait_outcomes(acked=1)


def test_sigterm_finishes_the_running_handler_and_takes_no_more(start_daemon, start_app):
    daemon = start_daemon()
    app = start_app(daemon.socket)
    running, _ = daemon.send("gate 1", "ack")
    app.wait_for("start", running)
    app.process.terminate()
    wait_for(lambda: daemon.sidecar.subscription()["apps"][0]["draining"], "the drain")
    app.open_gate(1)
    app.expect_clean_exit()

    assert started(app) == [running]
    daemon.wait_outcomes(acked=1, poisoned=0)


def test_a_mistyped_subscription_ends_the_app(start_daemon, start_app):
    start_app(start_daemon().socket, name="odrers").expect_failure("odrers")


def test_each_key_keeps_its_order_under_load(start_daemon, start_app):
    daemon = start_daemon(order="key", retry_delay="10ms")
    bodies = ["fail 1" if n % 97 == 0 else "ack" for n in range(2000)]
    ids = daemon.send(
        *({"body": body, "key": f"k{n % 50}", "queue": n % 2} for n, body in enumerate(bodies))
    )
    app = start_app(daemon.socket, concurrency=32)
    daemon.wait_outcomes(acked=2000, retried=21)

    calls = started(app)
    for key in range(50):
        own = set(ids[key::50])
        expected = [ids[n] for n in range(key, 2000, 50) for _ in range(1 + (n % 97 == 0))]
        assert [call for call in calls if call in own] == expected
    app.stop()
