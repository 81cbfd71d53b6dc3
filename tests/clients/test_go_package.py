"""What is particular to the Go library."""

import os
import subprocess

import pytest

from support import ROOT


def go(*arguments, **environment):
    return subprocess.run(
        ["go", *arguments],
        cwd=ROOT / "proto" / "go",
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )


def test_its_unit_tests_pass():
    result = go("test", ".")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("system", ["darwin", "windows"])
def test_it_builds_on_a_developers_machine(system):
    result = go("vet", "./...", GOOS=system)
    assert result.returncode == 0, result.stderr
