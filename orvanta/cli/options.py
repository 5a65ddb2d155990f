"""The arguments and options that several commands share."""

import json
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

from typer import Argument, BadParameter, FileBinaryRead, Option

# The engine's own constants would cost `--help` its import. A test keeps these equal to them.
PAGE_SIZE = 100
LiveStatus = Literal["running", "incident", "suspended"]
InstanceStatus = Literal[LiveStatus, "completed", "cancelled", "terminated"]
JobStatus = Literal[
    "ready", "running", "forwarded", "completed", "failed", "dead_lettered", "cancelled"
]
Cause = Literal[
    "activity_failed",
    "join_starved",
    "no_outgoing_path",
    "gateway_condition_failed",
    "input_transform_failed",
    "unsupported_element",
    "engine_error",
    "stranded",
]

Model = Annotated[Path, Argument(metavar="MODEL.bpmn", help="A BPMN file.")]
Models = Annotated[list[Path], Argument(metavar="MODEL.bpmn...", help="BPMN files.")]
Process = Annotated[str, Argument(metavar="PROCESS", help="The process's id in its model.")]
InstanceId = Annotated[str, Argument(metavar="INSTANCE", help="An instance's id.")]
TaskId = Annotated[str, Argument(metavar="TASK", help="An id from `orvanta user-tasks`.")]

OfProcess = Annotated[str | None, Option("--process", metavar="ID", help="Only of this process.")]
OfInstance = Annotated[
    str | None, Option("--instance", "--instance-id", metavar="ID", help="Only of this instance.")
]
OfElement = Annotated[
    str | None, Option("--element", "--element-id", metavar="ID", help="Only at this element.")
]
BusinessKey = Annotated[
    str | None, Option(metavar="KEY", help="Your own name for the instance, such as an order id.")
]
IdempotencyKey = Annotated[
    str | None, Option(metavar="KEY", help="Repeating the command with this key does nothing.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would happen, and change nothing.")]

Var = Annotated[
    list[str] | None,
    Option("--var", metavar="NAME=VALUE", help="A variable: JSON, or else text. Repeatable."),
]
VarFile = Annotated[
    FileBinaryRead | None,
    Option("--vars", metavar="FILE", help="A JSON object of variables; - reads standard input."),
]

PageSize = Annotated[
    int, Option("--page-size", "--limit", metavar="N", min=1, help="How many to list.")
]
After = Annotated[str | None, Option(metavar="ID", help="Continue after this record.")]
Everything = Annotated[bool, Option("--all", help="List every page.")]

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Workspace = Annotated[
    str | None, Option(metavar="NAME", help="Default: ORVANTA_WORKSPACE, or `default`.")
]
Actor = Annotated[
    str | None, Option(metavar="NAME", help="Who history says asked. Default: the local user.")
]


def _exact(digits: str) -> float | str:
    """As on every face, a decimal that no float can hold stays text."""
    return float(digits) if Decimal(repr(float(digits))) == Decimal(digits) else digits


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")


def _parse(text: str | bytes) -> Any:
    try:
        return json.loads(text, parse_float=_exact, parse_constant=_not_json)
    except RecursionError:
        raise BadParameter("the JSON is nested too deeply") from None


def value(text: str) -> Any:
    """JSON where that loses nothing, and otherwise the text as typed."""
    try:
        return _parse(text)
    except (ValueError, ArithmeticError):
        return text


def variables(pairs: list[str] | None, file: FileBinaryRead | None) -> dict[str, Any] | None:
    if file is None and not pairs:
        return None
    try:
        found = {} if file is None else _parse(file.read())
    except (ValueError, ArithmeticError) as error:
        raise BadParameter(f"the file is not JSON: {error}", param_hint="--vars") from None
    if not isinstance(found, dict):
        raise BadParameter("expected a JSON object of names and values", param_hint="--vars")
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise BadParameter(f"expected NAME=VALUE, not {pair!r}", param_hint="--var")
        found[name] = value(text)
    return found


def duration(text: str) -> float | str:
    """A number of seconds; anything else is for the engine to read as ISO 8601."""
    try:
        return float(text)
    except ValueError:
        return text
