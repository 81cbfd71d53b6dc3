"""Settings from Apollo.

Apollo's own mock server answers every poll at once and never fails, so long polls, caches and
outages are played by a local server that follows the real config service.
"""

import base64
import contextlib
import hmac
import json
import subprocess
import threading
import time
from pathlib import Path

import pytest

from localbroker.java import LIGHT_JVM, compile_java, fetch_jars
from support import stays, wait_equal, wait_for
from support.web import WebServer

ORDER = "subscription.orders.order"
MOCK_SERVER = "com.ctrip.framework.apollo:apollo-mockserver:2.4.0"


class Apollo(WebServer):
    """Its cache answers with an old release unless the client passes on the notification."""

    def __init__(self):
        self.releases = []
        self.cached = 0  # how many releases the cache knows of
        self.changed = threading.Condition()
        self.down = False
        self.secret = None
        self.requests = 0
        self.polls_held = 0
        super().__init__()

    def publish(self, values):
        with self.changed:
            self.releases.append(values)
            self.changed.notify_all()

    def set_down(self, down):
        with self.changed:
            self.down = down
            self.changed.notify_all()

    def answer(self, request):
        self.requests += 1
        if self.down:
            return None
        if self.secret and not self._signed(request):
            return 401, ""
        if request.path == "/notifications/v2":
            return self._poll(json.loads(request.query["notifications"])[0]["notificationId"])
        if request.path != "/configs/shop/default/application" or not self.releases:
            return 404, ""
        details = json.loads(request.query.get("messages", "{}")).get("details", {})
        self.cached = max(self.cached, 1, *details.values())
        key = f"release+{self.cached}"
        if request.query.get("releaseKey") == key:
            return 304, ""
        return 200, {"configurations": self.releases[self.cached - 1], "releaseKey": key}

    def _signed(self, request):
        stamp = request.headers.get("Timestamp", "0")
        digest = hmac.digest(self.secret.encode(), f"{stamp}\n{request.target}".encode(), "sha1")
        expected = f"Apollo shop:{base64.b64encode(digest).decode()}"
        fresh = abs(int(stamp) / 1000 - time.time()) < 60
        return fresh and request.headers.get("Authorization") == expected

    def _poll(self, known):
        with self.changed:
            self.polls_held += 1
            self.changed.wait_for(lambda: self.down or len(self.releases) > max(known, 0), 60)
            self.polls_held -= 1
            newest = len(self.releases)
        if self.down:
            return None
        if newest <= max(known, 0):
            return 304, ""
        messages = {"details": {"shop+default+application": newest}}
        return 200, [
            {"namespaceName": "application", "notificationId": newest, "messages": messages}
        ]

    def close(self):
        self.set_down(True)
        super().close()


@pytest.fixture
def apollo():
    with contextlib.closing(Apollo()) as server:
        yield server


def follower(make_rig, url, **settings):
    return make_rig().sidecar(sections={"apollo": {"url": url, "app_id": "shop", **settings}})


def wait_order(sidecar, order):
    wait_equal(lambda: sidecar.subscription()["order"], order)


def wait_error(sidecar, text):
    wait_for(
        lambda: text in (sidecar.status()["live"]["apollo_error"] or ""), f"{text!r} in status"
    )


def test_against_apollos_own_mock_server(make_rig, tmp_path):
    classpath = compile_java(
        [Path(__file__).with_name("ApolloMock.java")], fetch_jars("apollo", [MOCK_SERVER])
    )
    (tmp_path / "mockdata-application.properties").write_text(f"{ORDER} = key\n")
    # With a config service named, Apollo's classes never ask their default host for one.
    argv = [
        "java",
        *LIGHT_JVM,
        "-Dapollo.config-service=http://apollo.invalid",
        "-cp",
        f"{classpath}:{tmp_path}",
        "ApolloMock",
    ]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as java:

        def tell(line):
            print(line, file=java.stdin, flush=True)
            return java.stdout.readline().strip()

        sidecar = follower(make_rig, f"http://localhost:{int(java.stdout.readline())}", secret="s3")
        wait_order(sidecar, "key")
        tell(f"set {ORDER} none")
        wait_order(sidecar, "none")
        assert [tell("verify shop s3") for _ in range(3)] == ["true"] * 3
        assert tell("verify shop other") == "false"


def test_one_release_switches_every_sidecar_and_back(make_rig, apollo):
    sidecars = [follower(make_rig, apollo.url) for _ in range(2)]
    wait_error(sidecars[0], "nothing is published")
    apollo.publish({ORDER: "none", "server.port": "8080"})
    for sidecar in sidecars:
        wait_order(sidecar, "none")
    source = "Apollo shop/default/application"
    live = sidecars[0].status()["live"]
    assert live["overrides"] == [{"setting": ORDER, "value": "none", "source": source}]
    assert (live["apollo_state"], live["apollo_error"]) == ("connected", None)
    assert source in sidecars[0].run("status").stdout

    sidecars[0].reconfigure(order="queue", batch=2)
    wait_equal(lambda: sidecars[0].subscription()["batch"], 2)
    assert sidecars[0].subscription()["order"] == "none"

    apollo.publish({})
    for sidecar in sidecars:
        wait_order(sidecar, "queue")
    wait_equal(lambda: apollo.polls_held, 2)
    stays(lambda: apollo.requests, apollo.requests, 0.6)


def test_the_last_good_values_outlast_an_outage_and_a_restart(make_rig, apollo):
    apollo.publish({ORDER: "key"})
    sidecar = follower(make_rig, apollo.url)
    wait_order(sidecar, "key")
    apollo.publish({ORDER: "none", "subscription.orders.ack_deadline": "5"})
    wait_error(
        sidecar, "subscription.orders.ack_deadline: ack_deadline = 5: the number needs a unit"
    )
    assert sidecar.subscription()["order"] == "key"

    apollo.set_down(True)
    wait_equal(lambda: sidecar.status()["live"]["apollo_state"], "unreachable")
    sidecar.stop()
    assert sidecar.start().subscription()["order"] == "key"
    assert sidecar.json("settings")["subscription orders"]["order"] == "key"

    apollo.publish({ORDER: "none"})
    apollo.set_down(False)
    wait_order(sidecar, "none")


def test_a_wrong_secret_is_explained_and_a_dead_server_passed_over(make_rig, apollo):
    apollo.secret = "hunter2"
    apollo.publish({ORDER: "key"})
    refused = follower(make_rig, apollo.url, secret="hunter3")
    wait_error(refused, "check the secret")
    assert "hunter" not in refused.log() + json.dumps(refused.status())
    with contextlib.closing(Apollo()) as dead:
        dead.set_down(True)
        wait_order(follower(make_rig, f"{dead.url} ; {apollo.url}/", secret="hunter2"), "key")
