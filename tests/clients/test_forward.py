"""`mq-sidecar forward`, against an HTTP server on loopback."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_to_bytes

import pytest

from support import BINARY, PATIENCE_S, stays, wait_for

from .scripted import FAILED, UNAVAILABLE, cancel, delivery


class Handler(BaseHTTPRequestHandler):
    """Answers with the status that the body names, or hangs up, or waits."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers, body, self.client_address))
        if body == b"hang up":
            self.close_connection = True
            return
        if body == b"wait":
            self.server.release.wait()
        self.send_response(int(body) if body.isdigit() else 200)
        self.send_header("Retry-After", "7")
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "7")
        self.end_headers()
        self.wfile.write(b"because")


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests = []
        running.release = threading.Event()
        running.url = f"http://127.0.0.1:{running.server_port}/orders"
        threading.Thread(target=running.serve_forever, args=[0.02]).start()
        yield running
        running.release.set()
        running.shutdown()


@pytest.fixture
def unused_url():
    """A port of ours on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}/"


@pytest.fixture
def forward(scripted, launch):
    def start(url):
        scripted.listen()
        app = launch([BINARY, "forward", "-s", "orders", url], scripted.path)
        return app, scripted.accept()

    return start


def test_each_message_is_posted_with_its_facts(start_daemon, launch, server, unused_url):
    daemon = start_daemon()
    app = launch(
        daemon.sidecar.command("forward", server.url), "", http_proxy=unused_url, no_proxy=""
    )
    properties = {"traceparent": "00-ab-cd-01", "a b:c": "100%", "huge": "x" * 5000}
    large = "订" * 500_000
    ids = daemon.send(
        {"body": large, "key": "A\r\nX: y", "tag": "PAID", "properties": properties}, ""
    )
    daemon.wait_outcomes(acked=2)
    app.stop()

    (path, headers, body, client), (_, second_headers, empty, second_client) = server.requests
    assert (path, body.decode(), empty) == ("/orders", large, b"")
    assert client == second_client, "the connection is kept"
    assert [headers["Idempotency-Key"], second_headers["Idempotency-Key"]] == ids
    expected = {
        "Content-Type": "application/json",
        "Mq-Key": "A%0D%0AX:%20y",
        "X": None,
        "Mq-Tag": "PAID",
        "Mq-Attempt": "1",
        "traceparent": "00-ab-cd-01",
        "Mq-Property-a-b-c": "100%25",
        "Mq-Property-huge": "x" * 5000,
    }
    assert {name: headers[name] for name in expected} == expected


def make_delivery(token, properties, **fields):
    pairs = [{"name": name, "value": value} for name, value in properties]
    return delivery(token, messages=[{"id": str(token), "properties": pairs, **fields}])


def test_keys_and_properties_arrive_whole(forward, server):
    _, peer = forward(server.url)
    sized = [(f"size-{size}", b"x" * size) for size in (1307, 332, 380, 13, 0)]
    repeated = [("hop", "a&b=c"), ("订单", "1"), ("hop", "d e+%"), ("用户", "2")]
    trace = [("tracestate", b"a=1, b=2"), ("baggage", b"user=a%20b\r\nX: y")]
    properties = [*sized, *trace, *((name, value.encode()) for name, value in repeated)]
    record_key = bytes(range(256)) * 2
    peer.send(make_delivery(1, properties, key=b"k" * 3000, record_key=record_key))
    peer.expect("ack", token=1)
    ((_, headers, _, _),) = server.requests
    expected = {f"Mq-Property-{name}": [value.decode()] for name, value in sized} | {
        "Mq-Key": ["k" * 3000],
        "Mq-Property-hop": ["d%20e+%25"],
        "tracestate": ["a=1, b=2"],
        "baggage": ["user=a%20b%0D%0AX: y"],
        "X": None,
    }
    assert {name: headers.get_all(name) for name in expected} == expected
    assert unquote_to_bytes(headers["Mq-Record-Key"]) == record_key
    assert parse_qsl(headers["Mq-Repeated-Properties"]) == repeated


def test_headers_that_are_too_large_fail_the_delivery_and_the_reason_says_so(forward, server):
    _, peer = forward(server.url)
    peer.send(make_delivery(1, [("stack", b"x" * 70_000)]))  # http.server's limit is 64 KiB
    assert "bytes of headers" in peer.expect("retry", token=1, cause=FAILED).reason
    peer.send(make_delivery(2, [("stack", b"x" * 2_000_000)]))
    assert "bytes of HTTP headers, and the limit is" in peer.expect("reject", token=2).reason
    assert server.requests == []


def test_a_request_is_not_resent_when_a_reused_connection_closes(forward, server):
    _, peer = forward(server.url)
    peer.send(delivery(1, "200"))
    peer.expect("ack", token=1)
    peer.send(delivery(2, "hang up"))
    reason = peer.expect("retry", token=2, cause=FAILED).reason
    assert [body for _, _, body, _ in server.requests] == [b"200", b"hang up"]
    assert reason.startswith("no HTTP response")
    peer.send(delivery(3, "200"))
    peer.expect("ack", token=3)


def test_the_status_is_the_answer(forward, server):
    _, peer = forward(server.url)
    peer.send(delivery(1, "201"))
    peer.expect("ack", token=1)
    peer.send(delivery(2, "422"))
    peer.expect("reject", token=2, reason="HTTP 422: because")
    for status, cause in {
        307: FAILED,
        404: FAILED,
        500: FAILED,
        429: UNAVAILABLE,
        503: UNAVAILABLE,
    }.items():
        peer.send(delivery(status, str(status)))
        peer.expect("retry", token=status, cause=cause, delay_ms=7000)
    peer.send(delivery(3, "hang up"))
    peer.expect("retry", token=3, cause=FAILED)


def test_a_service_that_is_down_costs_no_retry(forward, unused_url):
    _, peer = forward(unused_url)
    peer.send(delivery(1, "200"))
    peer.expect("retry", token=1, cause=UNAVAILABLE)


@pytest.mark.parametrize("delay_s", [0, pytest.param(35, marks=pytest.mark.slow)])
def test_a_cancelled_request_runs_until_its_response_which_is_a_late_ack(forward, server, delay_s):
    app, peer = forward(server.url)
    peer.send(delivery(1, "wait"))
    wait_for(lambda: server.requests)
    peer.send(cancel(1))
    peer.expect("capacity", concurrency=2)
    stays(lambda: "no response" in app.errors, False, delay_s)
    server.release.set()
    peer.expect("capacity", concurrency=1)
    peer.expect("ack", token=1)


def test_a_hung_request_does_not_prevent_exit(forward, server):
    app, peer = forward(server.url)
    peer.send(delivery(1, "wait"))
    wait_for(lambda: server.requests)
    peer.close()
    app.stop()
    assert not server.release.is_set()


@pytest.mark.parametrize("url", ["orders", "ftp://127.0.0.1/", "http://"])
def test_a_bad_url_is_refused(scripted, launch, url):
    app = launch([BINARY, "forward", "-s", "orders", url], scripted.path)
    assert app.process.wait(PATIENCE_S) == 2
    assert "the URL must look like" in app.errors
