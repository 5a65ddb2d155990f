"""Commands that give a waiting token what it waits for: messages, signals and user tasks."""

from typing import Annotated, Literal

from typer import Argument, Option

from orvanta.cli import describe, options
from orvanta.cli.app import Call, Commands
from orvanta.cli.options import (
    PAGE_SIZE,
    After,
    Everything,
    IdempotencyKey,
    OfElement,
    OfInstance,
    OfProcess,
    PageSize,
    TaskId,
    Var,
    VarFile,
)

commands = Commands("Messages and user tasks")

Name = Annotated[str, Argument(metavar="NAME", help="Its name in the model.")]
Key = Annotated[
    str | None,
    Option("--correlation-key", "--key", metavar="KEY", help="By default, a business key."),
]


@commands.add
def message(
    call: Call,
    name: Name,
    var: Var = None,
    var_file: VarFile = None,
    instance_id: Annotated[
        str | None, Option("--instance", "--instance-id", metavar="ID", help="The receiver.")
    ] = None,
    correlation_key: Key = None,
    idempotency_key: IdempotencyKey = None,
    ttl: Annotated[
        str | None, Option(metavar="DURATION", help="How long it may wait in the buffer.")
    ] = None,
) -> None:
    """Deliver a message, start a process with it, or buffer it."""
    variables = options.variables(var, var_file)
    call.expect_workers()
    delivery = call.engine.message(
        name,
        variables,
        instance_id=instance_id,
        correlation_key=correlation_key,
        idempotency_key=idempotency_key,
        ttl=None if ttl is None else options.duration(ttl),
    )
    call.answer(delivery, describe.delivery)


@commands.add
def signal(
    call: Call,
    name: Name,
    var: Var = None,
    var_file: VarFile = None,
    idempotency_key: IdempotencyKey = None,
) -> None:
    """Reach every catch that waits for a signal now."""
    variables = options.variables(var, var_file)
    call.expect_workers()
    delivery = call.engine.signal(name, variables, idempotency_key=idempotency_key)
    call.answer(delivery, describe.delivery)


@commands.add
def evaluate_conditions(
    call: Call, var: Var = None, var_file: VarFile = None, idempotency_key: IdempotencyKey = None
) -> None:
    """Start each process whose conditional start event the variables satisfy."""
    variables = options.variables(var, var_file)
    call.expect_workers()
    delivery = call.engine.evaluate_conditions(variables, idempotency_key=idempotency_key)
    call.answer(delivery, describe.delivery)


@commands.add
def buffered_messages(
    call: Call,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="Only of this name.")] = None,
    correlation_key: Key = None,
    instance_id: OfInstance = None,
    expired: Annotated[
        bool | None, Option("--expired/--not-expired", help="Default: both.")
    ] = None,
    page_size: PageSize = PAGE_SIZE,
    after: After = None,
    everything: Everything = False,
) -> None:
    """List the messages that no catch has consumed."""
    listing = call.engine.buffered_messages(
        name=name,
        correlation_key=correlation_key,
        instance_id=instance_id,
        expired=expired,
        after=after,
        page_size=page_size,
    )
    call.page(listing, everything, "id name correlation_key instance_id expires_at expired")


@commands.add
def user_tasks(
    call: Call,
    instance_id: OfInstance = None,
    process: OfProcess = None,
    element_id: OfElement = None,
    assignee: Annotated[str | None, Option(metavar="USER", help="Assigned to this user.")] = None,
    candidate_user: Annotated[
        str | None, Option(metavar="USER", help="Offered to this user.")
    ] = None,
    candidate_group: Annotated[
        list[str] | None, Option(metavar="GROUP", help="Offered to this group. Repeatable.")
    ] = None,
    unassigned: Annotated[bool, Option("--unassigned", help="Assigned to nobody.")] = False,
    due_before: Annotated[str | None, Option(metavar="DATE", help="ISO 8601.")] = None,
    status: Annotated[
        Literal["open", "completed", "cancelled", "any"], Option(help="Only in this status.")
    ] = "open",
    page_size: PageSize = PAGE_SIZE,
    after: After = None,
    everything: Everything = False,
) -> None:
    """List user tasks; by default the open ones."""
    listing = call.engine.user_tasks(
        instance_id=instance_id,
        process=process,
        element_id=element_id,
        assignee=assignee,
        candidate_user=candidate_user,
        candidate_group=candidate_group or None,
        unassigned=unassigned,
        due_before=due_before,
        status=None if status == "any" else status,
        after=after,
        page_size=page_size,
    )
    columns = "id process element_id status assignee candidate_groups due_date name"
    call.page(listing, everything, columns)


@commands.add
def complete_task(
    call: Call,
    task_id: TaskId,
    var: Var = None,
    var_file: VarFile = None,
    user: Annotated[
        str | None, Option("--user", metavar="USER", help="Refuse if someone else has the task.")
    ] = None,
) -> None:
    """Complete an open user task."""
    variables = options.variables(var, var_file)
    call.expect_workers()
    call.answer(call.engine.complete_task(task_id, variables, user=user), describe.summary)


@commands.add
def claim_task(
    call: Call,
    task_id: TaskId,
    user: Annotated[str, Argument(metavar="USER", help="Who takes it.")],
) -> None:
    """Assign a user task, unless someone else has it."""
    call.answer(call.engine.claim_task(task_id, user), describe.assignment)


@commands.add
def release_task(call: Call, task_id: TaskId) -> None:
    """Clear a user task's assignee."""
    call.answer(call.engine.release_task(task_id), describe.assignment)
