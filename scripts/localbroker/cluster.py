"""What a local RocketMQ and a local Kafka have in common."""

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from .java import LIGHT_JVM, BrokerError, JavaProcess
from .ports import free_port, is_free

# Netty, RocksDB and the compression libraries need these. Without them the JVM prints warnings.
NATIVE_ACCESS = ("--enable-native-access=ALL-UNNAMED", "--sun-misc-unsafe-memory-access=allow")
STACK_FRAME = re.compile(r"^\tat \S+\(.*\)$", re.MULTILINE)


class Cluster(ABC):
    """Servers whose settings, data, logs and temporary files are all in one folder."""

    kind: str
    versions: tuple[str, ...]  # the first is the default
    usual_port: int

    def __init__(
        self,
        folder: Path,
        version: str | None = None,
        *,
        port: int | None = None,
        settings: Mapping[str, object] | None = None,
        jvm_options: Sequence[str] = (),
        full_speed: bool = False,
    ) -> None:
        """settings override the broker's own; full_speed gives it the JIT and heap to benchmark."""
        self.folder = folder.resolve()
        self._scratch = self.folder / "tmp"  # Java unpacks native libraries there on each start
        self.version = version or self.versions[0]
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.settings = dict(settings or {})
        self.full_speed = full_speed
        tuning = ["-Xms2g", "-Xmx2g"] if full_speed else [*LIGHT_JVM, "-Xmx1g"]
        self.jvm_options = [*tuning, *jvm_options]
        self.broker = JavaProcess(self.folder, "broker")

    @abstractmethod
    def classpath(self) -> str:
        """Has the servers, the tools and the client. The first call fetches them."""

    def build_tool_classpath(self) -> str:
        """The class path for admin and test tools, which must not time out on a busy machine."""
        return self.classpath()

    @abstractmethod
    def start_broker(self) -> None:
        """Starts self.broker alone; after self.broker.stop(), with the data it had."""

    @abstractmethod
    def create_topic(self, topic: str, queues: int) -> None: ...

    @abstractmethod
    def admin_command(self, arguments: Sequence[str]) -> list[str]:
        """The command line of the broker's own admin tool. Run it with environment()."""

    def _start_servers(self) -> None:
        self.start_broker()

    def java(self, classpath: str, options: Sequence[str] = LIGHT_JVM) -> list[str]:
        """A command line up to the main class. Run it with environment()."""
        self._scratch.mkdir(parents=True, exist_ok=True)
        ours = ["-Djava.net.preferIPv4Stack=true", f"-Djava.io.tmpdir={self._scratch}"]
        return ["java", *options, *NATIVE_ACCESS, *ours, "-cp", classpath]

    def environment(self) -> dict[str, str]:
        return dict(os.environ)

    def start(self) -> None:
        """Returns once clients can use it. On failure nothing is left running."""
        if not is_free(self.port):
            raise BrokerError(f"{self.address} is in use; is a broker already running?")
        self.folder.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(self._scratch, ignore_errors=True)
        try:
            self._start_servers()
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        """Ends every server at once, for when the data is of no further use."""
        for process in processes_in(self.folder):
            process.kill()


def processes_in(folder: Path) -> list[JavaProcess]:
    """The servers started in folder, the latest first."""
    files = sorted(folder.resolve().glob("*.pid"), key=os.path.getmtime, reverse=True)
    return [JavaProcess(file.parent, file.stem) for file in files]


def has_admin_failed(exit_status: int, stderr: str) -> bool:
    """mqadmin, and some of Kafka's tools, print an exception and then exit with status 0."""
    return exit_status != 0 or STACK_FRAME.search(stderr) is not None


def write_properties(path: Path, settings: Mapping[str, object]) -> str:
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return str(path)
