"""One way to talk to RocketMQ and Kafka, through their own Java clients."""

import base64
import json
import secrets
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path

from localbroker.cluster import has_admin_failed
from localbroker.java import LIGHT_JVM, compile_java, fetch_jars
from localbroker.running import KINDS

JAVA_SOURCES = Path(__file__).parent / "java"
TOOLS = {"rocketmq": "RocketMQTool", "kafka": "KafkaTool"}


class ToolError(Exception):
    """The Java client threw; the text is its stack trace."""


def unique_name(prefix):
    return f"{prefix}-{secrets.token_hex(5)}"


def _encode(value):
    """Bytes go as they are, text as UTF-8, and anything else but None as JSON."""
    if value is None:
        return None
    if not isinstance(value, bytes):
        value = (value if isinstance(value, str) else json.dumps(value)).encode()
    return base64.b64encode(value).decode()


def _decode(text):
    return None if text is None else base64.b64decode(text)


@dataclass
class Message:
    """A message to send."""

    body: object  # bytes, text, a value to send as JSON, or None for a Kafka tombstone
    key: str | bytes | None = None  # KEYS on RocketMQ
    queue: int | str = 0  # an index, or a name such as "broker-b/0"
    tag: str | None = None  # the header "tag" on Kafka
    properties: dict | list = field(default_factory=dict)  # a list of pairs may repeat a name
    delay_level: int = 0  # RocketMQ
    deliver_at_ms: int = 0  # RocketMQ 5


@dataclass
class Stored:
    """A message as the broker's own client reports it."""

    id: str | None  # None on Kafka
    queue: str
    offset: int
    key: bytes | None
    tag: str | None
    body: bytes | None
    headers: list[tuple[str, bytes | None]]
    seen_at_ms: int
    stored_at_ms: int

    @property
    def properties(self):
        return {name: (value or b"").decode(errors="replace") for name, value in self.headers}

    @property
    def text(self):
        return self.body.decode()

    @classmethod
    def from_note(cls, note):
        return cls(
            id=note.get("id"),
            queue=note["queue"],
            offset=note["offset"],
            key=_decode(note.get("key")),
            tag=note.get("tag"),
            body=_decode(note.get("body")),
            headers=[(name, _decode(value)) for name, value in note["properties"]],
            seen_at_ms=note["seenAtMs"],
            stored_at_ms=note["storedAtMs"],
        )


def client_classpath(cluster, sources):
    """Compiles sources against the newest client, which talks to older brokers too."""
    client = KINDS[cluster.kind](cluster.folder).build_tool_classpath()
    gson = fetch_jars("gson", ["com.google.code.gson:gson:2.15.0"])
    return compile_java(sources, f"{gson}:{client}")


class Broker:
    """A running cluster. `cluster` (see scripts/localbroker) stops, freezes and restarts it."""

    def __init__(self, cluster, client_settings=None, address=None):
        """client_settings: accessKey and secretKey, or Kafka's Java client settings."""
        self.cluster = cluster
        self.kind = cluster.kind
        self.version = cluster.version
        self.address = address or cluster.address
        self._client_settings = client_settings or {}
        self._tool = None
        self._lock = threading.Lock()

    def queue_name(self, queue):
        """The name that the sidecar gives the queue with this index."""
        if isinstance(queue, str):
            return queue
        return f"broker-a/{queue}" if self.kind == "rocketmq" else str(queue)

    def create_topic(self, queues=1, name=None, settings=None):
        """Creates or widens a topic, with `queues` on each broker, and returns its name.

        settings are Kafka's topic configs or RocketMQ 5's topic attributes.
        """
        name = name or unique_name("topic")
        texts = {key: str(value) for key, value in (settings or {}).items()}
        self.call("create_topic", topic=name, queues=queues, settings=texts)
        return name

    def delete_topic(self, topic):
        self.call("delete_topic", topic=topic)

    def set_writable(self, topic, writable):
        """By an ACL on Kafka. On RocketMQ by the route's permission, which only clients enforce."""
        self.call("set_writable", topic=topic, writable=writable)

    def send(self, topic, body, compression=None, transaction=None, **fields):
        """Sends one Message(body, **fields), and returns it as Stored."""
        return self.send_all(topic, [Message(body, **fields)], compression, transaction)[0]

    def send_all(self, topic, messages, compression=None, transaction=None):
        """Sends in order, and returns a Stored for each.

        compression: zlib (RocketMQ), gzip or snappy (Kafka), lz4 or zstd.
        transaction: "commit" or "abort"; RocketMQ then picks the queue itself.
        """
        notes = [self._note(message) for message in messages]
        plain = all(
            len(str(note)) < 8192 and not note["delayLevel"] and not note["deliverAtMs"]
            for note in notes
        )
        batch = plain and len(notes) > 20 and not compression and not transaction
        options = {"compression": compression, "transaction": transaction, "batch": batch}
        sent = self.call("send", topic=topic, messages=notes, **options)
        return [Stored.from_note(note) for note in sent]

    def read(self, topic):
        """Every message of the topic, by queue and offset."""
        return [Stored.from_note(note) for note in self.call("read", topic=topic)]

    def end_offsets(self, topic):
        """One for each queue, in order."""
        return list(self.call("end_offsets", topic=topic).values())

    def committed(self, group, topic):
        """One offset for each queue, in order; 0 where the group has none."""
        return list(self.call("committed", group=group, topic=topic).values())

    def commit(self, group, topic, queue, offset):
        self.call("commit", group=group, topic=topic, name=self.queue_name(queue), offset=offset)

    def delete_records(self, topic, queue, before):
        """Kafka only."""
        self.call("delete_records", topic=topic, name=self.queue_name(queue), offset=before)

    def java_consumer(self, group, topic, tags="*", settings=None):
        """Joins the group with an ordered Java consumer. Use the result in a `with`."""
        name = unique_name("java")
        options = {"filter": tags, "settings": settings or {}}
        self.call("start_consumer", name=name, group=group, topic=topic, **options)
        return JavaConsumer(self, name)

    def admin(self, *arguments):
        """Runs mqadmin, or a class of org.apache.kafka.tools, and returns its standard output."""
        argv = self.cluster.admin_command([str(argument) for argument in arguments])
        result = subprocess.run(
            argv, env=self.cluster.environment(), capture_output=True, text=True
        )
        if has_admin_failed(result.returncode, result.stderr):
            output = result.stdout + result.stderr
            raise ToolError(f"{arguments} failed with exit status {result.returncode}:\n{output}")
        return result.stdout

    def call(self, op, **fields):
        """One operation of tests/support/java/Tool.java."""
        with self._lock:
            self._tool = self._tool or self._start_tool()
            try:
                self._tool.stdin.write(json.dumps({"op": op, **fields}) + "\n")
                self._tool.stdin.flush()
                line = next((x for x in self._tool.stdout if x.startswith("reply ")), None)
                if line is None:
                    raise ToolError(f"the Java tool ended; see {self.cluster.folder}/tool.log")
            except BaseException:
                self.close()  # or its late reply would answer the next call
                raise
        reply = json.loads(line.removeprefix("reply "))
        if "error" in reply:
            raise ToolError(reply["error"])
        return reply.get("result")

    def close(self):
        """Ends the Java tool. The next call starts another, with no memory of old routes."""
        if self._tool is not None:
            self._tool.kill()
            self._tool.communicate()
            self._tool = None

    def _start_tool(self):
        tool = TOOLS[self.kind]
        sources = [JAVA_SOURCES / f"{tool}.java", JAVA_SOURCES / "Tool.java"]
        options = [*LIGHT_JVM, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
        argv = self.cluster.java(client_classpath(self.cluster, sources), options)
        settings = [f"{name}={value}" for name, value in self._client_settings.items()]
        with (self.cluster.folder / "tool.log").open("a") as log:
            return subprocess.Popen(
                [*argv, tool, self.address, *settings],
                env=self.cluster.environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                encoding="utf-8",
            )

    def _note(self, message):
        properties = message.properties
        pairs = properties.items() if isinstance(properties, dict) else properties
        return {
            "queue": self.queue_name(message.queue),
            "key": _encode(message.key),
            "tag": message.tag,
            "body": _encode(message.body),
            "properties": [[name, _encode(value)] for name, value in pairs],
            "delayLevel": message.delay_level,
            "deliverAtMs": message.deliver_at_ms,
        }


class JavaConsumer:
    """A member of a group that is not a sidecar."""

    def __init__(self, broker, name):
        self._broker = broker
        self._name = name
        self._running = True

    def received(self):
        """Every message so far, as Stored, in the order handled. Works after stop() too."""
        return [Stored.from_note(note) for note in self._broker.call("consumed", name=self._name)]

    def stop(self):
        if self._running:
            self._running = False
            self._broker.call("stop_consumer", name=self._name)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()
