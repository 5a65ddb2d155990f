"""Everything printed goes through here, so that users' text is never markup or an escape code."""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

Styled = tuple[str, str]
Cell = str | Styled

# Control characters, the marks that reorder text, and bytes that were not UTF-8.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_COLOURS = {
    "green": "completed delivered resolved caught",
    "red": "incident failed dead_lettered error",
    "yellow": "suspended cancelled terminated buffered warning",
    "cyan": "running ready forwarded open started",
}
_STYLES = {word: colour for colour, words in _COLOURS.items() for word in words.split()}


@cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def escaped(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def _split(cell: Cell) -> Styled:
    text, style = (cell, "") if isinstance(cell, str) else cell
    return escaped(text), style


def line(*cells: Cell, stderr: bool = False) -> None:
    from rich.text import Text

    console(stderr=stderr).print(Text.assemble(*map(_split, cells)))


def block(text: str, indent: str = "", style: str = "", *, stderr: bool = False) -> None:
    """Text of several lines, such as a log or a stack."""
    for row in text.replace("\r\n", "\n").rstrip("\n").split("\n"):
        line(indent, (row.expandtabs(), style), stderr=stderr)


def note(text: str) -> None:
    """A remark for the person, which stays out of piped output."""
    block(text, style="yellow", stderr=True)


def complain(text: str) -> None:
    first, _, rest = text.partition("\n")
    line(("error: ", "bold red"), first, stderr=True)
    if rest:
        block(rest, stderr=True)


def status(word: str) -> Styled:
    return word, _STYLES.get(word, "")


def as_text(value: object) -> str:
    match value:
        case None | []:
            return "-"
        case bool():
            return "yes" if value else "no"
        case datetime():
            return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
        case list():
            return ", ".join(map(as_text, value))
        case dict():
            return as_json(value)
    return str(value)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def table(rows: Iterable[Sequence[Cell]], header: Sequence[str] = (), indent: str = "") -> None:
    """Aligned columns. Nothing is cut or wrapped, so an id can always be copied whole."""
    from rich.cells import cell_len

    titles = [[(title.upper(), "bold") for title in header]] if header else []
    grid = [[_split(cell) for cell in row] for row in (*titles, *rows)]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*grid, strict=True)]
    for row in grid:
        while row and not row[-1][0]:
            row.pop()
        padded = [
            (text + " " * (width + 2 - cell_len(text)), style)
            for (text, style), width in zip(row[:-1], widths, strict=False)
        ]
        line(indent, *padded, *row[-1:])


def print_json(value: object) -> None:
    import msgspec

    print(json.dumps(msgspec.to_builtins(value), indent=2 if sys.stdout.isatty() else None))


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives the `progress` argument of a bulk operation."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    screen = console(stderr=True)
    columns = (label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=screen, disable=not screen.is_terminal) as bar:
        task = bar.add_task(label, total=None, visible=False)
        yield lambda done, total: bar.update(task, completed=done, total=total, visible=True)


class Warnings(logging.Handler):
    """The engine's warnings, without their tracebacks."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)

    def emit(self, record: logging.LogRecord) -> None:
        note(f"warning: {record.getMessage()}")
