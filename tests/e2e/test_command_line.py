"""Argument parsing, help, the man page and completion. No broker is needed."""

import os
import re
import subprocess

import pytest

from support import BINARY

CONFIG = """[broker]
kind = memory
[subscription orders]
topic = a
group = g
[subscription refunds]
topic = b
group = h
"""


def run(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "MQ_SIDECAR_CONFIG"}
    command = [BINARY, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=inherited | environment)


def command_names():
    listing = run("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    return [line[2:18].strip() for line in listing.splitlines()]


def test_the_version_and_each_commands_help():
    assert re.fullmatch(r"mq-sidecar \d+\.\d+\.\d+\n", run("--version").stdout)
    names = command_names()
    assert {"run", "check", "init", "status", "poison list", "poison replay"} <= set(names)
    for name in names:
        done = run(*name.split(), "--help")
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout.startswith(f"Usage: mq-sidecar {name} ")
        assert max(map(len, done.stdout.splitlines())) <= 100
    family = run("poison", "--help").stdout
    assert "poison drop" in family
    assert "doctor" not in family


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("", "Usage: mq-sidecar"),
        ("statsu", "did you mean 'status'?"),
        ("replay", "did you mean 'poison replay'?"),
        ("poison lsit", "did you mean 'poison list'?"),
        ("poison", "needs a second word"),
        ("poison list --raeson x", "did you mean --reason?"),
        ("poison list --tag", "--tag needs a value"),
        ("poison list --tag A --tag B", "--tag is given twice"),
        ("poison list --held=no", "--held takes no value"),
        ("poison list extra", "did not expect 'extra'"),
        ("send \u2013json", "write two plain hyphens"),
        ("poison replay \u2014all", "write two plain hyphens"),
        ("poison show", "it needs ID"),
        ("poison drop", "say which messages"),
        ("poison drop ID --all", "ids or filters, not both"),
        ("poison replay --all --body-file x", "exactly one id"),
        ("poison archive", "it needs --db FILE"),
        ("send --property colour x", "write NAME=VALUE"),
        ("--json run", "no option --json"),
        ("\x1b[2J", "no command '\\x1b[2J'"),
    ],
)
def test_a_wrong_line_is_explained(line, complaint):
    done = run(*line.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_the_file_is_named_before_or_after_the_command_or_by_the_environment(tmp_path):
    config = tmp_path / "two.conf"
    config.write_text(CONFIG)
    for done in (
        run("-c", config, "tail"),
        run("tail", f"--config={config}", MQ_SIDECAR_CONFIG="/missing"),
        run("tail", MQ_SIDECAR_CONFIG=str(config)),
    ):
        assert done.returncode == 1
        assert f"choose a subscription with -s NAME; {config} has orders, refunds" in done.stderr
    assert "no subscription is named order;" in run("tail", "-c", config, "-s", "order").stderr


def test_output_that_is_lost_is_a_failure():
    with open("/dev/full", "w") as full:
        done = subprocess.run([BINARY, "help", "--man"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert b"could not write all of the output" in done.stderr


def test_the_man_page_has_every_command():
    page = run("help", "--man").stdout
    assert page.startswith(".TH MQ\\-SIDECAR 1")
    assert all(f'.SS "{name}' in page for name in command_names())
    assert "\\-\\-body\\-file FILE" in page


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("poi", ["poison"]),
        ("poison re", ["replay"]),
        ("-c file poison replay ID --dry", ["--dry-run"]),
        ("poison list -c co", []),
    ],
)
def test_bash_completes(words, offered):
    script = run("help", "--bash-completion").stdout + (
        f"COMP_WORDS=(mq-sidecar {words}); COMP_CWORD={len(words.split())}\n"
        '_mq_sidecar; echo "${COMPREPLY[@]}"'
    )
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == offered


def test_an_app_with_neither_file_nor_subscription_is_a_wrong_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = run("exec", "--", "true")
    assert (done.returncode, "name the subscription with -s" in done.stderr) == (2, True)
