"""Installs each client library outside the checkout, in its language's usual way, and builds the
conformance app against that copy."""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys

from support import BINARY, ROOT

APPS = ROOT / "tests/clients/apps"
LIBRARIES = ["c", "threads", "asyncio", "go", "java"]
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]  # starts sooner
BUILD_PRODUCTS = shutil.ignore_patterns("target", "build", "*.egg-info", "__pycache__")


def run(*command, cwd, **variables):
    environment = {**os.environ, "MAVEN_OPTS": " ".join(JAVA[1:]), **variables}
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def copy(source, target):
    return shutil.copytree(source, target, ignore=BUILD_PRODUCTS)


class Installs:
    """Builds each thing once in `home`, which parallel test workers share."""

    def __init__(self, home):
        self.home = home

    def once(self, name, make):
        folder = self.home / name
        with open(self.home / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "done").exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                make(folder)
                (folder / "done").touch()
        return folder

    def conformance_app(self, library):
        if library == "c":
            return [self.once("c-app", self._build_c_app) / "app"]
        if library == "go":
            return [self.go_program("go-app", APPS / "go")]
        if library == "java":
            return [*JAVA, "-cp", self.java_class_path(), "App"]
        return [*self.python(), APPS / "app.py", library]

    def python(self):
        def install(folder):
            source = copy(ROOT / "proto/python", folder / "source")
            pip = [sys.executable, "-m", "pip", "install", "--quiet"]
            run(*pip, "--target", "site", source, cwd=folder)
            shutil.rmtree(source)

        # -S hides the test environment's packages, so a missing dependency shows.
        site = self.once("python", install) / "site"
        return ["env", f"PYTHONPATH={site}", sys.executable, "-S"]

    def c_program(self, name, source):
        def install(folder):
            # Without a rebuild, which would replace the binary under other tests.
            run("make", "--assume-old=all", "install", f"PREFIX={folder}", cwd=ROOT, MAKEFLAGS="")

        def build(folder):
            path = str(self.once("c", install) / "lib/pkgconfig")
            query = ["pkg-config", "--cflags", "--libs", "mq-sidecar"]
            flags = shlex.split(run(*query, cwd=folder, PKG_CONFIG_PATH=path))
            run("cc", "-Wall", "-Werror", source, *flags, "-o", "app", cwd=folder)

        return self.once(name, build) / "app"

    def _build_c_app(self, folder):
        """Against the library under test, which may be the sanitizers' build."""
        flags = ["-fsanitize=address,undefined"] if BINARY.parent.name == "sanitize" else []
        sources = [f"-I{ROOT}/proto/c", APPS / "app.c", BINARY.parent / "libmqsidecar.a"]
        run("cc", *flags, *sources, "-lprotobuf-c", "-lz", "-pthread", "-o", "app", cwd=folder)

    def go_program(self, name, source):
        def build(folder):
            copy(ROOT / "proto/go", folder / "mqsidecar")
            shutil.copy(source / "main.go", folder)
            run("go", "mod", "init", "example/app", cwd=folder)
            run("go", "mod", "edit", "-replace", "mqsidecar=./mqsidecar", cwd=folder)
            run("go", "mod", "tidy", cwd=folder)
            run("go", "build", "-o", "app", cwd=folder)

        return self.once(name, build) / "app"

    def maven_project(self, name, source, *goals):
        def build(folder):
            run("mvn", "-B", "-q", *goals, cwd=copy(source, folder / "project"))

        if name != "java":
            self.maven_project("java", ROOT / "proto/java", "install")
        return self.once(name, build) / "project/target"

    def java_class_path(self):
        goals = ["compile", "dependency:copy-dependencies"]
        target = self.maven_project("java-app", APPS / "java", *goals)
        return f"{target}/classes:{target}/dependency/*"
