"""Queries on workspaces, processes and versions."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, func, select, union

from orvanta.store.sql import Row, insert_if_absent, lock_names
from orvanta.store.tables import instances, processes, schedules, start_events, versions, workspaces

_entitled = func.coalesce(
    select(workspaces.c.entitled)
    .where(workspaces.c.workspace == bindparam("workspace"))
    .scalar_subquery(),
    True,
).label("entitled")

# The share lock keeps a process from being deleted under a start that is in flight.
_startable = (
    select(processes, _entitled)
    .where(processes.c.workspace == bindparam("workspace"))
    .with_for_update(read=True, key_share=True, of=processes)
)
_by_id = _startable.where(processes.c.process == bindparam("process"))


def is_entitled(connection: Connection, workspace: str) -> bool:
    return bool(connection.scalar(select(_entitled), {"workspace": workspace}))


def set_entitled(connection: Connection, workspace: str, entitled: bool) -> None:
    if not insert_if_absent(connection, workspaces, {"workspace": workspace, "entitled": entitled}):
        this = workspaces.c.workspace == workspace
        connection.execute(workspaces.update().where(this).values(entitled=entitled))


def workspace_names(connection: Connection) -> Sequence[str]:
    return connection.scalars(
        union(select(workspaces.c.workspace), select(processes.c.workspace))
    ).all()


def process_to_start(connection: Connection, workspace: str, process: str) -> Row | None:
    return connection.execute(_by_id, {"workspace": workspace, "process": process}).first()


def processes_started_by(
    connection: Connection, workspace: str, kind: str, name: str
) -> Sequence[Row]:
    listening = select(start_events.c.process).filter_by(workspace=workspace, kind=kind, name=name)
    query = _startable.where(processes.c.process.in_(listening)).order_by(processes.c.process)
    return connection.execute(query, {"workspace": workspace}).all()


def list_processes(
    connection: Connection, workspace: str, process: str | None = None
) -> Sequence[Row]:
    query = select(processes).filter_by(workspace=workspace).order_by(processes.c.process)
    return connection.execute(query if process is None else query.filter_by(process=process)).all()


def lock_processes(connection: Connection, workspace: str, ids: Iterable[str]) -> None:
    """Serialise changes to these processes, which may not exist yet."""
    lock_names(connection, [("process", workspace, process) for process in ids])


def find_version(
    connection: Connection, workspace: str, process: str, version: int | None = None
) -> Row | None:
    """The given version, or else the latest."""
    query = select(versions.c.id, versions.c.version, versions.c.digest)
    query = query.filter_by(workspace=workspace, process=process)
    if version is not None:
        query = query.filter_by(version=version)
    return connection.execute(query.order_by(versions.c.version.desc()).limit(1)).first()


def version_ids(connection: Connection, workspace: str) -> Sequence[str]:
    return connection.scalars(select(versions.c.id).filter_by(workspace=workspace)).all()


def version_content(connection: Connection, version_id: str) -> Row | None:
    return connection.execute(select(versions).filter_by(id=version_id)).first()


def add_version(
    connection: Connection, row: dict[str, Any], name: str | None, starts: Iterable[tuple[str, str]]
) -> None:
    """Store a version, and make it the one that new starts take."""
    key = {"workspace": row["workspace"], "process": row["process"]}
    latest = {"name": name, "version": row["version"], "version_id": row["id"]}
    connection.execute(versions.insert(), row)
    if not insert_if_absent(connection, processes, {**key, **latest, "archived": False}):
        connection.execute(processes.update().filter_by(**key).values(latest))
    connection.execute(start_events.delete().filter_by(**key))
    for kind, trigger in starts:
        connection.execute(start_events.insert(), {**key, "kind": kind, "name": trigger})


def set_archived(connection: Connection, workspace: str, process: str, archived: bool) -> None:
    update = processes.update().filter_by(workspace=workspace, process=process)
    connection.execute(update.values(archived=archived))


def delete_process(connection: Connection, workspace: str, process: str) -> None:
    """This waits for starts in flight, so a count of live instances taken next is final."""
    for table in (schedules, processes, versions, start_events):
        connection.execute(table.delete().filter_by(workspace=workspace, process=process))


def schedules_of(connection: Connection, workspace: str, process: str) -> Sequence[Row]:
    query = select(schedules).filter_by(workspace=workspace, process=process)
    return connection.execute(query.with_for_update()).all()


def take_due_schedule(connection: Connection, now: float) -> Row | None:
    """The row lock makes one instance of each due time, however many housekeepers look."""
    query = select(schedules).where(schedules.c.due <= now).order_by(schedules.c.due).limit(1)
    return connection.execute(query.with_for_update(skip_locked=True)).first()


def live_counts(
    connection: Connection, workspace: str, process: str | None
) -> dict[tuple[str, int], dict[str, int]]:
    """How many live instances each version of a process, or of all, has in each status."""
    group = instances.c.process, instances.c.version, instances.c.status
    query = select(*group, func.count()).filter_by(workspace=workspace)
    if process is not None:
        query = query.filter_by(process=process)
    counts: dict[tuple[str, int], dict[str, int]] = {}
    for name, version, status, count in connection.execute(
        query.where(instances.c.ended_at.is_(None)).group_by(*group)
    ):
        counts.setdefault((name, version), {})[status] = count
    return dict(sorted(counts.items()))
