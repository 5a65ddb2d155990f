"""Commands on workspaces and the database."""

from typing import Annotated, Literal

from typer import Argument, Option

from orvanta.cli import options, terminal
from orvanta.cli.app import Call, Commands
from orvanta.cli.options import DryRun, OfProcess

commands = Commands("Workspaces and storage")
database = Commands("Commands")
commands.add_typer(
    database,
    name="db",
    help="Look after the tables: `orvanta db upgrade`.",
    no_args_is_help=True,
    rich_help_panel=commands.heading,
)


@commands.add
def workspaces(call: Call) -> None:
    """List the workspaces."""
    call.list(call.engine.workspaces(), "name entitled", "There are no workspaces.")


@commands.add
def set_entitlement(
    call: Call, entitled: Annotated[Literal["true", "false"], Argument(help="False refuses them.")]
) -> None:
    """Allow or refuse a workspace's deploys and new starts."""
    changed = call.engine.set_entitlement(entitled == "true")
    state = "entitled" if changed.entitled else "not entitled"
    call.answer(changed, lambda _: terminal.line(f"The workspace {changed.name} is {state}"))


@commands.add
def prune(
    call: Call,
    older_than: Annotated[
        str, Option(metavar="DURATION", help="Seconds, or ISO 8601 such as P90D.")
    ],
    process: OfProcess = None,
    dry_run: DryRun = False,
    batch_size: Annotated[int, Option(metavar="N", help="Rows in one transaction.")] = 5000,
) -> None:
    """Delete the instances that ended long ago."""
    with terminal.progress_bar("Pruning") as progress:
        number = call.engine.prune(
            options.duration(older_than),
            process=process,
            dry_run=dry_run,
            batch_size=batch_size,
            progress=progress,
        )
    verb = "Would delete" if dry_run else "Deleted"
    call.answer(number, lambda n: terminal.line(f"{verb} {terminal.count(n, 'instance')}"))


@database.add
def upgrade(call: Call) -> None:
    """Migrate the tables to this release's schema."""
    revision = call.engine.upgrade_database()
    call.answer(revision, lambda _: terminal.line(f"The database is at revision {revision}"))
