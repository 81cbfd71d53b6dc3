"""pause, resume, seek and breaker."""

import datetime

from support import Message, wait_equal
from support.seeing import send, watched


def test_pause_keeps_the_lease_and_resume_goes_on(rig):
    rig.create_topic(queues=2)
    sidecar = rig.sidecar(ack_deadline="1m")
    app = sidecar.app(concurrency=2)
    sidecar.wait_owning(2)

    sidecar.run("pause", "--queue", rig.broker.queue_name(0))
    rig.send_all([Message("waits", queue=0), Message("flows", queue=1)])
    app.ack(app.delivery("flows"))

    sidecar.run("pause")
    rig.send("waits too", queue=1)
    wait_equal(lambda: [(q["wait"], q["leased"]) for q in sidecar.queues()], [("paused", True)] * 2)
    wait_equal(lambda: sidecar.subscription()["lag"], 2)
    app.expect_nothing(0.2)

    sidecar.run("resume")
    app.serve()
    rig.wait_committed([1, 2])
    assert sorted(app.acked_bodies()) == ["flows", "waits", "waits too"]


def test_seek_repeats_or_skips_and_commits(rig):
    rig.create_topic(queues=1)
    rig.send_all([Message("a"), Message("b")])
    sidecar = rig.sidecar(ack_deadline="1m")
    app = sidecar.app().serve()
    rig.wait_committed([2])
    between = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")

    moved = sidecar.json("seek", "--queue", rig.broker.queue_name(0), "--to", "1")
    assert moved == {"subscription": "orders", "queues": 1}
    wait_equal(app.acked_bodies, list("abb"))
    sidecar.run("seek", "--to", "earliest")
    wait_equal(app.acked_bodies, list("abbab"))

    sidecar.run("pause")
    rig.send_all([Message("c"), Message("d")])
    wait_equal(lambda: sidecar.subscription()["lag"], 2)
    sidecar.run("seek", "--to", "latest")
    rig.wait_committed([4])
    sidecar.run("seek", "--to", between)
    rig.wait_committed([2])
    assert app.acked_bodies() == list("abbab")
    sidecar.run("resume")
    wait_equal(app.acked_bodies, list("abbabcd"))


def test_a_breaker_opened_by_hand_stays_open_until_closed(make_rig):
    sidecar = watched(make_rig(), breaker_open_time="100ms")
    app = sidecar.app()
    sidecar.run("breaker", "open")
    send(sidecar, "paid")
    app.expect_nothing(0.5)
    status = sidecar.subscription()
    assert (status["breaker"], status["next_probe_ms"]) == ("open", -1)
    sidecar.run("breaker", "close")
    app.delivery("paid")
    assert "operator command command=breaker subscription=orders to=close" in sidecar.log()


def test_a_mistaken_command_says_why_and_changes_nothing(make_rig):
    sidecar = watched(make_rig(), sections={"subscription refunds": {"topic": "r", "group": "r"}})
    app = sidecar.app()
    sidecar.wait_owning(1)
    for arguments, error in {
        ("pause",): "choose a subscription with -s; the daemon has: orders, refunds",
        ("pause", "-s", "order"): "no subscription order; it has: orders, refunds",
        ("pause", "-s", "orders", "--queue", "nine"): "nine",
        ("pause", "-s", "orders", "--queue", "\udcff"): "not valid UTF-8",
        ("seek", "-s", "orders"): "--to",
        ("seek", "-s", "orders", "--to", "tuesday"): "--to tuesday",
        ("seek", "-s", "orders", "--to", "7"): "name one with --queue",
    }.items():
        done = sidecar.run(*arguments, check=False)
        assert done.returncode != 0
        assert error in done.stderr
    assert "operator command" not in sidecar.log()

    sidecar.run("pause", "-s", "Refunds")  # in any letter case, as in the file
    send(sidecar, "paid")
    app.delivery("paid")
