"""Queries that filter and page. Pages continue after a key, so they cost the same at any depth."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, exists, select, tuple_

from orvanta.store.sql import Row, is_postgresql
from orvanta.store.tables import candidates, history, incidents, jobs, user_tasks

Condition = ColumnElement[bool]


def matching(table: Table, **values: Any) -> list[Condition]:
    return [table.c[name] == value for name, value in values.items()]


def page(
    connection: Connection,
    table: Table,
    conditions: Sequence[Condition],
    after: tuple[Any, ...] | None,
    size: int,
    *,
    newest_first: bool = False,
) -> Sequence[Row]:
    if is_postgresql(connection):
        # A plan that was cached for a common value reads the whole table for a rare one.
        connection.exec_driver_sql("SET LOCAL plan_cache_mode = force_custom_plan")
    key = tuple_(*table.primary_key)
    query = select(table).where(*conditions)
    if after is not None:
        query = query.where(key < after if newest_first else key > after)
    order = [column.desc() if newest_first else column for column in table.primary_key]
    return connection.execute(query.order_by(*order).limit(size)).all()


def keys(
    connection: Connection, table: Table, conditions: Sequence[Condition], *further: str
) -> Sequence[Row]:
    """The key of every row that matches, and the further columns."""
    query = select(*table.primary_key, *(table.c[name] for name in further)).where(*conditions)
    return connection.execute(query.order_by(*table.primary_key)).all()


def one(connection: Connection, table: Table, key: Mapping[str, Any]) -> Row | None:
    return connection.execute(select(table).filter_by(**key)).first()


def offered_to(user: str | None, groups: Collection[str]) -> Condition:
    """Whether the user, or one of the groups, is among a task's candidates."""
    as_user = (candidates.c.kind == "user") & candidates.c.name.in_([user] if user else [])
    as_group = (candidates.c.kind == "group") & candidates.c.name.in_(groups)
    return exists().where(
        candidates.c.instance_id == user_tasks.c.instance_id,
        candidates.c.number == user_tasks.c.number,
        as_user | as_group,
    )


def open_incidents(connection: Connection, instance_ids: Collection[str]) -> Sequence[Row]:
    query = select(incidents).where(incidents.c.instance_id.in_(instance_ids))
    return connection.execute(query.filter_by(status="open").order_by(*incidents.primary_key)).all()


def unfinished_jobs(connection: Connection, instance_ids: Collection[str]) -> Sequence[Row]:
    query = select(jobs.c.instance_id, jobs.c.number, jobs.c.status, jobs.c.worker, jobs.c.task_id)
    unfinished = query.where(jobs.c.instance_id.in_(instance_ids), jobs.c.check_at.is_not(None))
    return connection.execute(unfinished).all()


def history_of(connection: Connection, instance_id: str) -> Sequence[Row]:
    query = select(history.c.at, history.c.entries).filter_by(instance_id=instance_id)
    return connection.execute(query.order_by(history.c.number)).all()
