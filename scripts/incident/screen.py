"""Prints the story, each line with its time."""

import os
import sys
import time

BOLD, DIM, RED, GREEN = "1", "2", "31", "32"

_began = time.monotonic()
_coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def _write(text: str, style: str) -> None:
    sys.stdout.write(f"\033[{style}m{text}\033[0m\n" if _coloured and style else f"{text}\n")
    sys.stdout.flush()


def heading(text: str) -> None:
    _write(f"\n{text}", BOLD)


def say(who: str, text: str, style: str = "") -> None:
    _write(f"{time.monotonic() - _began:5.1f}s  {who:<8} {text}", style)


def quote(output: str) -> None:
    for line in output.splitlines():
        _write(f"{'':17}{line}", "")
