"""Creates the tables in an empty database, and migrates older ones."""

import uuid
from pathlib import Path

from sqlalchemy import (
    Column,
    Connection,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    inspect,
    select,
)

from orvanta.errors import ConfigurationError
from orvanta.store import tables
from orvanta.store.sql import lock_names

REVISION = "0001"

# Alembic's own table, under a name that leaves the application's alone.
revisions = Table(
    "orvanta_alembic_version",
    MetaData(),
    Column("version_num", String(32)),
    PrimaryKeyConstraint("version_num", name="orvanta_alembic_version_pkc"),
)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(revisions.name):
        return None
    found: str | None = connection.scalar(select(revisions.c.version_num))
    if found is not None and found > REVISION:
        raise ConfigurationError(
            f"the database has schema {found}, newer than {REVISION}; upgrade Orvanta"
        )
    return found


def identify(connection: Connection) -> str | None:
    """The database's id, or None if it has no tables yet."""
    found = _revision(connection)
    if found is None:
        return None
    if found != REVISION:
        raise ConfigurationError(
            f"the database has schema {found} and needs {REVISION}; run `orvanta db upgrade`"
        )
    return str(connection.scalar(select(tables.identity.c.database_id)))


def create(connection: Connection) -> str:
    lock_names(connection, [("schema",)])
    if (found := identify(connection)) is not None:
        return found
    tables.metadata.create_all(connection, checkfirst=False)
    revisions.create(connection, checkfirst=True)
    connection.execute(revisions.insert().values(version_num=REVISION))
    database_id = uuid.uuid4().hex
    connection.execute(tables.identity.insert().values(database_id=database_id))
    return database_id


def upgrade(connection: Connection) -> str:
    # Alembic is slow to import, and only this command needs it.
    from alembic import command
    from alembic.config import Config

    lock_names(connection, [("schema",)])
    _revision(connection)
    config = Config(attributes={"connection": connection})
    location = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", location.replace("%", "%%"))
    command.upgrade(config, "head")
    return REVISION
