"""Settings that change while the daemon runs."""

import json
import signal
import time

from support import Message, bodies, wait_equal, wait_for
from support.sidecar import config_text

PATIENT = {"ack_deadline": "5m"}


def send(sidecar, *keyed_bodies, subscription="orders"):
    """Sends "key:rest" bodies to the first queue."""
    lines = [json.dumps({"body": b, "key": b.split(":")[0], "queue": 0}) for b in keyed_bodies]
    sidecar.run("send", "-s", subscription, "--file", "-", input="\n".join(lines))


def live(sidecar):
    return sidecar.status()["live"]


def change(sidecar, section="subscription orders", **settings):
    before = live(sidecar)["reloads"]
    sidecar.reconfigure(section, **settings)
    wait_for(lambda: live(sidecar)["reloads"] > before, "the reload")


def test_saving_the_file_applies_it(make_rig):
    sidecar = make_rig().sidecar(**PATIENT)
    send(sidecar, "a:1", "a:2", "a:3", "a:4")
    app = sidecar.app()
    first = app.delivery("a:1")
    sidecar.sections["subscription orders"]["batch"] = 8
    sidecar.config.write_text(config_text(sidecar.sections))
    wait_equal(lambda: sidecar.subscription()["batch"], 8)
    app.ack(first)
    app.delivery("a:2", "a:3", "a:4")
    assert "subscription.orders.batch" in sidecar.log()


def test_a_config_map_swap_applies(make_rig):
    sidecar = make_rig().sidecar(start=False)
    folder = sidecar.folder

    def publish(version, order):
        """As the kubelet does: the file is a link through ..data, which alone is replaced."""
        sidecar.sections["subscription orders"]["order"] = order
        (folder / version).mkdir()
        (folder / version / "conf").write_text(config_text(sidecar.sections))
        (folder / "..data_tmp").symlink_to(version)
        (folder / "..data_tmp").replace(folder / "..data")

    publish("..1", "queue")
    sidecar.config.unlink()
    sidecar.config.symlink_to("..data/conf")
    sidecar.start()
    for version, order in (("..2", "key"), ("..3", "none")):
        publish(version, order)
        wait_equal(lambda: sidecar.subscription()["order"], order)


def test_a_bad_or_half_written_file_changes_nothing(make_rig):
    sidecar = make_rig().sidecar(batch=16)
    # With [sidecar] first, the cut file still leads `status` to this test's own daemon.
    whole = config_text({"sidecar": {}} | sidecar.sections)
    sidecar.config.write_text(whole.replace("batch = 16", "batch = many"))
    wait_for(lambda: "batch = many" in (live(sidecar)["error"] or ""), "the error in status")
    sidecar.config.write_text(whole[: whole.index("batch = 16") + len("batch = 1")])
    sidecar.signal(signal.SIGHUP)
    sidecar.wait_log("looks half written")
    assert "half written" in sidecar.run("status").stdout
    assert sidecar.subscription()["batch"] == 16
    sidecar.config.write_text(whole)
    wait_equal(lambda: live(sidecar)["error"], None)
    assert live(sidecar)["reloads"] == 0


def test_a_setting_that_needs_a_restart_is_named(make_rig):
    sidecar = make_rig().sidecar()
    change(sidecar, "sidecar", buffer_memory="64MiB", log_format="json")
    assert live(sidecar)["needs_restart"] == ["sidecar.buffer_memory"]
    assert sidecar.status()["buffer"]["limit_bytes"] <= 32 << 20
    assert "sidecar.buffer_memory" in sidecar.log()
    sidecar.stop()
    assert json.loads(sidecar.log().splitlines()[-1])


def test_a_change_of_order_drains_first_and_holds_remain(make_rig):
    sidecar = make_rig().sidecar(**PATIENT, replay_every="never")
    send(sidecar, "bad:1", "a:1", "b:1", "c:1", "bad:2")
    app = sidecar.app(concurrency=8)
    app.reject(app.delivery("bad:1"))
    running = app.delivery("a:1")
    change(sidecar, order="key")
    app.expect_nothing(0.3)
    app.ack(running)
    together = [app.delivery(), app.delivery()]
    assert sorted(body for each in together for body in bodies(each)) == ["b:1", "c:1"]
    wait_equal(lambda: sidecar.subscription()["held"], 1)
    change(sidecar, order="queue")
    send(sidecar, "bad:3", "d:1")
    app.ack(together[0])
    app.expect_nothing(0.3)
    app.ack(together[1])
    app.delivery("d:1")
    wait_equal(lambda: sidecar.subscription()["held"], 2)


def test_switching_order_under_load_repeats_and_reorders_nothing(rig):
    rig.create_topic(queues=2)
    sidecar = rig.sidecar(**PATIENT)
    keys = [f"k{number}" for number in range(20)]
    app = sidecar.app(concurrency=16).serve(lambda app, delivery: app.ack_later(delivery, 0.002))
    orders = ("key", "queue", "key", "queue")
    for turn, order in enumerate(orders):
        steps = range(turn * 10, turn * 10 + 10)
        rig.send_all(
            [
                Message(f"{k}:{step}", key=k, queue=i % 2)
                for step in steps
                for i, k in enumerate(keys)
            ]
        )
        wait_for(lambda turn=turn: len(app.acked) > turn * 200, "this turn's first ack")
        change(sidecar, order=order)
    rig.wait_committed([400, 400])
    for key in keys:
        seen = [body for body in app.delivered_bodies() if body.startswith(f"{key}:")]
        assert seen == [f"{key}:{step}" for step in range(40)]


def test_deadline_and_breaker_change(make_rig):
    sidecar = make_rig().sidecar(**PATIENT)
    app = sidecar.app(concurrency=4)
    change(sidecar, ack_deadline="100ms", breaker_failures=1, breaker_open_time="1h")
    send(sidecar, "a:1", "b:1")
    app.delivery("a:1")
    app.serve(lambda app, delivery: None)
    wait_equal(lambda: sidecar.subscription()["breaker"], "open")
    assert app.cancels


def test_a_rate_limit_comes_and_goes(make_rig):
    sidecar = make_rig().sidecar(**PATIENT)
    app = sidecar.app().serve()
    change(sidecar, rate_limit=2)
    started = time.monotonic()
    send(sidecar, *(f"a:{number}" for number in range(500)))
    wait_for(lambda: "rate_limit" in sidecar.waits(), "the limit to bite")
    assert len(app.acked) <= 3 + 2 * (time.monotonic() - started)
    change(sidecar, rate_limit="off")
    wait_equal(app.acked_bodies, [f"a:{number}" for number in range(500)])


def test_subscriptions_come_and_go(make_rig):
    sidecar = make_rig().sidecar(**PATIENT)
    send(sidecar, "a:1", "a:2")
    orders = sidecar.app()
    undisturbed = orders.delivery("a:1")

    refunds = {"topic": "refund_event", "group": "refund-service", **PATIENT}
    change(sidecar, "subscription refunds", **refunds)
    send(sidecar, "r:1", "r:2", subscription="refunds")
    app = sidecar.app("refunds")
    running = app.delivery("r:1")
    del sidecar.sections["subscription refunds"]
    change(sidecar)
    app.ack(running)
    app.expect_closed()
    wait_equal(lambda: [each["name"] for each in sidecar.status()["subscriptions"]], ["orders"])

    change(sidecar, "subscription refunds", **refunds)
    sidecar.app("refunds").delivery("r:2")
    orders.ack(undisturbed)
    orders.delivery("a:2")
