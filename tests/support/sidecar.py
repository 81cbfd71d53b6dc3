"""Runs the real binary: the daemon, and its commands."""

import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

from .app import App
from .waiting import PATIENCE_S, wait_equal, wait_for

ROOT = Path(__file__).parents[2]
BINARY = Path(os.environ.get("MQ_SIDECAR") or ROOT / "build" / "mq-sidecar").resolve()
SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|: runtime error: ")


def config_text(sections):
    """The INI form of {section: {setting: value}}. A value of None is left out."""
    lines = []
    for section, settings in sections.items():
        lines.append(f"[{section}]")
        lines += [f"{name} = {value}" for name, value in settings.items() if value is not None]
    return "\n".join(lines) + "\n"


def memory_mib(pid, field="VmRSS"):
    """Resident memory now, or with "VmHWM" at its peak."""
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    if not found:
        raise ProcessLookupError(pid)
    return int(found[1]) / 1024


class Sidecar:
    """A config file, a state folder, and at most one daemon at a time."""

    def __init__(self, folder, sections):
        """sections is {section: {setting: value}}; socket, state_dir and http have defaults."""
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.config = folder / "sidecar.conf"
        self.log_path = folder / "sidecar.log"
        own = {"socket": folder / "app.sock", "state_dir": folder / "state", "http": "off"}
        self.sections = {**sections, "sidecar": own | sections.get("sidecar", {})}
        self.socket = Path(self.sections["sidecar"]["socket"])
        self.state_dir = Path(self.sections["sidecar"]["state_dir"])
        self.env = dict(os.environ)  # for the daemon and for commands
        self.binary = BINARY
        self.process = None
        self._apps = []
        self.log_path.touch()
        self.write_config()

    def write_config(self):
        """Replaces the file in one step with self.sections."""
        partial = self.config.with_suffix(".partial")
        partial.write_text(config_text(self.sections))
        partial.replace(self.config)

    def reconfigure(self, section="subscription orders", **settings):
        """Changes the file and sends SIGHUP. It does not wait for the change to apply."""
        self.sections.setdefault(section, {}).update(settings)
        self.write_config()
        self.signal(signal.SIGHUP)

    def run(self, *arguments, check=True, input=None, text=True, timeout=2 * PATIENCE_S):
        """Runs a command with this config, and returns its CompletedProcess."""
        __tracebackhide__ = True
        done = subprocess.run(
            self.command(*arguments),
            env=self.env,
            input=input,
            stdin=subprocess.DEVNULL if input is None else None,
            capture_output=True,
            text=text,
            timeout=timeout,
        )
        errors = done.stderr if text else done.stderr.decode(errors="replace")
        assert not SANITIZER_REPORT.search(errors), errors
        failed = done.returncode < 0 or (check and done.returncode != 0)
        assert not failed, f"{arguments} exited with {done.returncode}:\n{done.stdout}{errors}"
        return done

    def command(self, *arguments):
        """The command line, with -c before any `--`."""
        words = [str(argument) for argument in arguments]
        end = words.index("--") if "--" in words else len(words)
        return [str(self.binary), *words[:end], "-c", str(self.config), *words[end:]]

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def start(self, prefix=()):
        """Starts the daemon and waits until it answers. prefix is a command such as prlimit."""
        assert self.process is None, "it is already running"
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                [*prefix, *self.command("run")],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_for(self._answers, "the daemon to start")
        return self

    def _answers(self):
        assert self.process.poll() is None, f"the daemon exited:\n{self.log()[-3000:]}"
        try:
            return self.status() and self.socket.exists()
        except FileNotFoundError, ConnectionError:
            return False

    def status(self):
        """What `status --json` prints, asked of the admin socket without starting a process."""
        with socket.socket(socket.AF_UNIX) as admin:
            admin.settimeout(PATIENCE_S)
            admin.connect(str(self.state_dir / "admin.sock"))
            admin.sendall(b'{"command":"status"}\n')
            with admin.makefile("rb") as reply:
                return json.load(reply)

    def subscription(self, name="orders"):
        return next(each for each in self.status()["subscriptions"] if each["name"] == name)

    def queues(self, name="orders"):
        """The status of the queues of the subscription's topic that this sidecar has."""
        status = self.subscription(name)
        return [queue for queue in status["queues"] if queue["topic"] == status["topic"]]

    def waits(self, name="orders"):
        return [queue["wait"] for queue in self.queues(name)]

    def count(self, outcome, name="orders"):
        """How many messages have had that outcome: "acked", "late_ack", ..."""
        return self.subscription(name)["outcomes"][outcome]

    def case_states(self, name="orders"):
        return [case["state"] for case in self.subscription(name)["cases"]]

    def wait_owning(self, count, name="orders"):
        """Waits until it has just `count` queues, all leased and past their start."""
        __tracebackhide__ = True
        unsettled = ("no_lease", "starting", "releasing")
        wait_equal(
            lambda: [q["leased"] and q["wait"] not in unsettled for q in self.queues(name)],
            [True] * count,
        )

    def connect(self):
        """An App that has sent nothing yet."""
        self._apps.append(App(self.socket))
        return self._apps[-1]

    def app(self, subscription="orders", concurrency=1, **fields):
        """An App that has subscribed."""
        return self.connect().subscribe(subscription, concurrency, **fields)

    def log(self):
        """All that its daemons have logged, across restarts."""
        return self.log_path.read_text(errors="replace")

    def wait_log(self, text):
        __tracebackhide__ = True
        wait_for(lambda: text in self.log(), f"{text!r} in the log")

    def memory_mib(self, field="VmRSS"):
        return memory_mib(self.process.pid, field)

    def signal(self, number):
        self.process.send_signal(number)

    def freeze(self):
        self.signal(signal.SIGSTOP)

    def thaw(self):
        self.signal(signal.SIGCONT)

    def terminate(self):
        """Sends SIGTERM; wait_exit() then sees it out."""
        self.signal(signal.SIGTERM)

    def wait_exit(self, expected=0):
        """Waits for the daemon to end with that status, or with any if expected is None."""
        __tracebackhide__ = True
        process, self.process = self.process, None
        try:
            status = process.wait(PATIENCE_S)
        finally:
            process.kill()
            process.wait()
        assert expected in (None, status), f"the daemon exited with {status}:\n{self.log()[-3000:]}"
        return status

    def stop(self):
        self.terminate()
        self.wait_exit()

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait_exit(-signal.SIGKILL)

    def close(self):
        """Ends its apps and daemon. Fails on a bad exit or a sanitizer's report."""
        try:
            for app in self._apps:
                app.close()
        finally:
            if self.process is not None:
                self.thaw()
                self.stop()
        assert not SANITIZER_REPORT.search(self.log()), self.log()[-6000:]
