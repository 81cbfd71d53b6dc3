"""A PostgreSQL server of a test's own, on loopback."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from localbroker import free_port
from support import wait_for


class Postgres:
    def __init__(self, bin_directory, port):
        self.jdbc_url = f"jdbc:postgresql://127.0.0.1:{port}/postgres?user=test"
        self.psql = [bin_directory / "psql", "-XAt", f"postgresql://test@127.0.0.1:{port}/postgres"]

    def run_query(self, sql):
        """Returns the rows as lines, or None if the query fails."""
        done = subprocess.run([*self.psql, "-c", sql], capture_output=True, text=True, check=False)
        return done.stdout.splitlines() if done.returncode == 0 else None


@contextlib.contextmanager
def start_postgres():
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    assert installed, "the postgresql package is missing: run scripts/setup.sh test"
    bin_directory = installed[-1].parent
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="mqs-postgres-") as directory:
        options = {"cwd": directory}
        if os.geteuid() == 0:  # PostgreSQL does not run as root
            options["user"] = "nobody"
            shutil.chown(directory, "nobody")
        initdb = [bin_directory / "initdb", "--no-sync", "--no-locale", "-A", "trust", "-U", "test"]
        subprocess.run([*initdb, "data"], check=True, **options)
        arguments = ["-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with subprocess.Popen([bin_directory / "postgres", *arguments], **options) as server:
            try:
                postgres = Postgres(bin_directory, port)
                wait_for(lambda: postgres.run_query("SELECT 1"), "PostgreSQL to start")
                yield postgres
            finally:
                server.send_signal(signal.SIGQUIT)  # its immediate shutdown
