"""What is special to Kafka's logs: transactions, compaction, tombstones, headers, deleted data."""

import random
import time

import pytest

from support import NEVER, Message, stays, wait_equal, wait_for
from support.orders import events, rejecting

pytestmark = pytest.mark.brokers("kafka")


def wait_no_lag(sidecar):
    wait_equal(lambda: {queue["lag"] for queue in sidecar.queues()}, {0})


def test_aborted_records_and_markers_are_passed_over(rig):
    rig.create_topic()
    rig.send("first", transaction="commit")
    rig.send("never", transaction="abort")
    rig.send("second", transaction="commit")
    sidecar = rig.sidecar()
    app = sidecar.app().serve()
    rig.wait_committed([6])

    rig.send("never", transaction="abort")
    rig.wait_committed([8])
    wait_no_lag(sidecar)
    assert [(m.body, m.offset) for m in app.acked] == [(b"first", 0), (b"second", 4)]


@pytest.mark.slow
def test_the_gaps_of_a_compacted_topic_do_not_stall_it(make_rig, private_broker):
    rig = make_rig(private_broker("kafka", {"log.cleaner.backoff.ms": 100}))
    compact = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
    rig.create_topic(settings=compact)
    rig.send_all([*events(keys=3, each=20), Message(None, key="k1")])
    wait_for(lambda: rig.send("roll", key="z") and rig.broker.read(rig.topic)[0].offset > 50)
    kept = [(m.offset, m.body is None) for m in rig.broker.read(rig.topic) if m.key != b"z"]

    sidecar = rig.sidecar()
    app = sidecar.app().serve()
    rig.wait_committed(rig.broker.end_offsets(rig.topic))
    wait_no_lag(sidecar)
    got = [(m.offset, m.tombstone) for m in app.acked if m.key != b"z"]
    assert got[0] == (57, False) and got[-1] == (60, True) and set(got) <= set(kept)


def test_odd_records_survive_delivery_poisoning_and_replay(rig):
    rig.create_topic()
    headers = [("same", b"1"), ("same", b"\xff\x00"), ("empty", b""), ("名", "值".encode())]
    sent = [
        Message(None, key=b"\x00\xff\n", properties=headers),
        Message(b"", key=b"\x00\xfe"),
        Message(b"no key"),
    ]
    rig.send_all(sent)
    sidecar = rig.sidecar(ack_deadline=NEVER)
    app = sidecar.app()
    app.serve(lambda app, delivery: (app.ack if delivery.replay else app.reject)(delivery))

    copies = rig.wait_poisoned(3)
    assert [(copy.key, copy.body) for copy in copies] == [(m.key, m.body) for m in sent]
    assert copies[0].headers[:4] == headers
    rig.wait_committed([3])
    sidecar.run("poison", "replay", "--all")
    wait_equal(lambda: len(app.acked), 3)
    for messages in ([d.messages[0] for d in app.deliveries[:3]], app.acked):
        tombstone, empty, keyless = sorted(messages, key=lambda message: message.offset)
        assert (tombstone.tombstone, empty.tombstone, empty.body) == (True, False, b"")
        assert (tombstone.key, keyless.key) == (b"\x00\xff\n", b"")
        assert [(p.name, p.value) for p in tombstone.properties][:4] == headers
        assert empty.id == f"{rig.topic}-0@1"


def test_every_codec_is_read(rig):
    rig.create_topic()
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        rig.send_all([Message(codec * 1000)] * 3, compression=codec)
    app = rig.sidecar().app().serve()
    rig.wait_committed([12])
    assert app.acked_bodies() == [codec * 1000 for codec in codecs for _ in range(3)]


def test_the_largest_records_of_the_source_fit_the_poison_topic(rig):
    rig.create_topic(settings={"max.message.bytes": 2_000_000})
    bodies = [random.Random(1).randbytes(1_999_800), b"only fits when compressed " * 400_000]
    rig.send(bodies[0], key="a")
    rig.send(bodies[1], key="b", compression="zstd")
    rig.sidecar(ack_deadline=NEVER).app().serve(lambda app, delivery: app.reject(delivery))
    rig.wait_committed([2])
    assert [copy.body for copy in rig.poisoned()] == bodies


def test_deleted_records_are_reported_and_passed(rig):
    rig.create_topic()
    rig.send_all(events(keys=1, each=60))
    sidecar = rig.sidecar(ack_deadline=NEVER)
    holder = sidecar.app()
    for _ in range(10):
        holder.ack(holder.delivery())
    tenth = holder.delivery("k0:10")
    rig.broker.delete_records(rig.topic, 0, before=50)
    sidecar.terminate()
    wait_equal(sidecar.waits, ["releasing"])
    holder.retry(tenth, cause="NOT_STARTED")
    sidecar.wait_exit()

    app = sidecar.start().app().serve()
    rig.wait_committed([60])
    wait_no_lag(sidecar)
    assert [message.offset for message in app.acked] == list(range(50, 60))
    assert "offsets 10 to 49" in sidecar.log()


def test_an_offset_past_the_end_goes_on_from_the_end(rig):
    rig.create_topic()
    rig.send("old")
    rig.broker.commit(rig.group, rig.topic, 0, 500)
    sidecar = rig.sidecar()
    app = sidecar.app().serve()
    sidecar.wait_log("past the end")
    rig.wait_committed([1])
    rig.send("new")
    wait_equal(app.acked_bodies, ["new"])


def test_lag_is_seen_to_grow_while_the_buffer_is_full(rig):
    rig.create_topic()
    rig.send_all([Message(bytes(10_000))] * 300)
    sidecar = rig.sidecar(ack_deadline=NEVER, sections={"sidecar": {"buffer_memory": "1MiB"}})
    app = sidecar.app()
    first = app.delivery()
    wait_equal(lambda: sidecar.queues()[0]["lag"], 300)
    rig.send_all([Message("more")] * 25)
    wait_equal(lambda: sidecar.queues()[0]["lag"], 325)
    app.ack(first)


def test_a_stalled_partition_does_not_hold_up_the_others(rig):
    rig.create_topic(queues=3)
    for queue in range(3):
        rig.send_all([Message(bytes(4000), queue=queue)] * 1000)
    sidecar = rig.sidecar(ack_deadline=NEVER, sections={"sidecar": {"buffer_memory": "2MiB"}})
    held = []

    def stall_the_first(app, delivery):
        first = delivery.messages[0]
        held.append(delivery) if (first.queue, first.offset) == ("0", 0) else app.ack(delivery)

    app = sidecar.app(concurrency=3).serve(stall_the_first)
    rig.wait_committed([0, 1000, 1000])
    app.ack(held[0])
    rig.wait_committed([1000] * 3)
    for queue in "012":
        assert [m.offset for m in app.acked if m.queue == queue] == list(range(1000))


def test_a_long_case_is_replayed_in_order(rig):
    rig.create_topic()
    messages = events(keys=1, each=5000)
    rig.send_all(messages)
    sidecar = rig.sidecar(ack_deadline=NEVER)
    app = sidecar.app().serve(rejecting("k0:0"))
    rig.wait_committed([5000])
    sidecar.run("poison", "replay", "--all")
    wait_equal(lambda: len(app.acked), 5000)
    assert app.acked_bodies() == [message.body for message in messages]


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
@pytest.mark.parametrize("begin", ["at once", "after ordinary ones"])
def test_memory_levels_off_under_highly_compressible_records(rig, codec, begin):
    rig.create_topic(queues=90)
    ordinary = 0 if begin == "at once" else 1000
    noise = random.Random(1).randbytes(200)
    rig.send_all([Message(noise, queue=queue) for queue in range(90)] * ordinary)
    for queue in range(90):
        rig.send_all([Message(bytes(1_000_000), queue=queue)] * 5, compression=codec)
    sidecar = rig.sidecar(ack_deadline=NEVER)
    held = []
    stalled = True

    def stall_at_the_large(app, delivery):
        is_large = len(delivery.messages[0].body) > len(noise)
        delivery.messages[0].body = b""  # or the test would keep them all
        held.append(delivery) if is_large and stalled else app.ack(delivery)

    app = sidecar.app(concurrency=8).serve(stall_at_the_large)
    wait_equal(lambda: len(held), 8)
    sidecar.wait_owning(90)
    # A sanitizer keeps freed memory, so resident memory says nothing there.
    if "sanitize" not in str(sidecar.binary):
        stays(lambda: max(sidecar.memory_mib("VmHWM"), 64), 64, seconds=5)
    stalled = False
    for delivery in held:
        app.ack(delivery)
    wait_equal(rig.committed, [ordinary + 5] * 90, timeout=150)
    places = sorted((int(m.queue), m.offset) for each in app.deliveries for m in each.messages)
    assert places == [(queue, offset) for queue in range(90) for offset in range(ordinary + 5)]


def test_a_damaged_batch_is_not_skipped(rig):
    rig.create_topic()
    for body in ("first", "fragile", "last"):
        rig.send(body)
    relay, sections = rig.relay()
    steer = relay.on_reply
    relay.on_reply = lambda chunk: steer(chunk).replace(b"fragile", b"damaged")
    sidecar = rig.sidecar(sections=sections)
    app = sidecar.app().serve()
    wait_for(lambda: "CRC32C" in str(sidecar.queues()), "the reason")
    rig.wait_committed([1])

    relay.on_reply = steer
    rig.wait_committed([3])
    assert app.delivered_bodies() == ["first", "fragile", "last"]


@pytest.mark.slow
def test_a_batch_that_is_slow_to_inflate_arrives_though_the_processor_is_rationed(rig):
    rig.create_topic()
    sidecar = rig.sidecar(ack_deadline=NEVER)
    app = sidecar.app().serve()
    sidecar.wait_owning(1)
    sidecar.freeze()
    rig.send(bytes(15 << 20), compression="gzip")

    def run_for_one_slice():
        """As under a container's CPU limit. wait_for() pauses for up to 0.2 s between slices."""
        sidecar.thaw()
        time.sleep(0.005)
        sidecar.freeze()
        return app.deliveries

    wait_for(run_for_one_slice, "the record")
    sidecar.thaw()
    rig.wait_committed([1])
