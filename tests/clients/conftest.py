import os
import tempfile

import pytest

from support.sidecar import SANITIZER_REPORT

from .daemon import Daemon
from .libraries import LIBRARIES, Installs
from .process import AppProcess
from .scripted import ScriptedSidecar


@pytest.fixture(scope="session")
def installs(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    home = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "installs"
    home.mkdir(exist_ok=True)
    return Installs(home)


@pytest.fixture
def launch(tmp_path):
    """Starts a program that finds its sidecar through the environment."""
    started = []

    def start(command, socket_path, **variables):
        variables["MQ_SIDECAR_SOCKET"] = str(socket_path)
        started.append(AppProcess(command, tmp_path, f"app{len(started)}", variables))
        return started[-1]

    yield start
    for app in started:
        app.kill()
        print(app.process.args, app.output[-3000:], app.errors[-3000:], sep="\n")
    assert not any(SANITIZER_REPORT.search(app.errors) for app in started)


@pytest.fixture
def start_daemon(make_rig):
    """Starts the real daemon with `kind = memory` and these settings for [subscription orders]."""
    return lambda **settings: Daemon(make_rig().sidecar(**{"ack_deadline": "30s"} | settings))


@pytest.fixture(params=LIBRARIES)
def start_app(request, installs, launch):
    """Starts the conformance app, on each library in turn."""
    command = installs.conformance_app(request.param)

    def start(socket_path, *, name="orders", concurrency=1, spares=1, drain_ms=25_000, mode="each"):
        return launch(
            [*command, name, str(concurrency), str(spares), str(drain_ms), mode], socket_path
        )

    return start


@pytest.fixture
def scripted():
    with tempfile.TemporaryDirectory() as folder:  # tmp_path can be too long for a socket
        sidecar = ScriptedSidecar(f"{folder}/sidecar.sock")
        yield sidecar
        sidecar.close()
