"""`status`, `trace`, the logs, and the admin socket itself."""

import json
import re
import socket
import stat
import struct
import subprocess

import pytest

from support import BINARY, PATIENCE_S, ROOT, wait_equal, wait_for
from support.seeing import metric, send, watched

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


def ask(sidecar, request):
    with socket.socket(socket.AF_UNIX) as admin:
        admin.settimeout(PATIENCE_S)
        admin.connect(str(sidecar.state_dir / "admin.sock"))
        admin.sendall(request)
        with admin.makefile("rb") as reply:
            return json.loads(reply.readline())


def findings(sidecar):
    return {finding["kind"]: finding["text"] for finding in sidecar.subscription()["findings"]}


def test_status_tells_of_a_case_its_followers_and_the_app(make_rig):
    sidecar = watched(make_rig())
    app = sidecar.app(app_name="billing")
    ids = send(sidecar, "created", {"body": "bad", "key": "k", "tag": "REFUND"}, "shipped")
    app.ack(app.delivery("created"))
    app.reject(app.delivery("bad"), reason="no such status")
    wait_equal(lambda: sidecar.queues()[0]["committed"], 3)

    text = sidecar.run("status").stdout
    assert re.search(r"^  0 +yes +3 +0 +- +0 +1 +1 +(idle|moving)$", text, re.M), text
    assert re.search(rf"{ids[1]} +k +REFUND +rejected .* scheduled in .* no such status", text)
    assert re.search(r"billing +\d+ +1 +0 +0 +ready", text)
    assert "2 delivered, 1 acked, 1 rejected, 1 poisoned, 1 held" in text

    status = sidecar.json("status")
    assert status["pid"] == sidecar.process.pid
    assert [case["id"] for case in status["subscriptions"][0]["cases"]] == [ids[1]]


def test_status_shows_the_breakers_cause_and_next_probe(make_rig):
    sidecar = watched(make_rig(), breaker_open_time="5m")
    app = sidecar.app()
    send(sidecar, "paid")
    app.retry(app.delivery(), cause="UNAVAILABLE", reason="the database is down")
    wait_equal(lambda: sidecar.subscription()["breaker"], "open")
    line = re.search(r"breaker   .*", sidecar.run("status").stdout)[0]
    assert re.search(r"open: .*the database is down.*; next probe in [45]m", line)
    assert metric(sidecar, "breaker_state", state="open") == 1
    assert metric(sidecar, "breaker_state", state="closed") == 0


def test_status_reports_hot_missing_and_split_keys_and_uneven_queues(make_rig):
    sidecar = watched(make_rig(), queues=2, key="json:/order")
    sidecar.app(concurrency=2).serve()
    hot = [{"body": {"order": "whale"}, "queue": 0}] * 3000
    send(sidecar, *hot, {"body": "not JSON", "queue": 0})
    wait_equal(lambda: sidecar.subscription()["outcomes"]["acked"], 3001)
    send(sidecar, {"body": {"order": "whale"}, "queue": 1})
    wait_equal(lambda: set(findings(sidecar)), {"hot_key", "keyless", "split_keys", "uneven"})
    text = sidecar.run("status").stdout
    assert 'hot_key: Key "whale"' in text
    assert "Messages with no key: 1." in text
    assert 'more than one queue: 1, last "whale"' in text


def test_status_tells_of_a_refused_file_and_a_change_that_needs_a_restart(make_rig):
    sidecar = watched(make_rig())
    sidecar.reconfigure("sidecar", socket=sidecar.folder / "other.sock")
    wait_equal(lambda: metric(sidecar, "config_needs_restart"), 1)
    assert "sidecar.socket needs a restart" in sidecar.run("status").stdout
    sidecar.reconfigure(batch=0)
    wait_equal(lambda: metric(sidecar, "config_refused"), 1)
    assert re.search(r"not in force: .*batch", sidecar.run("status").stdout)


def test_escape_sequences_never_reach_the_terminal(make_rig):
    nasty = "\x1b[2J\n订单\u202e"
    sidecar = watched(make_rig())
    app = sidecar.app(app_name=nasty)
    send(sidecar, {"body": "x", "key": nasty, "tag": nasty})
    app.reject(app.delivery(), reason=nasty)
    wait_for(lambda: sidecar.subscription()["cases"], "a case")
    text = sidecar.run("status").stdout
    assert text.count(r"\x1b[2J\n订单") >= 4
    assert not set("\x1b\u202e") & set(text + sidecar.log())


def test_trace_lists_each_attempt(make_rig):
    sidecar = watched(make_rig(), retry_delay="0ms")
    app = sidecar.app()
    first, second = send(sidecar, "flaky", "bad")
    app.retry(app.delivery("flaky"))
    app.ack(app.delivery("flaky"))
    app.reject(app.delivery("bad"))
    wait_equal(lambda: sidecar.subscription()["outcomes"]["poisoned"], 1)

    events = sidecar.json("trace", first)["events"]
    assert [(e["attempt"], e["outcome"]) for e in events] == [(1, "retried"), (2, "acked")]
    rows = sidecar.run("trace", second).stdout.splitlines()
    assert [row.split()[-1] for row in rows] == ["OUTCOME", "rejected", "poisoned"]
    unknown = sidecar.run("trace", "no-such-id", check=False)
    assert unknown.returncode == 1
    assert "remembers nothing of no-such-id" in unknown.stderr


def test_json_logs_carry_the_trace_id_and_warn_of_a_slow_handler(make_rig):
    logging = {"log_format": "json"}
    sidecar = watched(make_rig(), sidecar=logging, ack_deadline="1m", slow_handler="50ms")
    app = sidecar.app()
    properties = {"traceparent": f"00-{TRACE_ID}-00f067aa0ba902b7-01"}
    slow, bad = send(sidecar, *[{"body": "card 4111", "key": "k", "properties": properties}] * 2)
    app.ack_later(app.delivery(), 0.2)
    app.reject(app.delivery())
    sidecar.wait_log(bad)
    sidecar.stop()

    lines = [json.loads(line) for line in sidecar.log().splitlines()]
    (warning,) = (line for line in lines if line.get("id") == slow)
    assert "slow" in warning["event"]
    assert (warning["level"], warning["trace_id"]) == ("warning", TRACE_ID)
    assert TRACE_ID in [line.get("trace_id") for line in lines if line.get("id") == bad]
    assert "card 4111" not in sidecar.log()


def test_commands_say_when_no_daemon_runs(make_rig):
    sidecar = watched(make_rig(), start=False)
    never_started = sidecar.run("status", check=False)
    sidecar.start().kill()
    for done in (never_started, sidecar.run("pause", check=False)):
        assert (done.returncode, done.stdout) == (1, "")
        assert f"no daemon is running at {sidecar.state_dir}/admin.sock" in done.stderr


def test_the_admin_socket_is_private_and_refuses_bad_requests(make_rig):
    sidecar = watched(make_rig())
    assert stat.S_IMODE((sidecar.state_dir / "admin.sock").stat().st_mode) == 0o600
    for request, error in {
        b"\xff\x00\n": "not JSON",
        b"[" * 8000 + b"\n": "not JSON",
        b"x" * 8192: "too long",
        b'{"command":"pause","queue":7}\n': "malformed",
        b'{"command":"pause","queu":"0"}\n': "malformed",
        b'{"command":"seek"}\n': "does not know",
    }.items():
        assert error in ask(sidecar, request)["error"]
    assert "operator command" not in sidecar.log()


def test_an_app_cannot_run_admin_commands(make_rig):
    sidecar = watched(make_rig())
    app = sidecar.app()
    line = b'{"command":"pause"}\n'
    for request in (line, struct.pack(">I", len(line)) + line):
        other = sidecar.connect()
        other.send_bytes(request)
        assert other.expect_closed().message
    send(sidecar, "paid")
    app.delivery("paid")
    assert "operator command" not in sidecar.log()


@pytest.mark.parametrize(
    ("option", "mark"),
    [
        ("--dynamic", r"Flags:.* PIE"),
        ("--dynamic", "BIND_NOW"),
        ("--segments", "GNU_RELRO"),
        ("--segments", r"GNU_STACK.* RW +0x"),
        ("--dyn-syms", "__stack_chk_fail"),
        ("--dyn-syms", r"__\w+printf_chk"),
    ],
)
def test_the_release_binary_is_hardened(option, mark):
    release = ROOT / "build" / BINARY.name
    assert re.search(mark, subprocess.check_output(["readelf", "-W", option, release], text=True))
