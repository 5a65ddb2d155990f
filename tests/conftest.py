import os

import pytest

from support.programs import extend_path, is_excused
from support.servers import Postgres, Redis

IN_CI = os.environ.get("CI") == "true"


def pytest_configure():
    extend_path()
    _clear_settings()  # Imports and wider fixtures run before `clean_environment` does.


@pytest.fixture(autouse=True)
def clean_environment():
    """Keep tests off the developer's own database and broker, and off each other's."""
    _clear_settings()


def _clear_settings():
    for name in list(os.environ):
        if name.startswith(("ORVANTA_", "CELERY_")):
            del os.environ[name]


@pytest.fixture(scope="session")
def postgres():
    with Postgres(fsync=False) as server:  # Only a power cut could tell the difference.
        yield server


@pytest.fixture(scope="session")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path / 'orvanta.db'}"
    else:
        server = request.getfixturevalue("postgres")
        url = server.create_database()
        yield url
        server.drop_database(url)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _refuse_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _refuse_skip_in_ci((yield))


def _refuse_skip_in_ci(report):
    if IN_CI and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not is_excused(reason):
            report.outcome = "failed"
            report.longrepr = f"A skip is a failure in CI: {reason}"
    return report
