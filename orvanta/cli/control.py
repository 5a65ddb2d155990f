"""An operator's commands: incidents, migration, and a hold on live instances."""

from typing import Annotated, Literal

from typer import Argument, BadParameter, Exit, Option

from orvanta.cli import describe, options, terminal
from orvanta.cli.app import Call, Commands
from orvanta.cli.options import (
    PAGE_SIZE,
    After,
    DryRun,
    Everything,
    InstanceId,
    OfElement,
    OfInstance,
    OfProcess,
    PageSize,
    Process,
    Var,
    VarFile,
)

commands = Commands("Repair and control")

INCIDENT_HELP = "An id from `orvanta incidents`."

OfCause = Annotated[
    options.Cause | None, Option("--cause", metavar="CAUSE", help="Such as activity_failed.")
]
ToVersion = Annotated[
    int | None, Option("--version", "--to", metavar="N", help="The target. Default: the latest.")
]
FromVersion = Annotated[int | None, Option(metavar="N", help="Only those on this version.")]
InStatus = Annotated[options.LiveStatus | None, Option(help="Only those in this status.")]


@commands.add
def incidents(
    call: Call,
    instance_id: OfInstance = None,
    process: OfProcess = None,
    element_id: OfElement = None,
    cause: OfCause = None,
    status: Annotated[
        Literal["open", "resolved", "any"], Option(help="Only in this status.")
    ] = "open",
    page_size: PageSize = PAGE_SIZE,
    after: After = None,
    everything: Everything = False,
) -> None:
    """List incidents; by default the open ones."""
    listing = call.engine.incidents(
        instance_id=instance_id,
        process=process,
        element_id=element_id,
        cause=cause,
        status=None if status == "any" else status,
        after=after,
        page_size=page_size,
    )
    call.page(listing, everything, "id process element_id status cause message")


@commands.add
def retry(
    call: Call,
    incident_id: Annotated[str | None, Argument(metavar="INCIDENT", help=INCIDENT_HELP)] = None,
    instance_id: OfInstance = None,
    process: OfProcess = None,
    element_id: OfElement = None,
    cause: OfCause = None,
) -> None:
    """Run a failed step again: one, or all of a --process."""
    filters = (instance_id, process, element_id, cause)
    if (incident_id is None) == all(given is None for given in filters):
        raise BadParameter("give either an incident's id, or a filter such as --process")
    if incident_id is None:
        _retry_many(call, *filters)
    else:
        call.expect_workers()
        call.answer(call.engine.retry(incident_id), describe.summary)


def _retry_many(
    call: Call,
    instance_id: OfInstance = None,
    process: OfProcess = None,
    element_id: OfElement = None,
    cause: OfCause = None,
) -> None:
    """Retry every open incident that matches."""
    call.expect_workers()
    with terminal.progress_bar("Retrying") as progress:
        retried = call.engine.retry_incidents(
            instance_id=instance_id,
            process=process,
            element_id=element_id,
            cause=cause,
            progress=progress,
        )
    total = terminal.count(len(retried), "incident")
    call.answer(retried, lambda _: terminal.line(f"Retried {total}"))


@commands.add
def skip(
    call: Call,
    incident_id: Annotated[str, Argument(metavar="INCIDENT", help=INCIDENT_HELP)],
    result: Annotated[str, Option(metavar="VALUE", help="JSON, or else text.")] = "null",
) -> None:
    """Go on as if a failed task had returned a result."""
    call.expect_workers()
    call.answer(call.engine.skip(incident_id, options.value(result)), describe.summary)


@commands.add
def migrate(
    call: Call,
    instance_id: Annotated[
        str | None, Argument(metavar="INSTANCE", help="An instance's id.")
    ] = None,
    process: Annotated[
        str | None, Option(metavar="ID", help="Every live instance of this process.")
    ] = None,
    version: ToVersion = None,
    from_version: FromVersion = None,
    status: InStatus = None,
    dry_run: DryRun = False,
) -> None:
    """Move to a newer version: one instance, or all of a --process."""
    if instance_id is None and process is not None:
        _migrate_many(call, process, version, from_version, status, dry_run)
    elif instance_id is None or (process, from_version, status) != (None, None, None):
        raise BadParameter("give either an instance's id, or --process and its filters")
    else:
        moved = call.engine.migrate(instance_id, version, dry_run=dry_run)
        can = f"{instance_id} can migrate; nothing was changed"
        call.answer(moved, (lambda _: terminal.line(can)) if dry_run else describe.summary)


def _migrate_many(
    call: Call,
    process: Process,
    version: ToVersion = None,
    from_version: FromVersion = None,
    status: InStatus = None,
    dry_run: DryRun = False,
) -> None:
    """Migrate every live instance of a process that can move."""
    with terminal.progress_bar("Checking" if dry_run else "Migrating") as progress:
        report = call.engine.migrate_instances(
            process,
            version,
            from_version=from_version,
            status=status,
            dry_run=dry_run,
            progress=progress,
        )
    call.answer(report, describe.migration)
    raise Exit(int(bool(report.refused)))


@commands.add
def set_variables(
    call: Call,
    instance_id: InstanceId,
    var: Var = None,
    var_file: VarFile = None,
    token_id: Annotated[
        int | None, Option("--token", "--token-id", metavar="N", help="Write as this token would.")
    ] = None,
) -> None:
    """Write an instance's variables."""
    if (variables := options.variables(var, var_file)) is None:
        raise BadParameter("give --var NAME=VALUE or --vars FILE")
    changed = call.engine.set_variables(instance_id, variables, token_id=token_id)
    call.answer(changed, describe.summary)


@commands.add
def move_token(
    call: Call,
    instance_id: InstanceId,
    token_id: Annotated[int, Argument(metavar="TOKEN", help="A number from `orvanta show`.")],
    element_id: Annotated[str, Argument(metavar="ELEMENT", help="Where it starts again.")],
) -> None:
    """Restart a token at another element of its scope."""
    call.expect_workers()
    call.answer(call.engine.move_token(instance_id, token_id, element_id), describe.summary)


@commands.add
def suspend(call: Call, instance_id: InstanceId) -> None:
    """Hold an instance's tokens where they are."""
    call.answer(call.engine.suspend(instance_id), describe.summary)


@commands.add
def resume(call: Call, instance_id: InstanceId) -> None:
    """Let a suspended instance go on."""
    call.expect_workers()
    call.answer(call.engine.resume(instance_id), describe.summary)


@commands.add
def cancel(call: Call, instance_id: InstanceId) -> None:
    """End an instance, and stop its running scripts."""
    call.answer(call.engine.cancel(instance_id), describe.summary)


commands.add(_retry_many, "retry-incidents")
commands.add(_migrate_many, "migrate-instances")
