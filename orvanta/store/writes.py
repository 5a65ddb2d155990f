"""Collects the row changes of any number of passes, and sends them together.

PostgreSQL gets one statement, however many tables and instances are touched, because a round
trip costs far more than a row. A value for an alarm column is a delay from the database's now.
"""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any, Literal

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Select,
    Table,
    and_,
    any_,
    bindparam,
    func,
    literal_column,
    select,
    text,
)
from sqlalchemy.dialects.postgresql import psycopg
from sqlalchemy.sql.dml import UpdateBase

from orvanta.store.sql import NOW, as_json, is_postgresql, keyed, records
from orvanta.store.tables import instances

Action = Literal["insert", "update", "delete"]
Values = dict[str, Any]
Shape = tuple[Action, Table, tuple[str, ...]]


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
        if not self._rows:
            return
        if connection.dialect.paramstyle == "pyformat":
            connection.exec_driver_sql(*self.as_statement(None))
        elif is_postgresql(connection):
            # A caller's connection may have a driver that marks parameters in another way.
            statement, documents = self.as_statement(None)
            portable = statement % {name: f"(:{name})" for name in documents}
            connection.execute(text(portable), documents)
        else:
            for shape, rows in self._take().items():
                renamed = [{f"new_{name}": value for name, value in row.items()} for row in rows]
                connection.execute(_single(shape), renamed)

    def flush_unchanged(self, connection: Connection, revisions: Mapping[str, int]) -> set[str]:
        """On SQLite, write the rows of the instances that are still at these revisions."""
        unchanged = set(connection.scalars(_unchanged("sqlite"), {"expected": _expected(revisions)}))
        self._rows = {k: v for k, v in self._rows.items() if v[1]["instance_id"] in unchanged}
        self.flush(connection)
        return unchanged

    def as_statement(self, revisions: Mapping[str, int] | None) -> tuple[str, dict[str, str]]:
        """For PostgreSQL. With `revisions`, it writes only for the instances that are unlocked
        and still at them, and selects their ids.
        """
        groups = self._take()
        statement, names = _combined(frozenset(groups), revisions is not None)
        documents = {names[shape]: as_json(rows) for shape, rows in groups.items()}
        if revisions is not None:
            documents["expected"] = _expected(revisions)
        return statement, documents

    def _take(self) -> dict[Shape, list[Values]]:
        groups: dict[Shape, list[Values]] = {}
        for key, (action, row) in self._rows.items():
            groups.setdefault((action, key[0], tuple(row)), []).append(row)
        self._rows = {}
        return groups


def _expected(revisions: Mapping[str, int]) -> str:
    return as_json([{"instance_id": key, "revision": n} for key, n in revisions.items()])


def _statement(shape: Shape, given: dict[str, ColumnElement[Any]], same_row: ColumnElement[bool], *guards: ColumnElement[bool]) -> UpdateBase:
    action, table, _ = shape
    keys = _key_columns(table)
    new = {
        name: NOW + value if table.c[name].info.get("is_alarm") else value
        for name, value in given.items()
    }
    if action == "insert":
        return table.insert().from_select(list(new), select(*new.values()).where(*guards))
    if action == "delete":
        return table.delete().where(same_row, *guards)
    return table.update().where(same_row, *guards).values({n: v for n, v in new.items() if n not in keys})


@cache
def _single(shape: Shape) -> Executable:
    _, table, names = shape
    given: dict[str, ColumnElement[Any]] = {n: bindparam(f"new_{n}", type_=table.c[n].type) for n in names}
    return _statement(shape, given, and_(*(key == given[key.name] for key in table.primary_key)))


@cache
def _unchanged(dialect: str) -> Select[Any]:
    expected = records(dialect, "expected", instances.c.instance_id, instances.c.revision)
    same = keyed(dialect, instances, expected) & (instances.c.revision == expected.c.revision)
    query = select(instances.c.instance_id).select_from(expected).join(instances, same)
    return query.with_for_update(key_share=True, skip_locked=True, of=instances)


@lru_cache(maxsize=1024)
def _combined(shapes: frozenset[Shape], is_guarded: bool) -> tuple[str, dict[Shape, str]]:
    """The statement, and the name of the parameter that holds each shape's rows."""
    parameters = {shape: f"rows{number}" for number, shape in enumerate(shapes)}
    unchanged = select(_unchanged("postgresql").cte("unchanged").c.instance_id)
    parts = []
    for shape, parameter in parameters.items():
        _, table, names = shape
        rows = records("postgresql", parameter, *(table.c[name] for name in names))
        guards = []
        if is_guarded:
            guards = [rows.c.instance_id == any_(func.array(unchanged.scalar_subquery()))]
        same_row = keyed("postgresql", table, rows)
        parts.append(_statement(shape, {n: rows.c[n] for n in names}, same_row, *guards).cte())
    whole = (unchanged if is_guarded else select(literal_column("1"))).add_cte(*parts)
    return str(whole.compile(dialect=psycopg.dialect())), parameters  # type: ignore[no-untyped-call]
