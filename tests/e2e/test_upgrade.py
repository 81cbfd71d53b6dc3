"""Upgrades from the previous release: its stored data, its group members and its apps."""

import contextlib
import json
import sqlite3
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from clients.process import AppProcess
from support import BINARY, NEVER, Message, wait_equal, wait_for
from support.orders import (
    acked_by,
    assert_once_in_key_order,
    assert_one_at_a_time,
    events,
    named,
    rejecting,
)
from support.release import Release

NO_TIMERS = {"ack_deadline": NEVER, "replay_every": "never"}
QUEUE_COUNT = 4


@pytest.fixture(scope="session")
def release():
    return Release()


def start_release(rig, release, **settings):
    """A sidecar of the previous release, on poison topics that the same release created."""
    sidecar = rig.sidecar(init=False, start=False, **NO_TIMERS | settings)
    sidecar.binary = release.binary
    sidecar.run("init")
    return sidecar.start()


def list_entries(sidecar):
    """The open heads and followers, by queue and offset."""
    entries = sidecar.json("poison", "list", "--held")
    return {(entry["queue"], entry["offset"]): entry for entry in entries}


def wait_for_entries(sidecar, entry_count):
    wait_equal(lambda: len(list_entries(sidecar)), entry_count)


def read_archive(path):
    """The rows, by queue and offset. No message may have two."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        rows = [dict(row) for row in database.execute("SELECT * FROM poison_message")]
    rows_by_origin = {(row["origin_queue"], row["origin_offset"]): row for row in rows}
    assert len(rows_by_origin) == len(rows), rows
    return rows_by_origin


def assert_fields_kept(old_records, new_records, changing_fields=()):
    """Each of old_records is in new_records with the same values. New fields may be added."""
    for origin, old_record in old_records.items():
        expected = {name: old_record[name] for name in old_record.keys() - set(changing_fields)}
        assert {name: new_records[origin][name] for name in expected} == expected


# A string, a number, non-ASCII text, a key that is stored as a hash, and one that never fails.
ORDER_IDS = ["A-1", 1042, "订单-7", "x" * 300, "healthy"]


def make_order_events(steps):
    return [
        Message(
            json.dumps({"orderId": order_id, "step": step}, ensure_ascii=False),
            key=str(order_id),
            queue=index % 2,
            tag=f"STEP_{step}",
            properties={"tenant": f"t{index}"},
        )
        for step in steps
        for index, order_id in enumerate(ORDER_IDS)
    ]


def group_by_order(contents):
    """Groups (body, tag, tenant) by the body's orderId, keeping their sequence."""
    groups = defaultdict(list)
    for content in contents:
        groups[json.loads(content[0])["orderId"]].append(content)
    return groups


def get_content(message):
    properties = {each.name: each.value.decode() for each in message.properties}
    return message.body.decode(), message.tag, properties["tenant"]


# RocketMQ 5.1.4 stores the messages of a batch under one id.
@pytest.mark.brokers("rocketmq", "rocketmq-5.1.4", "kafka")
@pytest.mark.parametrize("key", ["message", "json:/orderId"])
def test_stored_cases_and_the_archive_are_complete_and_replay_in_order(rig, release, key):
    rig.create_topic(queues=2)
    archive_path = rig.folder / "archive.db"
    batch, singles = make_order_events(range(5)), make_order_events([5])
    assert len(batch) > 20, "send_all() sends fewer messages one by one, not as a RocketMQ batch"
    rig.send_all(batch)
    rig.send_all(singles)
    heads = [message.body for message in make_order_events([1])[:-1]]

    sidecar = start_release(rig, release, key=key)
    old_app = sidecar.app().serve(rejecting(*heads))
    rig.wait_committed([18, 12])
    wait_for_entries(sidecar, 20)
    client_id = sidecar.status()["client_id"]
    sidecar.stop()
    old_entries = list_entries(sidecar)
    assert sidecar.json("poison", "archive", "--db", archive_path) == {"messages": 20, "open": 20}
    old_rows = read_archive(archive_path)

    sidecar.binary = BINARY
    assert list_entries(sidecar).keys() == old_entries.keys()
    assert_fields_kept(old_entries, list_entries(sidecar))
    sidecar.run("poison", "verify")
    new_app = sidecar.start().app().serve()
    assert sidecar.status()["client_id"] == client_id

    # This build must derive the same keys, or these would overtake the stored cases.
    later = make_order_events([6])
    rig.send_all(later)
    rig.wait_committed([21, 14])
    assert new_app.delivered_bodies() == [later[-1].body]
    wait_for_entries(sidecar, 24)

    sidecar.run("poison", "replay", "--all", "--wait")
    wait_for_entries(sidecar, 0)
    sent = [(each.body, each.tag, each.properties["tenant"]) for each in batch + singles + later]
    assert group_by_order(map(get_content, old_app.acked + new_app.acked)) == group_by_order(sent)
    replayed_ids = {(message.queue, message.offset): message.id for message in new_app.acked}
    assert all(replayed_ids[origin] == entry["id"] for origin, entry in old_entries.items())

    assert sidecar.json("poison", "archive", "--db", archive_path) == {"messages": 24, "open": 0}
    new_rows = read_archive(archive_path)
    assert_fields_kept(old_rows, new_rows, ["verdict", "closed_at", "asked_by", "state_offset"])
    assert {row["verdict"] for row in new_rows.values()} == {"replayed"}


def test_requests_stored_by_the_release_are_applied(rig, release):
    rig.create_topic()
    rig.send_all(named("a1", "b1", "c1", "a2", "b2", "c2"))
    sidecar = start_release(rig, release)
    sidecar.app().serve(rejecting("a1", "b1", "c1"))
    rig.wait_committed([6])
    sidecar.stop()
    ids = {entry["key"]: entry["id"] for entry in sidecar.json("poison", "list")}
    repaired_body = rig.folder / "body"
    repaired_body.write_text("b1 repaired")
    sidecar.run("poison", "drop", ids["a"])
    sidecar.run("poison", "replay", ids["b"], "--body-file", repaired_body)

    sidecar.binary = BINARY
    app = sidecar.start().app().serve()
    wait_equal(lambda: len(app.acked), 3)
    wait_for_entries(sidecar, 2)
    assert [entry["id"] for entry in sidecar.json("poison", "list")] == [ids["c"]]
    by_key = sorted(app.delivered_bodies(), key=lambda body: body[0])
    assert by_key == ["a2", "b1 repaired", "b2"]


@pytest.mark.brokers("rocketmq")
def test_a_broadcasting_sidecar_keeps_its_offsets_and_cases(rig, release):
    rig.create_topic()
    rig.send_all(named("a1", "b1", "a2", "b2"))
    sidecar = start_release(rig, release, broadcast="on")
    old_app = sidecar.app().serve(rejecting("a1"))
    wait_equal(old_app.acked_bodies, ["b1", "b2"])
    wait_for_entries(sidecar, 2)
    sidecar.stop()

    rig.send_all(named("a3", "b3"))
    sidecar.binary = BINARY
    new_app = sidecar.start().app().serve()
    wait_for_entries(sidecar, 3)
    wait_equal(new_app.acked_bodies, ["b3"])
    sidecar.run("poison", "replay", "--all", "--wait")
    assert new_app.delivered_bodies() == ["b3", "a1", "a2", "a3"]


@contextlib.contextmanager
def send_traffic(rig, key_count):
    """Sends events() for key_count keys in the background. Yields the list of those sent."""
    messages, stop = [], threading.Event()

    def send_until_stopped():
        while not stop.wait(0.25):
            more = events(key_count, 1, QUEUE_COUNT, first=len(messages) // key_count)
            rig.send_all(more)
            messages.extend(more)

    with ThreadPoolExecutor(1) as executor:
        sender = executor.submit(send_until_stopped)
        try:
            yield messages
        finally:
            stop.set()
            sender.result()


@pytest.mark.timeout(600)
def test_a_rolling_upgrade_under_traffic_loses_repeats_and_reorders_nothing(rig, release):
    rig.create_topic(queues=QUEUE_COUNT)
    first, second = start_release(rig, release), start_release(rig, release)
    # A restart moves the sidecar's queues to its peer, and then half of all queues back.
    restarts = [(first, BINARY), (second, release.binary), (first, BINARY), (second, BINARY)]
    key_count = QUEUE_COUNT * (len(restarts) + 2)
    keys_to_reject = set()
    apps = []

    def handle_delivery(app, delivery):
        key = delivery.messages[0].key.decode()
        if key in keys_to_reject and not delivery.replay:
            keys_to_reject.remove(key)
            app.reject(delivery, reason="no handler for it")
        else:
            app.ack_later(delivery, 0.01)

    def get_stage_keys(stage):
        """One key on each queue."""
        return {f"k{stage * QUEUE_COUNT + queue}" for queue in range(QUEUE_COUNT)}

    def open_cases(stage):
        for sidecar in (first, second):
            sidecar.wait_owning(QUEUE_COUNT // 2)
        keys_to_reject.update(get_stage_keys(stage))

        def get_keys_with_followers():
            return {case["key"] for case in first.json("poison", "list") if case["held"]}

        wait_for(lambda: get_stage_keys(stage) <= get_keys_with_followers(), f"cases of {stage=}")

    with send_traffic(rig, key_count) as messages:
        apps += [each.app(concurrency=4).serve(handle_delivery) for each in (first, second)]
        open_cases(0)
        for stage, (sidecar, binary) in enumerate(restarts, start=1):
            peer = second if sidecar is first else first
            sidecar.stop()
            peer.wait_owning(QUEUE_COUNT)
            sidecar.binary = binary
            apps.append(sidecar.start().app(concurrency=4).serve(handle_delivery))
            open_cases(stage)
            if stage == 2:  # the group is mixed, and each build replays cases of both
                for requester, keys in ((first, get_stage_keys(0)), (second, get_stage_keys(1))):
                    cases = requester.json("poison", "list")
                    ids = [case["id"] for case in cases if case["key"] in keys]
                    assert len(ids) == QUEUE_COUNT, cases
                    requester.run("poison", "replay", *ids, "--wait")

    rig.wait_committed([len(messages) // QUEUE_COUNT] * QUEUE_COUNT)
    open_keys = {case["key"] for case in first.json("poison", "list")}
    assert open_keys == get_stage_keys(2) | get_stage_keys(3) | get_stage_keys(4)
    first.run("poison", "replay", "--all", "--wait")
    wait_for_entries(first, 0)
    assert_once_in_key_order(acked_by(*apps), messages)
    assert_one_at_a_time(apps, lambda message: message.key)


@pytest.mark.parametrize("library", ["c", "go", "java", "threads", "asyncio"])
def test_an_app_built_on_the_released_library_consumes(rig, release, library, request):
    """A body tells the app what to do: see tests/clients/apps/app.py in the release."""
    rig.create_topic()
    sidecar = rig.sidecar(retry_delay="0s", **NO_TIMERS)
    command = [*release.app_commands[library], "orders", "1", "1", "25000", "each"]
    app = AppProcess(command, rig.folder, "app", {"MQ_SIDECAR_SOCKET": str(sidecar.socket)})
    request.addfinalizer(app.kill)

    def get_attempts():
        return [int(attempt) for _, attempt, _ in app.said("start")]

    script = [("a", "ack"), ("a", "fail 1"), ("b", "reject"), ("b", "ack"), ("c", "ack")]
    rig.send_all([Message(body, key=key) for key, body in script])
    rig.wait_committed([5])
    assert get_attempts() == [1, 1, 2, 1, 1]
    assert rig.poison_reasons() == [("reject", "rejected"), ("ack", "held")]

    sidecar.reconfigure(ack_deadline="1s")
    wait_equal(lambda: sidecar.subscription()["ack_deadline_ms"], 1000)
    rig.send("hang", key="d")
    app.wait_for("cancelled")
    rig.wait_committed([6])
    assert rig.poison_reasons()[2:] == [("hang", "deadline")]

    sidecar.reconfigure(ack_deadline=NEVER)
    wait_for(lambda: sidecar.subscription()["ack_deadline_ms"] > 1000, "the reload")
    sidecar.run("poison", "drop", "--key", "b", "--yes")
    wait_equal(lambda: sidecar.count("replayed"), 1)
    app.stop()
