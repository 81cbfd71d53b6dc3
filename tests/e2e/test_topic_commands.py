"""init, send, tail and doctor."""

import json
import socket
import subprocess

import pytest

from support import Message, wait_equal, wait_for

# The queue, of 4, that each broker's Java producer picks for these keys.
KEYS = ["order-1", "order-2", "21", "foobar", "订单😀"]
JAVA_QUEUES = {"rocketmq": [2, 1, 3, 3, 2], "kafka": [2, 3, 0, 2, 0]}


def json_lines(messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


def parse_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def tail(sidecar, *options):
    return parse_lines(sidecar.run("tail", "--json", *options).stdout)


def findings(sidecar, *options):
    """The exit status of doctor, and {level: the text of all its findings}."""
    done = sidecar.run("doctor", "--json", *options, check=False)
    texts = dict.fromkeys(["ok", "warning", "problem"], "")
    for finding in json.loads(done.stdout):
        assert bool(finding["fix"]) == (finding["level"] != "ok")
        texts[finding["level"]] += f"{finding['text']} -> {finding['fix']}\n"
    return done.returncode, texts


def test_doctor_leads_from_nothing_to_a_working_set_up(rig):
    sidecar = rig.sidecar(init=False, start=False)
    status, found = findings(sidecar)
    assert status == 1
    assert "correct `topic`" in found["problem"]

    rig.create_topic(queues=1)
    assert rig.poison_topic in sidecar.run("init", "--print").stdout
    status, found = findings(sidecar)
    assert status == 1
    assert "run 'mq-sidecar init'" in found["problem"]
    assert "'mq-sidecar init' creates it" in sidecar.run("poison", "list", check=False).stderr

    sidecar.run("init")
    wait_equal(lambda: findings(sidecar)[1]["problem"], "")

    rig.create_topic(queues=2)
    wait_for(lambda: f"no queue {rig.broker.queue_name(1)}" in findings(sidecar)[1]["problem"])
    sidecar.run("init")
    wait_equal(lambda: findings(sidecar)[0], 0)


def test_doctor_sees_members_without_joining(rig):
    rig.create_topic(queues=1)
    rig.send("paid", key="order-1")
    sidecar = rig.sidecar()
    sidecar.app().serve()
    rig.wait_committed([1])
    with rig.broker.java_consumer(rig.group, rig.topic):
        wait_for(lambda: "has 2 members" in findings(sidecar)[1]["ok"])
        found = findings(sidecar)[1]
    assert "1 of them is not a sidecar" in found["warning"]
    assert "1 of them gets nothing" in found["warning"]
    assert "the group is 0 behind" in found["ok"]


@pytest.mark.brokers("kafka")
def test_doctor_warns_of_start_latest_only_for_a_new_group(rig):
    rig.create_topic(queues=2)
    rig.send("paid", key="order-1", queue=1)
    sidecar = rig.sidecar(start=False, sections={"subscription orders": {"start": "latest"}})
    assert "will skip them" in findings(sidecar)[1]["warning"]
    rig.broker.commit(rig.group, rig.topic, 0, 0)
    assert "no offset yet in 1 queue, holding 1 message ->" in findings(sidecar)[1]["ok"]


def test_doctor_judges_keys_and_the_rate(make_rig):
    sidecar = make_rig().sidecar(key="json:/orderId")
    sidecar.run("send", '{"order_id": 1}')
    status, found = findings(sidecar)
    assert status == 1
    assert "found in 0 of 1" in found["problem"]

    hot = [{"body": {"orderId": 7}, "queue": 0}] * 1198 + [{"body": {"orderId": 7}, "queue": 1}]
    sidecar.run("send", "--file", "-", input=json_lines(hot))
    status, found = findings(sidecar, "--handler-time", "200ms")
    assert status == 0
    assert "the commonest, 7, has 100%" in found["warning"]
    assert "not in order: 1, such as 7" in found["warning"]
    assert "`order = queue` can handle only 5.0" in found["warning"]
    assert "more than the average queue" in found["warning"]
    assert "needs at least 4 slots" in found["ok"]
    assert "fix: use `order = key`" in sidecar.run("doctor", "--handler-time", "200ms").stdout


def test_doctor_and_status_agree_on_a_hot_key(make_rig):
    sidecar = make_rig().sidecar()
    sidecar.app().serve()
    keys = [key for n in range(20) for key in ["whale", *(f"{n}-{i}" for i in range(6))]]
    sidecar.run("send", "--file", "-", input=json_lines({"key": k, "body": ""} for k in keys))
    wait_equal(lambda: sidecar.count("acked"), len(keys))
    assert "the commonest, whale, has 14%" in findings(sidecar)[1]["warning"]
    assert 'hot_key: Key "whale" has 14%' in sidecar.run("status").stdout


@pytest.mark.parametrize("kind", ["rocketmq", "kafka"])
def test_an_unreachable_broker_is_named(make_rig, kind):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        sections = {"broker": {"kind": kind, "address": address}}
        status, found = findings(make_rig().sidecar(start=False, sections=sections))
    assert status == 1
    assert address in found["problem"]
    assert "check `address`" in found["problem"]


def test_the_java_client_reads_what_send_wrote(rig):
    rig.create_topic(queues=4)
    sidecar = rig.sidecar(start=False)
    binary = bytes(range(256))
    options = ["--key", KEYS[0], "--tag", "PAID", "--property", "城市=上海=SH"]
    receipt = json.loads(sidecar.run("send", *options, "--json", input=binary, text=False).stdout)
    bulk = [{"key": key, "body": f"{key} {step}"} for step in range(300) for key in KEYS]
    sidecar.run("send", "--file", "-", input=json_lines(bulk))

    wait_equal(lambda: sum(rig.broker.end_offsets(rig.topic)), len(bulk) + 1)
    stored = rig.broker.read(rig.topic)
    (first,) = [message for message in stored if message.body == binary]
    assert (first.key, first.tag, first.properties["城市"]) == (b"order-1", "PAID", "上海=SH")
    assert (receipt["queue"], receipt["offset"]) == (first.queue, first.offset)
    for key, queue in zip(KEYS, JAVA_QUEUES[rig.broker.kind], strict=True):
        own = [each for each in stored if each.key == key.encode() and each is not first]
        assert {each.queue for each in own} == {rig.broker.queue_name(queue)}
        assert [each.text for each in own] == [f"{key} {step}" for step in range(300)]
    (seen,) = tail(sidecar, "--tag", "PAID")
    assert seen["id"] == receipt["id"]


def test_tail_leaves_the_group_alone(rig):
    rig.create_topic(queues=2)
    sidecar = rig.sidecar(start=False)
    rig.send_all([Message(f"m{n}", key=f"k{n % 3}", queue=1) for n in range(30)])
    last_ten = [f"m{n}" for n in range(20, 30)]
    wait_equal(lambda: [each["body"] for each in tail(sidecar)], last_ten)
    assert [each["body"] for each in tail(sidecar, "--key", "k0", "-n", 2)] == ["m24", "m27"]
    assert [each["offset"] for each in tail(sidecar, "--from", 5, "--queue", 1, "-n", 2)] == [5, 6]
    assert len(tail(sidecar, "--from", "1h ago")) == 30

    command = sidecar.command("tail", "-f", "-n", 1)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        try:
            assert follower.stdout.readline().endswith("key=k2  m29\n")
            rig.send("new\n\x1b[2J", queue=0)
            assert follower.stdout.readline().endswith("  new\\n\\x1b[2J\n")
        finally:
            follower.terminate()
    assert follower.returncode == 0
    assert rig.committed() == [0, 0]


def test_what_tail_prints_can_be_sent_again(make_rig):
    sidecar = make_rig().sidecar()
    lines = [
        {"body_base64": "/wAB", "key": 7, "properties": {"a": ["1", "2"]}},
        {"body": {"price": 19.99}, "key": "7", "tag": "PAID"},
        {"body": "", "key": "7"},
    ]
    saved = "\ufeff" + json_lines(lines).replace("\n", "\r\n\r\n").rstrip()
    sidecar.run("send", "--file", "-", input=saved)
    first = tail(sidecar)
    assert (first[0]["body_base64"], first[0]["properties"]) == ("/wAB", {"a": ["1", "2"]})
    assert [each["body"] for each in first[1:]] == ['{"price":19.99}', ""]

    sidecar.run("send", "--file", "-", input=json_lines(first))
    moved = {"offset": None, "time": None}
    assert [each | moved for each in tail(sidecar, "-n", 3)] == [each | moved for each in first]


def test_send_finds_the_key_where_the_subscription_does(make_rig):
    sidecar = make_rig().sidecar(key="json:/orderId")
    queues = {sidecar.json("send", '{"orderId": 7}')["queue"] for _ in range(4)}
    assert queues == {sidecar.json("send", "--key", "7", "{}")["queue"]}
    assert "finds none" in sidecar.run("send", "--key", "7", "{}").stderr

    sidecar = make_rig().sidecar(key="property:order")
    sidecar.run("send", "--key", "7", "x")
    assert tail(sidecar)[0]["order_key"] == "7"


def test_tail_tells_the_order_key_from_the_producers(make_rig):
    sidecar = make_rig().sidecar(key="json:/orderId")
    for key, body in [("7", '{"orderId":7}'), ("p", '{"orderId":7}'), ("7", "{}")]:
        sidecar.run("send", "--queue", 0, "--key", key, body)
    shown = [line.split("  ")[3:-1] for line in sidecar.run("tail").stdout.splitlines()]
    assert shown == [["key=7"], ["key=7", "producer_key=p"], ["producer_key=7"]]


def test_send_reads_a_body_from_a_socket(make_rig):
    """That is what Node.js and systemd give a child as its stdin."""
    sidecar = make_rig().sidecar()
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"paid")
        ours.shutdown(socket.SHUT_WR)
        subprocess.run(sidecar.command("send"), stdin=theirs, check=True)
    assert [each["body"] for each in tail(sidecar, "-n", "1,000")] == ["paid"]


def test_send_stops_at_a_bad_line_and_says_what_was_sent(make_rig):
    sidecar = make_rig().sidecar()
    lines = json_lines([{"body": "good"}, {"bdoy": "bad"}, {"body": "never"}])
    done = sidecar.run("send", "--file", "-", input=lines, check=False)
    assert done.returncode == 1
    assert 'stdin:2: unknown field "bdoy"; did you mean "body"? (sent the 1 before' in done.stderr
    assert "there is no queue 9" in sidecar.run("send", "--queue", 9, "x", check=False).stderr
    assert [each["body"] for each in tail(sidecar)] == ["good"]
