"""Looking at a sidecar as an operator does: over HTTP, as Prometheus, and in a browser."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile

from .waiting import PATIENCE_S

SAMPLE = re.compile(r"mq_sidecar_(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def watched(rig, *, sidecar=None, queues=1, sections=None, **settings):
    """A sidecar with HTTP on. `queues` is for the memory broker."""
    sections = {"sidecar": {"http": "127.0.0.1:0", **(sidecar or {})}, **(sections or {})}
    if not rig.broker:
        sections.setdefault("broker", {"queues": queues})
    return rig.sidecar(sections=sections, **settings)


def send(sidecar, *messages):
    """Sends with the `send` command; each is a body, or a line's fields. Returns their ids."""
    lines = [each if isinstance(each, dict) else {"body": each, "key": "k"} for each in messages]
    text = "".join(json.dumps(line) + "\n" for line in lines)
    done = sidecar.run("send", "-s", "orders", "--file", "-", "--json", input=text)
    return [json.loads(line)["id"] for line in done.stdout.splitlines()]


def connect(address):
    host, _, port = address.rpartition(":")
    return socket.create_connection((host, int(port)), PATIENCE_S)


def request(address, path, method="GET", **options):
    """The response, with its body in .text."""
    connection = http.client.HTTPConnection(address, timeout=PATIENCE_S)
    try:
        connection.request(method, path, **options)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        connection.close()


def get(sidecar, path):
    response = request(sidecar.status()["http"], path)
    assert response.status == 200
    return response.text


def samples(sidecar):
    """(name without the prefix, labels, value) for each line of /metrics."""
    lines = [line for line in get(sidecar, "/metrics").splitlines() if not line.startswith("#")]
    parts = [SAMPLE.fullmatch(line).groups("") for line in lines]
    return [(name, dict(LABEL.findall(labels)), float(value)) for name, labels, value in parts]


def metric(sidecar, name, **labels):
    """The sum of the samples that have these labels; None if there are none."""
    values = [v for n, own, v in samples(sidecar) if n == name and labels.items() <= own.items()]
    return sum(values) if values else None


def browse(url, *options):
    """Loads a page in Chromium. Returns its DOM as HTML, and the lines of its console."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "chromium is not installed; run scripts/setup.sh test"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [
            chromium,
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-sync",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-first-run",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            f"--user-data-dir={profile}",
            "--enable-logging=stderr",
            "--virtual-time-budget=3000",
            "--dump-dom",
            *options,
            url,
        ]
        done = subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=3 * PATIENCE_S
        )
    return done.stdout, [line for line in done.stderr.splitlines() if ":CONSOLE" in line]
