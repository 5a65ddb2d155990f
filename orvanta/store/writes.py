"""Collects the row changes of any number of passes, and sends them together.

PostgreSQL gets one statement, however many tables and instances are touched, because a round
trip costs far more than a row. A value for an alarm column is a delay from the database's now.
"""

from functools import cache
from typing import Any, Literal

import msgspec
from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    Executable,
    Table,
    Text,
    bindparam,
    cast,
    column,
    func,
    literal_column,
    select,
)
from sqlalchemy.sql.dml import UpdateBase

from orvanta.store.sql import NOW, is_postgresql

Action = Literal["insert", "update", "delete"]
Values = dict[str, Any]
Shape = tuple[Action, Table, tuple[str, ...]]

_encode = msgspec.json.Encoder().encode


@cache
def _key_columns(table: Table) -> tuple[str, ...]:
    return tuple(key.name for key in table.primary_key)


class Writes:
    """Changes to one row merge, since one statement cannot change a row twice."""

    def __init__(self) -> None:
        self._rows: dict[tuple[Any, ...], tuple[Action, Values]] = {}

    def insert(self, table: Table, row: Values) -> None:
        self._rows[table, *[row[name] for name in _key_columns(table)]] = "insert", row

    def update(self, table: Table, row: Values) -> None:
        key = (table, *[row[name] for name in _key_columns(table)])
        _, merged = self._rows.setdefault(key, ("update", row))
        if merged is not row:
            merged.update(row)

    def delete(self, table: Table, row: Values) -> None:
        self._rows[table, *[row[name] for name in _key_columns(table)]] = "delete", row

    def flush(self, connection: Connection) -> None:
        groups: dict[Shape, list[Values]] = {}
        for key, (action, row) in self._rows.items():
            groups.setdefault((action, key[0], tuple(row)), []).append(row)
        self._rows = {}
        if not groups:
            return
        if is_postgresql(connection):
            documents = {
                f"rows{n}": _encode(rows).decode() for n, rows in enumerate(groups.values())
            }
            connection.execute(_combined(tuple(groups)), documents)
        else:
            for shape, rows in groups.items():
                renamed = [{f"new_{name}": value for name, value in row.items()} for row in rows]
                connection.execute(_single(shape), renamed)


def _statement(shape: Shape, given: dict[str, ColumnElement[Any]]) -> UpdateBase:
    action, table, _ = shape
    keys = _key_columns(table)
    new = {
        name: NOW + value if table.c[name].info.get("is_alarm") else value
        for name, value in given.items()
    }
    if action == "insert":
        return table.insert().from_select(list(new), select(*new.values()))
    same_row = [table.c[name] == given[name] for name in keys]
    if action == "delete":
        return table.delete().where(*same_row)
    return table.update().where(*same_row).values({n: v for n, v in new.items() if n not in keys})


@cache
def _single(shape: Shape) -> Executable:
    _, table, names = shape
    return _statement(shape, {n: bindparam(f"new_{n}", type_=table.c[n].type) for n in names})


@cache
def _combined(shapes: tuple[Shape, ...]) -> Executable:
    parts = []
    for number, shape in enumerate(shapes):
        _, table, names = shape
        document = cast(bindparam(f"rows{number}", type_=Text), JSON)
        rows = (
            func.json_to_recordset(document)
            .table_valued(*(column(name, table.c[name].type) for name in names))
            .render_derived(with_types=True)
        )
        parts.append(_statement(shape, {name: rows.c[name] for name in names}).cte())
    return select(literal_column("1")).add_cte(*parts)
