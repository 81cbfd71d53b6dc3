"""Lets one process find a cluster that another has started."""

import json
from pathlib import Path

from .cluster import Cluster, processes_in
from .java import BrokerError
from .kafka import Kafka
from .rocketmq import RocketMQ

KINDS: dict[str, type[Cluster]] = {"rocketmq": RocketMQ, "kafka": Kafka}
RECORD = "cluster.json"


def is_running(folder: Path) -> bool:
    return any(process.pid() for process in processes_in(folder))


def remember(cluster: Cluster) -> None:
    record = {name: getattr(cluster, name) for name in ("kind", "version", "port", "settings")}
    (cluster.folder / RECORD).write_text(json.dumps(record))


def running_cluster(folder: Path) -> Cluster:
    """The cluster in folder, as remember() recorded it."""
    if not is_running(folder):
        raise BrokerError(f"no broker is running in {folder}")
    record = json.loads((folder / RECORD).read_text())
    kind = KINDS[record["kind"]]
    return kind(folder, record["version"], port=record["port"], settings=record["settings"])
