"""Queries that claim, renew, finish and recover jobs.

`check_at` is when a ready job is sent again, a running job's lease lapses, or a forwarded one
is looked up. Each claim raises `claims`, which fences out the results of earlier ones.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlalchemy import (
    Connection,
    Executable,
    bindparam,
    exists,
    func,
    literal_column,
    select,
)

from orvanta.store.sql import NOW, Row, as_json, keyed, records, unindexed
from orvanta.store.tables import instances, jobs

UNFINISHED = ("ready", "running", "forwarded")

_this = (jobs.c.instance_id == bindparam("id")) & (jobs.c.number == bindparam("job"))
_status = unindexed(jobs.c.status)
_held = _this & (_status == "running") & (jobs.c.claims == bindparam("claim"))
_instance_status = select(instances.c.status).where(instances.c.instance_id == jobs.c.instance_id)
_suspended = _instance_status.scalar_subquery() == "suspended"
_renew = (
    jobs.update().where(_held).values(check_at=NOW + bindparam("lease")).returning(jobs.c.number)
)


def _key(job: Any) -> dict[str, Any]:
    return {"id": job.instance_id, "job": job.number, "claim": job.claims}


def find(connection: Connection, instance_id: str, number: int) -> Row | None:
    return connection.execute(select(jobs).where(_this), {"id": instance_id, "job": number}).first()


@cache
def _claim(dialect: str) -> Executable:
    wanted = records(dialect, "wanted", jobs.c.instance_id, jobs.c.number, jobs.c.task_id)
    return (
        jobs.update()
        .where(keyed(dialect, jobs, wanted), _status == "ready", ~_suspended)
        .values(
            status="running",
            claims=jobs.c.claims + 1,
            check_at=NOW + bindparam("lease"),
            task_id=func.coalesce(wanted.c.task_id, jobs.c.task_id),
            worker=bindparam("by"),
            started_at=bindparam("at"),
        )
        .returning(jobs)
    )


def claim(
    connection: Connection,
    wanted: Sequence[tuple[str, int, str | None]],
    lease: float,
    worker: str,
    now: float,
) -> Sequence[Row]:
    rows = [{"instance_id": key, "number": number, "task_id": task} for key, number, task in wanted]
    arguments = {"wanted": as_json(rows), "lease": lease, "by": worker, "at": now}
    return connection.execute(_claim(connection.dialect.name), arguments).all()


def is_held(connection: Connection, job: Any) -> bool:
    return connection.execute(select(jobs.c.number).where(_held), _key(job)).first() is not None


def renew(connection: Connection, job: Any, lease: float, **columns: Any) -> bool:
    return connection.execute(_renew, {**_key(job), "lease": lease, **columns}).first() is not None


@cache
def _unfenced(dialect: str) -> Executable:
    held = records(dialect, "held", jobs.c.instance_id, jobs.c.number, jobs.c.claims)
    is_unfinished = _status.in_([literal_column(f"'{s}'") for s in UNFINISHED])
    query = (
        select(jobs.c.instance_id, jobs.c.number)
        .select_from(held)
        .join(jobs, keyed(dialect, jobs, held))
    )
    query = query.where(is_unfinished, jobs.c.claims == held.c.claims)
    return query.with_for_update(key_share=True, of=jobs)


def lock_unfenced(connection: Connection, held: Sequence[Any]) -> set[tuple[str, int]]:
    """Lock those of the jobs that are unfinished, and that nobody has claimed since."""
    rows = [{"instance_id": j.instance_id, "number": j.number, "claims": j.claims} for j in held]
    found = connection.execute(_unfenced(connection.dialect.name), {"held": as_json(rows)})
    return {(row.instance_id, row.number) for row in found}


def check_within(connection: Connection, job: Any, seconds: float) -> None:
    later = jobs.update().where(_this, jobs.c.check_at > NOW + seconds)
    connection.execute(
        later.values(check_at=NOW + seconds), {"id": job.instance_id, "job": job.number}
    )


_any_due = select(exists().where(jobs.c.check_at <= NOW, _status == bindparam("status")))


def any_due(connection: Connection, status: str) -> bool:
    return bool(connection.scalar(_any_due, {"status": status}))


def due(connection: Connection, status: str, limit: int) -> Sequence[Row]:
    query = select(jobs).where(jobs.c.check_at <= NOW, _status == status)
    query = query.order_by(jobs.c.check_at).limit(limit)
    return connection.execute(query.with_for_update(key_share=True, skip_locked=True)).all()


_ready = (jobs.c.check_at.is_not(None), _status == "ready")


def ready_of(connection: Connection, instance_id: str) -> Sequence[Row]:
    query = select(jobs).where(jobs.c.instance_id == instance_id, *_ready)
    return connection.execute(query.with_for_update(key_share=True, skip_locked=True)).all()


def ready_counts(connection: Connection) -> dict[str, int]:
    query = select(jobs.c.queue, func.count()).where(*_ready, ~_suspended).group_by(jobs.c.queue)
    return dict(connection.execute(query).tuples().all())


def overdue_among_oldest(
    connection: Connection, queue: str, count: int, limit: int
) -> Sequence[Row]:
    """Of the `count` oldest ready jobs of a queue, those whose message is overdue."""
    oldest = (
        select(jobs.c.instance_id, jobs.c.number)
        .where(*_ready, ~_suspended, jobs.c.queue == queue)
        .order_by(jobs.c.created_at)
        .limit(count)
        .subquery()
    )
    query = (
        select(jobs)
        .join(oldest, keyed(connection.dialect.name, jobs, oldest))
        .where(jobs.c.check_at <= NOW, _status == "ready")
    )
    locked = query.limit(limit).with_for_update(key_share=True, skip_locked=True, of=jobs)
    return connection.execute(locked).all()
