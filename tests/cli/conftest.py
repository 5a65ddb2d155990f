import gc
import json
import logging
import sys
import uuid
from dataclasses import dataclass

import pytest

from orvanta.cli import main
from support.cluster import Cluster
from support.command import Terminal
from support.servers import Redis


@dataclass
class Output:
    out: str
    err: str


class Command:
    """Calls the command's entry point in this process, which spares each call the imports."""

    def __init__(self, monkeypatch, capsys, folder):
        self._monkeypatch, self._capsys, self._folder = monkeypatch, capsys, folder

    def __call__(self, *arguments, status=0):
        self._capsys.readouterr()
        self._monkeypatch.setattr(sys, "argv", ["orvanta", *map(str, arguments)])
        with pytest.raises(SystemExit) as exited:
            main()
        output = Output(*self._capsys.readouterr())
        assert (exited.value.code or 0) == status, output
        return output

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).out)

    def save(self, name, text):
        (self._folder / name).write_text(text)
        return name

    def deploy(self, xml):
        return self("deploy", self.save("model.bpmn", xml))


@pytest.fixture
def offline(monkeypatch, capsys, tmp_path):
    """The command, in an empty folder and with no settings."""
    monkeypatch.chdir(tmp_path)
    logger, thresholds = logging.getLogger("orvanta"), gc.get_threshold()
    monkeypatch.setattr(logger, "handlers", [])
    yield Command(monkeypatch, capsys, tmp_path)
    gc.unfreeze()
    gc.set_threshold(*thresholds)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    with Redis() as broker, Cluster(f"sqlite:///{folder}/cli.db", broker.url, folder) as cluster:
        cluster.worker("cli")
        yield cluster


@pytest.fixture
def cli(offline, cluster, monkeypatch):
    """The command, with a real worker and a workspace of its own."""
    for name, value in (cluster.environment | {"ORVANTA_WORKSPACE": uuid.uuid4().hex}).items():
        monkeypatch.setenv(name, value)
    return offline


@pytest.fixture
def terminal(tmp_path):
    with Terminal(tmp_path) as terminal:
        yield terminal
