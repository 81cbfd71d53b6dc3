"""Tracks the executor calls that an asyncio handler has stopped waiting for.

Cancelling a task that awaits `asyncio.to_thread` or `run_in_executor` does not stop the call. The
handler's work goes on until the call returns, so its delivery must not be answered before then.
asyncio has no hook for these calls, so the loop's `run_in_executor` is wrapped.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

# The unfinished calls of one delivery. Each maps to the future that its caller awaits.
type Calls = dict[asyncio.Future[Any], asyncio.Future[Any]]

current_calls: ContextVar[Calls] = ContextVar("mq_sidecar.current_calls")
_tracked_loops: WeakSet[asyncio.AbstractEventLoop] = WeakSet()


def track_executor_calls(loop: asyncio.AbstractEventLoop) -> None:
    """Records each call on `loop` in `current_calls`. Where that is unset, nothing changes."""
    if loop in _tracked_loops:
        return
    _tracked_loops.add(loop)
    run_untracked = loop.run_in_executor

    def run_in_executor(
        executor: Executor | None, func: Callable[..., Any], *args: Any
    ) -> asyncio.Future[Any]:
        call: asyncio.Future[Any] = run_untracked(executor, func, *args)
        calls = current_calls.get(None)
        if calls is None:
            return call
        calls[call] = asyncio.shield(call)
        call.add_done_callback(calls.pop)
        return calls[call]

    loop.run_in_executor = run_in_executor  # type: ignore[method-assign, assignment]


def find_abandoned_calls(calls: Calls) -> list[asyncio.Future[Any]]:
    return [call for call, awaited in calls.items() if awaited.cancelled()]
