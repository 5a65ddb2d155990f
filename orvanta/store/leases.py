"""Queries that claim, renew, finish and recover jobs.

`check_at` is when a ready job is sent again, a running job's lease lapses, or a forwarded one
is looked up. Each claim raises `claims`, which fences out the results of earlier ones.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, exists, func, select

from orvanta.store.sql import NOW, Row
from orvanta.store.tables import instances, jobs

_this = (jobs.c.instance_id == bindparam("id")) & (jobs.c.number == bindparam("job"))
_held = _this & (jobs.c.status == "running") & (jobs.c.claims == bindparam("claim"))
_suspended = exists().where(
    instances.c.instance_id == jobs.c.instance_id, instances.c.status == "suspended"
)
_claim = (
    jobs.update()
    .where(_this, jobs.c.status == "ready", ~_suspended)
    .values(status="running", claims=jobs.c.claims + 1, check_at=NOW + bindparam("lease"))
    .returning(jobs)
)
_renew = (
    jobs.update().where(_held).values(check_at=NOW + bindparam("lease")).returning(jobs.c.number)
)
_finish = (
    jobs.update()
    .where(_this, jobs.c.check_at.is_not(None), jobs.c.claims == bindparam("claim"))
    .returning(jobs.c.number)
)


def _key(job: Any) -> dict[str, Any]:
    return {"id": job.instance_id, "job": job.number, "claim": job.claims}


def find(connection: Connection, instance_id: str, number: int) -> Row | None:
    return connection.execute(select(jobs).where(_this), {"id": instance_id, "job": number}).first()


def claim(
    connection: Connection, instance_id: str, number: int, lease: float, **columns: Any
) -> Row | None:
    arguments = {"id": instance_id, "job": number, "lease": lease, **columns}
    return connection.execute(_claim, arguments).first()


def is_held(connection: Connection, job: Any) -> bool:
    return connection.execute(select(jobs.c.number).where(_held), _key(job)).first() is not None


def renew(connection: Connection, job: Any, lease: float, **columns: Any) -> bool:
    return connection.execute(_renew, {**_key(job), "lease": lease, **columns}).first() is not None


def finish(connection: Connection, job: Any, **columns: Any) -> bool:
    """Whether this outcome counts: the job is unfinished, and nobody has claimed it since."""
    arguments = {**_key(job), "check_at": None, "input": None, **columns}
    return connection.execute(_finish, arguments).first() is not None


def check_within(connection: Connection, job: Any, seconds: float) -> None:
    later = jobs.update().where(_this, jobs.c.check_at > NOW + seconds)
    connection.execute(
        later.values(check_at=NOW + seconds), {"id": job.instance_id, "job": job.number}
    )


_any_due = select(exists().where(jobs.c.check_at <= NOW, jobs.c.status == bindparam("status")))


def any_due(connection: Connection, status: str) -> bool:
    return bool(connection.scalar(_any_due, {"status": status}))


def due(connection: Connection, status: str, limit: int) -> Sequence[Row]:
    query = select(jobs).where(jobs.c.check_at <= NOW, jobs.c.status == status)
    query = query.order_by(jobs.c.check_at).limit(limit)
    return connection.execute(query.with_for_update(key_share=True, skip_locked=True)).all()


_ready = (jobs.c.check_at.is_not(None), jobs.c.status == "ready")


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
    same = (jobs.c.instance_id == oldest.c.instance_id) & (jobs.c.number == oldest.c.number)
    query = select(jobs).join(oldest, same).where(jobs.c.check_at <= NOW, jobs.c.status == "ready")
    locked = query.limit(limit).with_for_update(key_share=True, skip_locked=True, of=jobs)
    return connection.execute(locked).all()
