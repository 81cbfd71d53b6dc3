"""Starts the brokers that tests use: shared by a whole run, or private to one test."""

import fcntl
import os
from pathlib import Path

from localbroker.cluster import processes_in
from localbroker.running import KINDS, is_running, remember, running_cluster

from .broker import Broker

TEST_SETTINGS = {
    "rocketmq": {"enablePropertyFilter": "true"},
    # For Broker.set_writable().
    "kafka": {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
    },
}


def new_cluster(name, folder, settings=None, **options):
    """name is "rocketmq" or "kafka", or has a version, as in "rocketmq-4.9.4"."""
    kind, _, version = name.partition("-")
    return KINDS[kind](folder, version, settings=TEST_SETTINGS[kind] | (settings or {}), **options)


def shared_cluster(name, run_folder):
    """The first worker to ask starts it; kill_clusters() ends it.

    MQ_TEST_ROCKETMQ and MQ_TEST_KAFKA name the --dir of a running scripts/broker to use instead.
    """
    if folder := os.environ.get(f"MQ_TEST_{name.upper()}"):
        return running_cluster(Path(folder))
    with (run_folder / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_running(run_folder / name):
            cluster = new_cluster(name, run_folder / name)
            cluster.start()
            remember(cluster)
    return running_cluster(run_folder / name)


def kill_clusters(run_folder):
    for folder in run_folder.iterdir():
        for process in processes_in(folder):
            process.kill()


class SharedBrokers:
    """One worker's handles on the run's brokers: brokers["kafka"]."""

    def __init__(self, run_folder):
        self._run_folder = run_folder
        self._brokers = {}

    def __getitem__(self, name):
        if name not in self._brokers:
            self._brokers[name] = Broker(shared_cluster(name, self._run_folder))
        return self._brokers[name]

    def close(self):
        for broker in self._brokers.values():
            broker.close()
