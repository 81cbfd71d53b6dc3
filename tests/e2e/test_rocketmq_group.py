"""Sharing a RocketMQ group: with Java consumers, with odd members, and with mqadmin."""

import shutil
import subprocess
import time

import pytest

from localbroker import remoting
from support import NEVER, Message, stays, wait_equal, wait_for
from support.rocketmq import MEMBER_LIST, numbered, reasons, refusing, wait_in_order, warning

pytestmark = pytest.mark.brokers("rocketmq")
CREATE_TOPIC = 17
RESET_OFFSETS = 222


def reset_on_the_server(rig, offset):
    reset = {"group": rig.group, "topic": rig.topic, "queueId": 0, "offset": offset}
    reset |= {"timestamp": int(time.time() * 1000), "isForce": "true"}
    remoting.call(rig.broker.cluster.broker_port, RESET_OFFSETS, reset)


def test_a_group_moves_from_java_to_sidecars_and_back_without_a_gap(rig):
    queues = range(4)
    rig.create_topic(queues=4)
    with rig.broker.java_consumer(rig.group, rig.topic) as java:
        rig.send_all(numbered(queues, 0, 5))
        rig.wait_committed([5] * 4)
        sidecar = rig.sidecar()
        app = sidecar.app().serve()
        sidecar.wait_owning(2)
        rig.send_all(numbered(queues, 5, 5))
        rig.wait_committed([10] * 4)
        assert sidecar.subscription()["foreign_members"] == 1
        assert not warning(sidecar)
    sidecar.wait_owning(4)
    rig.send_all(numbered(queues, 10, 5))
    rig.wait_committed([15] * 4)
    sidecar.stop()
    with rig.broker.java_consumer(rig.group, rig.topic) as java_again:
        rig.send_all(numbered(queues, 15, 5))
        rig.wait_committed([20] * 4)

    handled = [m.text for m in java.received()] + app.acked_bodies()
    handled += [m.text for m in java_again.received()]
    assert len(handled) == 80
    wait_in_order(lambda: handled, queues, 20)


def test_the_retry_topic_is_read_and_what_came_from_another_topic_is_set_aside(rig):
    rig.create_topic()
    sidecar = rig.sidecar()
    # Before any lock is held: from then on, 5.x diverts such messages to the dead-letter topic.
    retry_topic = rig.broker.create_topic(name=f"%RETRY%{rig.group}")
    rig.broker.send(retry_topic, "stranger", properties={"RETRY_TOPIC": "refunds"})
    rig.broker.send(retry_topic, "ours", properties={"RETRY_TOPIC": rig.topic})
    app = sidecar.app()
    app.ack(app.delivery("ours"))
    wait_equal(lambda: rig.broker.committed(rig.group, retry_topic), [2])
    wait_equal(rig.poison_reasons, [("stranger", "undecodable")])


def test_a_java_member_with_other_tags_is_named_and_keeps_its_filter(rig):
    rig.create_topic(queues=2)
    with rig.broker.java_consumer(rig.group, rig.topic, tags="PAID") as java:
        sidecar = rig.sidecar(tags="SHIPPED")
        app = sidecar.app().serve()
        wait_for(lambda: f"{rig.topic}: PAID" in warning(sidecar), "the difference to be named")
        sidecar.wait_owning(1)
        rig.send_all([Message(t, tag=t, queue=q) for q in (0, 1) for t in ("PAID", "SHIPPED")])
        wait_equal(app.acked_bodies, ["SHIPPED"])
        wait_equal(lambda: [m.text for m in java.received()], ["PAID"])
    wait_equal(lambda: warning(sidecar), "")


@pytest.mark.parametrize("difference", ["topic", "tags"])
def test_sidecars_that_subscribe_differently_say_so(rig, difference):
    rig.create_topic(queues=2)
    first = rig.sidecar(tags="PAID")
    first.app()
    first.wait_owning(2)
    other = {"topic": rig.broker.create_topic(2)} if difference == "topic" else {}
    second = rig.sidecar(tags="SHIPPED", **other)
    second.app()
    for sidecar in (first, second):
        wait_for(lambda s=sidecar: "subscribe differently" in warning(s), "the warning")
        assert "PAID" in warning(sidecar)
        assert "SHIPPED" in warning(sidecar)
    second.stop()
    wait_equal(lambda: warning(first), "")


def test_a_second_sidecar_with_the_same_id_waits_and_both_say_so(rig):
    rig.create_topic(queues=4)
    first = rig.sidecar()
    app = first.app().serve()
    first.wait_owning(4)
    twin = rig.sidecar(start=False)
    twin.state_dir.mkdir(exist_ok=True)
    shutil.copy(first.state_dir / "identity.json", twin.state_dir)
    twin_app = twin.start().app().serve()
    wait_for(lambda: "in use twice" in reasons(twin), "the twin to notice")
    wait_for(lambda: "in use twice" in warning(first), "the first to notice")

    rig.send_all(numbered(range(4), 0, 5))
    rig.wait_committed([5] * 4)
    assert (len(app.acked), twin_app.deliveries) == (20, [])
    first.stop()
    twin.wait_owning(4)


@pytest.mark.slow  # for what it needs, not for its time
def test_twins_with_one_host_name_and_one_pid_share_the_queues_evenly(rig):
    """Each is process 1 of a namespace, as in a container. Where that is forbidden, this fails."""
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]
    subprocess.run([*container, "true"], check=True)
    rig.create_topic(queues=8)
    twins = [rig.sidecar(start=False).start(container) for _ in range(2)]
    try:
        apps = [twin.app().serve() for twin in twins]
        for twin in twins:
            twin.wait_owning(4)
        assert [twin.status()["pid"] for twin in twins] == [1, 1]
        assert len({twin.status()["client_id"] for twin in twins}) == 2
        rig.send_all(numbered(range(8), 0, 2))
        rig.wait_committed([2] * 8)
        assert [len(app.acked) for app in apps] == [8, 8]
    finally:
        for twin in twins:
            twin.kill()  # unshare does not pass SIGTERM on


def test_a_member_list_that_stays_refused_is_a_warning_until_it_comes(rig):
    rig.create_topic(queues=2)
    relay, sections = rig.relay()
    sidecar, other = rig.sidecar(sections=sections), rig.sidecar()
    for each in (sidecar, other):
        each.app()
    for each in (sidecar, other):
        each.wait_owning(1)
    relay.on_request = refusing(MEMBER_LIST)
    other.stop()
    wait_for(lambda: "queues may be left with no owner" in warning(sidecar), "the warning")
    sidecar.wait_log("cannot list the group's members")
    sidecar.wait_owning(1)
    relay.on_request = None
    sidecar.wait_owning(2)
    wait_equal(lambda: warning(sidecar), "")


def test_added_queues_are_read_after_init_and_a_warning_says_that_keys_move(rig):
    rig.create_topic(queues=1)
    sidecar = rig.sidecar()
    app = sidecar.app().serve()
    sidecar.wait_owning(1)
    rig.create_topic(queues=3)
    wait_for(lambda: "from 1 to 3 queues, which remaps keys" in warning(sidecar), "the warning")
    assert "-r 3 -w 3" in sidecar.run("init", "--print").stdout
    assert "widened" in sidecar.run("init").stdout
    rig.broker.close()
    rig.send("new queue", queue=2)
    wait_equal(app.acked_bodies, ["new queue"])
    rig.create_topic(queues=2)
    sidecar.wait_owning(2)


def test_init_does_not_make_a_brokers_read_only_spell_last(rig):
    rig.create_topic(queues=1)
    sidecar = rig.sidecar(start=False)
    rig.broker.set_writable(rig.poison_topic, False)
    rig.create_topic(queues=2)
    assert f"-t {rig.poison_topic} -r 2 -w 2 -p 6" in sidecar.run("init", "--print").stdout


def test_queues_that_take_writes_but_cannot_be_read_are_pointed_out(rig):
    rig.create_topic(queues=2)
    topic = {"topic": rig.topic, "defaultTopic": "TBW102", "topicFilterType": "SINGLE_TAG"}
    topic |= {"readQueueNums": 2, "writeQueueNums": 3, "perm": 6, "order": "false"}
    remoting.call(rig.broker.cluster.broker_port, CREATE_TOPIC, topic)
    sidecar = rig.sidecar()
    sidecar.app()
    wait_for(lambda: "but only 2 can be read" in warning(sidecar), "the warning")
    rig.create_topic(queues=3)
    wait_for(lambda: "can be read" not in warning(sidecar), "the warning to go")


@pytest.mark.brokers("rocketmq", "rocketmq-4.9.4")
def test_mqadmin_sees_the_sidecar(rig):
    rig.create_topic(queues=2)
    sidecar = rig.sidecar(tags="PAID || SHIPPED", ack_deadline=NEVER)
    app = sidecar.app()
    rig.send_all([Message("a", tag="PAID"), Message("b", tag="PAID")])
    app.ack(app.delivery("a"))
    rig.wait_committed([1, 0])
    client_id = sidecar.status()["client_id"]

    connections = rig.broker.admin("consumerConnection", "-g", rig.group)
    assert client_id in connections
    assert "PAID || SHIPPED" in connections
    progress = rig.broker.admin("consumerProgress", "-g", rig.group, "-s", "true")
    rows = [line.split() for line in progress.splitlines() if line.startswith(rig.topic)]
    assert [row[2:5] for row in rows] == [["0", "2", "1"], ["1", "0", "0"]], progress
    assert all(client_id.startswith(row[5]) for row in rows), progress
    status = rig.broker.admin("consumerStatus", "-g", rig.group, "-i", client_id)
    assert "commitOffset=1," in status, status
    assert "locked=true" in status, status


@pytest.mark.brokers(
    "rocketmq", "rocketmq-4.9.4", pytest.param("rocketmq-5.1.4", marks=pytest.mark.slow)
)
def test_mqadmin_resets_a_running_sidecar(rig):
    """5.5.1 resets on the server. The others tell the clients, in one of two forms."""
    rig.create_topic()
    rig.send_all([Message("a"), Message("b")])
    app = rig.sidecar().app().serve()
    rig.wait_committed([2])
    expected = ["a", "b"]
    for form in ([], ["-c", "true"]) if rig.broker.version != "5.5.1" else ([],):
        rig.broker.admin("resetOffsetByTime", "-g", rig.group, "-t", rig.topic, "-s", "0", *form)
        expected += ["a", "b"]
        wait_equal(app.acked_bodies, expected)
        rig.wait_committed([2])


def test_a_reset_on_the_server_reaches_a_sidecar_whose_buffer_is_full(rig):
    rig.create_topic()
    rig.send_all([Message(str(n).ljust(4000)) for n in range(600)])
    sidecar = rig.sidecar(ack_deadline=NEVER, sections={"sidecar": {"buffer_memory": "1MiB"}})
    app = sidecar.app()
    stuck = app.delivery()
    rig.send("last")
    wait_equal(lambda: sidecar.queues()[0]["lag"], 601)
    assert sidecar.queues()[0]["buffered"] < 600

    reset_on_the_server(rig, 600)
    sidecar.wait_log("an operator has reset the offset")
    app.ack(stuck)
    app.serve()
    rig.wait_committed([601])
    assert app.acked_bodies()[1:] == ["last"]


def test_a_reset_on_the_server_is_not_lost_on_reading_a_hot_key_again(rig):
    """The key's backlog does not fit the buffer, so the next pull is a read of one of those."""
    rig.create_topic()
    rig.send_all([Message(str(n).ljust(4000), key="hot") for n in range(600)])
    rig.send("last", key="cold")
    small = {"sidecar": {"buffer_memory": "1MiB"}}
    sidecar = rig.sidecar(order="key", ack_deadline=NEVER, sections=small)
    app = sidecar.app(concurrency=2)
    stuck = app.delivery()
    app.ack(app.delivery("last"))
    stays(app.acked_bodies, ["last"], 1)

    reset_on_the_server(rig, 601)
    app.ack(stuck)
    app.serve()
    sidecar.wait_log("an operator has reset the offset")
    rig.wait_committed([601])


def test_a_lost_offset_reply_is_asked_for_again_and_never_guessed(rig):
    rig.create_topic()
    rig.send_all([Message(str(n)) for n in range(200)])
    relay, sections = rig.relay()
    sidecar = rig.sidecar(ack_deadline=NEVER, sections=sections)
    rig.broker.commit(rig.group, rig.topic, 0, 100)
    lost = []

    def lose_the_first(chunk):
        if b'"offset":"100"' in chunk and not lost:
            lost.append(chunk)
            relay.cut()
        return chunk

    relay.on_reply = lose_the_first
    sidecar.app().delivery("100")
    assert lost
    stays(rig.committed, [100], 0.5)
