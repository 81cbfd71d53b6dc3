"""The poison commands: list, show, replay, drop, verify, import and archive."""

import contextlib
import getpass
import json
import secrets
import socket
import sqlite3
import stat
import subprocess
import time

import pytest

from support import NEVER, Message, bodies, wait_equal, wait_for

QUIET = {"replay_every": "never", "ack_deadline": NEVER}
ME = f"{getpass.getuser()}@{socket.gethostname()}"


class Service:
    """An app that rejects each body that has one of the words in `broken`."""

    def __init__(self, sidecar, broken=("bad",)):
        self.broken = set(broken)
        self.app = sidecar.app().serve(self._handle)

    def _handle(self, app, delivery):
        (body,) = bodies(delivery)
        if any(word in body for word in tuple(self.broken)):
            app.reject(delivery, reason=f"no handler for {body}")
        else:
            app.ack(delivery)

    def acked(self):
        return self.app.acked_bodies()


def listed(sidecar, *options):
    return sidecar.json("poison", "list", *options)


def send(sidecar, *messages):
    """Each is (key, tag, body). Returns their ids."""
    lines = [json.dumps({"key": key, "tag": tag, "body": body}) for key, tag, body in messages]
    done = sidecar.run("send", "--file", "-", "--json", input="\n".join(lines))
    return [json.loads(line)["id"] for line in done.stdout.splitlines()]


def wait_open(sidecar, count):
    wait_equal(lambda: len(listed(sidecar, "--held")), count)


def history(sidecar, message_id):
    events = sidecar.json("poison", "show", message_id)["history"]
    return [(event["what"], event["who"] == ME, event["detail"]) for event in events]


def rows(path, columns):
    with contextlib.closing(sqlite3.connect(path)) as db:
        query = f"SELECT {columns} FROM poison_message ORDER BY order_key, origin_offset"
        return db.execute(query).fetchall()


@pytest.fixture
def incident(make_rig):
    """On the memory broker: two cases, the first with two followers."""
    sidecar = make_rig().sidecar(**QUIET)
    service = Service(sidecar)
    ids = send(sidecar, ("7", "REFUND", "7 bad"), ("7", "PAID", "7 two"), ("7", "SENT", "7 three"))
    wait_open(sidecar, 3)
    ids += send(sidecar, ("订单", "CLOSE", "8 bad \x1b[2J"))
    wait_open(sidecar, 4)
    return sidecar, service, ids


def test_a_night_with_every_sidecar_down(rig, tmp_path):
    rig.create_topic(queues=2)
    sidecar = rig.sidecar(**QUIET)
    Service(sidecar)
    messages = [
        ("7", "A", "7 bad"),
        ("7", "B", "7 next"),
        ("8", "A", "8 bad"),
        ("8", "B", "8 next"),
    ]
    seven, _, eight, _ = send(sidecar, *messages)
    wait_open(sidecar, 4)
    sidecar.stop()

    laptop = rig.sidecar(start=False, **QUIET)
    cases = {case["id"]: (case["key"], case["held"], case["error"]) for case in listed(laptop)}
    assert cases == {
        seven: ("7", 1, "no handler for 7 bad"),
        eight: ("8", 1, "no handler for 8 bad"),
    }
    assert laptop.run("poison", "show", seven, "--body").stdout == "7 bad"
    assert laptop.json("poison", "verify") == {"open": 4, "copies": 4, "problems": [], "notes": []}
    laptop.run("poison", "drop", eight, "--note", "refunded by hand")
    repair = ["poison", "replay", seven, "--body-file", "-", "--timeout", "200ms"]
    done = laptop.run(*repair, input="7 mended", check=False)
    assert done.returncode == 3
    assert "no sidecar is running" in done.stderr

    service = Service(rig.sidecar(**QUIET))
    wait_open(laptop, 0)
    assert sorted(service.acked(), key=lambda body: body[0]) == ["7 mended", "7 next", "8 next"]
    assert laptop.run("poison", "show", seven, "--body", "--original").stdout == "7 bad"
    assert ("dropped", True, "refunded by hand") in history(laptop, eight)

    db = tmp_path / "archive.db"
    assert laptop.json("poison", "archive", "--db", db) == {"messages": 4, "open": 0}
    assert rows(db, "body, repaired_body, verdict, asked_by, note") == [
        (b"7 bad", b"7 mended", "replayed", ME, None),
        (b"7 next", None, "replayed", None, None),
        (b"8 bad", None, "dropped", ME, "refunded by hand"),
        (b"8 next", None, "replayed", None, None),
    ]
    ends = rig.broker.end_offsets(rig.poison_topic)
    wait_equal(lambda: rig.broker.committed(f"{rig.group}_archive", rig.poison_topic), ends)


def test_list_filters_and_lines_up(incident):
    sidecar, _, ids = incident

    def chosen(*options):
        return [ids.index(case["id"]) for case in listed(sidecar, *options)]

    assert chosen() == [0, 3]
    assert chosen("--held") == [0, 1, 2, 3]
    assert chosen("--reason", "held") == [1, 2]
    assert chosen("--reason", "deadline") == []
    assert chosen("--tag", "CLOSE") == chosen("--key", "订单") == chosen("--error", "8 BAD") == [3]
    assert chosen("--since", "1h") == [0, 3]
    assert chosen("--since", "2999-01-01T00:00:00Z") == []
    assert chosen("--limit", 1) == [0]
    assert len(chosen("--sample", 3, "--held")) == 3
    assert sidecar.run("poison", "list", "--reason", "rejcted", check=False).returncode == 2
    assert "--held also searches" in sidecar.run("poison", "list", "--tag", "PAID").stdout

    heading, first, second, _, summary = sidecar.run("poison", "list").stdout.splitlines()
    assert heading.split() == ["ID", "AGE", "REASON", "KEY", "TAG", "HELD", "NEXT", "ERROR"]
    assert first.split()[2:9] == ["rejected", "7", "REFUND", "2", "needs", "a", "person"]
    assert first.index("REFUND") == second.replace("订单", "wide").index("CLOSE")
    assert second.endswith("8 bad \\x1b[2J")
    assert summary == "2 messages (2 rejected), with 2 more held behind; 2 need a person."


def test_show_tells_the_case(incident):
    sidecar, _, ids = incident
    shown = sidecar.json("poison", "show", ids[0])
    assert (shown["followers"], shown["message"]["body"]) == (ids[1:3], "7 bad")
    assert history(sidecar, ids[0]) == [("poisoned", False, "rejected: no handler for 7 bad")]
    assert f"held behind {ids[0]}" in sidecar.run("poison", "show", ids[2]).stdout
    assert "\x1b" not in sidecar.run("poison", "show", ids[3]).stdout
    assert sidecar.run("poison", "show", ids[3], "--body").stdout == "8 bad \x1b[2J"
    assert "no record of nope" in sidecar.run("poison", "show", "nope", check=False).stderr


def test_replay_waits_and_its_status_tells_the_outcome(incident):
    sidecar, service, ids = incident
    replay = ["poison", "replay", ids[0], "--wait"]
    done = sidecar.run(*replay, check=False)
    assert done.returncode == 1
    assert f"{ids[0]} failed: rejected: no handler for 7 bad" in done.stdout
    assert "0 of 3 succeeded, 1 failed, 2 still held behind" in done.stdout

    service.broken = {"two"}
    done = sidecar.run(*replay, "--json", check=False)
    outcome = json.loads(done.stdout)
    assert (done.returncode, outcome["succeeded"], outcome["blocked"]) == (1, 1, 1)
    assert [failure["id"] for failure in outcome["failures"]] == [ids[1]]

    service.broken = set()
    assert "2 of 2 succeeded" in sidecar.run("poison", "replay", "--key", "7", "--wait").stdout
    assert service.acked() == ["7 bad", "7 two", "7 three"]
    assert [(what, mine) for what, mine, _ in history(sidecar, ids[0])] == [
        ("poisoned", False),
        ("replay asked", True),
        ("replay failed", False),
        ("replay asked", True),
        ("replay succeeded", False),
    ]


def test_a_refused_or_dry_command_changes_nothing(incident):
    sidecar, _, ids = incident
    before = listed(sidecar, "--held")
    done = sidecar.run("poison", "replay", ids[1], check=False)
    assert done.returncode == 1
    assert f"{ids[1]} is held behind {ids[0]}" in done.stderr
    done = sidecar.run("poison", "drop", ids[0], "typo", check=False)
    assert done.returncode == 1
    assert "typo is not open, so nothing was done" in done.stderr
    dry = sidecar.run("poison", "replay", "--all", "--dry-run").stdout
    assert "Would replay 2 messages, and then 2 held behind" in dry
    assert "Would drop 2 messages" in sidecar.run("poison", "drop", "--all", "--dry-run").stdout
    for answer in ("n\n", "\n", ""):
        done = sidecar.run("poison", "drop", "--all", input=answer, check=False)
        assert done.returncode == 1
        assert "Drop 2 messages for good, and let 2 held behind go on?" in done.stderr
    assert listed(sidecar, "--held") == before
    assert [len(history(sidecar, each)) for each in ids] == [1] * 4


def test_drop_in_bulk_takes_followers_only_when_told(incident):
    sidecar, service, ids = incident
    sidecar.run("poison", "drop", ids[1])
    assert sidecar.json("poison", "show", ids[0])["followers"] == [ids[2]]
    sidecar.run("poison", "drop", "--tag", "REFUND", input=" y \r\n")
    wait_equal(service.acked, ["7 three"])

    send(sidecar, ("订单", "PAID", "8 two"))
    wait_open(sidecar, 2)
    dropped = sidecar.json("poison", "drop", "--key", "订单", "--held", "--yes")
    assert dropped == {"dropped": 2, "freed": 0}
    send(sidecar, ("订单", "PAID", "8 three"))
    wait_equal(service.acked, ["7 three", "8 three"])


def test_a_follower_can_be_repaired_ahead_of_its_turn(incident):
    sidecar, service, ids = incident
    repair = ["poison", "replay", ids[1], "--body-file", "-"]
    assert "the new body is empty" in sidecar.run(*repair, input="", check=False).stderr
    sidecar.run(*repair, input="7 mended")
    sidecar.run("poison", "drop", ids[0])
    wait_equal(service.acked, ["7 mended", "7 three"])


def test_replay_keeps_to_its_rate(make_rig):
    sidecar = make_rig().sidecar(**QUIET)
    service = Service(sidecar)
    send(sidecar, *[(f"k{n}", "A", "bad") for n in range(11)])
    wait_open(sidecar, 11)
    service.broken = set()
    started = time.monotonic()
    assert sidecar.json("poison", "replay", "--all", "--rate", 10, "--wait")["succeeded"] == 11
    assert max(service.app.received_at.values()) - started >= 1


@pytest.mark.brokers("kafka")
def test_verify_finds_a_lost_copy_and_a_new_body_mends_it(rig):
    rig.create_topic(queues=1)
    sidecar = rig.sidecar(**QUIET)
    service = Service(sidecar)
    lost, _ = send(sidecar, ("7", "A", "7 bad"), ("7", "B", "7 next"))
    wait_open(sidecar, 2)
    rig.broker.delete_records(rig.poison_topic, 0, before=1)
    rig.broker.send(rig.poison_topic, "a stranger")
    rig.broker.send(rig.state_topic, b"\xff\xff")
    done = sidecar.run("poison", "verify", check=False)
    assert done.returncode == 1
    assert done.stdout.splitlines()[1].split() == [lost, "0", "7", "its", "copy", "is", "gone"]
    assert "not poisoned copies: 1" in done.stdout
    assert "not state pages: 1" in done.stdout

    done = sidecar.run("poison", "replay", lost, "--wait", check=False)
    assert (done.returncode, "its copy is gone" in done.stdout) == (1, True)
    sidecar.run("poison", "replay", lost, "--body-file", "-", "--wait", input="7 again")
    assert service.acked() == ["7 again", "7 next"]


@pytest.mark.brokers("kafka")
def test_a_state_topic_from_a_later_version_is_refused(rig):
    rig.create_topic(queues=1)
    sidecar = rig.sidecar(start=False)
    rig.broker.send(rig.state_topic, b"\x08\x63")  # a page with version = 99
    done = sidecar.run("poison", "list", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "format 99" in done.stderr


@pytest.mark.brokers("kafka")
def test_a_message_too_large_to_copy_is_read_from_its_source(rig, tmp_path):
    rig.create_topic(queues=1)
    rig.broker.create_topic(1, rig.poison_topic, {"max.message.bytes": 4000})
    rig.broker.create_topic(1, rig.state_topic)
    sidecar = rig.sidecar(init=False, **QUIET)
    body = "bad " + secrets.token_hex(10_000)
    (large,) = send(sidecar, ("7", "BIG", body))
    app = sidecar.app()
    app.reject(app.delivery())
    wait_open(sidecar, 1)
    assert listed(sidecar)[0]["halts_queue"]
    assert sidecar.run("poison", "show", large, "--body").stdout == body
    assert sidecar.json("poison", "verify")["problems"] == []
    sidecar.run("poison", "archive", "--db", tmp_path / "a.db")
    assert rows(tmp_path / "a.db", "tag, body, repaired_body") == [("BIG", body.encode(), None)]


@pytest.mark.brokers("rocketmq")
def test_a_case_from_the_retry_topic_is_found_and_replayed(rig):
    rig.create_topic(queues=1)
    retry = rig.broker.create_topic(1, f"%RETRY%{rig.group}")
    rig.broker.send(retry, "bad retried", key="7")
    sidecar = rig.sidecar(**QUIET)
    service = Service(sidecar)
    wait_open(sidecar, 1)
    (later,) = send(sidecar, ("8", "A", "bad live"))
    wait_open(sidecar, 2)
    service.broken = set()
    sidecar.run("poison", "replay", later, "--wait")
    sidecar.stop()
    # The source topic has nothing open, so its checkpoint may pass the retry topic's case.
    (end,) = rig.broker.end_offsets(rig.state_topic)
    rig.broker.commit(f"{rig.group}_state", rig.state_topic, 0, end)

    (case,) = listed(sidecar)
    assert case["topic"] == retry
    service = Service(sidecar.start(), broken=())
    sidecar.run("poison", "replay", case["id"], "--wait")
    assert service.acked() == ["bad retried"]


@pytest.mark.brokers("rocketmq")
def test_each_broadcasting_sidecar_has_its_own_case(rig):
    rig.create_topic(queues=1)
    sidecars = [rig.sidecar(broadcast="on", **QUIET) for _ in range(2)]
    services = [Service(sidecar) for sidecar in sidecars]
    (bad,) = send(sidecars[0], ("7", "A", "bad"))
    wait_open(sidecars[0], 2)
    assert len({case["sidecar"] for case in listed(sidecars[0])}) == 2
    for service in services:
        service.broken = set()
    assert "2 of 2 succeeded" in sidecars[0].run("poison", "replay", bad, "--wait").stdout
    assert [service.acked() for service in services] == [["bad"], ["bad"]]


def test_import_adopts_dead_letters_once(rig):
    rig.create_topic(queues=2)
    dead = f"%DLQ%{rig.group}" if rig.broker.kind == "rocketmq" else f"{rig.topic}.DLT"
    rig.broker.create_topic(1, dead)
    letters = [Message(f"7 old {n}", key="7", tag="OLD", properties={"n": n}) for n in range(3)]
    rig.broker.send_all(dead, letters)
    sidecar = rig.sidecar(ack_deadline=NEVER, replay_every="1s")
    wait_equal(lambda: sidecar.json("poison", "import", dead, "--dry-run")["imported"], 3)
    assert sidecar.json("poison", "import", dead, "--hold")["imported"] == 3
    assert sidecar.json("poison", "import", dead)["imported"] == 0
    (case,) = listed(sidecar)
    assert (case["held"], case["state"]) == (2, "needs_person")
    assert case["error"] == f"imported from {dead}"

    service = Service(sidecar)
    send(sidecar, ("7", "NEW", "7 live"))
    wait_open(sidecar, 4)
    assert [case["failed_replays"] for case in sidecar.subscription()["cases"]] == [None]
    assert service.acked() == []
    sidecar.run("poison", "replay", "--all", "--wait")
    assert service.acked() == ["7 old 0", "7 old 1", "7 old 2", "7 live"]

    again = sidecar.json("poison", "import", dead, "--again")
    assert (again["imported"], again["skipped"]) == (0, 3)
    assert "own topics" in sidecar.run("poison", "import", rig.topic, check=False).stderr


@pytest.mark.brokers("rocketmq")
def test_a_large_import_holds_no_key_and_stops_short_of_max_held(rig):
    rig.create_topic(queues=1)
    dead = rig.broker.create_topic(1)
    sidecar = rig.sidecar(max_held=4200, **QUIET)
    sidecar.run("send", "--topic", dead, "--file", "-", input='{"key":"7","body":"old"}\n' * 2500)
    wait_equal(lambda: rig.broker.end_offsets(dead), [2500])
    done = sidecar.run("poison", "import", dead, check=False)
    assert (done.returncode, "half of max_held" in done.stderr) == (1, True)
    wait_equal(lambda: len(listed(sidecar)), 2100)
    assert "... and 2000 more" in sidecar.run("poison", "list").stdout

    service = Service(sidecar)
    send(sidecar, ("7", "NEW", "live"))
    wait_equal(service.acked, ["live"])
    sidecar.run("poison", "drop", "--all", "--yes")
    wait_open(sidecar, 0)
    assert sidecar.json("poison", "import", dead)["imported"] == 400


def test_archive_goes_on_where_it_stopped_and_follows(incident, tmp_path):
    sidecar, service, ids = incident
    db = tmp_path / "archive.db"
    archive = ["poison", "archive", "--db", db]
    sidecar.run("poison", "drop", ids[2], "--note", "not needed")
    assert sidecar.json(*archive) == {"messages": 4, "open": 3}
    before = rows(db, "*")
    sidecar.run(*archive)
    assert rows(db, "*") == before
    assert stat.S_IMODE(db.stat().st_mode) == 0o600

    service.broken = {"9"}
    sidecar.run("poison", "replay", ids[0], "--wait")
    sidecar.run(*archive)
    assert rows(db, "verdict") == [("replayed",), ("replayed",), ("dropped",), ("open",)]

    with subprocess.Popen(sidecar.command(*archive, "-f"), stdout=subprocess.PIPE) as follower:
        try:
            assert b"4 messages" in follower.stdout.readline()
            send(sidecar, ("9", "A", "9"))
            late = (b"9", "rejected", "no handler for 9", "open")
            wait_for(lambda: late in rows(db, "body, reason, error, verdict"))
        finally:
            follower.terminate()
    assert follower.returncode == 0

    other = tmp_path / "other.db"
    sidecar.run("poison", "archive", "--db", other)
    assert rows(other, "*") == rows(db, "*")


def test_archive_refuses_a_file_that_is_not_its_own(make_rig, tmp_path):
    sidecar = make_rig().sidecar()
    later, text = tmp_path / "later.db", tmp_path / "notes.txt"
    with contextlib.closing(sqlite3.connect(later)) as db:
        db.execute("PRAGMA user_version = 2")
    text.write_text("my notes\n" * 100)
    assert "has format 2" in sidecar.run("poison", "archive", "--db", later, check=False).stderr
    assert "not a database" in sidecar.run("poison", "archive", "--db", text, check=False).stderr
    assert text.read_text() == "my notes\n" * 100
