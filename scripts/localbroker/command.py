"""The command line of scripts/broker."""

import argparse
import subprocess
import sys
from pathlib import Path

from .cluster import has_admin_failed, processes_in
from .java import CACHE, BrokerError
from .rocketmq import RocketMQ
from .running import KINDS, is_running, remember, running_cluster

USAGE = """Runs a real broker on this machine, from jars that Maven fetches on first use.

  scripts/broker                    RocketMQ on 127.0.0.1:9876, with the topic order_event
  scripts/broker --kafka            Kafka on 127.0.0.1:9092, with the same topic
  scripts/broker stop               stops it; its messages are there on the next start
  scripts/broker admin topicList    runs mqadmin
  scripts/broker --kafka admin TopicCommand --list

Options go before the action.
"""


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/broker", description=USAGE, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--kafka", dest="kind", action="store_const", const="kafka", default="rocketmq")
    add("--version", help="; ".join(f"{k}: {', '.join(c.versions)}" for k, c in KINDS.items()))
    add("--port", type=int, help="for clients; 0 picks a free one")
    add("--dir", type=Path, help=f"for data and logs (default: under {CACHE}/local)")
    add("--topic", action="append", help="a topic to create (default: order_event)")
    add("--queues", type=int, default=4, help="in each topic (default: 4)")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="a broker setting")
    add("--proxy", action="store_true", help="also start RocketMQ's 5.x proxy")
    add("action", nargs="?", default="start", choices=ACTIONS)
    add("arguments", nargs=argparse.REMAINDER, help="for the admin tool")
    options = parser.parse_args(argv)
    if options.arguments and options.action != "admin":
        parser.error(f"put {options.arguments[0]} before {options.action}")
    if any("=" not in setting for setting in options.set):
        parser.error("--set takes NAME=VALUE")
    if options.proxy and options.kind != "rocketmq":
        parser.error("--proxy is for RocketMQ")
    options.dir = options.dir or CACHE / "local" / options.kind
    return options


def start(options: argparse.Namespace) -> int:
    if is_running(options.dir):
        raise BrokerError(f"a broker is already running in {options.dir}; stop it first")
    kind = KINDS[options.kind]
    port = kind.usual_port if options.port is None else options.port
    settings = dict(setting.split("=", 1) for setting in options.set)
    cluster = kind(options.dir, options.version, port=port, settings=settings)
    cluster.start()
    remember(cluster)
    print(f"{cluster.kind} {cluster.version} is running on {cluster.address}")
    for topic in options.topic or ["order_event"]:
        cluster.create_topic(topic, options.queues)
        print(f"topic {topic} has {options.queues} queues")
    if options.proxy and isinstance(cluster, RocketMQ):
        print(f"the proxy is running on {cluster.start_proxy()}")
    print(f"data and logs are in {cluster.folder}; the action `stop` ends it")
    return 0


def stop(options: argparse.Namespace) -> int:
    print("stopping" if is_running(options.dir) else f"no broker is running in {options.dir}")
    for process in processes_in(options.dir):
        process.stop()
    return 0


def status(options: argparse.Namespace) -> int:
    cluster = running_cluster(options.dir)
    print(f"{cluster.kind} {cluster.version} is running on {cluster.address}")
    return 0


def admin(options: argparse.Namespace) -> int:
    if not options.arguments:
        raise BrokerError("admin needs a command; see --help")
    cluster = running_cluster(options.dir)
    argv, env = cluster.admin_command(options.arguments), cluster.environment()
    stderr = ""
    with subprocess.Popen(argv, env=env, stderr=subprocess.PIPE, errors="replace") as tool:
        for line in tool.stderr or ():
            sys.stderr.write(line)
            stderr += line
    return tool.returncode or int(has_admin_failed(tool.returncode, stderr))


def fetch(options: argparse.Namespace) -> int:
    print(KINDS[options.kind](options.dir, options.version).classpath())
    return 0


ACTIONS = {"start": start, "stop": stop, "status": status, "admin": admin, "fetch": fetch}


def main(argv: list[str]) -> int:
    options = parse(argv)
    try:
        return ACTIONS[options.action](options)
    except (BrokerError, OSError) as error:
        print(f"scripts/broker: {error}", file=sys.stderr)
        return 1
