"""The root command, and what every command that uses the engine has in common."""

import inspect
import logging
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from orvanta.cli import options, terminal

if TYPE_CHECKING:
    from orvanta.engine import Engine
    from orvanta.records import Listing

T = TypeVar("T")

app = typer.Typer(
    help="Run BPMN 2.0 processes on Celery.",
    epilog="Start with: orvanta run MODEL.bpmn",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"orvanta {version('orvanta-engine')}")
        raise typer.Exit


@app.callback()
def _root(
    workspace: options.Workspace = None,
    actor: options.Actor = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Commands read `--workspace` and `--actor` from here when they are given neither."""


@dataclass
class Call:
    """One run of a command: its engine, and the form that its answer takes."""

    json: bool
    workspace: str | None
    actor: str | None
    cleanup: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def engine(self) -> "Engine":
        from orvanta.engine import Engine

        return self.cleanup.enter_context(Engine(workspace=self.workspace, actor=self.actor))

    def expect_workers(self) -> None:
        """Say so if the embedded stack is stopped, since nothing would seem to happen."""
        from orvanta.settings import Settings
        from orvanta.stack.folder import Folder

        settings = Settings.load()
        folder = Folder(settings.stack_home)
        if settings.is_embedded and folder.owner.exists() and not folder.is_owned():
            terminal.note("The stack is stopped. Work is kept, and goes on with `orvanta up`.")
            logging.getLogger("orvanta").setLevel(logging.ERROR)  # it would only say the same

    def answer(self, record: T, describe: Callable[[T], object]) -> T:
        (terminal.print_json if self.json else describe)(record)
        return record

    def list(self, records: Iterable[Any], columns: str, nothing: str) -> None:
        """`columns` names the fields that a person sees; JSON has them all."""
        found, names = [*records], columns.split()
        if self.json:
            terminal.print_json(found)
        elif found:
            rows = ([_cell(name, getattr(record, name)) for name in names] for record in found)
            terminal.table(rows, [name.removesuffix("_id").replace("_", " ") for name in names])
        else:
            terminal.note(nothing)

    def page(self, listing: "Listing[Any]", everything: bool, columns: str) -> None:
        self.list(listing if everything else listing.page, columns, "Nothing matches.")
        if listing.next_after and not everything:
            terminal.note(f"More remain: add --after {listing.next_after}, or --all.")


def _cell(name: str, value: object) -> terminal.Cell:
    return terminal.status(str(value)) if name == "status" else terminal.as_text(value)


_SHARED = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default)
    for name, kind, default in (
        ("context", typer.Context, inspect.Parameter.empty),
        ("json", options.Json, False),
        ("workspace", options.Workspace, None),
        ("actor", options.Actor, None),
    )
]


class Commands(typer.Typer):
    """The commands under one heading of the help."""

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.heading = heading

    def plain(self, function: Callable[..., None], name: str | None = None) -> None:
        self.command(name, rich_help_panel=self.heading)(function)

    def add(self, function: Callable[..., object], name: str | None = None) -> None:
        """Register a function whose first parameter is a `Call`, which the shared options fill."""

        def command(
            context: typer.Context, json: bool, workspace: str | None, actor: str | None, **own: Any
        ) -> None:
            root = context.find_root().params
            call = Call(
                json,
                root["workspace"] if workspace is None else workspace,
                root["actor"] if actor is None else actor,
            )
            with call.cleanup:
                function(call, **own)

        parameters = [*inspect.signature(function).parameters.values()][1:] + _SHARED
        command.__name__, command.__doc__ = function.__name__, function.__doc__
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        self.plain(command, name)
