"""Starts and stops what the story needs: broker, sidecar, service and a shop that sends orders."""

import json
import os
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from localbroker import RocketMQ
from mq_sidecar import Consumer

from .screen import DIM, quote, say
from .service import OrderService

BINARY = os.environ.get("MQ_SIDECAR", "build/mq-sidecar")
PATIENCE_S = 60
CONFIG = """\
[sidecar]
socket = {folder}/sidecar.sock
state_dir = {folder}/state
http = off

[broker]
kind = rocketmq
address = {address}

[subscription orders]
topic = order_event
group = order-service
key = json:/orderId
poison_topic = order_event_poison
ack_deadline = 3s
# Shorter than the defaults, to keep the demo short.
retry_delay = 200ms
breaker_open_time = 3s
"""


class DemoError(Exception):
    """The story did not go as told."""


class Stage:
    def __init__(self, folder: Path) -> None:
        self.config = folder / "sidecar.conf"
        self.service = OrderService()
        self.sent: dict[str, list[str]] = defaultdict(list)  # statuses, by order
        self.shop_closed = threading.Event()
        self._next_report = 0.0

    def run(self, *arguments: str, text: str = "") -> str:
        argv = [BINARY, *arguments, "-c", str(self.config)]
        done = subprocess.run(argv, input=text, capture_output=True, text=True, timeout=PATIENCE_S)
        if done.returncode != 0:
            raise DemoError(f"mq-sidecar {' '.join(arguments)} failed: {done.stderr}")
        return done.stdout

    def show(self, *arguments: str) -> None:
        say("you", f"$ mq-sidecar {' '.join(arguments)}")
        quote(self.run(*arguments))

    def send(self, orders: list[str], statuses: list[str]) -> None:
        lines = []
        for status in statuses:
            for order in orders:
                self.sent[order].append(status)
                body = {"orderId": order, "status": status}
                lines.append(json.dumps({"body": body, "tag": status}) + "\n")
        self.run("send", "--file", "-", text="".join(lines))

    def keep_shop(self) -> None:
        """Sends about 100 events a second, for orders that the story does not name."""
        first = 0
        while not self.shop_closed.wait(0.1):
            self.send([str(first + n) for n in range(4)], ["CREATED", "PAID", "SHIPPED"])
            first += 4

    def watch(self, until: Callable[[dict[str, Any]], object]) -> dict[str, Any]:
        """Reports the subscription's status each second, until it meets the condition."""
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            status: dict[str, Any] = json.loads(self.run("status", "--json"))["subscriptions"][0]
            if time.monotonic() >= self._next_report and status["queues"]:
                self._next_report = time.monotonic() + 1
                say("status", summary(status), DIM)
            if until(status):
                return status
            time.sleep(0.05)
        raise DemoError(f"the next step did not come within {PATIENCE_S} s")


def summary(status: dict[str, Any]) -> str:
    lags = (f"{q['lag']:3}" for q in status["queues"] if q["topic"] == status["topic"])
    return (
        f"acked {status['outcomes']['acked']:4}   lag by queue {' '.join(lags)}   "
        f"poisoned {status['open_cases']}   held {status['held']}   breaker {status['breaker']}"
    )


def start_thread(stack: ExitStack, work: Callable[[], None], stop: Callable[[], None]) -> None:
    thread = threading.Thread(target=work)
    thread.start()
    stack.callback(thread.join)
    stack.callback(stop)


@contextmanager
def running_sidecar(config: Path) -> Iterator[None]:
    path = config.with_suffix(".log")
    argv = [BINARY, "run", "-c", str(config)]
    with path.open("w") as log, subprocess.Popen(argv, stderr=log) as daemon:
        try:
            while not config.with_suffix(".sock").exists():
                if daemon.poll() is not None:
                    raise DemoError("the sidecar did not start")
                time.sleep(0.02)
            yield
        except DemoError as error:
            raise DemoError(f"{error}\nThe sidecar's log:\n{path.read_text()}") from None
        finally:
            daemon.terminate()


@contextmanager
def set_stage() -> Iterator[Stage]:
    """However the story ends, all that was started is stopped, in reverse order."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mq-demo-")))
        broker = RocketMQ(folder / "rocketmq")
        stack.callback(broker.kill)
        broker.start()
        broker.create_topic("order_event", 4)
        say("broker", f"RocketMQ {broker.version} on {broker.address}; order_event has 4 queues")

        stage = Stage(folder)
        stage.config.write_text(CONFIG.format(folder=folder, address=broker.address))
        stage.show("init")
        say("you", "$ mq-sidecar run")
        stack.enter_context(running_sidecar(stage.config))
        socket = folder / "sidecar.sock"
        consumer = Consumer("orders", stage.service.handle, concurrency=4, socket_path=socket)
        start_thread(stack, consumer.run, consumer.stop)
        start_thread(stack, stage.keep_shop, stage.shop_closed.set)
        yield stage
