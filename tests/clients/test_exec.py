"""`mq-sidecar exec`."""

import base64
import os
import signal
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from support import BINARY, wait_for

from .scripted import FAILED, UNAVAILABLE, cancel, delivery


@pytest.fixture
def shell(scripted, launch):
    """Runs each body as a shell script, with no config file."""
    scripted.listen()
    app = launch([BINARY, "exec", "-s", "orders", "--", "sh"], scripted.path)
    return app, scripted.accept()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except FileNotFoundError, ProcessLookupError:
        return False


def test_the_program_gets_the_body_and_the_facts(start_daemon, launch, tmp_path):
    daemon = start_daemon()
    script = 'cat >body; env | grep ^MQ_ | tr = " "'
    command = daemon.sidecar.command("exec", "--", "sh", "-c", script)
    app = launch(command, "overridden by -c", MQ_TAG="inherited")
    body = bytes(range(256)) * 4096
    fields = {"key": "$(touch x)\n\0", "tag": "PAID", "properties": {"trace-id": "t1"}}
    (sent,) = daemon.send({"body_base64": base64.b64encode(body).decode(), **fields})
    daemon.wait_outcomes(acked=1)
    app.stop()

    assert (tmp_path / "body").read_bytes() == body
    assert app.said("MQ_KEY") == [["$(touch", r"x)\n\x00"]]
    expected = {"ID": sent, "TAG": "PAID", "OFFSET": "0", "ATTEMPT": "1", "REPLAY": "0"}
    for name, value in (expected | {"PROPERTY_TRACE_ID": "t1"}).items():
        assert app.said(f"MQ_{name}") == [[value]]


def test_the_exit_status_is_the_answer_and_stderr_the_reason(shell):
    app, peer = shell
    peer.send(delivery(1, "exit 0\n" + "# never read\n" * 100_000))
    peer.expect("ack", token=1)
    peer.send(delivery(2, "echo no such status >&2; exit 65"))
    peer.expect("reject", token=2, reason="exit status 65: no such status")
    peer.send(delivery(3, "exit 69"))
    peer.expect("retry", token=3, cause=UNAVAILABLE)
    peer.send(delivery(4, "kill -PIPE $$"))
    peer.expect("retry", token=4, cause=FAILED, reason="killed by signal 13")
    peer.send(delivery(5, "seq 100000 >&2; exit 1"))
    assert peer.expect("retry", token=5, cause=FAILED).reason.endswith(r"99999\n100000")
    assert "no such status\n1\n2\n" in app.errors


def make_delivery(token, properties, **fields):
    """Its script writes the environment to the file `environment`."""
    pairs = [{"name": name, "value": value} for name, value in properties]
    message = {"body": b"env -0 >environment", "properties": pairs, **fields}
    return delivery(token, messages=[message])


def read_environment(directory):
    entries = (directory / "environment").read_text().split("\0")[:-1]
    return dict(entry.split("=", 1) for entry in entries)


def test_keys_and_properties_arrive_whole(shell, tmp_path):
    _, peer = shell
    binary_key = (1042).to_bytes(8, "big") + b"\\x00"
    repeated = [("hop", "a&b=c"), ("trace_id", "1"), ("hop", "d e"), ("Trace-Id", "2")]
    properties = [
        ("first", b"x" * 100_000),
        ("second", b"y" * 40_000),
        ("tracestate", b"a=1, b=2"),
        ("baggage", b"user=a%20b"),
        *((name, value.encode()) for name, value in repeated),
    ]
    peer.send(make_delivery(1, properties, key=b"k" * 20_000, record_key=binary_key))
    peer.expect("ack", token=1)
    environment = read_environment(tmp_path)
    expected = {
        "MQ_KEY": "k" * 20_000,
        "MQ_BASE64_KEY": None,
        "MQ_BASE64_RECORD_KEY": base64.b64encode(binary_key).decode(),
        "MQ_PROPERTY_FIRST": "x" * 100_000,
        "MQ_PROPERTY_SECOND": "y" * 40_000,
        "MQ_PROPERTY_HOP": "d e",
        "MQ_PROPERTY_TRACE_ID": "2",
        "TRACESTATE": "a=1, b=2",
        "BAGGAGE": "user=a%20b",
    }
    assert {name: environment.get(name) for name in expected} == expected
    assert parse_qsl(environment["MQ_REPEATED_PROPERTIES"]) == repeated


def test_a_property_too_large_for_the_environment_is_rejected_unless_omitted(
    scripted, launch, tmp_path
):
    scripted.listen()
    omit = ["--omit-property", "stack", "--omit-property", "dump"]
    launch([BINARY, "exec", "-s", "orders", *omit, "--", "sh"], scripted.path)
    peer = scripted.accept()
    value = b"x" * 32 * os.sysconf("SC_PAGE_SIZE")  # the kernel's limit for one variable
    peer.send(make_delivery(1, [("payload", value)]))
    assert "of which MQ_PROPERTY_PAYLOAD has" in peer.expect("reject", token=1).reason
    assert not (tmp_path / "environment").exists()
    peer.send(make_delivery(2, [("stack", value), ("dump", value), ("kept", b"1")]))
    peer.expect("ack", token=2)
    assert [name for name in read_environment(tmp_path) if "_PROPERTY_" in name] == [
        "MQ_PROPERTY_KEPT"
    ]


@pytest.mark.parametrize("exit_status", [0, 65, 69])
def test_an_exit_status_after_a_cancel_is_a_retry(shell, exit_status):
    app, peer = shell
    script = f"trap 'exit {exit_status}' TERM; echo ready; while :; do sleep 0.05; done"
    peer.send(delivery(1, script))
    app.wait_for("ready")
    peer.send(cancel(1))
    reason = peer.expect("retry", token=1, cause=FAILED).reason
    assert reason.startswith(f"cancelled, and then exit status {exit_status}")


def test_a_cancel_is_answered_once_the_whole_process_group_has_ended(shell):
    app, peer = shell
    cleanup = "trap 'echo terminated' TERM; echo child $$; while :; do sleep 0.05; done"
    peer.send(delivery(1, f"sh <<'END' &\n{cleanup}\nEND\nwait"))
    ((child,),) = app.wait_for("child")
    peer.send(cancel(1))
    peer.expect("retry", token=1)
    assert not is_running(child)
    assert app.said("terminated") == [[]]


def test_background_processes_end_before_a_retry_and_survive_an_ack(shell):
    app, peer = shell
    peer.send(delivery(1, "sleep 100 & echo failed $!; exit 1"))
    peer.expect("retry", token=1, reason="exit status 1")
    assert not is_running(app.said("failed")[0][0])

    peer.send(delivery(2, "(until [ -e 1 ]; do sleep 0.02; done; echo survived) &"))
    peer.expect("ack", token=2)
    peer.close()
    app.stop()
    app.open_gate(1)
    app.wait_for("survived")


def test_sigkill_of_exec_kills_every_process_group(scripted, launch):
    scripted.listen()
    command = [BINARY, "exec", "-s", "orders", "--concurrency", "4", "--", "sh"]
    app = launch(command, scripted.path)
    peer = scripted.accept()
    script = "trap '' TERM HUP IO; sleep 100 & echo pids $$ $!; wait"
    peer.send(*(delivery(token, script) for token in range(1, 5)))
    pids = [pid for pair in app.wait_for("pids", times=4) for pid in pair]
    app.kill()
    try:
        wait_for(lambda: not any(map(is_running, pids)), "children and grandchildren to die")
    finally:
        for pid in filter(is_running, pids):
            os.kill(int(pid), signal.SIGKILL)


def test_no_program_is_left_behind_at_exit(shell):
    app, peer = shell
    peer.send(delivery(1, "trap '' TERM; echo child $$; exec sleep 100"))
    ((child,),) = app.wait_for("child")
    peer.close()
    app.stop()
    assert not is_running(child)


def test_programs_run_side_by_side(start_daemon, launch):
    daemon = start_daemon(order="key")
    script = "echo start; until [ -e 1 ]; do sleep 0.02; done"
    app = launch(daemon.sidecar.command("exec", "--concurrency", 3, "--", "sh", "-c", script), "")
    daemon.send("a", "b", "c")
    app.wait_for("start", times=3)
    app.open_gate(1)
    daemon.wait_outcomes(acked=3)


def test_a_missing_program_is_reported_before_any_message_is_taken(scripted, launch):
    app = launch([BINARY, "exec", "-s", "orders", "--", "no-such-handler"], scripted.path)
    app.expect_failure("cannot run no-such-handler")
