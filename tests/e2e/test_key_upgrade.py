"""Entries that the previous release stored with other keys and ids than this one reads."""

import pytest

from support import BINARY, NEVER, Message, wait_equal
from support.release import Release

BATCH_SIZE = 21  # above 20 messages, send_all() uses the Java producer's send(List<Message>)


def poison_first_message(rig, binary, message_count, **settings):
    """Rejects offset 0 and acks what is not held. Returns the stopped sidecar."""
    sidecar = rig.sidecar(start=False, ack_deadline=NEVER, replay_every="never", **settings)
    sidecar.binary = binary
    app = sidecar.start().app()
    app.reject(app.delivery())
    app.serve()
    rig.wait_committed([message_count])
    sidecar.stop()
    return sidecar


def send_batch(rig):
    rig.create_topic()
    rig.send_all([Message(str(index), key="A") for index in range(BATCH_SIZE)])


@pytest.mark.brokers("rocketmq-5.1.4")
def test_entries_with_a_shared_batch_id_survive_a_rewind_and_deduplication(rig):
    send_batch(rig)
    sidecar = poison_first_message(rig, Release().binary, BATCH_SIZE)
    assert len({entry["id"] for entry in sidecar.json("poison", "list", "--held")}) == 1
    rig.broker.commit(rig.group, rig.topic, 0, 0)
    rig.send(str(BATCH_SIZE), key="A")

    sidecar.binary = BINARY
    sidecar.sections["subscription orders"]["dedupe_window"] = "1h"
    sidecar.write_config()
    app = sidecar.start().app().serve()
    rig.wait_committed([BATCH_SIZE + 1])
    assert app.deliveries == []
    assert len(sidecar.json("poison", "list", "--held")) == BATCH_SIZE + 1

    sidecar.run("poison", "replay", "--all")
    wait_equal(app.acked_bodies, [str(index) for index in range(BATCH_SIZE + 1)])


@pytest.mark.brokers("rocketmq-5.1.4")
def test_the_previous_release_loses_no_batch_message_that_this_one_stored(rig):
    send_batch(rig)
    sidecar = poison_first_message(rig, BINARY, BATCH_SIZE)
    rig.broker.commit(rig.group, rig.topic, 0, 0)

    sidecar.binary = Release().binary
    app = sidecar.start().app().serve()
    rig.wait_committed([BATCH_SIZE])
    sidecar.run("poison", "replay", "--all")
    expected = [str(index) for index in range(BATCH_SIZE)]
    wait_equal(lambda: list(dict.fromkeys(app.acked_bodies())), expected)


def test_an_entry_stored_with_no_key_replays_with_the_key_that_is_now_read(rig):
    rig.create_topic()
    rig.send(b'\0\0\0\0\x28{"orderId": "A"}')
    sidecar = poison_first_message(rig, Release().binary, 1, key="json:/orderId")
    assert [entry["key"] for entry in sidecar.json("poison", "list")] == [None]

    sidecar.binary = BINARY
    app = sidecar.start().app().serve()
    sidecar.run("poison", "replay", "--all")
    wait_equal(lambda: [message.key for message in app.acked], [b"A"])


def test_the_previous_release_replays_a_case_of_the_shared_key_in_order(rig):
    rig.create_topic()
    rig.send_all([Message(body) for body in "abc"])
    sidecar = poison_first_message(rig, BINARY, 3, key="json:/orderId")

    sidecar.binary = Release().binary
    app = sidecar.start().app().serve()
    sidecar.run("poison", "replay", "--all")
    wait_equal(app.acked_bodies, list("abc"))


@pytest.mark.brokers("kafka")
def test_a_case_keyed_by_the_first_value_of_a_repeated_header_still_holds_its_key(rig):
    rig.create_topic()
    headers = [("id", "first"), ("id", "last")]
    rig.send("paid", properties=headers)
    sidecar = poison_first_message(rig, Release().binary, 1, key="property:id")
    rig.send("shipped", properties=headers)

    sidecar.binary = BINARY
    app = sidecar.start().app().serve()
    rig.wait_committed([2])
    assert app.deliveries == []
    sidecar.run("poison", "replay", "--all")
    wait_equal(app.acked_bodies, ["paid", "shipped"])
    wait_equal(lambda: sidecar.subscription()["warning"], None)
    rig.send("next", properties=headers)
    wait_equal(lambda: [message.key for message in app.acked], [b"first", b"first", b"last"])
