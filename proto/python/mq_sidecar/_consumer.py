"""What the threaded and the asyncio consumer share: their arguments, and stopping."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from ._delivery import Delivery, Message
from ._session import MAX_CONCURRENCY, Options, Session

DEFAULT_SOCKET = "/run/mq-sidecar/sidecar.sock"
MAX_SOCKET_PATH_BYTES = 107


class BaseConsumer[Result](ABC):
    def __init__(
        self,
        subscription: str,
        handler: Callable[[Message], Result] | None = None,
        *,
        batch_handler: Callable[[list[Message]], Result] | None = None,
        concurrency: int = 1,
        spare_workers: int | None = None,
        socket_path: str | os.PathLike[str] | None = None,
        app_name: str | None = None,
        drain_timeout: float = 25,
    ) -> None:
        """Serves the [subscription NAME] of that name, with `handler` or `batch_handler`.

        Under `batch`, `handler` gets the messages one by one, and those before the first failure
        are acked.

        concurrency: deliveries worked on at once.
        spare_workers: how many cancelled handlers that have not returned get a stand-in; by
            default as many as `concurrency`, and at least 16. With 0, never more than
            `concurrency` run at once.
        socket_path: by default $MQ_SIDECAR_SOCKET, else /run/mq-sidecar/sidecar.sock.
        app_name: shown by `status`; by default the program's name.
        drain_timeout: the most seconds that a stop waits for handlers.
        """
        chosen = handler or batch_handler
        if chosen is None or (handler and batch_handler):
            raise ValueError("give one of handler and batch_handler")
        self._handler: Callable[[Any], Result] = chosen
        self._batch = batch_handler is not None
        self._options = Options(
            subscription,
            os.fspath(socket_path or os.environ.get("MQ_SIDECAR_SOCKET") or DEFAULT_SOCKET),
            app_name or os.path.basename(sys.argv[0]),
            concurrency,
            max(concurrency, 16) if spare_workers is None else spare_workers,
            drain_timeout,
        )
        if not 1 <= concurrency <= MAX_CONCURRENCY:
            raise ValueError(f"concurrency must be 1 to {MAX_CONCURRENCY}")
        if not 0 <= self._options.spare_workers <= MAX_CONCURRENCY:
            raise ValueError(f"spare_workers must be 0 to {MAX_CONCURRENCY}")
        if len(os.fsencode(self._options.socket_path)) > MAX_SOCKET_PATH_BYTES:
            raise ValueError("the socket's path is too long")
        self._stop_asked = False
        self._session = Session(self._options, self._wake, self._extend)
        self._set_up()

    def stop(self) -> None:
        """Makes `run` drain and return. Safe from any thread or signal handler."""
        self._stop_asked = True
        self._wake()

    @abstractmethod
    def _set_up(self) -> None: ...

    @abstractmethod
    def _wake(self) -> None: ...

    @abstractmethod
    def _extend(self, delivery: Delivery) -> None: ...
