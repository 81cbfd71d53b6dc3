"""What a handler is given."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

from ._errors import Cancelled, FailureError, NotStarted

log = logging.getLogger("mq_sidecar")


class _Field[T]:
    """Reads the decoded frame on demand, so that a handler pays only for the fields it uses."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type) -> T:
        if instance is None:  # as from help() or a mock's spec
            return cast(T, self)
        value: T = getattr(instance._fields, self._name)
        return value


class Delivery:
    """One attempt at one message, or at several if the subscription sets `batch`."""

    attempt = _Field[int]()
    """1 the first time."""
    replay = _Field[bool]()
    """Whether it comes back from the poison topic."""
    lease_epoch = _Field[int]()
    """Rises with each new owner of the queue, so that a store can refuse a stale one."""
    deadline_unix_ms: int
    """Moved by `extend`."""
    cancelled = False
    """True once the deadline has passed, or the queue or the connection was lost.

    Stop if you can, by raising. If the work got done anyway, return, which spares it a second run.
    """

    def __init__(self, fields: Any, extend: Callable[[Delivery], None]) -> None:
        self._fields = fields
        self._extend = extend
        self.token: int = fields.token  # names this attempt; read often, so decoded once
        self._on_cancel: tuple[Callable[[], object], ...] = ()
        self.deadline_unix_ms = fields.deadline_unix_ms

    def extend(self) -> None:
        """Still working: restarts the deadline, up to the subscription's limit."""
        self._extend(self)

    @contextmanager
    def on_cancel(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Calls `interrupt` from another thread if the delivery is cancelled inside the block.

        Python cannot safely break into a thread, so this is how a threaded handler is stopped:
        `with delivery.on_cancel(connection.interrupt): connection.execute(...)`.
        The block ends only after `interrupt` has returned, and then raises Cancelled unless it is
        raising already: a stopped call can return normally, as `Process.join` does, and that must
        not become an ack. Also raises Cancelled if the delivery is cancelled before the block.
        """
        lock = threading.Lock()
        inside = True
        interrupter = threading.Thread(target=interrupt, daemon=True)

        def start_if_inside() -> None:
            with lock:
                if inside:
                    interrupter.start()

        outer = self._on_cancel
        self._on_cancel = (*outer, start_if_inside)
        try:
            if self.cancelled:
                raise Cancelled
            yield
        finally:
            self._on_cancel = outer
            with lock:
                inside = False
            if interrupted := interrupter.ident is not None:
                interrupter.join()
        if interrupted:
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        """As time.sleep, but raises Cancelled as soon as the delivery is cancelled."""
        woken = threading.Event()
        with self.on_cancel(woken.set):
            woken.wait(seconds)


class Message:
    """One message. On a replay, topic, queue and offset are those of the original."""

    __slots__ = ("_fields", "delivery")

    id = _Field[str]()
    """The same on every attempt, replay and sidecar."""
    topic = _Field[str]()
    queue = _Field[str]()
    offset = _Field[int]()
    key = _Field[bytes]()
    """The whole order key; empty if there is none."""
    tag = _Field[str]()
    body = _Field[bytes]()
    tombstone = _Field[bool]()
    """A Kafka record with a null value."""
    born_unix_ms = _Field[int]()
    stored_unix_ms = _Field[int]()

    def __init__(self, fields: Any, delivery: Delivery) -> None:
        self._fields = fields
        self.delivery = delivery

    @property
    def record_key(self) -> bytes:
        """Kafka's record key; on RocketMQ __SHARDINGKEY, else the first of KEYS.

        It is independent of the `key` setting.
        """
        fields = self._fields
        record_key: bytes = fields.key if fields.key_is_record_key else fields.record_key
        return record_key

    @property
    def properties(self) -> dict[str, bytes]:
        """User properties, or Kafka headers. Of a repeated name, the last."""
        return {entry.name: entry.value for entry in self._fields.properties}

    def get_property_values(self, name: str) -> list[bytes]:
        """Every value of the property `name`, in the producer's order."""
        return [entry.value for entry in self._fields.properties if entry.name == name]

    def __repr__(self) -> str:
        return f"<Message {self.id} of {self.topic}, queue {self.queue}, offset {self.offset}>"


class Job(Delivery):
    """The library's side of a delivery."""

    error: BaseException | None = None
    position = 0

    @property
    def raw_messages(self) -> Sequence[Any]:
        messages: Sequence[Any] = self._fields.messages
        return messages

    def calls(self, batch: bool) -> Iterator[Any]:
        """The argument of each call to the handler. Raises NotStarted once it is too late."""
        messages = [Message(fields, self) for fields in self._fields.messages]
        for argument in [messages] if batch else messages:
            if not batch:
                self.position += 1
            if self.cancelled or time.time() * 1000 > self.deadline_unix_ms:
                raise NotStarted
            yield argument

    def fail(self, error: BaseException) -> None:
        self.error = error
        if not isinstance(error, FailureError):
            if not self.cancelled:
                log.warning("the handler failed on attempt %d", self.attempt, exc_info=error)
        elif self.position == 0 and error.index in range(len(self._fields.messages)):
            self.position = int(error.index or 0) + 1

    def interrupt_with(self, interrupt: Callable[[], object]) -> None:
        self._on_cancel = (interrupt,)

    def cancel(self) -> None:
        self.cancelled = True
        for interrupt in self._on_cancel:
            interrupt()

    def postpone(self, ack_deadline_ms: int, max_extension_ms: int) -> None:
        latest = self._fields.deadline_unix_ms + max_extension_ms
        deadline = int(time.time() * 1000) + ack_deadline_ms
        self.deadline_unix_ms = max(self.deadline_unix_ms, min(deadline, latest))
