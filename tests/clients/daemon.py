"""The real daemon on its memory broker, as the client tests see it."""

import json

from support import wait_equal


class Daemon:
    def __init__(self, sidecar):
        self.sidecar = sidecar
        self.socket = sidecar.socket

    def send(self, *messages):
        """Sends bodies, or lines of `send --file`. Returns their ids.

        Unless a line says otherwise, all go to the first queue, each with a key of its own.
        """
        lines = [each if isinstance(each, dict) else {"body": each} for each in messages]
        text = "".join(
            json.dumps({"queue": 0, "key": f"key-{number}"} | line) + "\n"
            for number, line in enumerate(lines)
        )
        sent = self.sidecar.run("send", "--file", "-", "--json", input=text).stdout
        return [json.loads(line)["id"] for line in sent.splitlines()]

    def outcomes(self):
        return self.sidecar.subscription()["outcomes"]

    def wait_outcomes(self, **expected):
        __tracebackhide__ = True

        def counts():
            outcomes = self.outcomes()
            return {name: outcomes[name] for name in expected}

        wait_equal(counts, expected)

    def cases(self):
        """The reason and detail of each open case, by id."""
        cases = self.sidecar.subscription()["cases"]
        return {case["id"]: (case["reason"], case["detail"]) for case in cases}

    def wait_apps(self, count):
        """Waits for `count` apps with slots. An app has none until its first Capacity."""
        __tracebackhide__ = True
        wait_equal(
            lambda: [app["slots"] > 0 for app in self.sidecar.subscription()["apps"]],
            [True] * count,
        )
