"""Getting connected to Kafka: topics, librdkafka's settings, TLS, SASL and permissions."""

import contextlib
import re
import shlex
import subprocess
from types import SimpleNamespace

import pytest

from localbroker import free_port
from support import Broker, wait_for
from support.certificates import make_certificate
from support.clusters import new_cluster

pytestmark = pytest.mark.brokers("kafka")

PASSWORD = "correct-horse"
WRONG_PASSWORD = "battery-staple"


def tool(broker, name, *arguments):
    """Runs one of the admin tools that are, or until 4.0 were, in the package kafka.admin."""
    if name == "AclCommand" and not broker.version.startswith("3."):
        return broker.admin(name, *arguments)
    java = broker.cluster.java(broker.cluster.classpath())
    command = [*java, f"kafka.admin.{name}", "--bootstrap-server", broker.address, *arguments]
    return subprocess.run(command, check=True, capture_output=True).stdout


def topic_settings(rig, topic):
    listing = rig.broker.admin("TopicCommand", "--describe", "--topic", topic)
    return dict(re.findall(r"([a-z.]+)=([^,\s]+)", listing))


def test_init_creates_widens_and_corrects_the_topics(rig):
    rig.create_topic(queues=3, settings={"max.message.bytes": 3 << 20})
    wrong = {"cleanup.policy": "compact", "retention.ms": 60_000, "segment.ms": 777_000}
    rig.broker.create_topic(1, rig.poison_topic, wrong)
    sidecar = rig.sidecar(init=False, start=False)

    printed = sidecar.run("init", "--print").stdout
    assert f"--alter --topic {rig.poison_topic} --partitions 3" in printed
    assert f"--create --topic {rig.state_topic} --partitions 3" in printed
    assert len(rig.broker.end_offsets(rig.poison_topic)) == 1

    sidecar.run("init")
    assert [len(rig.broker.end_offsets(t)) for t in (rig.poison_topic, rig.state_topic)] == [3, 3]
    settings = topic_settings(rig, rig.poison_topic)
    assert (settings["cleanup.policy"], settings["segment.ms"]) == ("delete", "777000")
    assert int(settings["retention.ms"]) == 14 * 24 * 3600 * 1000
    assert int(settings["max.message.bytes"]) == 4 << 20
    assert sidecar.run("init").stdout.count("is ready") == 2


@pytest.mark.slow
def test_the_printed_commands_work(rig):
    rig.create_topic(queues=2)
    rig.broker.create_topic(1, rig.poison_topic, {"cleanup.policy": "compact"})
    sidecar = rig.sidecar(init=False, start=False)
    cluster = rig.broker.cluster
    tools = {
        "kafka-topics.sh": "org.apache.kafka.tools.TopicCommand",
        "kafka-configs.sh": "kafka.admin.ConfigCommand",
    }
    for line in sidecar.run("init", "--print").stdout.splitlines():
        if words := shlex.split(line, comments=True):
            java = cluster.java(cluster.classpath())
            subprocess.run([*java, tools[words[0]], *words[1:]], check=True, capture_output=True)
    assert sidecar.run("init").stdout.count("is ready") == 2


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("librdkafka.enable.auto.commit", "true", "only acknowledged messages"),
        ("librdkafka.topic.request.required.acks", "1", "every in-sync replica"),
        ("librdkafka.enable.idempotence", "false", "once, in order"),
        ("librdkafka.auto.offset.reset", "latest", "use `start`"),
        ("librdkafka.queued.max.messages.kbytes", "1000000", "buffer_memory"),
        ("librdkafka.max.partition.fetch.bytes", "1000000", "buffer_memory"),
        ("librdkafka.group.protocol", "consumer", "classic group protocol"),
        ("librdkafka.session.timeout.ms", "3000", "at least 6000"),
        ("librdkafka.heartbeat.interval.ms", "3000", "at most 1000"),
        ("librdkafka.heartbeat.interval.ms", "50", "at least 200"),
        ("librdkafka.max.in.flight", "6", "max.in.flight"),
        ("librdkafka.partition.assignment.strategy", "fair", "fair"),
        ("librdkafka.lingerr.ms", "5", "No such configuration property"),
    ],
)
def test_check_refuses_settings_that_cannot_work(make_rig, name, value, cause):
    sections = {"broker": {"kind": "kafka", "address": "127.0.0.1:1", name: value}}
    done = make_rig().sidecar(sections=sections, start=False).run("check", check=False)
    assert done.returncode != 0 and cause in done.stderr


def test_a_harmless_setting_reaches_librdkafka(rig):
    rig.create_topic()
    rig.send("aborted", transaction="abort")
    sections = {"broker": {"librdkafka.isolation.level": "read_uncommitted"}}
    app = rig.sidecar(sections=sections).app()
    app.ack(app.delivery("aborted"))


@pytest.fixture(
    scope="module", params=["kafka", pytest.param("kafka-3.9.1", marks=pytest.mark.slow)]
)
def secured(request, tmp_path_factory):
    """A broker with a listener for each way of logging in. It creates topics on demand."""
    folder = tmp_path_factory.mktemp("secured")
    for name, issuer in [("ca", None), ("stranger", None), ("broker", "ca"), ("client", "ca")]:
        make_certificate(folder, name, issuer)
    make_certificate(folder, "misnamed", "ca", address=None)
    protocols = {"SASL": "SASL_PLAINTEXT", "BOTH": "SASL_SSL", "MUTUAL": "SSL", "MISNAMED": "SSL"}
    addresses = {name: f"127.0.0.1:{free_port()}" for name in protocols}
    cluster = new_cluster(request.param, folder)
    listeners = {"PLAINTEXT": cluster.address, "CONTROLLER": cluster.controller_address} | addresses
    login = "org.apache.kafka.common.security"
    cluster.settings |= {
        "listeners": ",".join(f"{name}://{address}" for name, address in listeners.items()),
        "listener.security.protocol.map": ",".join(
            f"{name}:{protocols.get(name, 'PLAINTEXT')}" for name in listeners
        ),
        "auto.create.topics.enable": "true",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.crt",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.misnamed.ssl.keystore.location": folder / "misnamed.pem",
    }
    for name in ("sasl", "both"):
        cluster.settings |= {
            f"listener.name.{name}.plain.sasl.jaas.config": (
                f'{login}.plain.PlainLoginModule required user_orders="{PASSWORD}";'
            ),
            f"listener.name.{name}.scram-sha-512.sasl.jaas.config": (
                f"{login}.scram.ScramLoginModule required;"
            ),
        }
    with contextlib.ExitStack() as stack:
        stack.callback(cluster.kill)
        cluster.start()
        broker = stack.enter_context(contextlib.closing(Broker(cluster)))
        yield SimpleNamespace(broker=broker, folder=folder, addresses=addresses)


def secured_sidecar(rig, secured, listener, init=True, **settings):
    files = {
        name: secured.folder / value
        for name, value in settings.items()
        if name in ("tls_ca", "tls_cert", "tls_key")
    }
    broker = {"address": secured.addresses[listener], **settings, **files}
    return rig.sidecar(sections={"broker": broker}, init=init)


def consume_commit_and_poison(rig, sidecar):
    rig.send("good", key="a")
    rig.send("bad", key="b")
    app = sidecar.app()
    app.ack(app.delivery("good"))
    app.reject(app.delivery("bad"))
    rig.wait_committed([2])
    assert rig.poison_reasons() == [("bad", "rejected")]


def wait_cause(sidecar, cause):
    """Both the status and the log give it, and neither a password."""
    sidecar.app()
    wait_for(lambda: re.search(cause, str(sidecar.subscription())), f"{cause!r} in the status")
    wait_for(lambda: re.search(cause, sidecar.log()), f"{cause!r} in the log")
    assert not re.search(f"{PASSWORD}|{WRONG_PASSWORD}", sidecar.log() + str(sidecar.status()))


USER = {"username": "orders", "password": PASSWORD}
TLS = {"tls": "on", "tls_ca": "ca.crt"}


def test_each_way_of_logging_in_works(make_rig, secured):
    for listener, settings in [
        ("SASL", USER),
        ("BOTH", USER | TLS),
        ("MUTUAL", TLS | {"tls_cert": "client.crt", "tls_key": "client.key"}),
        ("MISNAMED", {"tls": "on", "tls_verify": "off"}),
    ]:
        rig = make_rig(secured.broker)
        rig.create_topic()
        consume_commit_and_poison(rig, secured_sidecar(rig, secured, listener, **settings))


def test_each_failure_to_log_in_names_its_cause(make_rig, secured):
    rig = make_rig(secured.broker)
    rig.create_topic()
    cases = [
        ("SASL", USER | {"password": WRONG_PASSWORD}, "authentication failed"),
        ("BOTH", USER | TLS | {"tls_ca": "stranger.crt"}, "certificate verify failed"),
        ("MISNAMED", TLS, "certificate verify failed"),
        ("MUTUAL", TLS, "certificate"),
        ("SASL", {}, "may need SASL"),
    ]
    sidecars = [secured_sidecar(rig, secured, name, False, **given) for name, given, _ in cases]
    for sidecar in sidecars:
        sidecar.app()
    for sidecar, (_, _, cause) in zip(sidecars, cases, strict=True):
        wait_cause(sidecar, cause)


@pytest.mark.slow
def test_scram_works_or_names_the_version_that_it_needs(make_rig, secured):
    user = ["--entity-type", "users", "--entity-name", "orders"]
    change = ["--alter", "--add-config", f"SCRAM-SHA-512=[password={PASSWORD}]"]
    tool(secured.broker, "ConfigCommand", *user, *change)
    rig = make_rig(secured.broker)
    rig.create_topic()
    sidecar = secured_sidecar(rig, secured, "SASL", False, sasl_mechanism="SCRAM-SHA-512", **USER)

    done = sidecar.run("init", check=False)
    if done.returncode == 0:
        consume_commit_and_poison(rig, sidecar)
    else:
        version = re.search(r"needs librdkafka 2\.6\.1, and this is (\d+)\.(\d+)", done.stderr)
        assert secured.broker.version.startswith("4."), done.stderr
        assert version and (int(version[1]), int(version[2])) <= (2, 6), done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("resource", ["group", "topic"])
def test_a_missing_permission_is_named_and_waited_for(make_rig, secured, resource):
    rig = make_rig(secured.broker)
    rig.create_topic()
    target = [f"--{resource}", getattr(rig, resource)]
    denial = ["--deny-principal", "User:orders", "--operation", "Read", *target]
    tool(secured.broker, "AclCommand", "--add", "--allow-principal", "User:*", *target)
    tool(secured.broker, "AclCommand", "--add", *denial)
    sidecar = secured_sidecar(rig, secured, "SASL", **USER)
    wait_cause(sidecar, f"(?i){resource} authorization failed")

    tool(secured.broker, "AclCommand", "--remove", "--force", *denial)
    sidecar.wait_owning(1)
    wait_for(lambda: sidecar.waits() == ["idle"], "it to recover")


def test_no_topic_is_created_by_asking_for_it(make_rig, secured):
    rig = make_rig(secured.broker)
    sidecar = secured_sidecar(rig, secured, "SASL", False, **USER)
    wait_cause(sidecar, "init|Unknown topic")
    for command in (["send", "hello"], ["tail"], ["init"]):
        assert rig.topic in sidecar.run(*command, check=False).stderr
    assert rig.topic not in secured.broker.admin("TopicCommand", "--list")
