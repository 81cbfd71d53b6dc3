"""The poison commands lose no healthy message, and only `replay ID --dropped` undoes a drop."""

import secrets

import pytest

from support import NEVER, Message, wait_equal
from support.orders import events, named, rejecting

MANUAL_REPLAY = {"replay_every": "never", "ack_deadline": NEVER}


def list_open(sidecar):
    return sidecar.json("poison", "list", "--held")


def wait_until_open(sidecar, count):
    wait_equal(lambda: len(list_open(sidecar)), count)
    return [entry["id"] for entry in list_open(sidecar)]


def wait_until_closed(sidecar, message_id):
    """The owner records "closed" after the command's "dropped"."""
    show = ["poison", "show", message_id]
    wait_equal(lambda: sidecar.json(*show)["history"][-1]["what"], "closed")


def test_a_repeated_drop_spares_the_followers_that_are_draining(rig):
    rig.create_topic()
    messages = events(keys=20, each=11)
    rig.send_all(messages)
    sidecar = rig.sidecar(**MANUAL_REPLAY)
    app = sidecar.app().serve(rejecting(*(message.body for message in messages[:20])))
    wait_until_open(sidecar, len(messages))
    app.capacity(0)

    assert sidecar.json("poison", "drop", "--all", "--yes") == {"dropped": 20, "freed": 200}
    for selection in (
        ["--all"],
        ["--key", "k3"],
        ["--queue", 0],
        ["--since", "1h"],
        ["--sample", 5],
        ["--reason", "held"],
    ):
        result = sidecar.run("poison", "drop", *selection, "--yes")
        assert result.stdout == "Dropped 0 messages.\n"
        assert "only --held drops those" in result.stderr

    app.capacity(1)
    wait_equal(lambda: sorted(app.acked_bodies()), sorted(m.body for m in messages[20:]))


def test_only_its_id_brings_a_dropped_message_back(rig):
    rig.create_topic()
    rig.send_all(named("a1", "a2", "a3", "a4"))
    sidecar = rig.sidecar(**MANUAL_REPLAY)
    app = sidecar.app().serve(rejecting("a1"))
    head_id, second_id, third_id, last_id = wait_until_open(sidecar, 4)
    sidecar.run("poison", "drop", head_id, second_id, third_id, "--held")
    wait_equal(app.acked_bodies, ["a4"])
    wait_until_closed(sidecar, third_id)

    assert sidecar.json("poison", "replay", "--all", "--held")["messages"] == 0
    assert sidecar.run("poison", "replay", head_id, check=False).returncode == 1
    assert sidecar.run("poison", "replay", "--all", "--dropped", check=False).returncode == 2
    result = sidecar.run("poison", "replay", head_id, last_id, "--dropped", check=False)
    assert f"nothing was done: {last_id} is not recorded as dropped" in result.stderr
    sidecar.run("poison", "replay", head_id, "--dropped", "--dry-run")
    assert list_open(sidecar) == []

    result = sidecar.json("poison", "replay", second_id, head_id, "--dropped", "--wait")
    assert result["succeeded"] == 2
    repair = ["poison", "replay", third_id, "--dropped", "--body-file", "-", "--wait"]
    sidecar.run(*repair, input="a3 repaired")
    assert app.acked_bodies() == ["a4", "a1", "a2", "a3 repaired"]
    history = [event["what"] for event in sidecar.json("poison", "show", head_id)["history"]]
    assert history[-3:] == ["reopened", "replay asked", "replay succeeded"]


@pytest.mark.brokers("kafka")
def test_a_dropped_follower_is_reopened_behind_its_head(rig):
    rig.create_topic()
    rig.send_all(named("a1", "a2", "a3"))
    sidecar = rig.sidecar(**MANUAL_REPLAY)
    app = sidecar.app().serve(rejecting("a1"))
    head_id, follower_id, last_id = wait_until_open(sidecar, 3)
    sidecar.run("poison", "drop", follower_id)
    wait_until_closed(sidecar, follower_id)
    sidecar.run("poison", "replay", follower_id, "--dropped")
    assert wait_until_open(sidecar, 3) == [head_id, follower_id, last_id]
    sidecar.run("poison", "replay", head_id, "--wait")
    assert app.acked_bodies() == ["a1", "a2", "a3"]


def test_import_skips_a_message_that_was_dropped_in_an_earlier_poison_topic(rig):
    rig.create_topic()
    rig.send_all(named("a1", "b1"))
    earlier = rig.sidecar(**MANUAL_REPLAY)
    earlier.app().serve(rejecting("a1", "b1"))
    wait_until_open(earlier, 2)
    earlier.run("poison", "drop", "--key", "a", "--yes")
    earlier.stop()

    later = rig.sidecar(start=False, group=f"{rig.group}-2", poison_topic=f"{rig.poison_topic}2")
    later.run("init")
    result = later.json("poison", "import", rig.poison_topic)
    assert (result["imported"], result["skipped"]) == (1, 1)
    wait_equal(lambda: [entry["key"] for entry in list_open(later)], ["b"])


@pytest.mark.brokers("rocketmq")
def test_a_retry_message_from_another_topic_is_poisoned_after_its_body_is_reloaded(rig):
    rig.create_topic()
    sections = {"sidecar": {"buffer_memory": "1MiB"}}
    sidecar = rig.sidecar(sections=sections, order="key", after_poison="continue", **MANUAL_REPLAY)
    retry_topic = rig.broker.create_topic(name=f"%RETRY%{rig.group}")
    foreign = {"key": "a", "properties": {"RETRY_TOPIC": "refunds"}}
    foreign_messages = [Message(secrets.token_hex(50_000), **foreign) for _ in range(15)]
    rig.broker.send_all(retry_topic, [*named("a1"), *foreign_messages, *named("b1")])
    app = sidecar.app(concurrency=2)
    blocking_delivery = app.delivery("a1")
    # b1 lies past more than buffer_memory, so the bodies before it have been evicted.
    app.ack(app.delivery("b1"))
    app.ack(blocking_delivery)
    app.serve()
    wait_equal(lambda: rig.broker.committed(rig.group, retry_topic), [17])
    assert [body[:8] for body in app.delivered_bodies()] == ["a1", "b1"]
    assert [reason for _, reason in rig.poison_reasons()] == ["undecodable"] * 15


@pytest.mark.brokers("rocketmq")
def test_the_commands_work_on_cases_of_a_queue_that_was_removed(rig, tmp_path):
    rig.create_topic(queues=4)
    rig.send_all(named("a1", "a2", "b1", queue=3))
    sidecar = rig.sidecar(**MANUAL_REPLAY)
    sidecar.app().serve(rejecting("a1", "b1"))
    wait_until_open(sidecar, 3)
    sidecar.stop()
    rig.create_topic(queues=2)

    assert "needs nothing more" in sidecar.run("init").stdout
    ids = {entry["key"]: entry["id"] for entry in sidecar.json("poison", "list", "--queue", 3)}
    assert sidecar.run("poison", "show", ids["a"], "--body").stdout == "a1"
    assert sidecar.json("poison", "verify")["problems"] == []
    sidecar.run("poison", "replay", ids["a"], "--body-file", "-", input="a1 repaired")
    sidecar.run("poison", "drop", ids["b"])
    wait_equal(lambda: [entry["state"] for entry in list_open(sidecar)], ["replay_asked", "held"])
    archived = sidecar.json("poison", "archive", "--db", tmp_path / "archive.db")
    assert archived == {"messages": 3, "open": 2}
