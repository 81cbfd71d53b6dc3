"""Every way to run a handler, side by side on one topic, each with a subscription of its own.

The handlers themselves report each start, and each overlap with another handler of their key.
"""

import threading

from support import BINARY
from support.web import WebServer

from .libraries import APPS, LIBRARIES

RUNNERS = [*LIBRARIES, "exec", "forward"]
CONCURRENCY = 16


class HttpApp(WebServer):
    """The conformance app for `forward`. As on most servers, a handler outlives its connection."""

    def __init__(self, directory):
        self._directory = directory
        self._events = []
        self._locks = {}
        super().__init__()

    def said(self, event):
        return [[message_id] for name, message_id in self._events if name == event]

    def answer(self, request):
        message_id = request.headers["Idempotency-Key"]
        self._events.append(("start", message_id))
        if gate := request.body.decode().partition(" ")[2]:
            lock = self._locks.setdefault(gate, threading.Lock())
            if not lock.acquire(blocking=False):
                self._events.append(("overlap", message_id))
                return 500, ""
            while not (self._directory / gate).exists() and not self.closing.wait(0.1):
                pass
            lock.release()
        return 200, ""


class Runners:
    def __init__(self, directory, installs, launch):
        self._directories = {runner: directory / runner for runner in RUNNERS}
        for each in self._directories.values():
            each.mkdir()
        self._installs = installs
        self._launch = launch
        self._http_app = HttpApp(self._directories["forward"])
        self._apps = {runner: [] for runner in RUNNERS} | {"forward": [self._http_app]}

    def start_apps(self, socket_path):
        """Starts one more app for each runner. A runner's apps share their gates and markers."""
        for runner, directory in self._directories.items():
            command = ["env", "-C", directory, *self._build_command(runner)]
            self._apps[runner].append(self._launch(command, socket_path))

    def _build_command(self, runner):
        if runner in LIBRARIES:
            slots = str(CONCURRENCY)
            return [*self._installs.conformance_app(runner), runner, slots, slots, "0", "each"]
        target = ["--", APPS / "app.sh"] if runner == "exec" else [self._http_app.url]
        return [BINARY, runner, "-s", runner, "--concurrency", str(CONCURRENCY), *target]

    def collect_ids(self, event):
        """{runner: the ids of the messages for which its handlers reported `event`}"""
        return {
            runner: {words[0] for app in apps for words in app.said(event)}
            for runner, apps in self._apps.items()
        }

    def open_gates(self, numbers):
        for directory in self._directories.values():
            for number in numbers:
                (directory / str(number)).touch()

    def close(self):
        self._http_app.close()
