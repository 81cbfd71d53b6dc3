"""Waiting on conditions rather than for a time."""

import os
import time

# How long to wait for something that should happen at once. Only a failing test waits it out.
PATIENCE_S = float(os.environ.get("MQ_TEST_PATIENCE", "45"))
NEVER = "10m"  # a deadline or delay that no test reaches


def _pauses(seconds):
    """Yields at once, then at growing intervals until the time is up."""
    deadline = time.monotonic() + seconds
    pause = 0.01
    yield
    while time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
        yield


def wait_for(condition, what=None, timeout=PATIENCE_S):
    """Returns condition()'s first true value."""
    __tracebackhide__ = True
    for _ in _pauses(timeout):
        if value := condition():
            return value
    raise AssertionError(f"waited {timeout:g} s for {what or 'a condition'}")


def wait_equal(probe, expected, timeout=PATIENCE_S):
    """Waits until probe() returns expected; a failure shows what it returned last."""
    __tracebackhide__ = True
    for _ in _pauses(timeout):
        if (value := probe()) == expected:
            return
    raise AssertionError(f"waited {timeout:g} s for {expected!r:.2000}, but got {value!r:.2000}")


def stays(probe, expected, seconds):
    """Fails if probe() returns anything but expected within that time."""
    __tracebackhide__ = True
    for _ in _pauses(seconds):
        value = probe()
        assert value == expected, f"{expected!r:.2000} became {value!r:.2000}"
