"""The `check` and `settings` commands."""

import subprocess

from support import BINARY, ROOT


def test_the_sample_is_valid():
    done = subprocess.run([BINARY, "check", "-c", ROOT / "conf/sidecar.conf"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_mistake_is_named_by_check_and_stops_run(make_rig):
    sidecar = make_rig().sidecar(start=False, ack_dedline="3s")
    line = sidecar.config.read_text().splitlines().index("ack_dedline = 3s") + 1
    for command in ("check", "run"):
        done = sidecar.run(command, check=False)
        assert done.returncode == 1
        assert f"{sidecar.config}:{line}: " in done.stderr
        assert "did you mean ack_deadline?" in done.stderr


def test_check_asks_the_back_end(make_rig):
    broker = {"kind": "kafka", "address": "kafka.invalid:9092", "librdkafka.no.such.thing": "1"}
    done = make_rig().sidecar(start=False, sections={"broker": broker}).run("check", check=False)
    assert done.returncode == 1
    assert "no.such.thing" in done.stderr


def test_settings_shows_defaults_and_hides_secrets(make_rig):
    sections = {"alert oncall": {"url": "${HOOK}"}}
    sidecar = make_rig().sidecar(start=False, sections=sections, ack_deadline="120000 ms")
    sidecar.env["HOOK"] = "https://chat.invalid/hunter2"
    values = sidecar.json("settings")
    assert values["subscription orders"]["ack_deadline"] == "2m"
    assert values["subscription orders"]["retries"] == "3"
    assert values["alert oncall"]["url"] == "(hidden)"
    assert "url = (hidden)\n" in sidecar.run("settings").stdout
