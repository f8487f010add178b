"""These tests use the installed wheel, away from the repository and with no CUDA toolkit. `.ci/python.sh` runs them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

COMMANDS = Path(sys.executable).parent


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.defpath)
    for variable in ["CUDA_HOME", "CUDA_PATH", "NVDISASM", "PTXAS"]:
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def trace():
    """Runs Python with these arguments, and records `run.wtrace`."""

    def run(*arguments, options=()):
        command = [COMMANDS / "trace", "--device=cpu", "-o", "run.wtrace", *options, "--", sys.executable, *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    return run
