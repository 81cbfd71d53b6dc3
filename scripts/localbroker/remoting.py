"""One request to a RocketMQ server, for set-up steps that are not worth starting a JVM."""

import json
import socket
import struct
from collections.abc import Mapping

from .java import BrokerError

CREATE_TOPIC = 17
UPDATE_BROKER_CONFIG = 25
GET_CLUSTER_INFO = 106
GET_ROUTE = 105


def call(
    port: int,
    code: int,
    fields: Mapping[str, object] | None = None,
    body: bytes = b"",
    host: str = "127.0.0.1",
) -> bytes:
    """Returns the body of the reply from host:port, or raises BrokerError if it refuses."""
    texts = {name: str(value) for name, value in (fields or {}).items()}
    request = {"code": code, "language": "JAVA", "version": 401, "flag": 0, "extFields": texts}
    header = json.dumps(request).encode()
    with socket.create_connection((host, port), timeout=60) as connection:
        lengths = struct.pack(">II", 4 + len(header) + len(body), len(header))
        connection.sendall(lengths + header + body)
        with connection.makefile("rb") as stream:
            frame_length, header_length = struct.unpack(">II", stream.read(8))
            reply = json.loads(stream.read(header_length))
            reply_body = stream.read(frame_length - 4 - header_length)
    if reply["code"] != 0:
        raise BrokerError(f"request {code} failed with {reply['code']}: {reply.get('remark')}")
    return reply_body
