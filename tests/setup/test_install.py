"""The package as users get it, with its declared dependencies alone."""

import shutil
import subprocess
import sys

import pytest

from support.command import Terminal
from support.programs import ROOT, require

pytestmark = pytest.mark.timeout(900)

SOURCES = ("orvanta", "tasks", "executors", "examples", "tests")
TOP_LEVEL = """
import importlib.metadata as m, orvanta, sys
assert orvanta.__file__.startswith(sys.prefix)
names = {file.parts[0] for file in m.files("orvanta-engine")}
print(*sorted(name for name in names if name != ".." and not name.endswith(".dist-info")))
"""


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def pip(*arguments, cwd):
    run(sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments, cwd=cwd)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for name in SOURCES:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", ".", cwd=folder)
    return folder / "bin" / "python"


def wheel(source, folder):
    pip("wheel", "--no-deps", source, cwd=folder)
    return next(folder.glob("orvanta_engine-*-py3-none-any.whl"))


def git_url(source, folder):
    git = [require("git"), "-c", "user.name=tests", "-c", "user.email=tests@localhost"]
    for command in ("init", "add .", "commit --no-gpg-sign --no-verify --message=source"):
        run(*git, *command.split(), cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_install_runs_the_example_outside_the_checkout(package, source, python, tmp_path):
    pip("--python", python, "uninstall", "--yes", "orvanta-engine", cwd=tmp_path)
    pip("--python", python, "install", "--no-compile", package(source, tmp_path), cwd=tmp_path)
    installed = run(python, "-c", TOP_LEVEL, cwd=tmp_path).split()
    assert installed == ["orvanta", "orvanta_executors", "orvanta_tasks"]

    shutil.copytree(ROOT / "examples" / "order", tmp_path / "order")
    with Terminal(tmp_path, python.with_name("orvanta")) as terminal:
        terminal.environment.pop("PYTHONPATH", None)
        terminal.environment.pop("PYTHONDONTWRITEBYTECODE", None)
        terminal.hide_broker_servers()
        terminal.save("tasks.py", "raise SystemExit('a Celery user has a module of this name')")
        order = terminal("run", "order/order.bpmn", "--var", "amount=640", "--json").json()
    assert (order["status"], order["result"]["payment"]) == ("completed", "invoice")
