"""The library's signal handlers, and what a forked child must not inherit."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

DEFAULT_HANDLERS: dict[int, Any] = {
    signal.SIGTERM: signal.SIG_DFL,
    signal.SIGINT: signal.default_int_handler,
}

pid = os.getpid()  # kept current across forks, so that a check costs no system call

_stop_callbacks: set[Callable[[], None]] = set()
_forking_thread = threading.local()


@contextmanager
def stop_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Calls `stop` on SIGTERM and SIGINT, unless the app or its framework catches them."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    _stop_callbacks.add(stop)
    for number, default in DEFAULT_HANDLERS.items():
        if on_main_thread and signal.getsignal(number) == default:
            signal.signal(number, _on_signal)
    try:
        yield
    finally:
        _stop_callbacks.discard(stop)
        if on_main_thread and not _stop_callbacks:
            _restore_default_handlers()


def exit_forked_child(error: BaseException | None) -> NoReturn:
    """Ends a child that has left the handler that forked it, and must not answer for its parent."""
    code = error.code if isinstance(error, SystemExit) else error
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # it can be closed, or None
            stream.flush()
    os._exit(code if isinstance(code, int) else int(code is not None))


def _on_signal(_number: int, _frame: object) -> None:
    for stop in list(_stop_callbacks):
        stop()


def _restore_default_handlers() -> None:
    for number, default in DEFAULT_HANDLERS.items():
        if signal.getsignal(number) == _on_signal:
            signal.signal(number, default)


def _block_signals() -> None:
    """Python discards a signal that a child catches before its after-fork hooks have run."""
    _forking_thread.mask = signal.pthread_sigmask(signal.SIG_BLOCK, DEFAULT_HANDLERS)


def _restore_signal_mask() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking_thread.mask)


def _reset_child() -> None:
    global pid
    pid = os.getpid()
    _stop_callbacks.clear()
    _restore_default_handlers()
    _restore_signal_mask()


os.register_at_fork(
    before=_block_signals, after_in_parent=_restore_signal_mask, after_in_child=_reset_child
)
