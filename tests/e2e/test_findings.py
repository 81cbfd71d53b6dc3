"""The findings of `status` name the right remedy, and are not truncated."""

import pytest

from support import NEVER, Message, unique_name, wait_equal, wait_for
from support.orders import named, rejecting


def get_findings(sidecar):
    return {finding["kind"]: finding["text"] for finding in sidecar.subscription()["findings"]}


def wait_finding(sidecar, kind):
    wait_for(lambda: kind in get_findings(sidecar), f"the finding {kind}")
    return get_findings(sidecar)[kind]


def connect_app(sidecar, concurrency):
    app = sidecar.app(concurrency=concurrency, answers_cancelled=True, reports_running=True)
    app.capacity(concurrency)
    return app


def hang_handler(rig, concurrency):
    """Lets a1 miss its deadline. Returns the sidecar, the app and that delivery."""
    rig.create_topic()
    rig.send_all(named("a1"))
    sidecar = rig.sidecar(ack_deadline="1s", stuck_timeout="1s")
    app = connect_app(sidecar, concurrency)
    delivery = app.delivery("a1")
    app.expect("cancel")
    return sidecar, app, delivery


@pytest.mark.brokers("kafka")
def test_a_case_behind_a_hung_handler_names_the_app_to_restart(rig):
    sidecar, app, delivery = hang_handler(rig, concurrency=4)
    pid = sidecar.subscription()["apps"][0]["pid"]
    text = wait_finding(sidecar, "hung_handler")
    assert all(part in text for part in [delivery.messages[0].id, f"(pid {pid})", "Restart"])

    sidecar.run("poison", "drop", delivery.messages[0].id)
    rig.send_all(named("a2"))
    wait_equal(lambda: sidecar.subscription()["needs_person"], 1)
    assert list(get_findings(sidecar)) == ["hung_handler"]
    app.retry(delivery)
    app.ack(app.delivery("a2"))
    wait_for(lambda: "hung_handler" not in get_findings(sidecar), "the finding to clear")


@pytest.mark.brokers("rocketmq")
def test_a_stuck_app_is_reported_by_its_sidecar_and_by_the_new_owner(rig):
    sidecar, _, _ = hang_handler(rig, concurrency=1)
    assert "Restart that app" in wait_finding(sidecar, "stuck_app")
    assert "socket path" not in wait_finding(sidecar, "no_app")
    assert any(line.endswith("  stuck") for line in sidecar.run("status").stdout.splitlines())

    new_owner = rig.sidecar(ack_deadline="1s", stuck_timeout="1s")
    connect_app(new_owner, concurrency=1)
    assert "still runs on another sidecar" in wait_finding(new_owner, "hung_handler")


@pytest.mark.brokers("rocketmq")
def test_a_long_refusal_is_not_truncated(rig):
    rig.create_topic()
    rig.send_all([Message(name, key=name * 60) for name in "abc"])
    first = rig.sidecar(ack_deadline=NEVER)
    first.app().serve(rejecting(*"abc"))
    rig.wait_committed([3])
    first.stop()
    second = rig.sidecar(start=False, poison_topic=unique_name("other"))
    second.run("init")
    second.start().app()
    wait_for(lambda: "3 open messages" in second.subscription()["detail"], "the refusal")
    assert "give a new service its own poison_topic). " in get_findings(second)["joining"]


@pytest.mark.brokers("kafka")
def test_alternatives_of_a_key_share_one_cause(rig):
    rig.create_topic()
    rig.send("{}")
    alternatives = " || ".join(f"json:/payload/order/identifier{index}" for index in range(5))
    sidecar = rig.sidecar(key=f"{alternatives} || property:id")
    sidecar.app().serve()
    assert (
        f"Cause: under {alternatives}, the body has no such field; "
        "under property:id, the property is missing or empty. "
    ) in wait_finding(sidecar, "keyless")
