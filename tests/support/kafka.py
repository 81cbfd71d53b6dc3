"""Kafka record batches that its Java client would not make."""

import socket
import struct
import time

from .waiting import PATIENCE_S

CODECS = {"gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}
PRODUCE, PRODUCE_VERSION = 0, 7


def _varint(number):
    """Zigzag-encoded, as inside a record."""
    rest = number << 1 ^ number >> 63
    encoded = bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def record_head(zeros, position=0):
    """With that many zero bytes behind it, this is a record with no key and no headers."""
    fields = b"\0\0" + _varint(position) + _varint(-1) + _varint(zeros - 1)
    return _varint(len(fields) + zeros) + fields


def _crc32c(data):
    table = list(range(256))
    for _ in range(8):
        table = [each >> 1 ^ 0x82F63B78 * (each & 1) for each in table]
    crc = 0xFFFFFFFF
    for byte in data:
        crc = table[crc & 0xFF ^ byte] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def send_batch(port, topic, partition, codec, compressed, count=1):
    """Stores `count` records that are already compressed."""
    now_ms = int(time.time() * 1000)
    body = struct.pack(">hiqqqhii", CODECS[codec], count - 1, now_ms, now_ms, -1, -1, -1, count)
    body += compressed
    batch = struct.pack(">qiibI", 0, len(body) + 9, -1, 2, _crc32c(body)) + body
    name = struct.pack(">h", len(topic)) + topic.encode()
    place = struct.pack(">i", 1) + name + struct.pack(">ii", 1, partition)
    request = struct.pack(">hhihhhi", PRODUCE, PRODUCE_VERSION, 0, -1, -1, -1, 30_000)
    request += place + struct.pack(">i", len(batch)) + batch
    with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        with connection.makefile("rb") as reply:
            (error,) = struct.unpack(">h", reply.read(8 + len(place) + 2)[-2:])
    assert error == 0, f"the broker answered with error {error}"
