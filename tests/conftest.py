"""Fixtures for the tests that drive the real binary. tests/support has what they return."""

import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support import Broker, Rig, unique_name
from support.clusters import SharedBrokers, kill_clusters, new_cluster

RUN_FOLDER = "MQ_TEST_RUN_FOLDER"
RIGS = pytest.StashKey[list]()


def pytest_configure(config):
    """Makes a folder for the run's brokers. Workers inherit its name."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that clean-up runs
    if hasattr(config, "workerinput"):
        return
    folder = Path(tempfile.mkdtemp(prefix="mqs-brokers-"))
    os.environ[RUN_FOLDER] = str(folder)
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    config.add_cleanup(lambda: kill_clusters(folder))


def pytest_generate_tests(metafunc):
    if "broker_name" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("brokers")
        metafunc.parametrize("broker_name", marker.args if marker else ["rocketmq", "kafka"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and report.when == "call":
        report.sections += [("sidecars", rig.describe()) for rig in item.stash.get(RIGS, [])]
    return report


@pytest.fixture(scope="session")
def brokers():
    """brokers["rocketmq"], brokers["kafka-3.9.1"], ...: started on first use, and shared."""
    with contextlib.closing(SharedBrokers(Path(os.environ[RUN_FOLDER]))) as shared:
        yield shared


@pytest.fixture
def broker(brokers, broker_name):
    """RocketMQ and then Kafka, or those that @pytest.mark.brokers names. Shared: do not stop it."""
    return brokers[broker_name]


@pytest.fixture
def private_broker():
    """private_broker(name, settings) starts a Broker that the test may stop, freeze or change.

    prepare(cluster) runs just before it starts.
    """
    with contextlib.ExitStack() as stack:

        def start(name, settings=None, client_settings=None, prepare=None, **options):
            folder = Path(os.environ[RUN_FOLDER]) / unique_name(name)
            cluster = new_cluster(name, folder, settings, **options)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            stack.callback(cluster.kill)
            if prepare:
                prepare(cluster)
            cluster.start()
            return stack.enter_context(contextlib.closing(Broker(cluster, client_settings)))

        yield start


@pytest.fixture
def make_rig(request, private_broker):
    """make_rig(broker) gives a Rig; make_rig() gives one on the daemon's memory broker.

    It asks for private_broker so that sidecars stop before their brokers do.
    """
    with contextlib.ExitStack() as stack:

        def make(broker=None):
            rig = stack.enter_context(contextlib.closing(Rig(broker)))
            request.node.stash.setdefault(RIGS, []).append(rig)
            return rig

        yield make


@pytest.fixture
def rig(make_rig, broker):
    """A topic name, a group and sidecars of the test's own, on each broker."""
    return make_rig(broker)
