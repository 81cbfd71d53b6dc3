"""P10: whatever stops a queue shows in status, in the log and in a metric."""

import re

import pytest

from support import Message, Relay, wait_equal, wait_for
from support.rocketmq import QUERY_OFFSET, dropping
from support.seeing import metric, send, watched


def assert_told(sidecar, reason, scope="queue"):
    __tracebackhide__ = True
    wait_for(lambda: f"! {reason}: " in sidecar.run("status").stdout, f"{reason} in status")
    wait_for(lambda: metric(sidecar, f"{scope}_wait", reason=reason), f"{reason} in a metric")
    wait_for(lambda: re.search(rf"reason={reason}\b", sidecar.log()), f"{reason} in the log")


@pytest.fixture
def flowing(make_rig):
    """flowing(**settings) gives a sidecar, its app, and the first of three messages' delivery."""

    def start(**settings):
        sidecar = watched(make_rig(), **{"ack_deadline": "2m"} | settings)
        app = sidecar.app()
        send(sidecar, "a", "b", "c")
        return sidecar, app, app.delivery("a")

    return start


def test_no_app(make_rig):
    assert_told(watched(make_rig()), "no_app", "subscription")


def test_joining(make_rig):
    with Relay(target_port=0) as relay:
        relay.refuse()
        broker = {"kind": "rocketmq", "address": relay.address}
        sidecar = watched(make_rig(), sections={"broker": broker})
        sidecar.app()
        assert_told(sidecar, "joining", "subscription")


def test_handler(flowing):
    sidecar, app, delivery = flowing()
    assert_told(sidecar, "handler")
    assert metric(sidecar, "queue_waiting_seconds") >= 1
    app.ack(delivery)


def test_handler_may_run(flowing):
    sidecar, app, _ = flowing()
    sidecar.app()
    app.close()
    assert_told(sidecar, "handler_may_run")


def test_releasing(flowing):
    sidecar, app, delivery = flowing()
    sidecar.run("seek", "--to", "latest")
    assert_told(sidecar, "releasing")
    app.ack(delivery)


def test_paused(flowing):
    sidecar, app, delivery = flowing()
    sidecar.run("pause", "--queue", "0")
    app.ack(delivery)
    assert_told(sidecar, "paused")


def test_no_slot(flowing):
    sidecar, app, delivery = flowing()
    app.capacity(0)
    app.ack(delivery)
    assert_told(sidecar, "no_slot")


def test_retry_delay(flowing):
    sidecar, app, delivery = flowing(retry_delay="5m")
    app.retry(delivery)
    assert_told(sidecar, "retry_delay")


def test_rate_limit(flowing):
    sidecar, app, delivery = flowing(rate_limit=1)
    send(sidecar, *["more"] * 100)
    app.ack(delivery)
    app.serve()
    assert_told(sidecar, "rate_limit")


def test_breaker(flowing):
    sidecar, app, delivery = flowing(breaker_open_time="5m")
    app.retry(delivery, cause="UNAVAILABLE")
    assert_told(sidecar, "breaker")


def test_halted(flowing):
    sidecar, app, delivery = flowing(after_poison="halt")
    app.reject(delivery)
    assert_told(sidecar, "halted")


def test_max_held(flowing):
    sidecar, app, delivery = flowing(max_held=1)
    app.reject(delivery)
    assert_told(sidecar, "max_held")


def test_memory(make_rig):
    small = {"buffer_memory": "1MiB"}
    sidecar = watched(make_rig(), sidecar=small, queues=8, ack_deadline="2m")
    sidecar.app(concurrency=8)
    send(sidecar, *[{"body": "x" * 600_000, "queue": queue} for queue in range(8)])
    assert_told(sidecar, "memory")


@pytest.mark.brokers("rocketmq")
def test_starting(rig):
    rig.create_topic(queues=1)
    rig.send("a")
    relay, sections = rig.relay()
    sidecar = watched(rig, sections=sections)
    relay.on_request = dropping(QUERY_OFFSET)
    app = sidecar.app()
    assert_told(sidecar, "starting")
    relay.on_request = None
    relay.cut()
    app.ack(app.delivery("a"))


@pytest.mark.brokers("rocketmq")
def test_poison_write(rig):
    rig.create_topic(queues=1)
    sidecar = watched(rig)
    rig.create_topic(queues=2)  # wider than the poison topics that init made
    sidecar.app()
    assert_told(sidecar, "poison_write")


@pytest.mark.slow
@pytest.mark.brokers("rocketmq")
def test_broker(rig):
    rig.create_topic(queues=1)
    sidecar = watched(rig)
    sidecar.app()
    sidecar.wait_owning(1)
    rig.broker.admin("updateSubGroup", "-c", "DefaultCluster", "-g", rig.group, "-s", "false")
    rig.send("ends the pull that is waiting")
    assert_told(sidecar, "broker")


@pytest.mark.slow
def test_no_lease(make_rig, private_broker):
    rig = make_rig(private_broker("rocketmq"))
    rig.create_topic(queues=1)
    rig.send_all([Message("a"), Message("b")])
    sidecar = watched(rig, ack_deadline="2m")
    sidecar.app().delivery("a")
    rig.broker.cluster.broker.freeze()
    assert_told(sidecar, "no_lease")
    wait_equal(lambda: metric(sidecar, "queue_leased"), 0)
    rig.broker.cluster.broker.thaw()
