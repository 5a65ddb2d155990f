"""The little SQL that differs between PostgreSQL and SQLite."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy
from sqlalchemy import Connection, Double, Table, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.expression import FunctionElement

Row = sqlalchemy.Row[*tuple[Any, ...]]


class DatabaseNow(FunctionElement[float]):
    """The database's own time, which every worker agrees on."""

    type = Double()
    inherit_cache = True


@compiles(DatabaseNow, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


@compiles(DatabaseNow, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


NOW = DatabaseNow()


def is_postgresql(connection: Connection) -> bool:
    return connection.dialect.name == "postgresql"


def insert_if_absent(connection: Connection, table: Table, row: Mapping[str, Any]) -> bool:
    """Whether the row was new. A concurrent writer of the same key is waited for."""
    dialect = postgresql if is_postgresql(connection) else sqlite
    statement = dialect.insert(table).on_conflict_do_nothing().returning(*table.primary_key)
    return connection.execute(statement, row).first() is not None


def lock_names(connection: Connection, names: Iterable[tuple[str, ...]]) -> None:
    """Lock things that have no row, until the transaction ends. SQLite has one writer anyway."""
    if is_postgresql(connection):
        digests = {hashlib.blake2b(repr(name).encode(), digest_size=8).digest() for name in names}
        for digest in sorted(digests):
            key = int.from_bytes(digest, signed=True)
            connection.execute(select(func.pg_advisory_xact_lock(key)))
