"""Every library sends exactly the same frames, checked against a scripted sidecar."""

import itertools
import signal
import time
import zlib

import pytest

from .scripted import FAILED, NOT_STARTED, UNAVAILABLE, cancel, delivery, frame, prefixed


@pytest.fixture
def connect(scripted, start_app):
    def start(**options):
        scripted.listen()
        app = start_app(scripted.path, **options)
        return app, scripted.accept()

    return start


def warm_up(peer):
    """Enough empty handlers that the library runs them on the thread that reads."""
    for first in range(1000, 5000, 4):
        peer.send(*(delivery(token, "quiet") for token in range(first, first + 4)))
        assert {peer.expect("ack").token for _ in range(4)} == set(range(first, first + 4))


def test_each_outcome_has_its_answer(connect):
    app, peer = connect(concurrency=3)
    assert (peer.subscribe.subscription, peer.subscribe.concurrency) == ("orders", 3)
    assert peer.subscribe.answers_cancelled
    assert peer.subscribe.reports_running
    assert (peer.running, peer.capacity) == ([], 3)
    assert peer.subscribe.app_name
    huge_token = 2**64 - 1
    peer.send(delivery(huge_token, "ack"))
    peer.expect("ack", token=huge_token)
    for body in ("fail 1", "crash"):
        peer.send(delivery(2, body))
        assert "it broke" in peer.expect("retry", token=2, cause=FAILED, delay_ms=0).reason
    peer.send(delivery(3, "delay 1500"))
    peer.expect("retry", token=3, cause=FAILED, delay_ms=1500, reason="later")
    peer.send(delivery(4, "unavailable 1"))
    peer.expect("retry", token=4, cause=UNAVAILABLE, reason="the database is down")
    peer.send(delivery(5, "reject"))
    peer.expect("reject", token=5, reason="no such status")
    peer.send(delivery(6, "garbage"))
    peer.expect("reject", token=6, reason="a?" + "订" * 1364)
    peer.send(delivery(7, "extend 100"))
    peer.expect("extend", token=7)
    peer.expect("ack", token=7)

    app.process.terminate()
    peer.expect("drain")
    peer.send(frame(drained={}))
    app.expect_clean_exit()


def test_every_field_arrives_however_the_frame_is_cut(connect):
    app, peer = connect()
    message = {
        "id": "id-1",
        "topic": "order_event",
        "queue": "broker-a/2",
        "offset": 2**40,
        "key": b"\0\xff",
        "tag": "PAID",
        "tombstone": True,
        "born_unix_ms": 1700000000001,
        "stored_unix_ms": 1700000000002,
        "properties": [{"name": "empty"}, {"name": "colour", "value": b"\0r"}],
    }
    bodies = [b"describe 0 ", b"describe 0".ljust(40) + bytes(range(256)) * 65536]
    small, large = (
        delivery(1, messages=[message | {"body": body}], attempt=3, replay=True, lease_epoch=2**33)
        for body in bodies
    )
    for byte in small:
        peer.send(bytes([byte]))
        time.sleep(0.001)
    peer.expect("ack")
    peer.send(large)
    peer.expect("ack")

    fields = (
        f"id-1 order_event broker-a/2 {2**40} 00ff PAID 1 1700000000001 1700000000002 {2**33} 0072"
    )
    assert app.said("fields") == [[*fields.split(), str(zlib.crc32(body))] for body in bodies]
    assert app.said("start") == [["id-1", "3", "1"]] * 2


def test_the_record_key_and_every_value_of_a_repeated_property_arrive(connect):
    app, peer = connect()
    long_key = bytes(range(256)) * 300
    pairs = [("colour", b"red"), ("size", b"L"), ("colour", b"\0"), ("colour", b"blue")]
    properties = [{"name": name, "value": value} for name, value in pairs]
    messages = [
        {"key": b"A7", "record_key": long_key},
        {"key": long_key, "key_is_record_key": True},
        {"key": b"A7"},
    ]
    common = {"id": "1", "body": b"keys", "properties": properties}
    peer.send(delivery(1, messages=[common | message for message in messages]))
    peer.expect("ack", token=1)

    values = [b"blue".hex(), b"red".hex(), "00", b"blue".hex()]
    expected_keys = [(b"A7", long_key), (long_key, long_key), (b"A7", b"")]
    assert app.said("keys") == [[key.hex(), record.hex(), *values] for key, record in expected_keys]


def test_frames_and_fields_of_a_newer_sidecar_are_skipped(connect):
    _, peer = connect()
    unknown_fields = b"\xf8\x07\x01" + b"\xf2\x07\x02hi" + b"\xed\x07abcd"
    known = delivery(1, "ack")[4:]
    longer = bytes([known[0], known[1] + len(unknown_fields)]) + known[2:] + unknown_fields
    peer.send(prefixed(b""), prefixed(unknown_fields), cancel(99), prefixed(longer))
    peer.expect("ack", token=1)


def test_work_that_is_too_late_is_handed_back_untouched(connect):
    app, peer = connect()
    peer.send(delivery(1, "ack", within_ms=-10))
    peer.expect("retry", token=1, cause=NOT_STARTED)
    peer.send(delivery(2, "ack"), cancel(2))
    peer.expect("retry", token=2, cause=NOT_STARTED)
    assert app.said("start") == []


def test_a_message_handler_walks_a_batch_and_stops_where_it_must(connect):
    app, peer = connect(spares=0)
    peer.send(delivery(1, "ack", "fail 1", "ack"))
    peer.expect("retry", token=1, cause=FAILED, position=2)
    peer.send(delivery(2, "ack", "ack", "reject"))
    peer.expect("reject", token=2, position=3)
    peer.send(delivery(3, "late", "ack"))
    app.wait_for("start", "3.1")
    peer.send(cancel(3))
    peer.expect("retry", token=3, cause=NOT_STARTED, position=2)
    assert [line[0] for line in app.said("start")] == ["1.1", "1.2", "2.1", "2.2", "2.3", "3.1"]


def test_the_deadline_is_checked_between_messages_and_moved_by_extend(connect):
    app, peer = connect(concurrency=2)
    peer.send(delivery(9, "ack"))
    peer.expect("ack")
    peer.send(delivery(1, "gate 1", "ack", within_ms=1500))
    peer.send(delivery(2, "extend 100", "gate 2", "ack", within_ms=1500))
    peer.expect("extend", token=2)
    time.sleep(1.6)  # only the clock tells the app: no Cancel is sent
    app.open_gate(1)
    peer.expect("retry", token=1, cause=NOT_STARTED, position=2)
    app.open_gate(2)
    peer.expect("ack", token=2)


@pytest.mark.parametrize(("mode", "position"), [("batch", 2), ("blind", 0)])
def test_a_batch_handler_may_name_the_failed_message(connect, mode, position):
    app, peer = connect(mode=mode)
    peer.send(delivery(1, "ack", "reject", "ack"))
    peer.expect("reject", token=1, position=position, reason="no such status")
    assert app.said("batch") == [["3"]]


def test_spares_stand_in_for_cancelled_handlers_up_to_the_limit(connect):
    app, peer = connect(spares=2)
    for token in (1, 2, 3):
        peer.send(delivery(token, f"gate {token}"))
        app.wait_for("start", f"{token}.1")
        peer.send(cancel(token))
        if token < 3:
            peer.expect("capacity", concurrency=1 + token)
    peer.send(delivery(4, "ack"), cancel(4))  # answered once the third Cancel has been read
    peer.expect("retry", token=4)
    app.open_gate(1)
    peer.expect("ack", token=1)
    for token, capacity in ((2, 2), (3, 1)):
        app.open_gate(token)
        peer.expect("capacity", concurrency=capacity)
        peer.expect("ack", token=token)


def test_a_slow_handler_among_quick_ones_holds_nothing_up(connect):
    app, peer = connect(concurrency=4, spares=0)
    warm_up(peer)
    peer.send(delivery(1, "quiet"), delivery(2, "hang"), delivery(3, "quiet"))
    assert {peer.expect("ack").token for _ in range(2)} == {1, 3}
    app.wait_for("start", "2.1")
    peer.send(cancel(2))
    peer.expect("retry", token=2, cause=FAILED)

    warm_up(peer)
    peer.send(*(delivery(token, "gate 1") for token in (4, 5, 6, 7)))
    app.wait_for("start", times=5)


def test_a_burst_of_slow_handlers_all_run_at_once(connect):
    app, peer = connect(concurrency=100, spares=0)
    warm_up(peer)
    peer.send(*(delivery(token, "gate 1") for token in range(1, 101)))
    app.wait_for("start", times=100)
    peer.send(delivery(101, "ack"), cancel(101))  # someone still reads
    peer.expect("retry", token=101, cause=NOT_STARTED)
    app.open_gate(1)
    assert {peer.expect("ack").token for _ in range(100)} == set(range(1, 101))


def test_the_app_waits_for_the_socket_and_reconnects_after_each_fault(scripted, start_app):
    app = start_app(scripted.path)
    app.wait_error("waiting for the sidecar")
    scripted.listen()
    restarting = frame(error={"message": "restarting", "retryable": True})
    for fault in (restarting, b"\xff\xff\xff\xff", prefixed(b"\x12\x7f\x08")):
        peer = scripted.accept()
        peer.send(fault)
        assert peer.receive() == (None, None)
    peer = scripted.accept()
    peer.send(delivery(1, "ack")[:10])
    peer.close()
    peer = scripted.accept()
    peer.send(delivery(2, "ack"))
    peer.expect("ack", token=2)
    for cause in ("restarting", "oversized"):
        assert cause in app.errors


def test_handlers_of_a_lost_connection_are_reported_and_answered_on_the_next(connect, scripted):
    app, peer = connect(concurrency=3, spares=1)
    long_key = bytes(range(256)) * 300
    origin = {"topic": "order_event", "queue": "broker-a/2"}
    batch = [
        origin | {"id": "1.1", "offset": 2**40, "key": b"\0\xff", "body": b"gate 1"},
        origin | {"id": "1.2", "offset": 2**40 + 1, "key": long_key, "body": b"ack"},
    ]
    peer.send(delivery(1, messages=batch), delivery(2, "gate 2"), delivery(3, "hang"))
    app.wait_for("start", times=3)
    peer.send(cancel(2))
    peer.expect("capacity", concurrency=4)
    peer.close()
    app.wait_for("cancelled", "3.1")

    for _ in range(2):  # every connection gets the report
        peer.close()
        peer = scripted.accept()
        reported = {token: [] for token in (1, 2, 3)}
        for token, frames in itertools.groupby(peer.running, lambda running: running.token):
            assert not reported[token], "the messages of a batch must be consecutive"
            reported[token] = [(r.id, r.topic, r.queue, r.offset, r.key) for r in frames]
        assert reported[1] == [
            (m["id"], m["topic"], m["queue"], m["offset"], m["key"][: 32 * 1024]) for m in batch
        ]
        assert reported[2] == [("2.1", "", "", 0, b"")]
        assert peer.capacity == 4
    assert reported[3] == []

    app.open_gate(1)
    peer.expect("retry", token=1, cause=NOT_STARTED, position=2)
    app.open_gate(2)
    peer.expect("capacity", concurrency=3)
    peer.expect("ack", token=2)


def test_an_app_reconnects_while_every_worker_is_stuck(connect, scripted):
    app, peer = connect(spares=0)
    peer.send(delivery(1, "gate 1"))
    app.wait_for("start")
    peer.close()
    peer = scripted.accept()
    assert ([running.token for running in peer.running], peer.capacity) == ([1], 1)
    app.open_gate(1)
    peer.expect("ack", token=1)


def test_a_handler_that_ends_before_subscribed_does_not_end_the_report_early(connect, scripted):
    app, peer = connect(concurrency=2, spares=0)
    peer.send(delivery(1, "gate 1"), delivery(2, "gate 2"))
    app.wait_for("start", times=2)
    peer.close()
    peer = scripted.accept(greet=False)
    app.open_gate(1)
    time.sleep(0.3)  # the end of that handler must produce no frame, so there is no event to await
    peer.send_subscribed()
    assert 2 in [running.token for running in peer.running]
    assert peer.capacity == 2


def test_a_sidecar_of_revision_1_gets_no_running_and_only_the_free_slots(connect, scripted):
    app, peer = connect(concurrency=3, spares=0)
    peer.send(delivery(1, "gate 1"), delivery(2, "gate 2"))
    app.wait_for("start", times=2)
    peer.close()
    peer = scripted.accept(greet=False)
    peer.send_subscribed(revision=1)
    assert (peer.subscribe.concurrency, peer.running, peer.capacity) == (1, [], 1)
    app.open_gate(1)
    peer.expect("capacity", concurrency=2)
    peer.send(delivery(3, "ack"))
    peer.expect("ack", token=3)


def test_a_cancel_terminates_the_handlers_child_process_and_is_not_an_ack(connect):
    app, peer = connect(spares=0)
    peer.send(delivery(1, "child"))
    app.wait_for("spawned")
    peer.send(cancel(1))
    peer.expect("retry", token=1, cause=FAILED)
    assert app.said("signal") == [[str(signal.SIGTERM.value)]]

    peer.send(delivery(2, "ack"))  # the child's SIGTERM did not stop the app
    peer.expect("ack", token=2)


def test_a_drain_hands_back_new_work_and_waits_for_a_late_ack(connect):
    app, peer = connect(concurrency=2, spares=0)
    peer.send(delivery(1, "late"))
    app.wait_for("start")
    app.process.terminate()
    peer.expect("drain")
    peer.send(delivery(2, "ack"))
    peer.expect("retry", token=2, cause=NOT_STARTED)
    assert app.said("cancelled") == []
    peer.send(cancel(1), frame(drained={}))
    peer.expect("ack", token=1)
    app.expect_clean_exit()


def test_a_drain_gives_up_on_a_handler_that_never_stops(connect):
    app, peer = connect(drain_ms=200)
    peer.send(delivery(1, "gate 1"))
    app.wait_for("start")
    app.stop()


def test_sigterm_stops_an_app_that_has_no_sidecar(scripted, start_app):
    app = start_app(scripted.path)
    app.wait_error("waiting for the sidecar")
    app.stop()


def test_a_concurrency_past_the_limit_is_refused(scripted, start_app):
    app = start_app(scripted.path, concurrency=4097)
    app.expect_failure("concurrency must be 1 to 4096")
