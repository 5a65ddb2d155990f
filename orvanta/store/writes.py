"""Collects the row changes of any number of passes, and sends them together.

PostgreSQL gets one statement, however many tables and instances are touched, because a round
trip costs far more than a row.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

from sqlalchemy import Connection, Table, text

from orvanta.store import statements
from orvanta.store.sql import as_json, is_postgresql
from orvanta.store.statements import EXPECTED, Action, Shape

Values = dict[str, Any]
Groups = dict[Shape, list[Values]]


@cache
def _key_columns(table: Table) -> tuple[str, ...]:
    return tuple(key.name for key in table.primary_key)


def documents(groups: Groups) -> dict[str, str]:
    return {f"rows{number}": as_json(rows) for number, rows in enumerate(groups.values())}


def expected(revisions: Mapping[str, int]) -> dict[str, str]:
    return {EXPECTED: as_json([{"instance_id": k, "revision": n} for k, n in revisions.items()])}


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

    def take(self) -> Groups:
        groups: Groups = {}
        for key, (action, row) in self._rows.items():
            groups.setdefault((action, key[0], tuple(row)), []).append(row)
        self._rows = {}
        return groups

    def flush(self, connection: Connection) -> None:
        groups = self.take()
        if groups and is_postgresql(connection):
            statement = statements.for_documents(tuple(groups), "pyformat", is_guarded=False).string
            rows = documents(groups)
            if connection.dialect.paramstyle == "pyformat":
                connection.exec_driver_sql(statement, rows)
            else:  # a caller's connection may have a driver that marks parameters in another way
                connection.execute(text(statement % {name: f"(:{name})" for name in rows}), rows)
            return
        for shape, members in groups.items():
            renamed = [{f"new_{name}": value for name, value in row.items()} for row in members]
            connection.execute(statements.for_each_row(shape), renamed)

    def flush_unchanged(self, connection: Connection, revisions: Mapping[str, int]) -> set[str]:
        """On SQLite, write the rows of the instances that are still at these revisions."""
        passed = set(connection.scalars(statements.unchanged("sqlite"), expected(revisions)))
        self._rows = {k: v for k, v in self._rows.items() if v[1]["instance_id"] in passed}
        self.flush(connection)
        return passed
