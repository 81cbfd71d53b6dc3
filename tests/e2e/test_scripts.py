"""The scripts that a new user runs first: the demo, the local broker and the benchmark."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from support import BINARY, ROOT


def run(script, *arguments, **environment):
    env = os.environ | {"MQ_SIDECAR": str(BINARY)} | environment
    argv = [ROOT / script, *arguments]
    return subprocess.run(argv, env=env, capture_output=True, text=True)


def processes_naming(folder):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if bytes(folder) in file.read_bytes():
                found.append(file.parent.name)
        except OSError:
            continue
    return found


def test_the_demo_plays_to_the_end_and_leaves_nothing_behind(make_rig):
    scratch = make_rig().folder
    done = run("scripts/demo", TMPDIR=str(scratch))

    assert done.returncode == 0, done.stdout + done.stderr
    told = re.findall(r"order-42 (\w+): done", done.stdout)
    assert told == ["CREATED", "PAID", "REFUND_CLOSED", "SHIPPED", "DELIVERED"]
    assert done.stdout.count("PAID_BY_BANK: done") == 1
    assert (processes_naming(scratch), list(scratch.iterdir())) == ([], [])


def test_the_local_broker_runs_until_it_is_stopped(tmp_path):
    def broker(*arguments):
        return run("scripts/broker", "--dir", tmp_path, *arguments)

    try:
        started = broker("--port", "0")
        assert started.returncode == 0, started.stderr
        assert "order_event" in broker("admin", "topicList").stdout
        failed = broker("admin", "topicRoute", "-t", "no_such_topic")
        assert (failed.returncode, "No topic route info" in failed.stderr) == (1, True), failed
        assert "already running" in broker("--port", "0").stderr
        assert list(tmp_path.glob("tmp/librocksdbjni*")), "Java's temporary files went elsewhere"
    finally:
        broker("stop")
    assert processes_naming(tmp_path) == []
    assert broker("status").returncode == 1


@pytest.mark.slow
def test_every_benchmark_scenario_runs_at_a_small_size(tmp_path):
    figures = tmp_path / "figures.json"
    done = run("tests/bench/run", "--scale", "0.02", "--repeats", "1", "--json", figures, "all")

    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads(figures.read_text())
    assert {figure["scenario"] for figure in results["figures"]} == set(results["seconds"])
