"""The sidecar's end of the socket, played by a test, for timings and faults that the daemon cannot
be made to produce on demand."""

import socket
import time
from pathlib import Path

from support import PATIENCE_S, pb

FAILED, NOT_STARTED, UNAVAILABLE = range(3)
MAX_FRAME_BYTES = 17 << 20
REVISION = 2


def prefixed(data):
    return len(data).to_bytes(4, "big") + data


def frame(**kind):
    return prefixed(pb.SidecarFrame(**kind).SerializeToString())


def delivery(token, *bodies, within_ms=60_000, **fields):
    """Its messages have the ids TOKEN.1, TOKEN.2 and so on."""
    messages = [{"id": f"{token}.{n}", "body": body.encode()} for n, body in enumerate(bodies, 1)]
    deadline = int(time.time() * 1000) + within_ms
    usual = {"token": token, "messages": messages, "attempt": 1, "deadline_unix_ms": deadline}
    return frame(delivery=usual | fields)


def cancel(token):
    return frame(cancel={"token": token})


class Peer:
    """One app's connection, once it has subscribed."""

    def __init__(self, connection):
        connection.settimeout(PATIENCE_S)
        self._connection = connection
        self._reader = connection.makefile("rb")
        self.subscribe = self.expect("subscribe")
        self.running = []  # the Running frames that followed Subscribed
        self.capacity = None  # the Capacity that ended them

    def send_subscribed(self, revision=REVISION):
        """Sends Subscribed, and reads the app's report of its running handlers."""
        limits = {"ack_deadline_ms": 60_000, "max_extension_ms": 600_000}
        self.send(
            frame(subscribed=limits | {"max_frame_bytes": MAX_FRAME_BYTES, "revision": revision})
        )
        while self.subscribe.reports_running and self.capacity is None:
            kind, content = self.receive()
            assert kind in ("running", "capacity"), content
            if kind == "running":
                self.running.append(content)
            else:
                self.capacity = content.concurrency

    def send(self, *frames):
        self._connection.sendall(b"".join(frames))

    def receive(self):
        """The next frame's kind and content, or two Nones if the app has hung up."""
        prefix = self._reader.read(4)
        if not prefix:
            return None, None
        size = int.from_bytes(prefix, "big")
        assert size <= 64 * 1024
        received = pb.AppFrame.FromString(self._reader.read(size))
        kind = received.WhichOneof("kind")
        return kind, getattr(received, kind)

    def expect(self, kind, **fields):
        got, content = self.receive()
        assert got == kind, content
        assert {name: getattr(content, name) for name in fields} == fields
        return content

    def close(self):
        self._reader.close()
        self._connection.close()


class ScriptedSidecar:
    def __init__(self, path):
        self.path = Path(path)
        self._listener = socket.socket(socket.AF_UNIX)
        self._peers = []

    def listen(self):
        self._listener.bind(str(self.path))
        self._listener.listen()

    def accept(self, timeout=PATIENCE_S, greet=True):
        self._listener.settimeout(timeout)
        peer = Peer(self._listener.accept()[0])
        self._peers.append(peer)
        if greet:
            peer.send_subscribed()
        return peer

    def close(self):
        for peer in self._peers:
            peer.close()
        self._listener.close()
