"""Builds the statements that write collected rows. A shape is an action, a table and columns.

A value for an alarm column is a delay from the database's now.
"""

from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any, Literal

from sqlalchemy import (
    ColumnElement,
    Executable,
    Select,
    String,
    Table,
    Text,
    and_,
    any_,
    bindparam,
    cast,
    func,
    literal_column,
    select,
)
from sqlalchemy.dialects.postgresql import psycopg
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.dml import UpdateBase

from orvanta.store.sql import NOW, keyed, records
from orvanta.store.tables import instances

Action = Literal["insert", "update", "delete"]
Shape = tuple[Action, Table, tuple[str, ...]]
Given = Mapping[str, ColumnElement[Any]]

EXPECTED = "expected"
"""The parameter that holds the revisions which the instances must still have."""


def _change(shape: Shape, given: Given, *conditions: ColumnElement[bool]) -> UpdateBase:
    """The first condition finds the row, so an insert does without it."""
    action, table, _ = shape
    new = {n: NOW + v if table.c[n].info.get("is_alarm") else v for n, v in given.items()}
    if action == "insert":
        return table.insert().from_select(list(new), select(*new.values()).where(*conditions[1:]))
    if action == "delete":
        return table.delete().where(*conditions)
    changed = {name: value for name, value in new.items() if name not in table.primary_key.columns}
    return table.update().where(*conditions).values(changed)


def _same_key(table: Table, given: Given) -> ColumnElement[bool]:
    return and_(*(key == given[key.name] for key in table.primary_key))


@cache
def for_each_row(shape: Shape) -> Executable:
    """For SQLite, where a statement costs no round trip. Parameters are `new_<column>`."""
    _, table, names = shape
    given: Given = {name: bindparam(f"new_{name}", type_=table.c[name].type) for name in names}
    return _change(shape, given, _same_key(table, given))


def _locking(query: Select[Any]) -> Select[Any]:
    return query.with_for_update(key_share=True, skip_locked=True, of=instances)


@cache
def unchanged(dialect: str) -> Select[Any]:
    expected = records(dialect, EXPECTED, instances.c.instance_id, instances.c.revision)
    same = keyed(dialect, instances, expected) & (instances.c.revision == expected.c.revision)
    return _locking(select(instances.c.instance_id).select_from(expected).join(instances, same))


def _compiled(main: Select[Any], parts: Iterable[UpdateBase], style: str) -> SQLCompiler:
    dialect = psycopg.dialect(paramstyle=style)  # type: ignore[no-untyped-call]
    return main.add_cte(*(part.cte() for part in parts)).compile(dialect=dialect)


@lru_cache(maxsize=1024)
def for_documents(shapes: tuple[Shape, ...], style: str, *, is_guarded: bool) -> SQLCompiler:
    """One PostgreSQL statement. The parameter `rows<n>` is a JSON array of shape n's rows.

    A guarded one writes only for the `unchanged` instances, and selects their ids.
    """
    passed = select(unchanged("postgresql").cte("unchanged").c.instance_id)
    parts = []
    for number, shape in enumerate(shapes):
        _, table, names = shape
        rows = records("postgresql", f"rows{number}", *(table.c[name] for name in names))
        conditions = [keyed("postgresql", table, rows)]
        if is_guarded:
            conditions.append(rows.c.instance_id == any_(func.array(passed.scalar_subquery())))
        parts.append(_change(shape, {name: rows.c[name] for name in names}, *conditions))
    return _compiled(passed if is_guarded else select(literal_column("1")), parts, style)


@lru_cache(maxsize=1024)
def for_one_row_each(shapes: tuple[Shape, ...]) -> SQLCompiler:
    """The guarded statement for one instance's step, with a numbered parameter for each value.

    They are the instance's id and revision, and then each shape's columns. Sparing PostgreSQL the
    JSON takes a fifth off the statement.
    """
    count = 0

    def parameter(kind: Any) -> ColumnElement[Any]:
        nonlocal count
        count += 1
        return cast(literal_column(f"${count}"), Text if isinstance(kind, String) else kind)

    keys = instances.c.instance_id, instances.c.revision
    query = select(instances.c.instance_id).where(*[key == parameter(key.type) for key in keys])
    passed = select(_locking(query).cte("unchanged").c.instance_id)
    parts = []
    for shape in shapes:
        _, table, names = shape
        given = {name: parameter(table.c[name].type) for name in names}
        parts.append(_change(shape, given, _same_key(table, given), passed.exists()))
    return _compiled(passed, parts, "numeric_dollar")
