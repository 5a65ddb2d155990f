"""The first tables."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "orvanta_candidates",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("instance_id", "number", "kind", "name"),
    )
    op.create_index(
        "orvanta_candidates_name", "orvanta_candidates", ["workspace", "kind", "name"], unique=False
    )
    op.create_table(
        "orvanta_history",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("entries", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("instance_id", "number"),
    )
    op.create_table(
        "orvanta_identity",
        sa.Column("database_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("database_id"),
    )
    op.create_table(
        "orvanta_inbox",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("trigger", sa.Text(), nullable=False),
        sa.Column("pass_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("instance_id", "number"),
    )
    op.create_table(
        "orvanta_incidents",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("token", sa.BigInteger(), nullable=False),
        sa.Column("process", sa.Text(), nullable=False),
        sa.Column("element_id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("report", sa.Text(), nullable=False),
        sa.Column("finished_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("instance_id", "number"),
    )
    op.create_index(
        "orvanta_incidents_status",
        "orvanta_incidents",
        ["workspace", "status", "instance_id", "number"],
        unique=False,
    )
    op.create_table(
        "orvanta_instances",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("process", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("version_id", sa.Text(), nullable=False),
        sa.Column("business_key", sa.Text(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("has_waiters", sa.Boolean(), nullable=False),
        sa.Column("root_task_id", sa.Text(), nullable=True),
        sa.Column("parent_id", ID, nullable=True),
        sa.Column("parent_wait", sa.BigInteger(), nullable=True),
        sa.Column("pass_at", sa.Double(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("instance_id"),
    )
    op.create_index(
        "orvanta_instances_key",
        "orvanta_instances",
        ["workspace", "business_key", "instance_id"],
        unique=False,
        postgresql_where=sa.text("business_key IS NOT NULL"),
        sqlite_where=sa.text("business_key IS NOT NULL"),
    )
    op.create_index(
        "orvanta_instances_parent",
        "orvanta_instances",
        ["parent_id"],
        unique=False,
        postgresql_where=sa.text("parent_id IS NOT NULL"),
        sqlite_where=sa.text("parent_id IS NOT NULL"),
    )
    op.create_index(
        "orvanta_instances_pass",
        "orvanta_instances",
        ["pass_at"],
        unique=False,
        postgresql_where=sa.text("pass_at IS NOT NULL"),
        sqlite_where=sa.text("pass_at IS NOT NULL"),
    )
    op.create_index(
        "orvanta_instances_pins",
        "orvanta_instances",
        ["workspace", "process", "version", "status"],
        unique=False,
        postgresql_where=sa.text("ended_at IS NULL"),
        sqlite_where=sa.text("ended_at IS NULL"),
    )
    op.create_index(
        "orvanta_instances_list",
        "orvanta_instances",
        ["workspace", "instance_id", "process", "version", "created_at"],
        unique=False,
    )
    op.create_index(
        "orvanta_instances_status",
        "orvanta_instances",
        ["workspace", "status", "instance_id", "process", "version"],
        unique=False,
    )
    op.create_table(
        "orvanta_jobs",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("token", sa.BigInteger(), nullable=False),
        sa.Column("process", sa.Text(), nullable=False),
        sa.Column("element_id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("version_id", sa.Text(), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("sends", sa.Integer(), nullable=False),
        sa.Column("claims", sa.Integer(), nullable=False),
        sa.Column("lapses", sa.Integer(), nullable=False),
        sa.Column("check_at", sa.Double(), nullable=True),
        sa.Column("task_id", sa.Text(), nullable=True),
        sa.Column("root_task_id", sa.Text(), nullable=True),
        sa.Column("parent_task_id", sa.Text(), nullable=True),
        sa.Column("worker", sa.Text(), nullable=True),
        sa.Column("started_at", sa.Double(), nullable=True),
        sa.Column("finished_at", sa.Double(), nullable=True),
        sa.Column("input", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("log", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("instance_id", "number"),
    )
    op.create_index(
        "orvanta_jobs_list",
        "orvanta_jobs",
        ["workspace", "instance_id", "number", "process", "element_id", "queue", "status"],
        unique=False,
    )
    op.create_index(
        "orvanta_jobs_check",
        "orvanta_jobs",
        ["check_at"],
        unique=False,
        postgresql_where=sa.text("check_at IS NOT NULL"),
        sqlite_where=sa.text("check_at IS NOT NULL"),
    )
    op.create_table(
        "orvanta_messages",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=True),
        sa.Column("instance_id", ID, nullable=True),
        sa.Column("payload", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "orvanta_messages_address", "orvanta_messages", ["workspace", "name", "key"], unique=False
    )
    op.create_index("orvanta_messages_instance", "orvanta_messages", ["instance_id"], unique=False)
    op.create_table(
        "orvanta_processes",
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("process", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("version_id", sa.Text(), nullable=False),
        sa.Column("archived", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("workspace", "process"),
    )
    op.create_table(
        "orvanta_receipts",
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("instance_id", ID, nullable=True),
        sa.Column("answer", sa.Text(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("workspace", "digest"),
    )
    op.create_index("orvanta_receipts_instance", "orvanta_receipts", ["instance_id"], unique=False)
    op.create_table(
        "orvanta_start_events",
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("process", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("workspace", "kind", "name", "process"),
    )
    op.create_table(
        "orvanta_schedules",
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("process", sa.Text(), nullable=False),
        sa.Column("element_id", sa.Text(), nullable=False),
        sa.Column("timer", sa.Text(), nullable=False),
        sa.Column("origin", sa.Double(), nullable=False),
        sa.Column("due", sa.Double(), nullable=True),
        sa.Column("last_started", ID, nullable=True),
        sa.PrimaryKeyConstraint("workspace", "process", "element_id", "timer"),
    )
    op.create_index("orvanta_schedules_due", "orvanta_schedules", ["due"], unique=False)
    op.create_table(
        "orvanta_errands",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("errand", sa.Text(), nullable=False),
        sa.Column("run_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("instance_id", "number"),
    )
    op.create_index("orvanta_errands_run", "orvanta_errands", ["run_at"], unique=False)
    op.create_table(
        "orvanta_subscriptions",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("token", sa.BigInteger(), nullable=False),
        sa.Column("process", sa.Text(), nullable=False),
        sa.Column("element_id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("instance_id", "number"),
    )
    op.create_index(
        "orvanta_subscriptions_address",
        "orvanta_subscriptions",
        ["workspace", "name", "key"],
        unique=False,
    )
    op.create_table(
        "orvanta_timers",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("token", sa.BigInteger(), nullable=False),
        sa.Column("process", sa.Text(), nullable=False),
        sa.Column("element_id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("due", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("instance_id", "number"),
    )
    op.create_index("orvanta_timers_due", "orvanta_timers", ["due"], unique=False)
    op.create_table(
        "orvanta_user_tasks",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("token", sa.BigInteger(), nullable=False),
        sa.Column("process", sa.Text(), nullable=False),
        sa.Column("element_id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("assignee", sa.Text(), nullable=True),
        sa.Column("due", sa.Double(), nullable=True),
        sa.Column("candidates", sa.Text(), nullable=False),
        sa.Column("inputs", sa.Text(), nullable=False),
        sa.Column("finished_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("instance_id", "number"),
    )
    op.create_index(
        "orvanta_user_tasks_assignee",
        "orvanta_user_tasks",
        ["workspace", "assignee", "status"],
        unique=False,
    )
    op.create_index(
        "orvanta_user_tasks_status",
        "orvanta_user_tasks",
        ["workspace", "status", "instance_id", "number"],
        unique=False,
    )
    op.create_table(
        "orvanta_values",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("instance_id", "number"),
    )
    op.create_table(
        "orvanta_versions",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("process", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("xml", sa.Text(), nullable=False),
        sa.Column("scripts", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("workspace", "process", "version", name="orvanta_versions_number"),
    )
    op.create_table(
        "orvanta_waiters",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("waits_out_incidents", sa.Boolean(), nullable=False),
        sa.Column("status", sa.Text(), nullable=True),
        sa.Column("answer", sa.Text(), nullable=True),
        sa.Column("send_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("instance_id", "task_id"),
    )
    op.create_index(
        "orvanta_waiters_send",
        "orvanta_waiters",
        ["send_at"],
        unique=False,
        postgresql_where=sa.text("send_at IS NOT NULL"),
        sqlite_where=sa.text("send_at IS NOT NULL"),
    )
    op.create_index("orvanta_waiters_task", "orvanta_waiters", ["task_id"], unique=False)
    op.create_table(
        "orvanta_workspaces",
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("entitled", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("workspace"),
    )
    identity = sa.table("orvanta_identity", sa.column("database_id"))
    op.execute(identity.insert().values(database_id=uuid.uuid4().hex))
