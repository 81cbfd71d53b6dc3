"""A running app, and what it has printed."""

import os
import signal
import subprocess

from support import PATIENCE_S, wait_for


class AppProcess:
    def __init__(self, command, folder, name, environment):
        self.folder = folder
        self._stdout = folder / f"{name}.out"
        self._stderr = folder / f"{name}.err"
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )

    @property
    def output(self):
        return self._stdout.read_text(errors="replace")

    @property
    def errors(self):
        return self._stderr.read_text(errors="replace")

    def said(self, *words):
        """What follows these words, on each whole line that starts with them."""
        start = [str(word) for word in words]
        lines = [line.split(" ") for line in self.output.split("\n")[:-1]]
        return [line[len(start) :] for line in lines if line[: len(start)] == start]

    def wait_for(self, *words, times=1):
        wait_for(lambda: len(self.said(*words)) >= times, f"{times} lines that start with {words}")
        return self.said(*words)

    def wait_error(self, text):
        wait_for(lambda: text in self.errors, f"{text!r} on stderr")

    def open_gate(self, number):
        (self.folder / str(number)).touch()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def expect_clean_exit(self):
        status = self.process.wait(PATIENCE_S)
        # The JVM reports a SIGTERM even when its shutdown hooks have run.
        assert status == (143 if self.process.args[0] == "java" else 0), self.errors

    def expect_failure(self, text):
        assert self.process.wait(PATIENCE_S) == 1
        assert text in self.errors + self.output

    def stop(self):
        self.process.terminate()
        self.expect_clean_exit()

    def kill(self):
        self.process.kill()
        self.process.wait()
