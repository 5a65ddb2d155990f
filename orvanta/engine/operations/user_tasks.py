"""Work for people."""

from collections.abc import Collection, Mapping
from typing import Any

from orvanta import records
from orvanta.engine import views
from orvanta.engine.instance import LiveInstance
from orvanta.engine.operations.arguments import Joinable, Moment, choice, flag, joined, timestamp
from orvanta.engine.operations.base import PAGE_SIZE, Operations, operation
from orvanta.engine.transaction import Transaction
from orvanta.errors import ConflictError
from orvanta.kernel.commands import Note
from orvanta.kernel.triggers import Resume
from orvanta.store import listings, tables
from orvanta.store.sql import Row
from orvanta.values import as_key, encode_payload, optional_key


class UserTasks(Operations):
    @operation
    def user_tasks(
        self,
        *,
        instance_id: str | None = None,
        process: str | None = None,
        element_id: str | None = None,
        assignee: str | None = None,
        candidate_user: str | None = None,
        candidate_group: str | Collection[str] | None = None,
        unassigned: bool = False,
        due_before: Moment | None = None,
        status: records.TaskStatus | None = "open",
        after: str | None = None,
        page_size: int = PAGE_SIZE,
    ) -> records.Listing[records.UserTask]:
        """The tasks that match. A candidate user and groups together match either."""
        table = tables.user_tasks
        conditions = self._matching(
            table,
            instance_id=instance_id,
            process=process,
            element_id=element_id,
            assignee=assignee,
            status=choice(status, records.TaskStatus, "status"),
        )
        if candidate_user is not None or candidate_group is not None:
            several = isinstance(candidate_group, list | tuple | set | frozenset)
            groups = (candidate_group or ()) if several else [candidate_group]
            names = [as_key(group, "a group") for group in groups if group is not None]
            conditions.append(listings.offered_to(optional_key(candidate_user, "the user"), names))
        if flag(unassigned, "unassigned"):
            conditions.append(table.c.assignee.is_(None))
        if due_before is not None:
            conditions.append(table.c.due < timestamp(due_before, "due_before"))
        return self._waits(table, conditions, views.user_task, after, page_size)

    @operation
    def complete_task(
        self,
        task_id: str,
        variables: Mapping[str, Any] | None = None,
        *,
        user: str | None = None,
        connection: "Joinable | None" = None,
    ) -> records.Instance:
        """Complete an open task. With `user`, one that is assigned to someone else is refused."""
        instance_id, _ = self._row_key(task_id, "user task")
        payload, user = encode_payload(variables), optional_key(user, "the user")
        connection = joined(connection)

        def work(transaction: Transaction) -> None:
            instance, task = self._open_task(transaction, task_id, user)
            if instance.state.suspended:
                raise ConflictError(f"instance {instance.id} is suspended; resume it first")
            actor = user or self._caller.actor
            transaction.advance(instance, Resume(task.token, task.number, payload, actor))

        self._once(
            ("complete", task_id), work, None, instance_id=instance_id, connection=connection
        )
        return self._instance(instance_id, connection)

    @operation
    def claim_task(self, task_id: str, user: str) -> records.UserTask:
        """Assign an open task to the user, unless someone else has it."""
        return self._assign(task_id, as_key(user, "the user"))

    @operation
    def release_task(self, task_id: str) -> records.UserTask:
        """Clear an open task's assignee, so that it can be claimed again."""
        return self._assign(task_id, None)

    def _assign(self, task_id: str, user: str | None) -> records.UserTask:
        instance_id, _ = self._row_key(task_id, "user task")

        def work(transaction: Transaction) -> None:
            instance, task = self._open_task(transaction, task_id, user)
            transaction.writes.update(
                tables.user_tasks, instance.key(task.number) | {"assignee": user}
            )
            event = "claimed" if user else "released"
            note = Note(self._caller.actor, task.element_id, event, {"user": user or task.assignee})
            transaction.advance(instance, *([note] if user != task.assignee else []))

        self._once(("assign", task_id), work, None, instance_id=instance_id)
        return self._read(
            lambda c: views.user_task(self._row(c, tables.user_tasks, task_id, "user task"))
        )

    def _open_task(
        self, transaction: Transaction, task_id: str, user: str | None
    ) -> tuple[LiveInstance, Row]:
        instance_id, _ = self._row_key(task_id, "user task")
        instance = transaction.require(instance_id, f"user task {task_id!r}")
        task = self._row(transaction.connection, tables.user_tasks, task_id, "user task")
        if task.status != "open":
            raise ConflictError(
                f'user task {task_id} ("{task.element_id}") is already {task.status}'
            )
        if user is not None and task.assignee not in (None, user):
            raise ConflictError(f'user task {task_id} is assigned to "{task.assignee}"')
        return instance, task
