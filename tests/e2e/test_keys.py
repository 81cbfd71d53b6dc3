"""Keys, tags and ids as real producers write them."""

import base64
import json
import subprocess

import pytest

from localbroker.java import LIGHT_JVM, compile_java
from support import NEVER, Message, wait_equal, wait_for
from support.broker import JAVA_SOURCES
from support.rocketmq import EVERY_VERSION
from support.spring import fetch_spring_jars


def get_finding(sidecar, kind):
    findings = sidecar.subscription()["findings"]
    return next((finding["text"] for finding in findings if finding["kind"] == kind), None)


def get_record_key(message):
    return message.key if message.key_is_record_key else message.record_key


def ack_next(app, offset):
    """Acks the next delivery, which must have that offset, and returns its message."""
    delivery = app.delivery()
    app.ack(delivery)
    assert delivery.messages[0].offset == offset
    return delivery.messages[0]


def check_key_order(rig, key_setting, messages, expected_keys):
    """Rejects messages[0]: messages[2] must pass, and messages[1] must wait for the replay."""
    rig.create_topic()
    rig.send_all(messages)
    sidecar = rig.sidecar(key=key_setting, ack_deadline=NEVER)
    app = sidecar.app()
    head = app.delivery()
    app.reject(head)
    unrelated = ack_next(app, 2)
    rig.wait_committed([3])
    sidecar.run("poison", "replay", "--all")
    replays = [ack_next(app, 0), ack_next(app, 1)]
    assert [message.key for message in [*replays, unrelated]] == expected_keys
    assert replays[0] == head.messages[0]
    return sidecar, replays


def frame_as_confluent(schema_id, value):
    return b"\0" + schema_id.to_bytes(4, "big") + json.dumps(value).encode()


ORDERS = [{"orderId": order_id} for order_id in "AAB"]
ENCODINGS = {
    "confluent": (
        "json:/orderId",
        list(map(frame_as_confluent, (0x28, 0x7B22, 100_001), ORDERS, strict=True)),
    ),
    "string_field": ("json:/data/orderId", [{"data": json.dumps(order)} for order in ORDERS]),
    "string_body": ("json:/orderId", [json.dumps(json.dumps(order)) for order in ORDERS]),
    "debezium": (
        "json:/after/orderId || json:/before/orderId",
        [{"after": ORDERS[0]}, {"before": ORDERS[1], "after": None}, {"after": ORDERS[2]}],
    ),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_json_key_is_held_in_each_encoding(rig, encoding):
    key_setting, bodies = ENCODINGS[encoding]
    check_key_order(rig, key_setting, [Message(body) for body in bodies], [b"A", b"A", b"B"])


UNREADABLE = {
    "gbk": (
        "json:/orderId",
        [Message('{"buyerName": "陳錦", "orderId": "A"}'.encode("gbk"))] * 2 + [Message(ORDERS[2])],
        "not UTF-8",
    ),
    "null_parent": (
        "json:/after/orderId",
        [Message({"after": None})] * 2 + [Message({"after": ORDERS[2]})],
        "is null",
    ),
    "property": (
        "property:orderId",
        [Message("x")] * 2 + [Message("x", properties=ORDERS[2])],
        "property is missing",
    ),
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_messages_with_no_readable_key_share_one_key(rig, kind):
    key_setting, messages, cause = UNREADABLE[kind]
    sidecar, _ = check_key_order(rig, key_setting, messages, [b"", b"", b"B"])
    assert cause in get_finding(sidecar, "keyless")
    assert cause in sidecar.run("doctor", check=False).stdout


def test_the_app_gets_a_long_order_key_and_the_record_key_whole(rig):
    order_ids = ["k" * 400 + suffix for suffix in "\t\tB"]
    messages = [Message({"orderId": order_id}, key="r" * 316) for order_id in order_ids]
    _, replays = check_key_order(rig, "json:/orderId", messages, [x.encode() for x in order_ids])
    assert [get_record_key(message) for message in replays] == [b"r" * 316] * 2


@pytest.mark.brokers("kafka")
def test_a_tombstone_has_its_long_binary_record_key(rig):
    keys = [bytes(range(256)) + suffix * 60 for suffix in (b"A", b"A", b"B")]
    _, replays = check_key_order(rig, "message", [Message(None, key=key) for key in keys], keys)
    assert [(message.tombstone, get_record_key(message)) for message in replays] == [
        (True, keys[0])
    ] * 2


@pytest.mark.brokers("kafka")
def test_the_last_value_of_a_repeated_header_counts(rig):
    headers = [
        [("id", first), ("tag", "OLD"), ("id", last), ("tag", "NEW")]
        for first, last in ("xA", "yA", "xB")
    ]
    messages = [Message("x", properties=properties) for properties in headers]
    _, replays = check_key_order(rig, "property:id", messages, [b"A", b"A", b"B"])
    assert replays[1].tag == "NEW"
    assert [(each.name, each.value.decode()) for each in replays[1].properties] == headers[1]


def test_status_and_doctor_report_an_array_with_more_rows(rig):
    rig.create_topic()
    rig.send({"data": [{"id": "11"}], "table": "orders"})
    sidecar = rig.sidecar(key="json:/data/0/id")
    app = sidecar.app()
    ack_next(app, 0)
    assert get_finding(sidecar, "multi_row") is None

    rig.send({"data": [{"id": "11"}, {"id": "12"}], "table": "orders"})
    ack_next(app, 1)
    for text in get_finding(sidecar, "multi_row"), sidecar.run("doctor", check=False).stdout:
        assert "more rows" in text
        assert "json:/table" in text
    sidecar.reconfigure(key="json:/table")
    wait_equal(lambda: get_finding(sidecar, "multi_row"), None)


@pytest.mark.brokers("kafka")
def test_tags_and_keys_from_spring_are_read(rig):
    rig.create_topic()
    classpath = compile_java([JAVA_SOURCES / "SpringProducer.java"], fetch_spring_jars())
    producer = ["java", *LIGHT_JVM, "-cp", classpath, "SpringProducer"]
    subprocess.run([*producer, rig.broker.address, rig.topic], check=True)
    stored_tags = [message.tag for message in rig.broker.read(rig.topic)]
    assert stored_tags == ["PAID", '"PAID"', '"SHIPPED"', '"PAID"']

    app = rig.sidecar(tags="PAID", key="json:/orderId").app().serve()
    rig.wait_committed([4])
    assert [(message.key, message.tag) for message in app.acked] == [
        (key, "PAID") for key in (b"A", b"B", b"C")
    ]


def test_a_filter_that_passes_nothing_is_a_finding_with_the_tags_seen(rig):
    rig.create_topic()
    rig.send_all([Message("x", key="k", tag=tag) for tag in ("paid", None, "paid")])
    sidecar = rig.sidecar(tags="PAID")
    app = sidecar.app()
    tags_seen = '"paid", (no tag)'
    assert tags_seen in wait_for(lambda: get_finding(sidecar, "filter"), "the filter finding")
    assert tags_seen in sidecar.run("doctor", check=False).stdout
    sidecar.wait_log("the filter passes no message")

    rig.send("x", key="k", tag="PAID")
    ack_next(app, 3)
    assert get_finding(sidecar, "filter") is None


@pytest.mark.brokers(*EVERY_VERSION)
def test_each_message_of_a_batch_send_has_its_own_id(rig):
    """The Java producer's send(List<Message>), which send_all() uses above 20 messages."""
    rig.create_topic()
    sent = rig.send_all([Message("same body", key="A")] * 21)
    sent_ids = [message.id for message in sent]
    assert len(set(sent_ids)) == 21
    sidecar = rig.sidecar(dedupe_window="1h", ack_deadline=NEVER)
    app = sidecar.app()
    live_ids = [ack_next(app, offset).id for offset in range(10)]
    app.reject(app.delivery())
    rig.wait_committed([21])
    sidecar.run("poison", "replay", sent_ids[10])
    assert live_ids + [ack_next(app, offset).id for offset in range(10, 21)] == sent_ids


def test_an_address_may_have_a_scheme(rig):
    rig.create_topic()
    rig.send("x", key="k")
    scheme = "PLAINTEXT" if rig.broker.kind == "kafka" else "http"
    sidecar = rig.sidecar(sections={"broker": {"address": f"{scheme}://{rig.broker.address}"}})
    assert ack_next(sidecar.app(), 0).body == b"x"


BINARY_KEYS = [number.to_bytes(8, "big") for number in (1042, 1234)]


@pytest.mark.brokers("kafka")
def test_binary_keys_and_values_round_trip_through_tail_and_send(rig):
    rig.create_topic()
    rig.send_all([Message(key, key=key, properties=[("h", key)] * 2) for key in BINARY_KEYS])
    sidecar = rig.sidecar(start=False)
    lines = sidecar.run("tail", "--json").stdout
    for line in lines.splitlines():
        printed_key = json.loads(line)["order_key"]
        assert sidecar.run("tail", "--json", "--key", printed_key).stdout == line + "\n"
        sidecar.run("send", "--key", printed_key, "--property", f"h={printed_key}", "x")
    sidecar.run("send", "--file", "-", input=lines)

    stored = [(each.key, each.headers, each.body) for each in rig.broker.read(rig.topic)]
    assert stored[2:4] == [(key, [("h", key)], b"x") for key in BINARY_KEYS]
    assert stored[4:] == stored[:2]


@pytest.mark.brokers("kafka")
def test_poison_commands_select_a_binary_or_long_key_as_printed(rig):
    keys = [*BINARY_KEYS, b"k" * 316]
    rig.create_topic()
    rig.send_all([Message("x", key=key) for key in keys])
    sidecar = rig.sidecar(ack_deadline=NEVER)
    app = sidecar.app()
    for _ in keys:
        app.reject(app.delivery())
    rig.wait_committed([3])

    table = sidecar.run("poison", "list").stdout
    entries = sorted(sidecar.json("poison", "list"), key=lambda entry: entry["offset"])
    printed_keys = [entry["key"] for entry in entries]
    assert printed_keys[:2] == [r"\x00" * 6 + suffix for suffix in (r"\x04\x12", r"\x04\xd2")]
    assert all(printed_key in table for printed_key in printed_keys[:2])
    for offset, argument in [*enumerate(printed_keys), (2, keys[2].decode())]:
        selected = sidecar.json("poison", "list", "--key", argument)
        assert [entry["offset"] for entry in selected] == [offset]
    shown = sidecar.json("poison", "show", entries[1]["id"])
    assert base64.b64decode(shown["message"]["key_base64"]) == keys[1]
    sidecar.run("poison", "replay", "--key", printed_keys[1])
    assert ack_next(app, 1).key == keys[1]


@pytest.mark.brokers("rocketmq")
def test_send_refuses_a_binary_key_that_rocketmq_would_alter(rig):
    rig.create_topic()
    result = rig.sidecar(start=False).run("send", "--key", r"\x04\xd2", "x", check=False)
    assert result.returncode == 1
    assert "the key is binary" in result.stderr
    assert rig.broker.end_offsets(rig.topic) == [0]
