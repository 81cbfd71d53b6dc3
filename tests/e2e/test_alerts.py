"""Alerts, posted to a local server that checks and answers them as the chat services do."""

import base64
import contextlib
import hmac
import json
import shlex
import ssl
import subprocess
import threading
import time

import pytest

from support import Message, stays, wait_equal, wait_for
from support.certificates import make_certificate
from support.rocketmq import COMMIT, refusing
from support.web import WebServer

SECRET = "SEChunter2"
TOKEN = "token=hunter2"
TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


def sign(key, message):
    return base64.b64encode(hmac.digest(key.encode(), message.encode(), "sha256")).decode()


class Services(WebServer):
    """Serves /FORMAT. What a service would show in its chat goes to accepted[FORMAT]."""

    def __init__(self, tls=None):
        self.accepted = {name: [] for name in ("json", "wecom", "dingtalk", "feishu", "slack")}
        self.times = []
        self.scripted = []  # answers to give first
        self.responsive = threading.Event()
        self.responsive.set()
        super().__init__(tls)

    def section(self, format="json", **settings):
        return {"format": format, "url": f"{self.url}/{format}?{TOKEN}", **settings}

    def answer(self, request):
        self.times.append(time.monotonic())
        self.responsive.wait()
        if self.scripted:
            return self.scripted.pop(0)
        if not request.headers["Content-Type"].startswith("application/json"):
            return 415, ""
        name = request.path.strip("/")
        content, answer = getattr(self, f"_{name}")(request, json.loads(request.body))
        if content is not None:
            self.accepted[name].append(content)
        return 200, answer

    def _json(self, request, body):
        return body, ""

    def _slack(self, request, body):
        return body["text"], "ok"

    def _wecom(self, request, body):
        text = body[body["msgtype"]]["content"]
        return (None, {"errcode": 40058}) if len(text.encode()) > 2048 else (text, {"errcode": 0})

    def _dingtalk(self, request, body):
        stamp = request.query.get("timestamp", "0")
        fresh = abs(int(stamp) / 1000 - time.time()) < 3600
        if not fresh or request.query.get("sign") != sign(SECRET, f"{stamp}\n{SECRET}"):
            return None, {"errcode": 310000, "errmsg": f"sign not match: {request.target}"}
        return body[body["msgtype"]]["content"], {"errcode": 0}

    def _feishu(self, request, body):
        stamp = body.get("timestamp", "0")
        if abs(int(stamp) - time.time()) > 3600 or body["sign"] != sign(f"{stamp}\n{SECRET}", ""):
            return None, {"code": 19021}
        return body["content"][body["msg_type"]], {"code": 0}

    def alerts(self, kind):
        posts = list(self.accepted["json"])
        return [alert for post in posts for alert in post["alerts"] if alert["kind"] == kind]

    def count(self, kind):
        return sum(post["counts"].get(kind, 0) for post in list(self.accepted["json"]))

    def wait(self, kind):
        return wait_for(lambda: self.alerts(kind), f"a {kind} alert")[0]

    def close(self):
        self.responsive.set()
        super().close()


@pytest.fixture
def services():
    with contextlib.closing(Services()) as server:
        yield server


def start(make_rig, alert, **settings):
    return make_rig().sidecar(sections={"alert oncall": alert}, ack_deadline="5m", **settings)


def send(sidecar, keys, **fields):
    lines = [json.dumps({"body": "card 4111", "key": key, "queue": 0, **fields}) for key in keys]
    sidecar.run("send", "--file", "-", input="\n".join(lines))


def reject(app, delivery):
    app.reject(delivery, reason="no handler <!channel> <at user_id=all> 退款")


def error(sidecar):
    return sidecar.status()["alerts"][0]["error"] or ""


def test_each_service_is_told_of_a_poisoned_message(make_rig, services):
    sections = {
        f"alert {name}": services.section(
            name, secret=SECRET if name in ("dingtalk", "feishu") else None
        )
        for name in services.accepted
    }
    sidecar = make_rig().sidecar(sections=sections, ack_deadline="5m")
    send(
        sidecar,
        ["order-7"],
        tag="REFUND",
        properties={"traceparent": f"00-{TRACE_ID}-00f067aa0ba902b7-01"},
    )
    app = sidecar.app().serve(reject)
    wait_for(lambda: all(services.accepted.values()), "a post to each service")

    alert = services.wait("poisoned")
    message_id = app.deliveries[0].messages[0].id
    assert (alert["id"], alert["key"], alert["tag"]) == (message_id, "order-7", "REFUND")
    assert (alert["reason"], alert["held"]) == ("rejected", 0)
    assert TRACE_ID in alert["trace_id"]
    for name in ("wecom", "dingtalk", "feishu", "slack"):
        text = services.accepted[name][0]
        assert all(part in text for part in (message_id, "order-7", "REFUND", "退款", TRACE_ID))
        assert alert["command"] in text
        assert "<" not in text
    assert "4111" not in json.dumps(services.accepted)
    pasted = [sidecar.binary, *shlex.split(alert["command"])[1:]]
    assert "order-7" in subprocess.run(pasted, capture_output=True, text=True, check=True).stdout


def test_a_hung_webhook_delays_nothing_and_then_gets_a_digest(make_rig, services):
    services.responsive.clear()
    sidecar = start(make_rig, services.section(), order="key")
    send(sidecar, ["first"])
    sidecar.app(concurrency=32).serve(reject)
    wait_for(lambda: services.times, "the first post")
    send(sidecar, [f"k{number}" for number in range(2000)])
    wait_equal(lambda: sidecar.subscription()["outcomes"]["poisoned"], 2001)
    assert not services.accepted["json"]
    services.responsive.set()
    wait_for(lambda: services.count("poisoned") >= 2001, "every message to be counted")
    assert len(services.accepted["json"]) <= 10


def test_a_failed_post_is_tried_again_when_the_service_allows(make_rig, services):
    services.scripted = [None, (429, "rate_limited", {"Retry-After": 3})]
    sidecar = start(make_rig, services.section("slack"))
    send(sidecar, ["order-7"])
    sidecar.app().serve(reject)
    wait_equal(lambda: sidecar.status()["alerts"][0]["sent"], 1)
    assert "order-7" in services.accepted["slack"][0]
    assert services.times[2] - services.times[1] > 2.9
    assert sidecar.status()["alerts"][0]["failed"] == 2
    assert "HTTP 429: rate_limited" in sidecar.log()


def test_a_wrong_secret_is_explained_and_cured_by_a_reload(make_rig, services):
    sidecar = start(make_rig, services.section("dingtalk", secret="SEChunter3"))
    send(sidecar, ["order-7"])
    sidecar.app().serve(reject)
    wait_for(lambda: "check the robot's secret" in error(sidecar), "the error in status")
    assert "hunter" not in sidecar.log() + json.dumps(sidecar.status())
    sidecar.reconfigure("alert oncall", secret=SECRET)
    assert "order-7" in wait_for(lambda: services.accepted["dingtalk"], "the alert")[0]


def test_reminders_go_on_until_the_case_closes(make_rig, services):
    alert = services.section(remind_every="1s")
    sidecar = start(make_rig, alert, replay_every="50ms", replay_limit=1)
    send(sidecar, ["order-7"])
    sidecar.app().serve(reject)
    case = services.wait("needs_person")
    wait_for(lambda: services.count("reminder") >= 2, "two reminders")
    assert services.wait("reminder")["id"] == case["id"]
    sidecar.run("poison", "drop", case["id"], "--note", "refunded by hand")
    assert services.wait("case_closed")["recovery"]
    stays(lambda: services.count("reminder"), services.count("reminder"), 2.2)


def test_an_alert_added_live_hears_of_the_breaker_even_at_exit(make_rig, services):
    sidecar = make_rig().sidecar()
    sidecar.reconfigure("alert oncall", **services.section())
    wait_for(lambda: sidecar.status()["alerts"], "the new alert")
    sidecar.run("breaker", "open")
    assert services.wait("breaker_opened")["subscription"] == "orders"
    sidecar.run("breaker", "close")
    sidecar.stop()
    assert services.count("breaker_closed") == 1


def test_a_webhooks_certificate_is_verified(make_rig, tmp_path):
    cert, key = make_certificate(tmp_path, "webhook")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    with contextlib.closing(Services(tls)) as services:
        sidecar = start(make_rig, services.section())
        sidecar.run("breaker", "open")
        wait_for(lambda: "certificate" in error(sidecar), "the error in status")
        sidecar.stop()
        assert not services.times
        sidecar.env["SSL_CERT_FILE"] = str(cert)
        sidecar.start().run("breaker", "open")
        services.wait("breaker_opened")


def test_a_full_hold_and_the_stall_behind_it_are_told_with_their_recovery(make_rig, services):
    sidecar = start(make_rig, services.section(), max_held=5, replay_every="never")
    send(sidecar, ["order-7"] * 10)
    app = sidecar.app()
    reject(app, app.delivery())
    app.serve()
    assert services.wait("held_high")["held"] >= 4
    assert services.wait("stalled")["queue"] == "0"
    sidecar.run("poison", "replay", "--all")
    services.wait("held_normal")
    services.wait("moving")


@pytest.mark.brokers("rocketmq")
def test_commits_that_fail_are_told_with_their_recovery(rig, services):
    rig.create_topic()
    relay, sections = rig.relay()
    sidecar = rig.sidecar(sections=sections | {"alert oncall": services.section()})
    app = sidecar.app().serve()
    sidecar.wait_owning(1)
    relay.on_request = refusing(COMMIT)
    rig.send("paid")
    alert = services.wait("commits_failing")
    assert (alert["queue"], "code 3" in alert["detail"]) == ("broker-a/0", True)
    assert (app.acked_bodies(), rig.committed()) == (["paid"], [0])
    relay.on_request = None
    assert services.wait("commits_working")["recovery"]
    rig.wait_committed([1])


@pytest.mark.brokers("kafka")
def test_a_copy_that_the_broker_deleted_is_told_and_its_key_stays_held(rig, services):
    rig.create_topic()
    sidecar = rig.sidecar(sections={"alert oncall": services.section()}, replay_every="never")
    rig.send("bad", key="order-7")
    app = sidecar.app()
    reject(app, app.delivery("bad"))
    rig.wait_committed([1])
    rig.broker.delete_records(rig.poison_topic, 0, before=1)
    sidecar.run("poison", "replay", "--all")
    alert = services.wait("copy_lost")
    assert (alert["id"], alert["key"]) == (app.deliveries[0].messages[0].id, "order-7")
    rig.send_all([Message("held", key="order-7"), Message("free", key="order-8")])
    app.ack(app.delivery("free"))


@pytest.mark.brokers("kafka")
def test_messages_that_the_broker_deleted_unread_are_told(rig, services):
    rig.create_topic()
    rig.send_all([Message(str(number)) for number in range(6)])
    rig.broker.commit(rig.group, rig.topic, 0, 2)
    rig.broker.delete_records(rig.topic, 0, before=5)
    app = rig.sidecar(sections={"alert oncall": services.section()}).app()
    app.ack(app.delivery("5"))
    alert = services.wait("offsets_skipped")
    assert (alert["queue"], "offsets 2 to 4 " in alert["detail"]) == ("0", True)


def test_an_offset_past_the_end_of_its_queue_is_told(rig, services):
    rig.create_topic()
    rig.send("old")
    sidecar = rig.sidecar(sections={"alert oncall": services.section()})
    rig.broker.commit(rig.group, rig.topic, 0, 5)
    sidecar.app().serve()
    assert "offsets 1 to 4 " in services.wait("offsets_skipped")["detail"]
    rig.wait_committed([1])
