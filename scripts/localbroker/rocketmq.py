"""A local RocketMQ: a name server and a broker, and on request more brokers and a proxy."""

import json
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from . import remoting
from .cluster import Cluster, write_properties
from .java import LIGHT_JVM, START_TIMEOUT_S, BrokerError, JavaProcess, cached, fetch_jars, run
from .ports import free_port

PACKAGE = "org.apache.rocketmq"
CLUSTER_NAME = "DefaultCluster"
FIRST_BROKER = "broker-a"
OPENED_PACKAGES = ("java.nio", "sun.nio.ch", "jdk.internal.ref")
READ_WRITE = 6
CLIENT_TIMEOUT_MS = 30_000
TIMEOUT_PATCH = Path(__file__).with_name("MinimumTimeout.java")

LIGHT_SETTINGS = {
    "mappedFileSizeCommitLog": 128 << 20,
    "mappedFileSizeConsumeQueue": 600_000,
    "maxHashSlotNum": 100_000,
    "maxIndexNum": 1_000_000,
}


class RocketMQ(Cluster):
    """`address` is the name server's.

    4.9.x, and the replication port of any version, listen on every interface: they have no
    setting for it.
    """

    kind = "rocketmq"
    versions = ("5.5.1", "5.1.4", "4.9.4")
    usual_port = 9876

    @cached_property
    def name_server(self) -> JavaProcess:
        return JavaProcess(self.folder, "namesrv")

    @cached_property
    def broker_port(self) -> int:
        return int(str(self.settings.setdefault("listenPort", free_port())))

    def classpath(self, parts: Sequence[str] = ("broker", "namesrv", "tools")) -> str:
        artifacts = [f"{PACKAGE}:rocketmq-{part}:{self.version}" for part in parts]
        return fetch_jars(f"rocketmq-{parts[0]}-{self.version}", artifacts)

    def build_tool_classpath(self) -> str:
        """Raises the timeout of every synchronous request to at least CLIENT_TIMEOUT_MS."""
        classpath, timeout_ms = self.classpath(), str(CLIENT_TIMEOUT_MS)

        def patch_client(output_directory: Path) -> None:
            run(["java", *LIGHT_JVM, "-cp", classpath, TIMEOUT_PATCH, output_directory, timeout_ms])

        inputs = [classpath, timeout_ms, TIMEOUT_PATCH.read_text()]
        return f"{cached(f'classes/{TIMEOUT_PATCH.stem}', inputs, patch_client)}:{classpath}"

    def java(self, classpath: str, options: Sequence[str] = LIGHT_JVM) -> list[str]:
        return [
            *super().java(classpath, options),
            *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_PACKAGES),
            f"-Duser.home={self.folder}",
            # A client that has no name server asks a public host for one, unless told otherwise.
            "-Drocketmq.namesrv.domain=127.0.0.1",
            f"-Dcom.rocketmq.remoting.client.connect.timeout={CLIENT_TIMEOUT_MS}",
        ]

    def environment(self) -> dict[str, str]:
        ours = {"ROCKETMQ_HOME": str(self.folder), "NAMESRV_ADDR": self.address}
        return super().environment() | ours

    def _start_servers(self) -> None:
        (self.folder / "conf").mkdir(exist_ok=True)
        for part in ("namesrv", "broker", "tools"):
            (self.folder / "conf" / f"logback_{part}.xml").write_text("<configuration/>\n")
        self.start_name_server()
        self.start_broker()

    def start_name_server(self) -> None:
        settings = {"listenPort": self.port, "bindAddress": "127.0.0.1"}
        self._run(self.name_server, "namesrv.NamesrvStartup", settings, LIGHT_JVM)

    def start_broker(self) -> None:
        self._start_broker(self.broker, FIRST_BROKER, self.broker_port, {})

    def add_broker(
        self, name: str, port: int, settings: Mapping[str, object] | None = None
    ) -> JavaProcess:
        """Starts another master under the same name server, or starts it again."""
        process = JavaProcess(self.folder, name)
        self._start_broker(process, name, port, settings or {})
        return process

    def _start_broker(
        self, process: JavaProcess, name: str, port: int, extra: Mapping[str, object]
    ) -> None:
        store = self.folder / f"store-{process.name}"
        settings = {
            "brokerClusterName": CLUSTER_NAME,
            "brokerName": name,
            "namesrvAddr": self.address,
            "brokerIP1": "127.0.0.1",
            "brokerIP2": "127.0.0.1",
            "bindAddress": "127.0.0.1",
            "storePathRootDir": store,
            "storePathCommitLog": store / "commitlog",
            "autoCreateTopicEnable": "false",
            "waitTimeMillsInSendQueue": 30_000,
            "timerFlushIntervalMs": 600_000,  # once a second, it costs an eighth of a core
            "osPageCacheBusyTimeOutMills": 30_000,
            # 5.5.1 spins on a core from one such interval after a transaction. With a size of 1,
            # outcomes are written at once rather than at the interval.
            "transactionOpBatchInterval": 86_400_000,
            "transactionOpMsgMaxSize": 1,
            **({} if self.full_speed else LIGHT_SETTINGS),
            **self.settings,
            **extra,
            "listenPort": port,
            "haListenPort": port + 1,
        }
        self._run(process, "broker.BrokerStartup", settings, self.jvm_options)
        # A new 5.x broker registers only after 10 s, or when its permission is set. One that
        # checks credentials refuses this, and registers in its own time.
        try:
            remoting.call(port, remoting.UPDATE_BROKER_CONFIG, body=b"brokerPermission=6")
        except BrokerError:
            if not any("acl" in key.lower() or "auth" in key.lower() for key in settings):
                raise
        self._wait_until_registered(remoting.GET_CLUSTER_INFO, {}, port)

    def start_proxy(self, settings: Mapping[str, object] | None = None) -> str:
        """Starts a 5.x proxy in cluster mode, and returns its Remoting address."""
        port = free_port()
        path = self.folder / "proxy.json"
        defaults = {
            "rocketMQClusterName": CLUSTER_NAME,
            "namesrvAddr": self.address,
            "remotingListenPort": port,
            "grpcServerPort": port + 1,
            "remotingAccessAddr": "127.0.0.1",
            "localServeAddr": "127.0.0.1",
        }
        path.write_text(json.dumps({**defaults, **(settings or {})}))
        argv = self.java(self.classpath(["proxy"]), self.jvm_options)
        argv += [f"{PACKAGE}.proxy.ProxyStartup", "-pm", "cluster", "-pc", str(path)]
        JavaProcess(self.folder, "proxy").start(argv, self.environment(), "startup successfully")
        return f"127.0.0.1:{port}"

    def create_topic(self, topic: str, queues: int) -> None:
        fields = {
            "topic": topic,
            "defaultTopic": "TBW102",
            "readQueueNums": queues,
            "writeQueueNums": queues,
            "perm": READ_WRITE,
            "topicFilterType": "SINGLE_TAG",
            "topicSysFlag": 0,
            "order": "false",
        }
        remoting.call(self.broker_port, remoting.CREATE_TOPIC, fields)
        self._wait_until_registered(remoting.GET_ROUTE, {"topic": topic}, self.broker_port)

    def admin_command(self, arguments: Sequence[str]) -> list[str]:
        java = self.java(self.build_tool_classpath())
        return [*java, f"{PACKAGE}.tools.command.MQAdminStartup", *arguments]

    def _run(
        self,
        process: JavaProcess,
        main_class: str,
        settings: Mapping[str, object],
        options: Sequence[str],
    ) -> None:
        path = write_properties(self.folder / f"{process.name}.properties", settings)
        argv = [*self.java(self.classpath(), options), f"{PACKAGE}.{main_class}", "-c", path]
        process.start(argv, self.environment(), "boot success")

    def _wait_until_registered(self, code: int, fields: Mapping[str, object], port: int) -> None:
        """Waits until the name server's answer to a request names the broker on port."""
        deadline = time.monotonic() + START_TIMEOUT_S
        problem = "it is not listed"
        while time.monotonic() < deadline:
            try:
                if f':{port}"'.encode() in remoting.call(self.port, code, fields):
                    return
            except BrokerError as error:
                problem = str(error)
            time.sleep(0.05)
        raise BrokerError(f"the broker did not register with {self.address}: {problem}")
