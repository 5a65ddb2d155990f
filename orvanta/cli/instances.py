"""Commands that start instances and look at them."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from orvanta.cli import describe, options, terminal
from orvanta.cli.app import Call, Commands
from orvanta.cli.options import (
    PAGE_SIZE,
    After,
    BusinessKey,
    Everything,
    IdempotencyKey,
    InstanceId,
    OfElement,
    OfInstance,
    OfProcess,
    PageSize,
    Process,
    Var,
    VarFile,
)

if TYPE_CHECKING:
    from orvanta.records import Instance

commands = Commands("Instances")

Moment = Annotated[str | None, Option(metavar="DATE", help="ISO 8601; UTC unless it says.")]


def conclude(call: Call, instance: "Instance") -> None:
    call.answer(instance, describe.instance)
    raise Exit(int(instance.status in ("incident", "cancelled")))


@commands.add
def start(
    call: Call,
    process: Process,
    var: Var = None,
    var_file: VarFile = None,
    business_key: BusinessKey = None,
    idempotency_key: IdempotencyKey = None,
) -> None:
    """Start the latest version of a process."""
    variables = options.variables(var, var_file)
    call.expect_workers()
    started = call.engine.start(
        process, variables, business_key=business_key, idempotency_key=idempotency_key
    )
    call.answer(started, describe.summary)


@commands.add
def wait(
    call: Call,
    instance_id: InstanceId,
    timeout: Annotated[
        str | None, Option(metavar="DURATION", help="Seconds, or ISO 8601 such as PT5M.")
    ] = None,
) -> None:
    """Wait until an instance is no longer running."""
    limit = None if timeout is None else options.duration(timeout)
    call.expect_workers()
    conclude(call, call.engine.wait(instance_id, limit))


@commands.add
def show(call: Call, instance_id: InstanceId) -> None:
    """Show all about an instance: tokens, incidents, timeline and job logs."""
    found, events = call.engine.instance(instance_id), call.engine.history(instance_id)
    attempts = [*call.engine.jobs(instance_id=instance_id)]
    if call.json:
        terminal.print_json({"instance": found, "history": events, "jobs": attempts})
        return
    describe.instance(found)
    describe.heading("Timeline")
    describe.timeline(events, "  ")
    if attempts:
        describe.heading("Jobs")
        describe.jobs(attempts, "  ")


@commands.add
def instance(call: Call, instance_id: InstanceId) -> None:
    """Show an instance's variables, tokens and open incidents."""
    call.answer(call.engine.instance(instance_id), describe.instance)


@commands.add
def instances(
    call: Call,
    process: OfProcess = None,
    status: Annotated[options.InstanceStatus | None, Option(help="Only in this status.")] = None,
    version: Annotated[int | None, Option(metavar="N", help="Only on this version.")] = None,
    business_key: BusinessKey = None,
    started_after: Moment = None,
    started_before: Moment = None,
    page_size: PageSize = PAGE_SIZE,
    after: After = None,
    everything: Everything = False,
) -> None:
    """List instances, newest first."""
    listing = call.engine.instances(
        process=process,
        status=status,
        version=version,
        business_key=business_key,
        started_after=started_after,
        started_before=started_before,
        after=after,
        page_size=page_size,
    )
    call.page(listing, everything, "id process version status created_at business_key")


@commands.add
def history(call: Call, instance_id: InstanceId) -> None:
    """List everything that has happened to an instance."""
    call.answer(call.engine.history(instance_id), describe.timeline)


@commands.add
def jobs(
    call: Call,
    instance_id: OfInstance = None,
    process: OfProcess = None,
    element_id: OfElement = None,
    queue: Annotated[str | None, Option(metavar="NAME", help="Such as orvanta.python3.")] = None,
    status: Annotated[options.JobStatus | None, Option(help="Only in this status.")] = None,
    page_size: PageSize = PAGE_SIZE,
    after: After = None,
    everything: Everything = False,
) -> None:
    """List the attempts at script and service tasks."""
    listing = call.engine.jobs(
        instance_id=instance_id,
        process=process,
        element_id=element_id,
        queue=queue,
        status=status,
        after=after,
        page_size=page_size,
    )
    call.page(listing, everything, "id process element_id attempt status queue worker")
