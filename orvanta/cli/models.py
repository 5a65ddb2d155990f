"""Commands on models and their versions."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import orvanta
from orvanta.cli import describe, terminal
from orvanta.cli.app import Call, Commands
from orvanta.cli.options import Json, Model, Models, Process

commands = Commands("Models")


def load_extensions() -> None:
    """A model may use elements that the modules of `ORVANTA_IMPORTS` add."""
    from orvanta import registry
    from orvanta.settings import Settings

    registry.import_modules(Settings.load().imports)


@commands.plain
def validate(
    models: Models,
    old: Annotated[
        Path | None,
        Option("--from", metavar="OLD.bpmn", help="Also check that its instances could migrate."),
    ] = None,
    json: Json = False,
) -> None:
    """Check models, with no database."""
    load_extensions()
    everything: list[orvanta.Issue] = []
    for model in models:
        issues = orvanta.validate(model)
        if old is not None and not has_errors(issues):
            issues += [
                orvanta.Issue(r.code, "error", f"{model}: {r.message}", [r.element_id])
                for r in orvanta.check_migration(old, model)
            ]
        everything += issues
        if not json:
            describe.issues(issues)
            if not has_errors(issues):
                migrates = "" if old is None else f", and instances of {old} can migrate to it"
                terminal.line(str(model), (f" is valid{migrates}", "green"))
    if json:
        terminal.print_json(everything)
    raise Exit(int(has_errors(everything)))


def has_errors(issues: "list[orvanta.Issue]") -> bool:
    return any(issue.severity == "error" for issue in issues)


@commands.add
def deploy(call: Call, model: Model) -> None:
    """Store a new version of a model and its scripts."""
    call.answer(call.engine.deploy(model), describe.deployment)


@commands.add
def processes(call: Call) -> None:
    """List the deployed processes."""
    call.list(call.engine.processes(), "id version archived name", "No process is deployed.")


@commands.add
def rollup(
    call: Call,
    process: Annotated[str | None, Argument(metavar="PROCESS", help="Default: all.")] = None,
) -> None:
    """Count live instances by version, and say which can migrate."""
    lines = call.engine.rollup(process)
    columns = "process version latest_version instances incidents suspended migratable"
    call.list(lines, columns, "There are no live instances.")
    for line in lines:
        if line.reasons and not call.json:
            describe.heading(f"{line.process} version {line.version} cannot migrate")
            describe.reasons(line.reasons)


@commands.add
def archive_process(call: Call, process: Process) -> None:
    """Stop new starts; live instances go on."""
    call.answer(call.engine.archive_process(process), lambda p: terminal.line(f"Archived {p.id}"))


@commands.add
def unarchive_process(call: Call, process: Process) -> None:
    """Allow new starts again."""
    restored = call.engine.unarchive_process(process)
    call.answer(restored, lambda p: terminal.line(f"Unarchived {p.id}"))


@commands.add
def delete_process(call: Call, process: Process) -> None:
    """Remove every version of a process that has no live instance."""
    call.engine.delete_process(process)
    call.answer(None, lambda _: terminal.line(f"Deleted {process}"))
