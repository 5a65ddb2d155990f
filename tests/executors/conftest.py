import tempfile

import pytest

from orvanta_executors import Runners, Script
from support.languages import Backends, require_language


@pytest.fixture(scope="session")
def backends():
    with Backends() as backends:
        yield backends


@pytest.fixture
def runners():
    with Runners() as runners:
        yield runners


@pytest.fixture
def run(runners):
    """Run a script given as text."""

    def run(language, source, /, *, timeout=60, **arguments):
        require_language(language)
        return runners.run(Script(language, source, "job"), arguments, timeout=timeout)

    return run


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The folder in which this test's runners work."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder
