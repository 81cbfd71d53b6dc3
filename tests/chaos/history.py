"""The history of a trial, in the form that tests/sim/event.h describes."""

import os
import time
from collections.abc import Iterable
from pathlib import Path


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def event_line(ms: int, kind: str, **fields: int | str) -> str:
    return " ".join([str(ms), kind, *(f"{name}={value}" for name, value in fields.items())]) + "\n"


class History:
    """Any number of threads and processes can add to one file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)

    def add(self, kind: str, **fields: int | str) -> None:
        self.add_lines([event_line(now_ms(), kind, **fields)])

    def add_lines(self, lines: Iterable[str]) -> None:
        os.write(self._descriptor, "".join(lines).encode())

    def sort_into(self, path: Path) -> None:
        """Events of the same millisecond stay in the order in which they were added."""
        lines = self.path.read_text().splitlines(keepends=True)
        path.write_text("".join(sorted(lines, key=lambda line: int(line.partition(" ")[0]))))
