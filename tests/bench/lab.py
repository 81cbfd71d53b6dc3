"""What scenarios work with: brokers at full speed, backlogs, sidecars, apps and peers."""

import contextlib
import statistics
import subprocess
import time
from dataclasses import dataclass, fields
from pathlib import Path

from localbroker.java import compile_java, fetch_jars
from localbroker.running import KINDS
from support import ROOT, Broker, Rig, unique_name, wait_equal

from .consumer import RUN_TIMEOUT_S, Consumer, Drain

APP = ROOT / "build" / "tests" / "bench" / "app"
JAVA = Path(__file__).parent / "java"
BACKLOG = 2_000_000
POLL_US = 50
PARALLEL_CONSUMER = [
    "io.confluent.parallelconsumer:parallel-consumer-core:0.5.3.3",
    # It uses CloseableIterator, an internal class that kafka-clients 4.4 no longer has.
    "org.apache.kafka:kafka-clients:3.9.2",
    "org.slf4j:slf4j-api:2.0.20",
    "org.slf4j:slf4j-nop:2.0.20",
]


@dataclass
class Topic:
    broker: Broker
    name: str
    queues: int
    count: int = 0  # of events sent so far

    @property
    def keys(self):
        """About 1,000, and a multiple of the queues, so that each key stays on one."""
        return -(-1000 // self.queues) * self.queues


def median_drain(runs):
    """The median rate and processor time, and the highest memory."""
    values = {field.name: [getattr(run, field.name) for run in runs] for field in fields(Drain)}
    medians = {name: statistics.median(each) for name, each in values.items()}
    return Drain(**medians | {"peak_mib": max(values["peak_mib"])})


class Lab:
    """Brokers and backlogs last for the whole run; all else ends with the scope() it began in."""

    def __init__(self, folder, scale, repeats):
        self.folder = folder
        self.scale = scale
        self.repeats = repeats
        self.lasting = self.stack = contextlib.ExitStack()
        self._memory = {}

    @contextlib.contextmanager
    def scope(self):
        outer = self.stack
        try:
            with contextlib.ExitStack() as self.stack:
                yield
        finally:
            self.stack = outer

    def once(self, key, make):
        if key not in self._memory:
            self._memory[key] = make()
        return self._memory[key]

    def scaled(self, count):
        return max(int(count * self.scale), 20)

    def start_broker(self, kind, stack):
        folder = self.folder / unique_name(kind)
        cluster = KINDS[kind](folder, full_speed=True)
        stack.callback(cluster.kill)
        cluster.start()
        return stack.enter_context(contextlib.closing(Broker(cluster)))

    def rocketmq(self):
        """Shared by the scenarios. Each side drains it once first, so that its JIT is warm."""

        def start():
            broker = self.start_broker("rocketmq", self.lasting)
            topic = self.topic(4, broker)
            self.fill(topic, self.scaled(BACKLOG // 2))
            self.peer_drain(topic)
            self.drain(topic, batch=32)
            return broker

        return self.once("rocketmq", start)

    def topic(self, queues, broker=None):
        broker = broker or self.rocketmq()
        return Topic(broker, broker.create_topic(queues), queues)

    def backlog(self, queues):
        """A full topic that scenarios share, each reading it under a new group."""
        return self.once(queues, lambda: self.fill(self.topic(queues), self.scaled(BACKLOG)))

    def fill(self, topic, count, **options):
        """Sends `count` more events. java/Events.java has the options."""
        assert self.produce(topic, count, role="fill", **options).wait(RUN_TIMEOUT_S) == 0
        wait_equal(lambda: sum(topic.broker.end_offsets(topic.name)), topic.count, RUN_TIMEOUT_S)
        return topic

    def pace(self, topic, rate, seconds, **options):
        """Starts to send single events at a steady rate, and returns the producer's process."""
        return self.produce(topic, int(rate * seconds), role="pace", rate=rate, **options)

    def produce(self, topic, count, **options):
        argv = self._java(topic, first=topic.count + 1, count=count, **options)
        topic.count += count
        return self.spawn(argv, env=topic.broker.cluster.environment())

    def spawn(self, argv, **options):
        process = self.stack.enter_context(subprocess.Popen(argv, **options))
        self.stack.callback(process.kill)
        return process

    def _java(self, topic, **options):
        cluster = topic.broker.cluster
        if cluster.kind == "kafka":
            main, jars = "KafkaBench", fetch_jars("parallel-consumer", PARALLEL_CONSUMER)
        else:
            main, jars = "RocketMQBench", cluster.classpath()
        sources = [JAVA / f"{name}.java" for name in (main, "Events", "Meter")]
        options |= {"address": cluster.address, "topic": topic.name}
        options = {"queues": topic.queues, "keys": topic.keys} | options
        argv = [*cluster.java(compile_java(sources, jars), options=[]), main]
        return argv + [f"{name}={value}" for name, value in options.items()]

    def rig(self, topic):
        """A new group on the topic."""
        rig = self.stack.enter_context(contextlib.closing(Rig(topic.broker)))
        rig.topic = topic.name
        return rig

    def sidecar(self, rig, **settings):
        """Default settings, but for those given and the key."""
        key = "message" if rig.broker.kind == "kafka" else "json:/orderId"
        return rig.sidecar(**{"key": key} | settings)

    def app(self, sidecar, slots, lanes, count=0, delay_us=0, poll_us=0, traced=False):
        trace = self.folder / unique_name("trace") if traced else None
        arguments = (APP, sidecar.socket, slots, count, lanes, delay_us, poll_us, trace or "")
        argv = [str(argument) for argument in arguments]
        return self._follow(Consumer(argv, count, trace, measured=sidecar.process.pid))

    def peer(self, topic, group=None, count=0, traced=False, **options):
        """RocketMQ's ordered consumer, or on Kafka the Parallel Consumer."""
        trace = self.folder / unique_name("trace") if traced else None
        lanes = topic.keys if topic.broker.kind == "kafka" else topic.queues
        options |= {"group": group or unique_name("peer"), "trace": trace or "", "lanes": lanes}
        argv = self._java(topic, role="consume", count=count, **options)
        return self._follow(Consumer(argv, count, trace, topic.broker.cluster.environment()))

    def _follow(self, consumer):
        self.stack.callback(consumer.kill)
        return consumer

    def drain(self, topic, count=None, delay_us=0, poll_us=POLL_US, **settings):
        """A new sidecar and the bare app work through the topic."""
        by_key = settings.get("order") == "key"
        slots, lanes = (256, topic.keys) if by_key else (topic.queues, topic.queues)
        with self.scope():
            sidecar = self.sidecar(self.rig(topic), **settings)
            return self.app(sidecar, slots, lanes, count or topic.count, delay_us, poll_us).drain()

    def peer_drain(self, topic, count=None, **options):
        with self.scope():
            return self.peer(topic, count=count or topic.count, **options).drain()

    def typical(self, measure):
        return median_drain([measure() for _ in range(self.repeats)])

    def acked_rate(self, sidecar, total, seconds=2):
        """For apps that do not report: the daemon's own count, after a warm-up as long.

        The last sample is taken before the backlog runs out, unless that is too small to allow it.
        """
        wait_equal(lambda: sidecar.count("acked") > 0, True)
        samples = [(0, time.monotonic())]
        while samples[-1][0] < total and samples[-1][1] < samples[0][1] + 2 * seconds:
            time.sleep(0.05)
            samples.append((sidecar.count("acked"), time.monotonic()))
        warm_s = samples[0][1] + seconds
        steady = [(n, s) for n, s in samples if n < total and (n >= total // 5 or s >= warm_s)]
        (first, began), *_, (last, ended) = steady if len(steady) > 1 else samples
        return (last - first) / (ended - began)
