"""Reaching RocketMQ: credentials, TLS, host names, IPv6, discovery and the proxy."""

import contextlib
import json

import pytest

from localbroker import free_port, remoting
from support import Message, wait_equal, wait_for
from support.certificates import make_certificate
from support.rocketmq import numbered, reasons, send_raw, wait_in_order
from support.web import WebServer

pytestmark = pytest.mark.brokers("rocketmq")

ADMIN = {"username": "operator", "password": "operator-secret"}
SERVICE = {"username": "order-service", "password": "service-secret"}
JAVA_ADMIN = {"accessKey": ADMIN["username"], "secretKey": ADMIN["password"]}


def write_conf(cluster, name, content):
    """JSON is YAML too."""
    (cluster.folder / "conf").mkdir(parents=True, exist_ok=True)
    (cluster.folder / "conf" / name).write_text(json.dumps(content))


def consume_and_poison(rig, broker_settings):
    """Lock, pull, commit, write and read back, with text that is easy to sign wrongly."""
    fields = {"key": "订单-1", "properties": {"备注": "退款😀"}}
    rig.send_all([Message("good", **fields), Message("bad", **fields)])
    sidecar = rig.sidecar(sections={"broker": broker_settings})
    app = sidecar.app()
    app.ack(app.delivery("good"))
    app.reject(app.delivery("bad"), reason="x" + "状态😀" * 2000)
    assert rig.wait_poisoned(1)[0].properties["备注"] == "退款😀"
    rig.wait_committed([2])
    sidecar.run("poison", "replay", "--all")
    app.ack(app.delivery("bad"))
    sidecar.stop()


def assert_refused(rig, broker_settings, cause, **settings):
    sidecar = rig.sidecar(init=False, sections={"broker": broker_settings}, **settings)
    sidecar.app()
    wait_for(lambda: cause in reasons(sidecar), f"{cause!r} in the status")
    shown = sidecar.log() + json.dumps(sidecar.status())
    assert broker_settings.get("password", "secret") not in shown
    sidecar.stop()


def check_credentials(rig):
    """SERVICE has the rights that the manual lists, for this rig's names alone."""
    rig.create_topic()
    admin = rig.sidecar(start=False, sections={"broker": ADMIN})
    consume_and_poison(rig, SERVICE)
    assert_refused(rig, SERVICE | {"password": "mistyped-secret"}, "authentication failed")
    assert_refused(rig, {}, "authentication failed")
    other_topic = rig.broker.create_topic()
    assert_refused(rig, SERVICE, "permission denied", topic=other_topic)
    assert "created" not in admin.run("init").stdout


def test_acl_1(private_broker, make_rig):
    rig = make_rig()

    def prepare(cluster):
        service = {"accessKey": SERVICE["username"], "secretKey": SERVICE["password"]}
        service["topicPerms"] = [f"{rig.topic}=SUB"]
        service["topicPerms"] += [f"{t}=PUB|SUB" for t in (rig.poison_topic, rig.state_topic)]
        service["groupPerms"] = [f"{rig.group}=SUB", f"{rig.group}_state=SUB"]
        service |= {"defaultTopicPerm": "DENY", "defaultGroupPerm": "DENY", "admin": False}
        accounts = [JAVA_ADMIN | {"admin": True}, service]
        write_conf(cluster, "plain_acl.yml", {"accounts": accounts})

    rig.broker = private_broker("rocketmq-4.9.4", {"aclEnable": "true"}, JAVA_ADMIN, prepare)
    check_credentials(rig)


def test_acl_2(private_broker, make_rig):
    settings = {
        "initAuthenticationUser": json.dumps(ADMIN),
        "innerClientAuthenticationCredentials": json.dumps(JAVA_ADMIN),
    }
    for part in ("authentication", "authorization"):
        package = f"org.apache.rocketmq.auth.{part}.provider"
        settings[f"{part}Enabled"] = "true"
        settings[f"{part}Provider"] = f"{package}.Default{part.title()}Provider"
        settings[f"{part}MetadataProvider"] = f"{package}.Local{part.title()}MetadataProvider"
    broker = private_broker(
        "rocketmq", settings, JAVA_ADMIN, lambda c: write_conf(c, "tools.yml", JAVA_ADMIN)
    )
    rig = make_rig(broker)
    where = ["-b", f"127.0.0.1:{broker.cluster.broker_port}"]
    broker.admin("createUser", *where, "-u", SERVICE["username"], "-p", SERVICE["password"])
    grant = ["createAcl", *where, "-s", f"User:{SERVICE['username']}", "-d", "Allow"]
    readable = f"Topic:{rig.topic},Group:{rig.group},Group:{rig.group}_state"
    broker.admin(*grant, "-r", readable, "-a", "Sub,Get")
    broker.admin(*grant, "-r", f"Topic:{rig.poison_topic}*", "-a", "Pub,Sub,Get")
    check_credentials(rig)


def test_tls_verifies_the_server_and_can_present_a_certificate(private_broker, make_rig, tmp_path):
    server, server_key = make_certificate(tmp_path, "server")
    client, client_key = make_certificate(tmp_path, "client")
    properties = {
        "test.mode.enable": "false",
        "server.certPath": server,
        "server.keyPath": server_key,
        "server.need.client.auth": "require",
        "server.authClient": "true",
        "server.trustCertPath": client,
    }

    def prepare(cluster):
        options = " ".join(f"-Dtls.{name}={value}" for name, value in properties.items())
        environment = cluster.environment() | {"JAVA_TOOL_OPTIONS": options}
        cluster.environment = lambda: environment

    rig = make_rig(private_broker("rocketmq", prepare=prepare))
    rig.create_topic()
    tls = {"tls": "on", "tls_ca": server, "tls_cert": client, "tls_key": client_key}
    consume_and_poison(rig, tls)

    sent = [str(n).ljust(100_000 if n % 50 == 0 else 500) for n in range(300)]
    rig.send_all([Message(body) for body in sent])
    unverified = rig.sidecar(sections={"broker": tls | {"tls_ca": None, "tls_verify": "off"}})
    wait_equal(unverified.app().serve().acked_bodies, sent)
    unverified.stop()

    assert_refused(rig, tls | {"tls_ca": None}, "certificate is not trusted")
    by_name = f"localhost:{rig.broker.cluster.port}"
    assert_refused(rig, tls | {"address": by_name}, "hostname mismatch")
    assert_refused(rig, tls | {"tls_cert": None, "tls_key": None}, "tls_cert")


def test_a_dead_name_server_is_passed_over_and_host_names_resolve(rig):
    rig.create_topic()
    addresses = f"127.0.0.1:{free_port()};localhost:{rig.broker.cluster.port}"
    consume_and_poison(rig, {"address": addresses})


class Discovery(WebServer):
    response = (503, "")

    def answer(self, request):
        return self.response


def test_name_servers_are_discovered_over_http(rig):
    rig.create_topic()
    rig.sidecar(start=False)
    rig.send("found")
    with contextlib.closing(Discovery()) as web:
        settings = {"address": None, "address_url": f"{web.url}/rocketmq/nsaddr"}
        sidecar = rig.sidecar(sections={"broker": settings})
        app = sidecar.app()
        wait_for(lambda: "HTTP status 503" in reasons(sidecar), "the failure to be named")
        web.response = (200, "<html>Sign in</html>")
        wait_for(lambda: "HOST:PORT" in reasons(sidecar), "the wrong answer to be named")
        web.response = (200, f"127.0.0.1:{free_port()};{rig.broker.address}\n")
        app.ack(app.delivery("found"))


def test_ipv6_brokers_and_producers(private_broker, make_rig):
    def prepare(cluster):
        java = cluster.java
        cluster.java = lambda *a: [word for word in java(*a) if "preferIPv4Stack" not in word]

    # Both families need a socket on every interface, which is what 4.9 always has.
    rig = make_rig(private_broker("rocketmq-4.9.4", {"brokerIP1": "::1"}, prepare=prepare))
    rig.create_topic()
    port = rig.broker.cluster.broker_port
    assert b'"::1:' in remoting.call(rig.broker.cluster.port, 105, {"topic": rig.topic})
    hosts = ["::1", "127.0.0.1"] * 3
    for number, host in enumerate(hosts):
        send_raw(port, rig.topic, host.encode(), properties={"n": number}, host=host)
    address = f"[::1]:{rig.broker.cluster.port}"
    app = rig.sidecar(sections={"broker": {"address": address}}).app().serve()
    wait_equal(app.acked_bodies, hosts)
    assert [m.properties[0].value for m in app.acked] == [b"%d" % n for n in range(6)]
    assert [m.id for m in app.acked] == [m.id for m in rig.broker.read(rig.topic)]


def test_everything_but_init_works_through_the_proxy(private_broker, make_rig):
    rig = make_rig(private_broker("rocketmq"))
    rig.create_topic(queues=2)
    proxy = {"address": rig.broker.cluster.start_proxy(), "proxy": "on"}
    direct = rig.sidecar(start=False)
    other = rig.sidecar(start=False, poison_topic="missing", sections={"broker": proxy})
    assert "init --print" in other.run("init", check=False).stderr
    assert "-c DefaultCluster -t missing -r 2 -w 2" in other.run("init", "--print").stdout

    first, second = (rig.sidecar(sections={"broker": proxy}) for _ in range(2))
    apps = [first.app().serve(), second.app().serve()]
    first.wait_owning(1)
    second.wait_owning(1)
    rig.send_all(numbered(range(2), 0, 50))
    wait_in_order(lambda: apps[0].acked_bodies() + apps[1].acked_bodies(), range(2), 50)
    rig.wait_committed([50, 50])

    first.kill()
    second.wait_owning(2)
    second.stop()
    app = second.start().app()
    rig.send("fifo", properties={"__SHARDINGKEY": "order-1"})
    app.reject(app.delivery("fifo"))
    assert rig.wait_poisoned(1)[0].properties["__SHARDINGKEY"] == "order-1"
    rig.wait_committed([51, 50])
    direct.run("poison", "replay", "--all")
    app.ack(app.delivery("fifo"))
