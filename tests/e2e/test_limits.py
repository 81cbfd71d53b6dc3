"""Each stated limit: what is just inside it works, and what is past it is refused at once.

The daemon runs under a cap on memory and processor time, so a refusal that costs much of either
kills it. That needs the plain build, since ASan maps terabytes.
"""

import gzip
import json
import resource
import struct
import subprocess
import zlib

import pytest

from support import NEVER, PATIENCE_S, ROOT, Message, pb, wait_equal
from support.kafka import record_head, send_batch
from support.rocketmq import send_raw
from support.seeing import connect, request, send, watched

MIB = 1 << 20
CAPS = ["prlimit", f"--data={256 * MIB}", "--cpu=5", "--core=0"]
SMALL_STACKS = f"--stack={MIB}"  # those of librdkafka's many threads count as data
PLAIN = ROOT / "build" / "mq-sidecar"
LZ4, ZSTD, ZLIB = (codec << 8 | 1 for codec in (1, 2, 3))  # RocketMQ's flags for each


def capped(sidecar, *more):
    sidecar.binary = PLAIN
    return sidecar.start([*CAPS, *more])


def refusal(sidecar):
    """What `run` says as it refuses to start."""
    sidecar.binary = PLAIN
    argv = [*CAPS, *sidecar.command("run")]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode > 0
    return done.stderr


def assert_delivers(sidecar, app, subscription="orders"):
    sidecar.run("send", "-s", subscription, "--key", "k", "a")
    app.ack(app.delivery("a"))
    wait_equal(lambda: sidecar.count("acked", subscription), 1)


@pytest.fixture
def sidecar(make_rig):
    return capped(watched(make_rig(), ack_deadline=NEVER, start=False))


@pytest.mark.parametrize("size", [65537, (1 << 32) - 1])
def test_a_frame_is_refused_on_its_length_alone(sidecar, size):
    bad = sidecar.app()
    bad.send_bytes(struct.pack(">I", size))
    assert "the limit is 65536" in bad.expect_closed().message
    assert_delivers(sidecar, sidecar.app())


def test_a_frame_of_just_64_kib_is_taken(sidecar):
    app = sidecar.app()
    sidecar.run("send", "--key", "k", "a")
    reject = {"token": app.delivery("a").token, "reason": "x" * 60_000}
    reject["reason"] += "x" * (65536 - pb.AppFrame(reject=reject).ByteSize())

    app.send(reject=reject)
    wait_equal(lambda: sidecar.count("rejected"), 1)


def test_silence_is_cut_off_before_subscribe_and_inside_a_frame_but_not_between(sidecar):
    idle, halfway, mute = sidecar.app(), sidecar.app(), sidecar.connect()
    halfway.send_bytes(struct.pack(">I", 100) + b"\x12")
    for app in (halfway, mute):
        assert "within 10s" in app.expect_closed().message
    assert_delivers(sidecar, idle)


def test_connection_1025_is_refused_until_another_leaves(sidecar):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    apps = [sidecar.app() for _ in range(1024)]

    error = sidecar.connect().expect_closed()
    assert "the limit is 1024" in error.message and error.retryable
    for app in apps:
        app.close()
    wait_equal(lambda: sidecar.subscription()["apps"], [])
    assert_delivers(sidecar, sidecar.app())


def test_an_app_that_asks_for_billions_of_slots_gets_4096(sidecar):
    app = sidecar.app(concurrency=(1 << 32) - 1)
    assert [each["slots"] for each in sidecar.subscription()["apps"]] == [4096]
    assert_delivers(sidecar, app)


@pytest.mark.parametrize(
    ("count", "size", "most"), [(2500, 1, 1024), (12, 300_000, 3), (3, MIB, 1)]
)
def test_a_batch_ends_at_1024_messages_or_1_mib(make_rig, count, size, most):
    sidecar = capped(watched(make_rig(), batch=1024, ack_deadline=NEVER, start=False))
    send(sidecar, *["x" * size] * count)
    app = sidecar.app()
    batches = []
    while sum(map(len, batches)) < count:
        delivery = app.delivery()
        batches.append([message.offset for message in delivery.messages])
        app.ack(delivery)

    assert [offset for batch in batches for offset in batch] == list(range(count))
    assert max(map(len, batches)) == most


def test_256_subscriptions_run_and_one_more_is_refused(make_rig):
    def with_subscriptions(count):
        names = [f"s{number}" for number in range(1, count)]
        more = {f"subscription {n}": {"topic": n, "group": n, "key": "message"} for n in names}
        return make_rig().sidecar(sections=more, start=False)

    assert "256" in refusal(with_subscriptions(257))
    sidecar = capped(with_subscriptions(256))
    assert_delivers(sidecar, sidecar.app("s255"), "s255")


def test_a_key_is_found_32_steps_down_and_past_any_nesting(make_rig):
    assert "limit of 32 steps" in refusal(make_rig().sidecar(key="json:" + "/a" * 33, start=False))
    sidecar = capped(make_rig().sidecar(key="json:" + "/a" * 32, ack_deadline=NEVER, start=False))
    app = sidecar.app()
    wanted = '"a":' + '{"a":' * 31 + "7" + "}" * 32

    for body, key in (
        ('{"deep":' + "[" * 1_000_000 + "]" * 1_000_000 + "," + wanted, b"7"),
        ('{"never closed":' + "[" * 2_000_000 + wanted, b""),
        ('{"a":' * 400_000 + "7" + "}" * 400_000, b""),
    ):
        sidecar.run("send", "--file", "-", input=json.dumps({"body": body}) + "\n")
        delivery = app.delivery()
        assert (delivery.messages[0].key, len(delivery.messages[0].body)) == (key, len(body))
        app.ack(delivery)


def test_an_http_request_without_end_is_refused(sidecar):
    address = sidecar.status()["http"]
    for start in (b"GET /", b"GET / HTTP/1.1\r\nCookie: "):
        with connect(address) as connection, pytest.raises(ConnectionError):
            connection.sendall(start)
            for _ in range(1024):
                connection.sendall(b"x" * MIB)
    assert request(address, "/healthz", headers={"Cookie": "x" * 17000}).status == 400
    assert request(address, "/", "POST", headers={"Content-Length": str(1 << 40)}).status == 413
    assert request(address, "/healthz").status == 200


def deflated_zeros(mib, head=b""):
    """After a full flush each piece deflates alike, so the whole need not be compressed."""
    deflater = zlib.compressobj(9, wbits=-15)
    first, piece = (
        deflater.compress(each) + deflater.flush(zlib.Z_FULL_FLUSH) for each in (head, bytes(MIB))
    )
    return first + piece * mib + deflater.flush()


def zlib_zeros(mib):
    return b"\x78\xda" + deflated_zeros(mib) + struct.pack(">HH", mib * MIB % 65521, 1)


def gzip_zeros(mib, head):
    crc, piece = zlib.crc32(head), bytes(MIB)
    for _ in range(mib):
        crc = zlib.crc32(piece, crc)
    trailer = struct.pack("<II", crc, len(head) + mib * MIB)
    return gzip.compress(b"")[:10] + deflated_zeros(mib, head) + trailer


def zstd_zeros(mib, head=b""):
    """A frame of one raw block, and run-length blocks of 128 KiB (RFC 8878)."""
    raw = (len(head) << 3).to_bytes(3, "little") + head
    block, last = ((128 << 13 | 2 | end).to_bytes(3, "little") + b"\0" for end in (0, 1))
    return bytes.fromhex("28b52ffd0038") + raw + block * (mib * 8 - 1) + last


def lz4_zeros(mib, head=b""):
    """A frame of 1 MiB blocks: one literal, one long match, and the five literals that end it."""
    raw = struct.pack("<I", 1 << 31 | len(head)) + head if head else b""
    full, rest = divmod(MIB - 1 - 19 - 5, 255)
    block = b"\x1f\0\x01\0" + b"\xff" * full + bytes([rest]) + b"\x50" + bytes(5)
    blocks = (struct.pack("<I", len(block)) + block) * mib
    return bytes.fromhex("04224d18607073") + raw + blocks + bytes(4)


@pytest.mark.brokers("rocketmq")
@pytest.mark.parametrize(
    ("flag", "zeros", "mib"),
    [(ZLIB, zlib_zeros, 3072), (ZSTD, zstd_zeros, 65536), (LZ4, lz4_zeros, 900)],
    ids=["zlib", "zstd", "lz4"],
)
def test_a_small_body_that_inflates_to_gigabytes_is_poisoned_raw(rig, flag, zeros, mib):
    rig.create_topic()
    too_large = [zeros(17), zeros(mib)]
    for body in (*too_large, zeros(16)):
        send_raw(rig.broker.cluster.broker_port, rig.topic, body, sys_flag=flag)
    sidecar = capped(rig.sidecar(ack_deadline=NEVER, start=False))
    app = sidecar.app().serve()

    rig.wait_committed([3])
    assert [(len(m.body), any(m.body)) for m in app.acked] == [(16 * MIB, False)]
    copies = rig.wait_poisoned(2)
    assert [copy.body for copy in copies] == too_large
    for copy in copies:
        assert copy.properties["poison_reason"] == "undecodable"
        assert "more than 16 MiB" in copy.properties["poison_detail"]


@pytest.mark.brokers("kafka")
@pytest.mark.parametrize(
    ("codec", "zeros", "mib"),
    [
        ("gzip", gzip_zeros, 300),
        ("zstd", zstd_zeros, 2000),
        ("lz4", lz4_zeros, 900),
        pytest.param("gzip", gzip_zeros, 2000, marks=pytest.mark.slow),  # for the broker to check
    ],
)
def test_a_small_batch_that_inflates_to_gigabytes_stops_only_its_partition(rig, codec, zeros, mib):
    rig.create_topic(queues=2, settings={"max.message.bytes": 4 * MIB})
    rig.send("before")
    sidecar = capped(rig.sidecar(ack_deadline=NEVER, start=False), SMALL_STACKS)
    app = sidecar.app().serve()
    rig.wait_committed([1, 0])
    batch = zeros(mib, record_head(mib * MIB))
    send_batch(rig.broker.cluster.port, rig.topic, 0, codec, batch)

    sidecar.wait_log("the record batch at offset 1 inflates to more than 32 MiB")
    rig.send("beside", queue=1, compression=codec)
    rig.wait_committed([1, 1])
    assert sidecar.waits()[0] == "broker"
    assert sidecar.memory_mib("VmHWM") < 32 + 16 + 32
    wait_equal(lambda: sidecar.queues()[0]["lag"], 1)
    sidecar.run("seek", "--queue", 0, "--to", 2)
    rig.send("after")
    rig.wait_committed([3, 1])
    assert app.acked_bodies() == ["before", "beside", "after"]


@pytest.mark.brokers("kafka")
def test_a_batch_that_was_refused_is_read_with_more_buffer_memory(rig):
    rig.create_topic()
    records = b"".join(record_head(MIB, position) + bytes(MIB) for position in range(33))
    send_batch(rig.broker.cluster.port, rig.topic, 0, "gzip", gzip.compress(records), count=33)
    sidecar = capped(rig.sidecar(ack_deadline=NEVER, start=False), SMALL_STACKS)
    sidecar.app().serve()
    sidecar.wait_log("raise buffer_memory")
    assert sidecar.count("delivered") == 0
    sidecar.stop()

    roomy = rig.sidecar(ack_deadline=NEVER, sections={"sidecar": {"buffer_memory": "34MiB"}})
    app = roomy.app().serve()
    rig.wait_committed([33])
    assert [message.offset for message in app.acked] == list(range(33))


@pytest.mark.slow
@pytest.mark.brokers("kafka")
def test_a_kafka_record_over_16_mib_is_poisoned_in_every_codec(rig):
    """In Snappy, which inflates least, this is about the most that a default topic takes."""
    rig.create_topic()
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        rig.send_all([Message(bytes(18 * MIB))], compression=codec)
    rig.send("next")
    sidecar = capped(rig.sidecar(ack_deadline=NEVER, start=False), SMALL_STACKS)
    app = sidecar.app().serve()

    rig.wait_committed([5])
    assert app.acked_bodies() == ["next"]
    assert sidecar.subscription()["poisoned"]["undecodable"] == 4
