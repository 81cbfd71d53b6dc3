"""The HTTP port: probes, metrics, the status page, and its limits."""

import contextlib
import html
import json
import os
import re
import resource
import socket
import subprocess

import pytest

from support import ROOT, Relay, wait_equal, wait_for
from support.seeing import browse, connect, get, metric, request, samples, send, watched

PATHS = ["/", "/page.js", "/metrics", "/status.json", "/timeline.json", "/healthz", "/readyz"]


def exchange(address, text):
    with connect(address) as connection, connection.makefile("rb") as reply:
        connection.sendall(text)
        return reply.read()


def test_probes_wait_for_neither_app_nor_broker(make_rig):
    with Relay(target_port=0) as relay:
        relay.refuse()
        broker = {"kind": "rocketmq", "address": relay.address}
        sidecar = watched(make_rig(), sections={"broker": broker})
        assert get(sidecar, "/healthz") == get(sidecar, "/readyz?verbose") == "ok\n"


def test_while_it_drains_it_is_alive_but_not_ready(make_rig):
    sidecar = watched(make_rig(), ack_deadline="1m")
    address = sidecar.status()["http"]
    app = sidecar.app()
    send(sidecar, "paid")
    delivery = app.delivery()
    sidecar.terminate()
    wait_equal(lambda: request(address, "/readyz").status, 503)
    assert request(address, "/healthz").status == 200
    app.ack(delivery)
    sidecar.wait_exit()


def test_metrics_agree_with_status_promtool_and_the_manual(make_rig):
    with Relay(target_port=0) as webhook:
        webhook.refuse()
        alert = {"alert oncall": {"url": f"http://{webhook.address}/"}}
        sidecar = watched(make_rig(), sections=alert, ack_deadline="90s")
        app = sidecar.app()
        send(sidecar, "a", "bad", "held", *[{"body": "later", "key": "other"}] * 2)
        app.ack(app.delivery("a"))
        app.reject(app.delivery("bad"))
        app.delivery("later")
        wait_equal(lambda: sidecar.subscription()["lag"], 2)
        wait_equal(lambda: metric(sidecar, "webhook_failing", webhook="oncall"), 1)

    for outcome, count in sidecar.subscription()["outcomes"].items():
        assert metric(sidecar, "messages_total", outcome=outcome) == count
    expected = {
        "queue_lag": 2,
        "queue_leased": 1,
        "open_cases": 1,
        "held_messages": 1,
        "deliveries_in_flight": 1,
        "delay_seconds_count": 1,
        "ack_deadline_seconds": 90,
        "buffer_limit_bytes": 32 << 20,
    }
    assert {name: metric(sidecar, name) for name in expected} == expected
    assert 0 < metric(sidecar, "queue_oldest_unacked_seconds") < 90
    assert metric(sidecar, "poisoned_total", reason="rejected") == 1

    text = get(sidecar, "/metrics")
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    manual = (ROOT / "docs" / "operations.md").read_text()
    names = re.findall(r"# TYPE mq_sidecar_(\w+)", text)
    assert [name for name in names if not re.search(rf"`{name}[`{{]", manual)] == []


def test_each_of_a_thousand_queues_has_its_samples(make_rig):
    sidecar = watched(make_rig(), queues=1000)
    sidecar.app()
    sidecar.wait_owning(1000)
    queues = {labels["queue"] for name, labels, _ in samples(sidecar) if name == "queue_lag"}
    assert queues == {str(number) for number in range(1000)}


def test_it_changes_nothing_and_shows_no_body_or_secret(make_rig):
    with Relay(target_port=0) as webhook:
        webhook.refuse()
        url = f"http://{webhook.address}/hook?key=hush-1"
        alert = {"alert oncall": {"format": "dingtalk", "url": url, "secret": "hush-2"}}
        sidecar = watched(make_rig(), sections=alert)
        app = sidecar.app()
        send(sidecar, {"body": "hush-3", "key": "k", "properties": {"card": "hush-4"}})
        app.reject(app.delivery())
        wait_for(lambda: sidecar.status()["alerts"][0]["error"], "the webhook to fail")

    address = sidecar.status()["http"]
    for path in PATHS:
        assert "hush" not in get(sidecar, path)
        for method in ("POST", "PUT", "DELETE"):
            assert request(address, path, method).status == 405
    for path in ("/pause", "/../sidecar.conf", "/%2e%2e/state/admin.sock"):
        assert request(address, path).status == 404
    assert "hush" not in sidecar.run("status").stdout + sidecar.log()
    assert "operator command" not in sidecar.log()


def test_failures_to_reach_the_broker_and_apollo_show_no_secret(make_rig):
    with Relay(target_port=0) as relay:
        relay.refuse()
        url = f"http://{relay.address}"
        broker = {"kind": "rocketmq", "address_url": f"{url}/servers?token=hush-1"}
        broker |= {"username": "shop", "password": "hush-2", "security_token": "hush-3"}
        apollo = {"url": url, "app_id": "shop", "secret": "hush-4"}
        sidecar = watched(make_rig(), sections={"broker": broker, "apollo": apollo})
        sidecar.app()
        wait_equal(lambda: metric(sidecar, "apollo_failing"), 1)
        wait_for(lambda: "address_url" in get(sidecar, "/status.json"), "the look-up to fail")

        for path in PATHS:
            assert "hush" not in get(sidecar, path)
        assert "hush" not in sidecar.run("status").stdout + sidecar.log()


def test_requests_past_the_limits_are_refused(make_rig):
    address = watched(make_rig()).status()["http"]
    assert request(address, "/healthz", headers={"Cookie": "x" * 15000}).status == 200
    assert request(address, "/healthz", headers={"Cookie": "x" * 17000}).status == 400
    assert request(address, "/", "POST", headers={"Content-Length": str(1 << 40)}).status == 413
    assert exchange(address, b"\x00\xff nonsense\r\n\r\n").startswith(b"HTTP/1.1 400")
    head = exchange(address, b"HEAD /healthz HTTP/1.1\r\n\r\n")
    assert b"Content-Length: 3\r\n" in head
    assert head.endswith(b"\r\n\r\n")


def test_idle_connections_cannot_keep_a_probe_out(make_rig):
    sidecar = watched(make_rig())
    address = sidecar.status()["http"]
    with contextlib.ExitStack() as stack:
        idle = []
        for _ in range(100):
            idle.append(stack.enter_context(connect(address)))
            assert request(address, "/healthz").status == 200
        assert len(os.listdir(f"/proc/{sidecar.process.pid}/fd")) < 100
        assert idle[0].recv(1) == b""


@pytest.mark.slow
def test_a_request_that_trickles_in_is_cut_off(make_rig):
    with connect(watched(make_rig()).status()["http"]) as connection:
        connection.sendall(b"GET /")
        with pytest.raises(ConnectionError):
            wait_for(lambda: connection.sendall(b"x"), "the connection to be closed")


def test_it_survives_running_out_of_descriptors(make_rig):
    sidecar = watched(make_rig())
    address = sidecar.status()["http"]
    limits = resource.prlimit(sidecar.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(sidecar.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with connect(address) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
        sidecar.wait_log("cannot accept connections socket=http")
        resource.prlimit(sidecar.process.pid, resource.RLIMIT_NOFILE, limits)
        assert connection.recv(12) == b"HTTP/1.1 200"
    assert sidecar.log().count("cannot accept connections") < 50


def test_a_busy_port_is_an_error_that_names_the_setting(make_rig):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = watched(make_rig(), sidecar={"http": address}, start=False).run("run", check=False)
    assert done.returncode == 1
    assert f"http = {address}: Address already in use" in done.stderr


def test_the_page_draws_in_chromium_and_keeps_text_as_text(make_rig):
    nasty = "<img src=x onerror=alert(1)>"
    sidecar = watched(make_rig())
    app = sidecar.app(app_name=nasty)
    ids = send(sidecar, *[{"body": body, "key": nasty, "tag": nasty} for body in ("ok", "bad")])
    app.ack(app.delivery("ok"))
    app.reject(app.delivery("bad"), reason=nasty)
    wait_equal(lambda: sidecar.subscription()["outcomes"]["poisoned"], 1)
    sidecar.run("pause", "--queue", "0")
    sidecar.run("breaker", "open")
    steps = json.loads(get(sidecar, "/timeline.json"))["subscriptions"][0]["steps"]
    assert [sum(step[name] for step in steps) for name in ("acked", "failed")] == [1, 1]

    address = sidecar.status()["http"]
    dom, console = browse(f"http://{address}/")
    assert console == []  # it would tell of a script error, or of anything that the policy blocked
    assert "default-src 'none'" in request(address, "/").getheader("Content-Security-Policy")
    assert dom.count(html.escape(nasty)) >= 4
    assert nasty not in dom
    for part in (ids[1], ">paused<", "<code>mq-sidecar resume</code>", "The breaker is open"):
        assert part in dom
    for shape in ("acked", "failed", "heat", "breaker open"):
        assert f'class="{shape}"' in dom
