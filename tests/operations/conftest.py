"""Each test runs on both databases. It gets emptied tables, which is quicker than new ones."""

import contextlib
import uuid
from datetime import UTC, datetime

import pytest
from sqlalchemy import create_engine, select

from orvanta.store import tables
from orvanta.testing import Sandbox
from support.cluster import Cluster
from support.servers import Redis

KINDS = ["sqlite", "postgresql"]


def _new_database(request, folder):
    if request.param == "sqlite":
        return f"sqlite:///{folder / 'orvanta.db'}"
    return request.getfixturevalue("postgres").create_database()


@contextlib.contextmanager
def _application(url):
    """An application's own engine, with SQLAlchemy's default settings."""
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    yield engine
    engine.dispose()


@pytest.fixture(scope="package", params=KINDS)
def shared_url(request, tmp_path_factory):
    url = _new_database(request, tmp_path_factory.mktemp("operations"))
    with Sandbox(database_url=url) as box:
        box.processes()
    return url


@pytest.fixture(scope="package")
def sql(shared_url):
    with _application(shared_url) as engine:
        yield engine


@pytest.fixture
def heard():
    """What a history listener of the `box` has been told."""
    return []


@pytest.fixture
def box(shared_url, sql, heard):
    with sql.begin() as connection:
        for table in set(tables.metadata.tables.values()) - {tables.identity}:
            connection.execute(table.delete())
    now = datetime(2030, 1, 1, tzinfo=UTC)
    with Sandbox(database_url=shared_url, now=now, listeners=[heard.append]) as sandbox:
        yield sandbox


@pytest.fixture
def stored(sql):
    """Reads every row of every table that has any."""

    def read():
        with sql.connect() as connection:
            found = {
                name: connection.execute(select(table).order_by(*table.primary_key)).all()
                for name, table in tables.metadata.tables.items()
            }
        return {name.removeprefix("orvanta_"): rows for name, rows in found.items() if rows}

    return read


@pytest.fixture(scope="module", params=KINDS)
def cluster(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    with Redis() as broker, Cluster(_new_database(request, folder), broker.url, folder) as running:
        running.worker("worker", concurrency=3)
        yield running


@pytest.fixture
def engine(cluster):
    """A client of real workers, in a workspace of its own."""
    return cluster.engine.acting(workspace=uuid.uuid4().hex, actor="ada")


@pytest.fixture
def call(cluster, engine):
    """Runs an operation in the `engine`'s workspace, from a bare Celery client."""
    return lambda name, *args, **kwargs: cluster.call(
        name, *args, **{"workspace": engine.workspace, **kwargs}
    ).get(timeout=120)


@pytest.fixture
def application(cluster):
    with _application(cluster.database_url) as engine:
        yield engine
