"""RocketMQ's kinds of message, filters and start positions."""

import json
import random
import time
import zlib

import pytest

from support import NEVER, Message, wait_equal, wait_for
from support.rocketmq import EVERY_VERSION, reasons, send_raw

pytestmark = pytest.mark.brokers("rocketmq")
COMPRESSED = 0x1


def properties(message):
    return {each.name: each.value.decode() for each in message.properties}


def test_bodies_that_java_compressed_arrive_inflated(rig):
    rig.create_topic()
    sent = [f"{codec} " * 30_000 for codec in ("zlib", "lz4", "zstd")]
    for body in sent:
        rig.send(body, compression=body.split()[0])
    wait_equal(rig.sidecar().app().serve().acked_bodies, sent)


def test_a_body_that_does_not_inflate_is_poisoned_raw(rig):
    rig.create_topic()
    rig.send("before")
    send_raw(rig.broker.cluster.broker_port, rig.topic, b"not zlib", sys_flag=COMPRESSED)
    rig.send("after")
    app = rig.sidecar().app().serve()
    wait_equal(app.acked_bodies, ["before", "after"])
    (copy,) = rig.wait_poisoned(1)
    assert copy.body == b"not zlib"
    assert copy.properties["poison_reason"] == "undecodable"
    assert "zlib" in copy.properties["poison_detail"]


@pytest.mark.brokers(*EVERY_VERSION)
def test_empty_and_inflated_bodies_survive_the_poison_topic(rig):
    rig.create_topic()
    sent = [b"", b"larger than the broker takes " * 200_000, b"", b"small", b""]
    for number, body in enumerate(sent):
        keys = {"KEYS": "other" if number == 0 else "same"}
        port = rig.broker.cluster.broker_port
        send_raw(port, rig.topic, zlib.compress(body), sys_flag=COMPRESSED, properties=keys)
    sidecar = rig.sidecar(ack_deadline=NEVER)
    app = sidecar.app()
    app.reject(app.delivery())
    app.reject(app.delivery())
    copies = rig.wait_poisoned(len(sent))
    by_origin = {int(copy.properties["origin_offset"]): copy.body or b"" for copy in copies}
    assert by_origin == dict(enumerate(sent))

    rig.wait_committed([len(sent)])
    app.serve()
    sidecar.run("poison", "replay", "--all")
    wait_for(lambda: len(app.acked) == len(sent), "the replays")
    assert sorted((m.offset, m.body) for m in app.acked) == list(enumerate(sent))
    born = [m.born_unix_ms for each in app.deliveries for m in each.messages if m.offset == 1]
    assert born == born[:1] * 2


def test_tags_are_compared_as_text_and_not_only_by_hash(rig):
    rig.create_topic()
    for tag in ["Aa", "BB", None, "已支付😀", "other"]:  # Java hashes Aa and BB alike
        rig.send(str(tag), tag=tag)
    app = rig.sidecar(tags="Aa || 已支付😀").app().serve()
    rig.wait_committed([5])
    assert app.acked_bodies() == ["Aa", "已支付😀"]


@pytest.mark.brokers("rocketmq", "rocketmq-4.9.4")
def test_an_sql_filter_selects_by_property(rig):
    rig.create_topic()
    for amount in (5, 500, 50):
        rig.send(str(amount), properties={"amount": str(amount)})
    sidecar = rig.sidecar(sql="amount >")
    app = sidecar.app().serve()
    wait_for(lambda: "cannot parse the filter" in reasons(sidecar), "the bad filter to be named")

    sidecar.reconfigure(sql="amount > 10")
    wait_equal(app.acked_bodies, ["500", "50"])
    for amount in (7, 70):
        rig.send(str(amount), properties={"amount": str(amount)})
    rig.wait_committed([5])
    assert app.acked_bodies() == ["500", "50", "70"]


@pytest.mark.parametrize("tags", ["*", "A"])
def test_guessed_offsets_lose_nothing_when_replies_vary_in_length(rig, tags):
    rig.create_topic()
    chance = random.Random(7)
    sent = []
    for _ in range(12):  # runs of small and large bodies, all or only some of them wanted
        size, choice = chance.choice([10, 10, 20_000]), chance.choice(["A", "A", "AB"])
        run = [
            Message(f"{len(sent) + n} ".ljust(size, "."), tag=chance.choice(choice))
            for n in range(400 if size == 10 else 40)
        ]
        rig.send_all(run)
        sent += run
    app = rig.sidecar(tags=tags, batch=64).app().serve()
    rig.wait_committed([len(sent)])
    wanted = [offset for offset, message in enumerate(sent) if tags in ("*", message.tag)]
    assert [int(body.split()[0]) for body in app.acked_bodies()] == wanted


def test_delayed_timed_and_transactional_messages_are_poisoned_as_ordinary_ones(rig):
    rig.create_topic()
    app = rig.sidecar(after_poison="continue").app().serve(lambda app, each: app.reject(each))
    due_ms = int(time.time() * 1000) + 3000
    rig.send("rolled back", transaction="abort")
    rig.send("committed", transaction="commit")
    rig.send("delayed", delay_level=1)
    rig.send("timed", deliver_at_ms=due_ms)
    copies = rig.wait_poisoned(3)
    assert sorted(copy.text for copy in copies) == ["committed", "delayed", "timed"]
    for copy in copies:
        assert not [n for n in copy.properties if n.startswith(("DELAY", "TIMER", "TRAN", "REAL"))]

    messages = {m.body.decode(): m for each in app.deliveries for m in each.messages}
    assert not [properties(message) for message in messages.values() if message.properties]
    # Lateness counts from when it was stored. The broker's timer has a precision of one second.
    assert due_ms - 1000 <= messages["timed"].stored_unix_ms <= due_ms
    assert messages["delayed"].stored_unix_ms >= messages["delayed"].born_unix_ms + 1000


@pytest.mark.brokers(*EVERY_VERSION)
def test_a_new_group_starts_at_the_first_message_after_a_time(rig):
    rig.create_topic(queues=2)
    rig.send_all([Message("old", queue=queue) for queue in (0, 0, 0, 1)])
    wait_equal(lambda: len(rig.broker.read(rig.topic)), 4)
    # Just after the old ones, which are thus the nearest in time.
    start_ms = max(message.stored_at_ms for message in rig.broker.read(rig.topic)) + 1
    wait_for(lambda: time.time() * 1000 > start_ms + 100)
    rig.send("new")
    wait_equal(lambda: rig.broker.end_offsets(rig.topic), [4, 1])
    start = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(start_ms // 1000))
    start += f".{start_ms % 1000:03}Z"
    app = rig.sidecar(sections={"subscription orders": {"start": start}}).app().serve()
    rig.wait_committed([4, 1])
    assert app.acked_bodies() == ["new"]


@pytest.mark.brokers("rocketmq-4.9.4")
def test_latest_skips_history_though_4_9_reports_offset_0_but_keeps_a_real_0(rig):
    rig.create_topic(queues=2)
    rig.send_all([Message("skipped", queue=0), Message("kept", queue=1)])
    wait_equal(lambda: rig.broker.end_offsets(rig.topic), [1, 1])
    rig.broker.commit(rig.group, rig.topic, 1, 0)
    app = rig.sidecar(sections={"subscription orders": {"start": "latest"}}).app().serve()
    rig.wait_committed([1, 1])
    assert app.acked_bodies() == ["kept"]


def test_a_namespace_prefixes_every_topic_and_group(rig):
    topic = rig.broker.create_topic(name=f"tenant%{rig.topic}")
    rig.broker.send_all(topic, [Message("good"), Message("bad")])
    sidecar = rig.sidecar(sections={"broker": {"namespace": "tenant"}})
    app = sidecar.app()
    app.ack(app.delivery("good"))
    app.reject(app.delivery("bad"))
    wait_equal(lambda: rig.broker.committed(f"tenant%{rig.group}", topic), [2])
    wait_equal(lambda: [m.text for m in rig.broker.read(f"tenant%{rig.poison_topic}")], ["bad"])
    wait_equal(lambda: [q["leased"] for q in sidecar.subscription()["queues"]], [True, True])
    assert rig.broker.end_offsets(f"%RETRY%tenant%{rig.group}") == [0]

    dead = rig.broker.create_topic(name=f"%DLQ%tenant%{rig.group}")
    rig.broker.send(dead, "old")
    dry_run = ["poison", "import", f"%DLQ%{rig.group}", "--dry-run"]
    wait_equal(lambda: sidecar.json(*dry_run)["imported"], 1)


def test_each_broadcasting_sidecar_gets_every_message_and_keeps_its_own_offsets(rig):
    rig.create_topic(queues=2)
    sidecars = [rig.sidecar(broadcast="on") for _ in range(2)]
    apps = [sidecar.app().serve() for sidecar in sidecars]
    rig.send_all([Message("a", queue=0), Message("b", queue=1)])
    for app in apps:
        wait_equal(lambda app=app: sorted(app.acked_bodies()), ["a", "b"])
    assert rig.committed() == [0, 0]

    sidecar = sidecars[0]
    sidecar.stop()
    path = sidecar.state_dir / f"offsets-{rig.group}.json"
    saved = json.loads(path.read_text())
    assert saved["offsets"][f"{rig.group} {rig.topic} broker-a/1"] == 1
    rig.send("c")

    path.write_text(json.dumps(saved | {"version": 2}))
    app = sidecar.start().app().serve()
    wait_for(lambda: "newer mq-sidecar" in reasons(sidecar), "the unknown version to be named")
    path.write_text(json.dumps(saved))
    wait_equal(app.acked_bodies, ["c"])


def test_attempts_are_traced_for_mqadmin(rig):
    rig.create_topic()
    trace_topic = rig.broker.create_topic()
    sent = rig.send("paid", key="order-1")
    app = rig.sidecar(retry_delay="0s", sections={"broker": {"trace_topic": trace_topic}}).app()
    app.retry(app.delivery("paid"))
    app.ack(app.delivery("paid"))
    wait_equal(lambda: sum(m.text.count("SubAfter") for m in rig.broker.read(trace_topic)), 2)
    printed = rig.broker.admin("queryMsgTraceById", "-i", sent.id, "-t", trace_topic)
    rows = [line.split() for line in printed.splitlines() if line.startswith("Sub")]
    assert {row[1] for row in rows} == {rig.group}, printed
    assert {row[-1] for row in rows} == {"success", "failed"}, printed


def test_a_topic_that_stores_batches_is_read_from_the_middle_of_one(rig):
    rig.create_topic(settings={"queue.type": "BatchCQ"})
    sent = rig.send_all([Message(str(n)) for n in range(300)])
    sidecar = rig.sidecar()
    wait_equal(lambda: rig.broker.end_offsets(rig.topic), [300])
    rig.broker.commit(rig.group, rig.topic, 0, 150)
    app = sidecar.app().serve()
    rig.wait_committed([300])
    assert [(m.offset, m.id) for m in app.acked] == [(m.offset, m.id) for m in sent[150:]]


@pytest.mark.brokers("rocketmq-4.9.4")
def test_on_4_9_an_unanswered_message_is_poisoned_once_and_returns_only_as_a_replay(rig):
    rig.create_topic()
    rig.send_all([Message(name, key=name) for name in "12345"])
    sidecar = rig.sidecar(ack_deadline="2s")
    app = sidecar.app().serve(
        lambda a, d: (d.messages[0].body == b"3" and not d.replay) or a.ack(d)
    )
    rig.wait_committed([5])
    assert (app.delivered_bodies(), rig.poison_reasons()) == (list("12345"), [("3", "deadline")])
    sidecar.run("poison", "replay", "--all")
    wait_equal(app.acked_bodies, list("12453"))


@pytest.mark.slow
@pytest.mark.brokers("rocketmq", "rocketmq-4.9.4")
def test_a_missed_deadline_waits_for_a_deleted_poison_topic_across_a_restart(rig):
    rig.create_topic()
    sidecar = rig.sidecar(ack_deadline="2s")
    app = sidecar.app()
    sidecar.wait_owning(1)
    rig.broker.delete_topic(rig.poison_topic)
    rig.send_all([Message("hangs", key="a"), Message("next", key="b")])
    app.delivery("hangs")
    wait_equal(sidecar.waits, ["poison_write"])
    assert rig.poison_topic in reasons(sidecar)
    sidecar.stop()

    app = sidecar.start().app().serve(lambda a, d: d.messages[0].body == b"hangs" or a.ack(d))
    wait_for(lambda: "mq-sidecar init" in reasons(sidecar), "the cure to be named")
    assert (rig.committed(), app.deliveries) == ([0], [])
    sidecar.run("init")
    rig.wait_committed([2])
    assert (rig.poison_reasons(), app.acked_bodies()) == ([("hangs", "deadline")], ["next"])
