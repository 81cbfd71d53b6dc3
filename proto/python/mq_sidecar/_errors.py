"""The exceptions that a handler raises to choose its answer, and the one that `run` raises."""


class FailureError(Exception):
    """In a batch handler, `index` says which message failed: those before it are acked."""

    def __init__(self, reason: str = "", *, index: int | None = None) -> None:
        super().__init__(reason)
        self.index = index


class Retry(FailureError):
    """The work may succeed later. `delay`, in seconds, replaces the subscription's retry_delay."""

    def __init__(self, reason: str = "", *, delay: float = 0, index: int | None = None) -> None:
        super().__init__(reason, index=index)
        self.delay_ms = int(min(max(delay * 1000, 0), 2**32 - 1))


class Reject(FailureError):
    """The message can never be handled: poison it now."""


class Unavailable(Retry):
    """Something the app needs is down. Spends no retry, and opens the breaker."""


class Cancelled(Retry):
    """The handler stopped because its delivery was cancelled."""


class NotStarted(Retry):
    """The library hands the work back untouched."""


class Refused(Exception):
    """The sidecar will not serve this app, as when the subscription's name is mistyped."""
