"""The installation steps of start.py, against a fake virtual environment."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import start

FULL_INSTALL = ["create venv", "pip uv", "uv ."]


class FakeEnvironment:
    """Replaces venv, pip and uv, and records each step as the tool's name and its last argument."""

    def __init__(self, directory, monkeypatch):
        self.steps = []
        self.commands = []
        self.has_pip = False
        self.has_modules = False
        self.has_custom_index = False
        self.failing_tool = None
        monkeypatch.setattr(start, "VENV", directory)
        monkeypatch.setattr(start, "has_custom_package_index", lambda: self.has_custom_index)
        monkeypatch.setattr(start, "create_venv", self.create_venv)
        monkeypatch.setattr(start, "run_python", self.run_python)
        monkeypatch.setattr(start, "can_run_code", lambda code: self.has_pip and ("pip" in code or self.has_modules))

    def create_venv(self):
        for file in start.VENV.iterdir():
            file.unlink()
        self.steps.append("create venv")
        self.has_pip = self.has_modules = True

    def run_python(self, *arguments):
        if arguments[0] != "-m":
            return
        if arguments[1] == self.failing_tool:
            raise subprocess.CalledProcessError(1, arguments)
        self.commands.append(arguments)
        self.steps.append(f"{arguments[1]} {arguments[-1]}")

    def install_project(self):
        self.steps = []
        start.install_project("")
        return self.steps


@pytest.fixture
def environment(tmp_path, monkeypatch):
    return FakeEnvironment(tmp_path, monkeypatch)


def test_uv_selects_the_torch_build(environment):
    assert environment.install_project() == FULL_INSTALL
    assert "--torch-backend=auto" in environment.commands[-1]


def test_a_custom_package_index_is_the_only_source(environment):
    environment.has_custom_index = True
    assert environment.install_project() == ["create venv", "pip ."]


def test_pip_installs_the_default_build_if_uv_fails(environment, capsys):
    environment.failing_tool = "uv"
    assert environment.install_project() == ["create venv", "pip uv", "pip ."]
    assert "default build" in capsys.readouterr().out


def test_only_a_damaged_installation_is_recreated(environment):
    assert environment.install_project() == FULL_INSTALL
    assert environment.install_project() == []

    environment.has_pip = False
    assert environment.install_project() == FULL_INSTALL

    environment.has_modules = False
    assert environment.install_project() == ["pip uv", "uv .", *FULL_INSTALL]
    assert environment.install_project() == []


def test_a_custom_package_index_is_read_from_the_pip_configuration(monkeypatch):
    monkeypatch.setattr(start, "PYTHON", sys.executable)
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_TIMEOUT", "60")
    assert not start.has_custom_package_index()
    monkeypatch.setenv("PIP_INDEX_URL", "https://packages.example/simple")
    assert start.has_custom_package_index()


@pytest.mark.parametrize(
    ("interpreter", "message"),
    [
        (((3, 9), "Darwin", "arm64", 64), "3.15 or later, and this is 3.9"),
        (((3, 14), "Linux", "x86_64", 64), "3.15 or later, and this is 3.14"),
        (((3, 15), "Windows", "AMD64", 32), "64-bit"),
        (((3, 15), "Darwin", "x86_64", 64), "Intel Macs"),
    ],
)
def test_an_unsupported_interpreter_is_reported(interpreter, message):
    ast.parse(Path(start.__file__).read_bytes(), feature_version=(3, 8))
    with pytest.raises(SystemExit, match=message):
        start.check_python(*interpreter)
