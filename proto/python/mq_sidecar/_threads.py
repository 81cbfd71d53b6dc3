"""The consumer for ordinary, blocking handlers.

Any worker thread reads the socket or runs a handler, whichever is needed. Ordinarily, one that
takes a job first calls others to read and to take the remaining jobs. That hand-off costs more
than a very quick handler does, so after a streak of those the worker calls nobody: it runs all that
it has read and answers in one write. The thread in `run` then watches, and calls the others if a
handler is not back within WATCH_S or two.
"""

import inspect
import queue
import socket
import struct
import threading
from contextlib import suppress
from time import monotonic

from . import _process
from ._consumer import BaseConsumer
from ._delivery import Delivery, Job, log

QUICK_S = 100e-6
QUICK_STREAK = 64
# A slow handler takes QUICK_STREAK off: it may just have been pre-empted.
MAX_STREAK = 3 * QUICK_STREAK
CALLED_AT_ONCE = 2  # each calls more when it takes a job
WATCH_S = 1e-3
READ_BYTES = 64 * 1024
WRITE_TIMEOUT = struct.pack("ll", 10, 0)


class Consumer(BaseConsumer[object]):
    """Runs handlers on a pool of threads."""

    def _set_up(self) -> None:
        if inspect.iscoroutinefunction(self._handler):
            raise TypeError("an async handler needs AsyncConsumer")
        self._news: queue.SimpleQueue[None] = queue.SimpleQueue()  # put() is safe in a signal
        self._lock = threading.Lock()  # held throughout, but for reads, handlers and sleeps
        self._called = threading.Condition(self._lock)
        self._socket: socket.socket | None = None
        self._reading = False
        self._threads = 0
        self._idle = 0  # asleep, and not yet called
        self._coming = 0  # woken or created, and yet to look for work
        self._streak = 0
        self._starts = 0
        self._starts_seen = 0
        self._held_since = 0.0  # when the oldest unwritten answer was ready
        self._watched = False
        self._finished = False

    def run(self) -> None:
        """Serves until `stop`, SIGTERM or SIGINT, then drains. A consumer runs once.

        Waits for a sidecar that is not there yet, and reconnects. Raises Refused if that cannot
        help. A cancelled handler that will not stop is left behind, on a daemon thread.
        """
        with _process.stop_on_signals(self.stop):
            try:
                while (pause := self._supervise()) is not None:
                    with suppress(queue.Empty):
                        self._news.get(timeout=pause)
            finally:
                self._finish()
        if self._session.refusal:
            raise self._session.refusal

    def _supervise(self) -> float | None:
        """Returns how long to sleep, or None at the end."""
        with self._lock:
            if self._stop_asked:
                self._session.drain()
                self._flush()
            if self._session.finished():
                return None
            if self._session.should_connect():
                self._connect()
            if self._watched:
                self._watch()
            return WATCH_S if self._watched else self._session.pause()

    def _finish(self) -> None:
        with self._lock:
            self._finished = True
            self._session.drain()
            self._flush()
            self._called.notify_all()
            if self._socket and self._reading:
                self._socket.shutdown(socket.SHUT_RDWR)
            elif self._socket:
                self._close(self._socket)

    def _connect(self) -> None:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(None)  # whatever the app made the default
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, WRITE_TIMEOUT)
            connection.connect(self._options.socket_path)
        except OSError as error:
            connection.close()
            self._session.connect_failed(error)
            return
        self._socket = connection
        self._session.open()
        self._rouse()

    def _close(self, connection: socket.socket) -> None:
        connection.close()
        self._socket = None
        self._session.close()

    def _watch(self) -> None:
        if self._starts != self._starts_seen:
            self._starts_seen = self._starts
            return
        self._watched = False
        if self._session.running and (self._session.waiting or not self._reading):
            self._streak = 0
        self._flush()
        self._rouse()

    def _rouse(self) -> None:
        """Wakes or creates threads to take the waiting jobs, and to read."""
        wanted = len(self._session.waiting) + (self._session.connected and not self._reading)
        while self._coming < min(wanted, CALLED_AT_ONCE):
            if self._idle:
                self._idle -= 1
                self._called.notify()
            elif not self._add_thread():
                return
            self._coming += 1

    def _add_thread(self) -> bool:
        if self._threads > self._session.max_running:
            return False
        try:
            threading.Thread(target=self._work, name="mq-sidecar", daemon=True).start()
        except RuntimeError as error:
            log.warning("cannot start a worker thread: %s", error)
            return False
        self._threads += 1
        return True

    def _work(self) -> None:
        with self._lock:
            self._coming -= 1
            while not self._finished:
                if job := self._session.start():
                    self._run_job(job)
                    continue
                self._flush()
                if self._socket and not self._reading:
                    self._read(self._socket)
                else:
                    self._idle += 1
                    self._called.wait()
                    self._coming -= 1

    def _read(self, connection: socket.socket) -> None:
        self._reading = True
        self._lock.release()
        try:
            data = connection.recv(READ_BYTES)
        except OSError:
            data = b""
        finally:
            self._lock.acquire()
            self._reading = False
        if not data or self._finished or not self._session.receive(data):
            self._close(connection)

    def _run_job(self, job: Job) -> None:
        self._starts += 1
        if self._streak < QUICK_STREAK:
            self._flush()
            self._rouse()
        elif not self._watched:
            self._watched = True
            self._wake()

        self._lock.release()
        pid = _process.pid
        started = monotonic()
        try:
            for argument in job.calls(self._batch):
                result = self._handler(argument)
                if result is not None and inspect.isawaitable(result):
                    raise TypeError("an async handler needs AsyncConsumer")
        except BaseException as error:  # SystemExit too: the delivery must be answered
            job.fail(error)
        finally:
            if _process.pid != pid:
                _process.exit_forked_child(job.error)
            ended = monotonic()
            self._lock.acquire()

        if ended - started > QUICK_S:
            self._streak = max(self._streak - QUICK_STREAK, 0)
        elif self._streak < MAX_STREAK:
            self._streak += 1
        if not self._session.out:
            self._held_since = ended
        self._session.finish(job)
        if ended - self._held_since > WATCH_S:
            self._flush()

    def _flush(self) -> None:
        """A failure shuts the socket down, for the reader to find."""
        out = self._session.out
        if out and self._socket:
            try:
                self._socket.sendall(out, socket.MSG_NOSIGNAL)
            except OSError:
                self._socket.shutdown(socket.SHUT_RDWR)
            out.clear()

    def _wake(self) -> None:
        self._news.put(None)

    def _extend(self, delivery: Delivery) -> None:
        with self._lock:
            self._session.extend(delivery)
            self._flush()
