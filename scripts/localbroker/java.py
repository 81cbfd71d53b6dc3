"""Fetches jars with Maven, compiles against them, and runs Java servers."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

CACHE = Path(os.environ.get("MQ_SIDECAR_CACHE") or Path.home() / ".cache" / "mq-sidecar")
START_TIMEOUT_S = 180
STOP_TIMEOUT_S = 30

# Starts fast and idles cheaply, at the price of peak speed.
LIGHT_JVM = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xms32m"]

POM = """<project xmlns="http://maven.apache.org/POM/4.0.0">
<modelVersion>4.0.0</modelVersion>
<groupId>local</groupId><artifactId>jars</artifactId><version>1</version>
<dependencies>{}</dependencies>
</project>
"""
DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)
COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"


class BrokerError(Exception):
    """A broker or one of its tools failed. The text says why."""


def run(argv: Sequence[str | Path]) -> None:
    """Runs a command, showing its output only if it fails."""
    if shutil.which(argv[0]) is None:
        raise BrokerError(f"{argv[0]} is not installed; run scripts/setup.sh")
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BrokerError(f"{argv[0]} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")


def cached(name: str, inputs: Sequence[str], build: Callable[[Path], None]) -> Path:
    """Returns a cache folder that build() filled, once for these inputs across all processes."""
    digest = hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:10]
    folder = CACHE / f"{name}-{digest}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{folder}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            build(partial)
            partial.rename(folder)
    return folder


def fetch_jars(name: str, artifacts: Sequence[str]) -> str:
    """Returns the class path of the "group:artifact:version" list and all that it needs."""

    def download(folder: Path) -> None:
        print(f"Fetching the jars of {name} into {CACHE}", file=sys.stderr)
        pom = folder / "pom.xml"
        pom.write_text(POM.format("".join(DEPENDENCY.format(*a.split(":")) for a in artifacts)))
        run(["mvn", "-B", "-q", "-f", pom, COPY_GOAL, f"-DoutputDirectory={folder}"])

    return f"{cached(f'jars/{name}', artifacts, download)}/*"


def compile_java(sources: Sequence[Path], classpath: str) -> str:
    """Returns classpath with the compiled sources in front."""

    def build(folder: Path) -> None:
        run(["javac", "-proc:none", "-cp", classpath, "-d", folder, *sources])

    inputs = [classpath, *(source.read_text() for source in sources)]
    return f"{cached(f'classes/{sources[0].stem}', inputs, build)}:{classpath}"


class JavaProcess:
    """One server, known by NAME.pid in its folder, so that a later command can stop it."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        self._pid_file = folder / f"{name}.pid"
        self._marker = f"-Dlocalbroker.process={folder / name}"
        self._child: subprocess.Popen[bytes] | None = None

    def start(self, argv: Sequence[str], env: dict[str, str], ready: str) -> None:
        """Runs the java command line argv, and waits until it prints ready."""
        if self.pid() is not None:
            raise BrokerError(f"{self.name} is already running in {self.log.parent}")
        with self.log.open("w") as log:
            self._child = subprocess.Popen(
                [argv[0], self._marker, *argv[1:]],
                env=env,
                cwd=self.log.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._pid_file.write_text(str(self._child.pid))
        deadline = time.monotonic() + START_TIMEOUT_S
        while ready not in (output := self.log.read_text(errors="replace")):
            if self._child.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise BrokerError(f"{self.name} did not start; {self.log} ends:\n{output[-3000:]}")
            time.sleep(0.05)

    def pid(self) -> int | None:
        """None unless it runs. The marker tells it from a stranger that has reused the id."""
        try:
            pid = int(self._pid_file.read_text())
            arguments = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
        except OSError, ValueError:
            return None
        return pid if os.fsencode(self._marker) in arguments else None

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def stop(self) -> None:
        """Shuts it down cleanly, or by force if that takes too long."""
        self._signal(signal.SIGTERM)
        self.thaw()
        self._wait()
        self.kill()

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        self._wait()
        if self._child is not None:
            self._child.wait()
        self._pid_file.unlink(missing_ok=True)

    def _signal(self, number: int) -> None:
        if (pid := self.pid()) is not None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def _wait(self) -> None:
        deadline = time.monotonic() + STOP_TIMEOUT_S
        while self.pid() is not None and time.monotonic() < deadline:
            time.sleep(0.02)
