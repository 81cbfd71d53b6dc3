"""An app that speaks proto/sidecar.proto itself, so that a test controls every frame."""

import contextlib
import select
import socket
import struct
import subprocess
import threading
import time
from pathlib import Path
from types import SimpleNamespace

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from .waiting import PATIENCE_S


def _load_protocol():
    folder = Path(__file__).parents[2] / "proto"
    protoc = ["protoc", f"-I{folder}", "--descriptor_set_out=/dev/stdout", "sidecar.proto"]
    compiled = subprocess.run(protoc, stdout=subprocess.PIPE, check=True).stdout
    files = descriptor_pb2.FileDescriptorSet.FromString(compiled).file
    classes = message_factory.GetMessages(files, descriptor_pool.DescriptorPool())
    return SimpleNamespace(**{name.rpartition(".")[2]: cls for name, cls in classes.items()})


pb = _load_protocol()  # pb.AppFrame, pb.Retry.UNAVAILABLE, ...


class Closed(Exception):
    """The sidecar closed the connection."""


def bodies(delivery):
    return [message.body.decode() for message in delivery.messages]


class App:
    """One connection. Either read frames one by one, or let serve() do it in a thread."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.subscribed = None
        self.deliveries = []  # every Delivery read so far
        self.cancels = []
        self.errors = []
        self.drained = False
        self.acked_deliveries = []  # in the order of the acks
        self.received_at = {}  # time.monotonic(), by token
        self.answered_at = {}
        self._send_lock = threading.Lock()
        self._thread = None
        self._failure = None

    def subscribe(self, subscription="orders", concurrency=1, **fields):
        self.send(subscribe={"subscription": subscription, "concurrency": concurrency, **fields})
        self.subscribed = self.expect("subscribed")
        return self

    def send(self, **frame):
        """For example send(ack={"token": 7})."""
        payload = pb.AppFrame(**frame).SerializeToString()
        self.send_bytes(struct.pack(">I", len(payload)) + payload)

    def send_bytes(self, data):
        with self._send_lock:
            self.socket.sendall(data)

    def ack(self, delivery):
        self._answer("ack", delivery, {})

    def retry(self, delivery, **fields):
        self._answer("retry", delivery, fields)

    def reject(self, delivery, **fields):
        self._answer("reject", delivery, fields)

    def extend(self, delivery):
        self.send(extend={"token": delivery.token})

    def capacity(self, concurrency):
        self.send(capacity={"concurrency": concurrency})

    def drain(self):
        self.send(drain={})

    def _answer(self, kind, delivery, fields):
        self.answered_at[delivery.token] = time.monotonic()
        if kind == "ack":
            self.acked_deliveries.append(delivery)
        self.send(**{kind: {"token": delivery.token, **fields}})

    def readable(self, timeout=0):
        """Whether a frame, or the end, is waiting. Reads nothing."""
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return bool(poller.poll(None if timeout is None else timeout * 1000))

    def frame(self, timeout=PATIENCE_S):
        """The next SidecarFrame, or None after the time-out. Reads no byte beyond it."""
        if not self.readable(timeout):
            return None
        (length,) = struct.unpack(">I", self._read(4))
        frame = pb.SidecarFrame.FromString(self._read(length))
        match frame.WhichOneof("kind"):
            case "delivery":
                self.received_at[frame.delivery.token] = time.monotonic()
                self.deliveries.append(frame.delivery)
            case "cancel":
                self.cancels.append(frame.cancel)
            case "error":
                self.errors.append(frame.error)
            case "drained":
                self.drained = True
        return frame

    def _read(self, size):
        try:
            data = self.socket.recv(size, socket.MSG_WAITALL) if size else b""
        except ConnectionResetError:
            raise Closed from None
        if len(data) < size:
            raise Closed
        return data

    def expect(self, kind, timeout=PATIENCE_S):
        """The next frame, which must be of this kind: "delivery", "cancel", "error", ..."""
        __tracebackhide__ = True
        frame = self.frame(timeout)
        assert frame is not None, f"no {kind} came within {timeout:g} s"
        assert frame.WhichOneof("kind") == kind, f"expected {kind}, but got {frame!s:.1000}"
        return getattr(frame, kind)

    def delivery(self, *expected, timeout=PATIENCE_S):
        """The next frame, which must be a Delivery; with arguments, of just those bodies."""
        __tracebackhide__ = True
        delivery = self.expect("delivery", timeout)
        got = bodies(delivery) if expected else []
        assert got == list(expected), f"expected a delivery of {list(expected)}, but got {got}"
        return delivery

    def expect_nothing(self, seconds):
        __tracebackhide__ = True
        frame = self.frame(seconds)
        assert frame is None, f"expected nothing, but got {frame!s:.1000}"

    def expect_closed(self):
        """Reads to the end, and returns the last Error, if any came."""
        __tracebackhide__ = True
        try:
            while True:
                assert self.frame() is not None, "the sidecar kept the connection open"
        except Closed:
            return self.errors[-1] if self.errors else None

    def serve(self, handler=ack):
        """Calls handler(app, delivery) for each delivery, on one thread, until the end."""

        def run():
            try:
                while self.socket.fileno() >= 0:  # a handler may close it
                    frame = self.frame(None)
                    if frame.HasField("delivery"):
                        handler(self, frame.delivery)
            except Closed, OSError:
                pass
            except Exception as failure:
                self._failure = failure

        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()
        return self

    def ack_later(self, delivery, seconds):
        """Plays a handler that takes this long, while others run beside it."""

        def ack():
            with contextlib.suppress(OSError):
                self.ack(delivery)

        threading.Timer(seconds, ack).start()

    @property
    def acked(self):
        return [message for each in list(self.acked_deliveries) for message in each.messages]

    def acked_bodies(self):
        return [message.body.decode() for message in self.acked]

    def delivered_bodies(self):
        return [body for delivery in list(self.deliveries) for body in bodies(delivery)]

    def close(self):
        """Vanishes, as a crashed app does. Raises what a serve() handler raised."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        if self._thread not in (None, threading.current_thread()):
            self._thread.join()
        self.socket.close()
        failure, self._failure = self._failure, None
        if failure:
            raise failure
