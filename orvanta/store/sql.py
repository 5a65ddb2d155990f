"""The little SQL that differs between PostgreSQL and SQLite."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec
import sqlalchemy
from sqlalchemy import (
    JSON,
    Column,
    ColumnElement,
    Connection,
    Double,
    Executable,
    FromClause,
    Table,
    Text,
    and_,
    any_,
    bindparam,
    cast,
    column,
    func,
    literal_column,
    select,
)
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


@cache
def inserting_absent(dialect: str, table: Table, returned: Column[Any]) -> Executable:
    """Inserts the rows whose key is new. A concurrent writer of the same key is waited for."""
    insert = postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)
    return insert.on_conflict_do_nothing().returning(returned)


def insert_if_absent(connection: Connection, table: Table, row: Mapping[str, Any]) -> bool:
    statement = inserting_absent(connection.dialect.name, table, table.c.workspace)
    return connection.execute(statement, row).first() is not None


def records(dialect: str, name: str, *columns: Column[Any]) -> FromClause:
    """The objects of the JSON array in the parameter `name`, as a table with these columns."""
    document = bindparam(name, type_=Text)
    if dialect == "postgresql":
        fields = [column(field.name, field.type) for field in columns]
        rows = func.json_to_recordset(cast(document, JSON)).table_valued(*fields)
        return rows.render_derived(with_types=True)
    each = func.json_each(document).table_valued("value")
    paths: dict[str, Any] = {field.name: literal_column(f"'$.{field.name}'") for field in columns}
    return select(
        *(func.json_extract(each.c.value, path).label(key) for key, path in paths.items())
    ).subquery()


def keyed(dialect: str, table: Table, rows: FromClause) -> ColumnElement[bool]:
    """Joins each of the rows to the table's row with the same primary key.

    With `=`, PostgreSQL scans the whole table if it is small when the statement is first planned,
    and keeps that plan. `= ANY` leaves it no way but a look-up for each row.
    """
    if dialect == "postgresql":
        return and_(
            *(key == any_(postgresql.array([rows.c[key.name]])) for key in table.primary_key)
        )
    return and_(*(key == rows.c[key.name] for key in table.primary_key))


def unindexed(text: ColumnElement[str]) -> ColumnElement[str]:
    """For a test on rows that are found by another index, so that none of its own is chosen."""
    return text.concat(literal_column("''"))


def as_json(rows: Sequence[Mapping[str, Any]]) -> str:
    return msgspec.json.encode(rows).decode()


def lock_names(connection: Connection, names: Iterable[tuple[str, ...]]) -> None:
    """Lock things that have no row, until the transaction ends. SQLite has one writer anyway."""
    if is_postgresql(connection):
        digests = {hashlib.blake2b(repr(name).encode(), digest_size=8).digest() for name in names}
        for digest in sorted(digests):
            key = int.from_bytes(digest, signed=True)
            connection.execute(select(func.pg_advisory_xact_lock(key)))
