"""The ways in which an app can be attached: each client library, `exec` and `forward`."""

import os
import statistics
import subprocess
import sys

from support import ROOT

from .lab import APP
from .report import Figure, scenario

LIBRARIES = ("c", "go", "java", "python", "asyncio")


def client_rate(lab, topic, command, **settings):
    """The rate at which the app that command(sidecar) starts drains the topic."""
    with lab.scope():
        sidecar = lab.sidecar(lab.rig(topic), **settings)
        env = os.environ | {"MQ_SIDECAR_SOCKET": str(sidecar.socket)}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        lab.spawn([str(word) for word in command(sidecar)], env=env, **quiet)
        return lab.acked_rate(sidecar, topic.count)


def library_rates(lab, topic, repeats=1, **settings):
    """The median rate of the bare app and of each library, with a slot for each queue."""
    build = [ROOT / "tests" / "bench" / "clients" / "build.sh"]
    env = os.environ | {"PYTHON": sys.executable}
    lab.once("clients", lambda: subprocess.run(build, env=env, check=True))

    def rate(name):
        def command(sidecar):
            if name == "bare":
                return APP, sidecar.socket, topic.queues, 0, topic.queues, 0, 0, ""
            return ROOT / "build" / "bench" / "clients" / name, "orders", topic.queues

        return client_rate(lab, topic, command, **settings)

    rounds = [{name: rate(name) for name in ("bare", *LIBRARIES)} for _ in range(repeats)]
    return {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}


def compare(work, rates):
    yield Figure(f"{work}: the bare app", "/s", rates["bare"])
    for name in LIBRARIES:
        target = {"at_least": 0.5}
        if name in ("python", "asyncio"):
            target = {"at_least": 30_000, "absolute": True} if rates["bare"] > 60_000 else {}
        yield Figure(f"  {name}, against it", "/s", rates[name], rates["bare"], **target)


@scenario
def clients(lab):
    """Each client library with an empty handler on 64 queues, against the bare app."""
    yield from compare("64 queues", library_rates(lab, lab.backlog(64), lab.repeats))


@scenario
def clients_wide(lab):
    """The same on 4 queues, in batches, and with large bodies."""
    yield from compare("4 queues", library_rates(lab, lab.backlog(4)))
    yield from compare("4 queues, batch = 32", library_rates(lab, lab.backlog(4), batch=32))
    large = lab.fill(lab.topic(4), lab.scaled(12_000), size=128 << 10)
    yield from compare("4 queues, 128 KiB bodies", library_rates(lab, large))


@scenario
def no_library(lab):
    """`exec` running true, and `forward` to a handler that does nothing."""
    topic, eight = lab.backlog(64), ("--concurrency", 8)
    rate = client_rate(lab, topic, lambda sidecar: sidecar.command("exec", *eight, "--", "true"))
    yield Figure("exec, 8 at once", "/s", rate)
    server = ROOT / "tests" / "bench" / "http_sink.py"
    url = lab.spawn([sys.executable, server], stdout=subprocess.PIPE, text=True).stdout.readline()
    rate = client_rate(lab, topic, lambda sidecar: sidecar.command("forward", *eight, url.strip()))
    yield Figure("forward, 8 at once", "/s", rate)
