"""The app socket: a bad client costs only its own connection. No broker is involved."""

import contextlib
import grp
import os
import stat
import struct

import pytest

from support import NEVER, pb, wait_equal


def framed(payload):
    return struct.pack(">I", len(payload)) + payload


SUBSCRIBE = framed(pb.AppFrame(subscribe={"subscription": "orders"}).SerializeToString())

BAD_INPUT = {
    "not protobuf": framed(b"\xff" * 20),
    "another protocol": b"GET / HTTP/1.1\r\n\r\n",
    "over 64 KiB": struct.pack(">I", 65537),
    "an empty frame": SUBSCRIBE + framed(b""),
    "an unknown frame": SUBSCRIBE + framed(b"\xfa\x01\x00"),
    "an ack before Subscribe": framed(pb.AppFrame(ack={"token": 1}).SerializeToString()),
    "a second Subscribe": SUBSCRIBE + SUBSCRIBE,
    "a field longer than its frame": SUBSCRIBE + framed(b"\x12\x7f\x08"),
}


@pytest.fixture
def sidecar(make_rig):
    return make_rig().sidecar(ack_deadline=NEVER)


@pytest.mark.parametrize("name", BAD_INPUT)
def test_bad_input_gets_an_error_and_costs_one_connection(sidecar, name):
    good = sidecar.app()
    sidecar.run("send", "--key", "k", "a")
    in_progress = good.delivery("a")

    bad = sidecar.connect()
    bad.send_bytes(BAD_INPUT[name])
    error = bad.expect_closed()
    assert error.message and not error.retryable
    good.ack(in_progress)
    wait_equal(lambda: sidecar.count("acked"), 1)


def test_a_mistyped_subscription_is_refused_for_good(sidecar):
    app = sidecar.connect()
    app.send(subscribe={"subscription": "odrers"})
    error = app.expect_closed()
    assert "odrers" in error.message and not error.retryable


def test_frames_may_be_split_anywhere_and_have_unknown_fields(sidecar):
    stalled = sidecar.connect()
    stalled.send_bytes(SUBSCRIBE[:6])
    app = sidecar.connect()
    for byte in SUBSCRIBE:
        app.expect_nothing(0.005)
        app.send_bytes(bytes([byte]))
    app.expect("subscribed")

    sidecar.run("send", "--key", "k", "a")
    ack = pb.Ack(token=app.delivery("a").token).SerializeToString() + b"\x78\x01"
    app.send_bytes(framed(b"\x12" + bytes([len(ack)]) + ack))
    wait_equal(lambda: sidecar.count("acked"), 1)


def test_an_app_that_never_reads_does_not_hold_up_another_subscription(make_rig):
    other = {"topic": "other", "group": "other", "key": "none"}
    sidecar = make_rig().sidecar(order="none", sections={"subscription other": other})
    deaf = sidecar.app(concurrency=4096)
    lines = f'{{"body": "{"x" * 100_000}"}}\n' * 100
    sidecar.run("send", "-s", "orders", "--file", "-", input=lines)
    assert deaf.readable(timeout=60)

    app = sidecar.app("other").serve()
    sidecar.run("send", "-s", "other", "a")
    wait_equal(app.acked_bodies, ["a"])
    assert sidecar.count("delivered") < 100
    assert sidecar.count("poisoned") == 0


def test_other_users_cannot_connect_unless_a_group_is_named(make_rig, sidecar):
    assert stat.S_IMODE(sidecar.socket.stat().st_mode) == 0o600
    group = grp.getgrgid(os.getgid()).gr_name
    shared = make_rig().sidecar(sections={"sidecar": {"socket_group": group}})
    assert stat.S_IMODE(shared.socket.stat().st_mode) == 0o660


@pytest.mark.parametrize("setting", ["socket", "state_dir"])
def test_a_second_daemon_is_refused(make_rig, sidecar, setting):
    taken = sidecar.sections["sidecar"][setting]
    second = make_rig().sidecar(sections={"sidecar": {setting: taken}}, start=False)

    refused = second.run("run", check=False)
    assert refused.returncode != 0 and str(taken) in refused.stderr
    with contextlib.closing(sidecar.app()):
        assert len(sidecar.subscription()["apps"]) == 1


def test_the_socket_of_a_killed_daemon_is_taken_over(sidecar):
    identity = sidecar.status()["client_id"]
    sidecar.kill()
    assert sidecar.start().app().subscribed.revision == 2
    assert sidecar.status()["client_id"] == identity
