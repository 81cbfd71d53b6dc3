"""One test's topic, group and sidecars on a broker."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

from .broker import unique_name
from .relay import relayed
from .sidecar import Sidecar
from .waiting import wait_equal, wait_for


class Rig:
    """With no broker, its sidecars use `kind = memory`."""

    def __init__(self, broker=None):
        self.broker = broker
        # Not pytest's tmp_path: a socket's path must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="mqs-"))
        self.topic = unique_name("orders")
        self.group = unique_name("service")
        self.poison_topic = f"{self.topic}_poison"
        self.state_topic = f"{self.poison_topic}_state"
        self.sidecars = []
        self._initialised = False
        self._relays = contextlib.ExitStack()

    def create_topic(self, queues=1, settings=None):
        self.broker.create_topic(queues, self.topic, settings)

    def sidecar(self, *, sections=None, init=True, start=True, **settings):
        """A new sidecar with an empty disk, whose [subscription orders] has these settings.

        sections adds to or overrides the file, as in {"sidecar": {"buffer_memory": "1MiB"}}.
        The first sidecar runs `init`. The setting `start` goes in sections.
        """
        broker = self.broker and {"kind": self.broker.kind, "address": self.broker.address}
        names = {"topic": self.topic, "group": self.group, "poison_topic": self.poison_topic}
        config = {
            "broker": broker or {"kind": "memory"},
            "subscription orders": {**names, "key": "message", **settings},
        }
        for name, extra in (sections or {}).items():
            config[name] = config.get(name, {}) | extra
        sidecar = Sidecar(self.folder / str(len(self.sidecars)), config)
        self.sidecars.append(sidecar)
        if init and self.broker and not self._initialised:
            sidecar.run("init")
            self._initialised = True
        return sidecar.start() if start else sidecar

    def send(self, body, **fields):
        return self.broker.send(self.topic, body, **fields)

    def send_all(self, messages, **options):
        return self.broker.send_all(self.topic, messages, **options)

    def committed(self):
        return self.broker.committed(self.group, self.topic)

    def wait_committed(self, offsets):
        __tracebackhide__ = True
        wait_equal(self.committed, offsets)

    def poisoned(self):
        """The poison topic's messages."""
        return self.broker.read(self.poison_topic)

    def wait_poisoned(self, count):
        """Returns the poison topic's messages, once there are at least `count`."""
        __tracebackhide__ = True
        wait_for(lambda: len(self.poisoned()) >= count, f"{count} in the poison topic")
        return self.poisoned()

    def poison_reasons(self):
        """(body, poison_reason) for each message of the poison topic."""
        return [(copy.text, copy.properties["poison_reason"]) for copy in self.poisoned()]

    def relay(self):
        """A Relay, and the `sections` that send all of a sidecar's broker traffic through it."""
        relay, address = self._relays.enter_context(relayed(self.broker.cluster))
        return relay, {"broker": {"address": address}}

    def describe(self):
        """Logs and status, for the report of a failed test."""
        parts = []
        for number, sidecar in enumerate(self.sidecars):
            parts.append(f"--- log of sidecar {number}\n{sidecar.log()[-6000:]}")
            if sidecar.process is not None:
                sidecar.thaw()
                with contextlib.suppress(OSError, ValueError):
                    parts.append(json.dumps(sidecar.status()["subscriptions"])[:5000])
        return "\n".join(parts)

    def close(self):
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
            stack.enter_context(self._relays)
            for sidecar in self.sidecars:
                stack.callback(sidecar.close)
