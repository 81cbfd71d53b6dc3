"""A broker that loses the end of its log, and gives the same offsets to new messages."""

import re

import pytest

from localbroker import free_port
from support import Message, wait_equal, wait_for
from support.rocketmq import PULL, copy_store, refusing

VERSIONS = ["rocketmq-4.9.4", pytest.param("rocketmq", marks=pytest.mark.slow)]
# Not queue 0: it shares its state queue with the retry topic, whose pages may miss the snapshot.
OVERTAKEN, SHORTER, INTACT, FILTERED, PAUSED = QUEUES = range(1, 6)


def batch(queue, name, count, tag="PAID"):
    return [Message(f"{name}{number}", queue=queue, tag=tag) for number in range(count)]


def names(name, count):
    return [f"{name}{number}" for number in range(count)]


def acked_on(app, queue):
    return [m.body.decode() for m in app.acked if m.queue == f"broker-a/{queue}"]


def take_snapshot(cluster):
    cluster.broker.freeze()
    copy_store(cluster, "heir")
    cluster.broker.thaw()


def fail_over(broker, port):
    """To a broker that has only what the snapshot has."""
    broker.cluster.broker.kill()
    broker.cluster.add_broker("heir", port, {"brokerName": "broker-a"})
    broker.close()


@pytest.mark.parametrize("name", VERSIONS)
def test_new_messages_at_old_offsets_are_delivered(private_broker, make_rig, name):
    rig = make_rig(private_broker(name))
    rig.create_topic(queues=6)
    sidecar = rig.sidecar(tags="PAID")
    app = sidecar.app().serve()
    wait_equal(lambda: sidecar.log().count("queue taken"), 7)  # with the retry topic's
    sidecar.run("pause", "--queue", f"broker-a/{PAUSED}")
    rig.send_all([message for queue in QUEUES for message in batch(queue, "kept", 3)])
    rig.wait_committed([0, 3, 3, 3, 3, 0])
    take_snapshot(rig.broker.cluster)
    lost = [message for q in (OVERTAKEN, SHORTER, PAUSED) for message in batch(q, "lost", 4)]
    rig.send_all(lost + batch(FILTERED, "lost", 4, tag="OTHER"))
    rig.wait_committed([0, 7, 7, 3, 7, 0])
    wait_equal(lambda: sidecar.queues()[PAUSED]["buffered"], 7)

    sidecar.freeze()
    fail_over(rig.broker, free_port())
    new = {OVERTAKEN: 6, SHORTER: 2, INTACT: 1, FILTERED: 6, PAUSED: 6}
    rig.send_all(
        [message for queue, count in new.items() for message in batch(queue, "new", count)]
    )
    sidecar.thaw()
    wait_equal(lambda: sidecar.log().count("lost the end of its log"), 4)
    sidecar.run("resume", "--queue", f"broker-a/{PAUSED}")
    rig.wait_committed([0, 9, 5, 4, 9, 9])

    kept = names("kept", 3)
    assert acked_on(app, OVERTAKEN) == kept + names("lost", 4) + names("new", 6)
    assert acked_on(app, SHORTER) == kept + names("lost", 4) + names("new", 2)
    assert acked_on(app, INTACT) == kept + names("new", 1)
    assert acked_on(app, FILTERED) == kept + names("new", 6)
    assert acked_on(app, PAUSED) == kept + names("new", 6)


@pytest.mark.slow
def test_it_is_noticed_by_a_queue_that_has_read_nothing_and_starts_again(private_broker, make_rig):
    """The group's offset outlives the messages, and the stream that reads on never saw them."""
    rig = make_rig(private_broker("rocketmq-4.9.4"))
    rig.create_topic()
    relay, sections = rig.relay()
    sidecar = rig.sidecar(sections=sections)
    sidecar.app().serve()
    rig.send_all(batch(0, "kept", 3))
    rig.wait_committed([3])
    take_snapshot(rig.broker.cluster)
    rig.send_all(batch(0, "lost", 4))
    rig.wait_committed([7])
    sidecar.stop()  # the state queue gets pages that will be lost too
    replies = []
    relay.on_reply = lambda chunk: replies.append(chunk) or chunk
    app = sidecar.start().app().serve()
    wait_for(lambda: b"lost3" in b"".join(replies), "it to look at the message before its offset")
    sidecar.wait_owning(1)

    relay.refuse()
    fail_over(rig.broker, rig.broker.cluster.broker_port)
    rig.send_all(batch(0, "new", 9))
    rig.broker.commit(rig.group, rig.topic, 0, 7)
    relay.on_request = refusing(PULL, rig.topic)
    relay.heal()
    wait_equal(lambda: len(re.findall("queue taken.*queue=broker-a/0", sidecar.log())), 3)
    relay.on_request = None
    wait_equal(app.acked_bodies, names("new", 9))
