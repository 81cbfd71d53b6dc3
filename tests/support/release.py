"""Builds the previous release from git history, for the upgrade tests."""

import os
import sys
from pathlib import Path

from localbroker.java import LIGHT_JVM, BrokerError, cached, compile_java, fetch_jars, run

from .sidecar import ROOT

COMMIT = "ee0ed658747936a4d7a7b784004c64b80b353a27"
JAVA_DEPENDENCIES = ["com.google.protobuf:protobuf-java:4.36.2", "org.slf4j:slf4j-simple:2.0.17"]
APP_SOURCES = "tests/clients/apps"


def _build_commit(directory):
    archive = directory / "source.tar"
    try:
        run(["git", "-C", ROOT, "archive", "--output", archive, COMMIT])
    except BrokerError as error:
        raise RuntimeError(
            f"the upgrade tests need commit {COMMIT} in the git history of {ROOT}; "
            f"in a shallow clone, run `git fetch --unshallow`. {error}"
        ) from None
    run(["tar", "-xf", archive, "-C", directory])
    archive.unlink()
    # Unoptimised, whatever the environment says about SANITIZE or WERROR.
    variables = ["CFLAGS=-O0", "MODE_FLAGS=", "BUILD=build", "WERROR="]
    run(["env", "MAKEFLAGS=", "make", "-C", directory, f"-j{os.cpu_count()}", *variables])

    apps = directory / APP_SOURCES
    c_inputs = [f"-I{directory}/proto/c", apps / "app.c", directory / "build/libmqsidecar.a"]
    run(["cc", *c_inputs, "-lprotobuf-c", "-lz", "-pthread", "-o", directory / "c-app"])
    go_output = directory / "go-app"
    run(["go", "-C", directory / "proto/go", "build", "-o", go_output, apps / "go/main.go"])


class Release:
    """The daemon of COMMIT, and its conformance app on each of its client libraries."""

    def __init__(self):
        # Another release of the distribution has other shared libraries.
        inputs = [COMMIT, Path("/etc/os-release").read_text()]
        directory = cached(f"releases/{COMMIT[:7]}", inputs, _build_commit)
        apps = directory / APP_SOURCES
        java_sources = [
            apps / "java/src/main/java/App.java",
            *sorted(directory.glob("proto/java/src/main/java/mqsidecar/*.java")),
        ]
        classpath = compile_java(java_sources, fetch_jars("release-client", JAVA_DEPENDENCIES))
        python = ["env", f"PYTHONPATH={directory}/proto/python", sys.executable, apps / "app.py"]
        self.binary = directory / "build/mq-sidecar"
        self.app_commands = {
            "c": [directory / "c-app"],
            "go": [directory / "go-app"],
            "java": ["java", *LIGHT_JVM, "-cp", classpath, "App"],
            "threads": [*python, "threads"],
            "asyncio": [*python, "asyncio"],
        }
