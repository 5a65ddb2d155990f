"""The schema. A change here needs a migration; a test compares the two.

Times are seconds since the epoch. JSON is stored as text, since `jsonb` refuses NUL and
rewrites numbers. There are no foreign keys: a pass writes an instance's rows together.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)

metadata = MetaData()

# Byte order keeps pages in the order of ids, whatever the database's locale.
Id = Text().with_variant(Text(collation="C"), "postgresql")
Serial = BigInteger().with_variant(Integer(), "sqlite")


def _required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _alarm(name: str) -> Column[Any]:
    """When housekeeping should look at the row, by the database's clock; null for never."""
    return Column(name, Double, info={"is_alarm": True})


def _partial(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, postgresql_where=text(where), sqlite_where=text(where))


def _listed(name: str, *columns: str) -> Index:
    """In the order of a listing, and then its filters, so a row that fails one is never read."""
    return Index(name, "workspace", *columns)


def _of_instance(name: str, *parts: Any) -> Table:
    """A table whose rows are numbered by their instance's counter."""
    return Table(
        f"orvanta_{name}",
        metadata,
        Column("instance_id", Id, primary_key=True),
        Column("number", BigInteger, primary_key=True),
        _required("workspace"),
        *parts,
    )


def _of_wait(name: str, *parts: Any) -> Table:
    return _of_instance(
        name,
        _required("token", BigInteger),
        _required("process"),
        _required("element_id"),
        _required("created_at", Double),
        *parts,
    )


identity = Table("orvanta_identity", metadata, Column("database_id", Text, primary_key=True))

workspaces = Table(
    "orvanta_workspaces",
    metadata,
    Column("workspace", Text, primary_key=True),
    _required("entitled", Boolean),
)

processes = Table(
    "orvanta_processes",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("process", Id, primary_key=True),
    Column("name", Text),
    _required("version", Integer),
    _required("version_id"),
    _required("archived", Boolean),
)

versions = Table(
    "orvanta_versions",
    metadata,
    Column("id", Text, primary_key=True),
    _required("workspace"),
    _required("process"),
    _required("version", Integer),
    _required("digest"),
    _required("xml"),
    _required("scripts"),
    _required("created_at", Double),
    UniqueConstraint("workspace", "process", "version", name="orvanta_versions_number"),
)

start_events = Table(
    "orvanta_start_events",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("process", Text, primary_key=True),
)

schedules = Table(
    "orvanta_schedules",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("process", Text, primary_key=True),
    Column("element_id", Text, primary_key=True),
    Column("timer", Text, primary_key=True),
    _required("origin", Double),
    Column("due", Double),
    Column("last_started", Id),
    Index("orvanta_schedules_due", "due"),
)

instances = Table(
    "orvanta_instances",
    metadata,
    Column("instance_id", Id, primary_key=True),
    _required("workspace"),
    _required("process"),
    _required("version", Integer),
    _required("version_id"),
    Column("business_key", Text),
    _required("status"),
    _required("revision", BigInteger),
    _required("tries", Integer),
    _required("has_waiters", Boolean),
    Column("root_task_id", Text),
    Column("parent_id", Id),
    Column("parent_wait", BigInteger),
    _alarm("pass_at"),
    _required("created_at", Double),
    Column("ended_at", Double),
    _required("state"),
    _listed("orvanta_instances_list", "instance_id", "process", "version", "created_at"),
    _listed("orvanta_instances_status", "status", "instance_id", "process", "version"),
    _partial(
        "orvanta_instances_key",
        *("workspace", "business_key", "instance_id"),
        where="business_key IS NOT NULL",
    ),
    _partial(
        "orvanta_instances_pins",
        *("workspace", "process", "version", "status"),
        where="ended_at IS NULL",
    ),
    _partial("orvanta_instances_parent", "parent_id", where="parent_id IS NOT NULL"),
    _partial("orvanta_instances_pass", "pass_at", where="pass_at IS NOT NULL"),
)

history = _of_instance("history", _required("at", Double), _required("entries"))

values = _of_instance("values", _required("value"))

inbox = _of_instance("inbox", _required("trigger"), _alarm("pass_at"))

errands = _of_instance(
    "errands", _required("errand"), _alarm("run_at"), Index("orvanta_errands_run", "run_at")
)

jobs = _of_wait(
    "jobs",
    _required("version_id"),
    _required("queue"),
    _required("attempt", Integer),
    _required("status"),
    _required("sends", Integer),
    _required("claims", Integer),
    _required("lapses", Integer),
    _alarm("check_at"),
    Column("task_id", Text),
    Column("root_task_id", Text),
    Column("parent_task_id", Text),
    Column("worker", Text),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("input", Text),
    Column("error", Text),
    Column("log", Text),
    _listed(
        "orvanta_jobs_list", "instance_id", "number", "process", "element_id", "queue", "status"
    ),
    _partial("orvanta_jobs_check", "check_at", where="check_at IS NOT NULL"),
)

timers = _of_wait("timers", _required("due", Double), Index("orvanta_timers_due", "due"))

subscriptions = _of_wait(
    "subscriptions",
    _required("kind"),
    _required("name"),
    Column("key", Text),
    Index("orvanta_subscriptions_address", "workspace", "name", "key"),
)

user_tasks = _of_wait(
    "user_tasks",
    Column("name", Text),
    _required("status"),
    Column("assignee", Text),
    Column("due", Double),
    _required("candidates"),
    _required("inputs"),
    Column("finished_at", Double),
    Index("orvanta_user_tasks_status", "workspace", "status", "instance_id", "number"),
    Index("orvanta_user_tasks_assignee", "workspace", "assignee", "status"),
)

candidates = _of_instance(
    "candidates",
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Index("orvanta_candidates_name", "workspace", "kind", "name"),
)

incidents = _of_wait(
    "incidents",
    _required("cause"),
    _required("status"),
    _required("report"),
    Column("finished_at", Double),
    Index("orvanta_incidents_status", "workspace", "status", "instance_id", "number"),
)

waiters = Table(
    "orvanta_waiters",
    metadata,
    Column("instance_id", Id, primary_key=True),
    Column("task_id", Text, primary_key=True),
    _required("workspace"),
    _required("request"),
    _required("waits_out_incidents", Boolean),
    Column("status", Text),
    Column("answer", Text),
    _alarm("send_at"),
    Index("orvanta_waiters_task", "task_id"),
    _partial("orvanta_waiters_send", "send_at", where="send_at IS NOT NULL"),
)

messages = Table(
    "orvanta_messages",
    metadata,
    Column("id", Serial, primary_key=True),
    _required("workspace"),
    _required("name"),
    Column("key", Text),
    Column("instance_id", Id),
    _required("payload"),
    _required("created_at", Double),
    _required("expires_at", Double),
    Index("orvanta_messages_address", "workspace", "name", "key"),
    Index("orvanta_messages_instance", "instance_id"),
    sqlite_autoincrement=True,
)

receipts = Table(
    "orvanta_receipts",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("instance_id", Id),
    Column("answer", Text),
    _required("created_at", Double),
    Index("orvanta_receipts_instance", "instance_id"),
)
