"""Creating, migrating and refusing a schema."""

import subprocess
import sys

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine, inspect, text

from orvanta import ConfigurationError
from orvanta.store import schema
from orvanta.testing import Sandbox
from support.models import flows, process
from support.programs import ROOT

MODEL = process("order", flows("start > end"))


@pytest.fixture
def sql(database_url):
    engine = create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    yield engine
    engine.dispose()


def described(sql):
    """Each table's columns, keys and indexes, and whatever else the database says of it."""
    found = inspect(sql)
    description = {
        table: (
            [repr(column) for column in found.get_columns(table)],
            found.get_pk_constraint(table),
            found.get_unique_constraints(table),
        )
        for table in found.get_table_names()
    }
    queries = {
        "postgresql": "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'",
        "sqlite": "SELECT CASE type WHEN 'index' THEN coalesce(sql, name) "
        "ELSE name || (sql LIKE '%AUTOINCREMENT%') END FROM sqlite_master",
    }
    with sql.connect() as connection:
        return description, sorted(connection.scalars(text(queries[sql.dialect.name])))


def test_a_migrated_schema_equals_a_fresh_one(database_url, sql):
    with Sandbox(database_url=database_url) as box:
        box.processes()
    fresh = described(sql)
    assert "orvanta_instances" in fresh[0]
    assert all(table.startswith("orvanta_") for table in fresh[0])
    with sql.begin() as connection:
        for table in fresh[0]:
            connection.execute(text(f"DROP TABLE {table}"))
    with Sandbox(database_url=database_url) as box:
        box.upgrade_database()
        assert described(sql) == fresh
        box.deploy(MODEL)
        assert box.start("order").status == "completed"


def test_the_code_expects_the_last_migration():
    scripts = ScriptDirectory(str(ROOT / "orvanta/store/migrations"))
    assert scripts.get_current_head() == schema.REVISION


def test_upgrading_a_current_database_keeps_its_data_and_the_application_s_migrations(
    database_url, sql
):
    with sql.begin() as connection:
        connection.execute(text("CREATE TABLE alembic_version (version_num text)"))
        connection.execute(text("INSERT INTO alembic_version VALUES ('theirs')"))
    with Sandbox(database_url=database_url) as box:
        box.deploy(MODEL)
        assert box.upgrade_database() == schema.REVISION
        assert len(box.processes()) == 1
    with sql.connect() as connection:
        assert connection.scalars(text("SELECT * FROM alembic_version")).all() == ["theirs"]


def stamp(database_url, sql, revision):
    with Sandbox(database_url=database_url) as box:
        box.processes()
    with sql.begin() as connection:
        connection.execute(schema.revisions.update().values(version_num=revision))


def test_a_newer_schema_is_refused_even_by_an_upgrade(database_url, sql):
    stamp(database_url, sql, "9999")
    with Sandbox(database_url=database_url) as box:
        for attempt in (box.processes, lambda: box.deploy(MODEL), box.upgrade_database):
            with pytest.raises(ConfigurationError, match=r"schema 9999, newer .* upgrade Orvanta"):
                attempt()


def test_an_older_schema_asks_for_an_upgrade(database_url, sql):
    stamp(database_url, sql, "0000")
    refusal = pytest.raises(ConfigurationError, match="orvanta db upgrade")
    with Sandbox(database_url=database_url) as box, refusal:
        box.processes()


FIRST_USE = """
import sys
from orvanta.store.database import Database

print("ready", flush=True)
for url in sys.stdin:
    database = Database(url.strip(), 30)
    if sys.argv[1] == "upgrade":
        database.upgrade()
    print(database.id, flush=True)
    database.close()
"""


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_processes_that_meet_an_empty_database_at_once_agree_on_one(kind, request, tmp_path):
    if kind == "sqlite":
        urls = [f"sqlite:///{tmp_path}/{n}.db" for n in range(25)]
    else:
        urls = [request.getfixturevalue("postgres").create_database() for _ in range(3)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    users = [
        subprocess.Popen([sys.executable, "-c", FIRST_USE, role], **pipes)
        for role in ("use", "use", "use", "upgrade")
    ]
    try:
        assert {user.stdout.readline() for user in users} == {"ready\n"}
        for url in urls:
            for user in users:
                print(url, file=user.stdin)
            identities = {user.stdout.readline().strip() for user in users}
            assert [len(identity) for identity in identities] == [32]
    finally:
        for user in users:
            user.kill()
            user.communicate()
