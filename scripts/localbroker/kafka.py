"""A local Kafka: one node that is both broker and controller."""

from collections.abc import Sequence
from functools import cached_property

from .cluster import Cluster, write_properties
from .java import fetch_jars, run
from .ports import free_port

CLUSTER_ID = "bXEtc2lkZWNhci1sb2NhbA"

# For 3.x, which brings log4j along.
LOG_TO_CONSOLE = {
    "log4j.rootLogger": "INFO, out",
    "log4j.appender.out": "org.apache.log4j.ConsoleAppender",
    "log4j.appender.out.layout": "org.apache.log4j.SimpleLayout",
}


class Kafka(Cluster):
    """`address` is the bootstrap server."""

    kind = "kafka"
    versions = ("4.4.0", "3.9.1")
    usual_port = 9092

    @cached_property
    def controller_address(self) -> str:
        return f"127.0.0.1:{free_port()}"

    def classpath(self) -> str:
        artifacts = [
            f"org.apache.kafka:kafka_2.13:{self.version}",
            f"org.apache.kafka:kafka-tools:{self.version}",
            "org.slf4j:slf4j-api:2.0.20",
            "org.slf4j:slf4j-simple:2.0.20",
        ]
        return fetch_jars(f"kafka-{self.version}", artifacts)

    def start_broker(self) -> None:
        data = self.folder / "data"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.controller_address}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{self.controller_address}",
            "log.dirs": data,
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "log.index.size.max.bytes": 1 << 20,
            **self.settings,
        }
        path = write_properties(self.folder / "broker.properties", settings)
        if not (data / "meta.properties").exists():
            tool = [*self.java(self.classpath()), "kafka.tools.StorageTool"]
            run([*tool, "format", "-t", CLUSTER_ID, "-c", path])
        logging = write_properties(self.folder / "log4j.properties", LOG_TO_CONSOLE)
        options = [*self.jvm_options, f"-Dlog4j.configuration=file:{logging}"]
        argv = [*self.java(self.classpath(), options), "kafka.Kafka", path]
        self.broker.start(argv, self.environment(), "Kafka Server started")

    def create_topic(self, topic: str, queues: int) -> None:
        create = ["--create", "--if-not-exists", "--topic", topic, "--partitions", str(queues)]
        run(self.admin_command(["TopicCommand", *create]))

    def admin_command(self, arguments: Sequence[str]) -> list[str]:
        """The first argument is a class under org.apache.kafka.tools, such as TopicCommand."""
        return [
            *self.java(self.classpath()),
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            f"org.apache.kafka.tools.{arguments[0]}",
            *("--bootstrap-server", self.address),
            *arguments[1:],
        ]
