"""The consumer for `async def` handlers."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic

from . import _process
from ._consumer import BaseConsumer
from ._delivery import Delivery, Job
from ._executors import Calls, current_calls, find_abandoned_calls, track_executor_calls

EXIT_REQUESTS = (SystemExit, KeyboardInterrupt)  # asyncio stops the loop for these
HOLD_S = 1e-3
READ_BYTES = 64 * 1024


class _Connection(asyncio.BufferedProtocol):
    def __init__(self, on_data: Callable[[bytes], None], on_lost: Callable[[], None]) -> None:
        self._buffer = memoryview(bytearray(READ_BYTES))
        self._on_data = on_data
        self._on_lost = on_lost

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._on_data(bytes(self._buffer[:nbytes]))

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_lost()


class AsyncConsumer(BaseConsumer[Awaitable[object]]):
    """Runs each delivery as a task, and cancels the task when the delivery is cancelled.

    A call that the task leaves behind in an executor, as with `asyncio.to_thread`, counts as part
    of the handler: the delivery is answered when that call has returned.
    """

    def _set_up(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._loop_thread = 0
        self._news = asyncio.Event()
        self._transport: asyncio.Transport | None = None
        self._tasks: dict[Job, asyncio.Task[None]] = {}  # the loop holds them only weakly
        self._flush_planned = False
        self._held_since = 0.0

    async def run(self) -> None:
        """Serves until `stop`, SIGTERM, SIGINT or cancellation, then drains. A consumer runs once.

        Waits for a sidecar that is not there yet, and reconnects. Raises Refused if that cannot
        help.
        """
        self._loop_thread = threading.get_ident()
        self._loop = asyncio.get_running_loop()
        track_executor_calls(self._loop)
        with _process.stop_on_signals(self.stop):
            try:
                await self._supervise()
            except asyncio.CancelledError:
                self._stop_asked = True
                await self._supervise()
                raise
            finally:
                self._session.drain()
                self._flush()
                if self._transport:
                    self._transport.abort()
        if self._session.refusal:
            raise self._session.refusal

    async def _supervise(self) -> None:
        while True:
            self._news.clear()
            if self._stop_asked:
                self._session.drain()
                self._flush()
            if self._session.finished():
                return
            if self._session.should_connect():
                await self._connect()
            timer = asyncio.get_running_loop().call_later(self._session.pause(), self._news.set)
            await self._news.wait()
            timer.cancel()

    async def _connect(self) -> None:
        try:
            transport, _ = await asyncio.get_running_loop().create_unix_connection(
                lambda: _Connection(self._on_data, self._on_lost),
                self._options.socket_path,
            )
        except OSError as error:
            self._session.connect_failed(error)
            return
        if transport.is_closing():
            self._session.connect_failed(ConnectionResetError("it closed the connection"))
            return
        self._transport = transport
        self._session.open()
        self._flush()

    def _on_data(self, data: bytes) -> None:
        if not self._transport:
            return
        if self._session.receive(data):
            self._start_jobs()
        else:
            self._transport.abort()

    def _on_lost(self) -> None:
        if self._transport:
            self._transport = None
            self._session.close()

    def _start_jobs(self) -> None:
        loop = asyncio.get_running_loop()
        while job := self._session.start():
            self._tasks[job] = loop.create_task(self._run_job(job))
        # After the new tasks' first steps, so that one write answers all those that do not wait.
        self._plan_flush()

    async def _run_job(self, job: Job) -> None:
        if self._session.out and monotonic() - self._held_since > HOLD_S:
            self._flush()
        # Not before now: a task cancelled ahead of its first step would never answer.
        task = asyncio.current_task()
        assert task
        job.interrupt_with(task.cancel)
        executor_calls: Calls = {}
        current_calls.set(executor_calls)
        pid = _process.pid
        try:
            for argument in job.calls(self._batch):
                await self._handler(argument)
        except GeneratorExit:  # the task is being destroyed with its loop
            raise
        except BaseException as error:
            job.fail(error)
        if _process.pid != pid:
            _process.exit_forked_child(job.error)
        failure = job.error  # finishing the job clears it
        if executor_calls and (abandoned := find_abandoned_calls(executor_calls)):
            all_returned = asyncio.gather(*abandoned, return_exceptions=True)
            all_returned.add_done_callback(lambda _: self._finish_job(job))
        else:
            self._finish_job(job)
        if failure is not None and isinstance(failure, EXIT_REQUESTS):
            raise failure

    def _finish_job(self, job: Job) -> None:
        self._tasks.pop(job, None)
        if not self._session.out:
            self._held_since = monotonic()
        self._session.finish(job)
        if self._session.waiting:
            self._start_jobs()
        self._plan_flush()

    def _plan_flush(self) -> None:
        if not self._flush_planned:
            self._flush_planned = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_planned = False
        out = self._session.out
        if out and self._transport and not self._transport.is_closing():
            self._transport.write(bytes(out))
        out.clear()

    def _call_on_loop(self, function: Callable[..., object], *arguments: object) -> None:
        if self._loop:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(function, *arguments)

    def _wake(self) -> None:
        self._call_on_loop(self._news.set)

    def _extend(self, delivery: Delivery) -> None:
        if threading.get_ident() != self._loop_thread:  # as from asyncio.to_thread
            self._call_on_loop(self._extend, delivery)
            return
        self._session.extend(delivery)
        self._flush()
