"""Find a SQL script's declared parameters, its placeholders and the ends of its statements.

This only tells code from comments and quoted text. All else is for the server to judge.
"""

import base64
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from orvanta_executors.contract import JobFailed, Parameter, ScriptError, Signature

STRING = r"'[^']*'"  # a doubled quote reads as two strings in a row, which serves as well
ESCAPED_STRING = r"'[^'\\]*(?:\\.[^'\\]*)*'"
QUOTED_NAME = r'"[^"]*"'
ESCAPED_QUOTED = r'"[^"\\]*(?:\\.[^"\\]*)*"'
BACKTICKS = r"`[^`]*`"
DOLLAR_STRING = r"(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)"

_DECLARATION = (
    r"--\s*(?P<marker>{marker}){name}"
    r"(?:\s*\((?P<type>[^=]+?)\))?(?:\s*=\s*(?P<default>.*?))?\s*"
)
_BINARY_TYPES = re.compile(r"bytea|bytes|\w*blob|raw\b|(var)?binary", re.IGNORECASE)
_COMMENT_EDGE = re.compile(r"/\*|\*/")


@dataclass(frozen=True)
class Dialect:
    quoted: tuple[str, ...]
    """Patterns of strings and quoted names."""
    positional: str | None = None
    """The pattern of a placeholder that its declaration gives a name: `-- $1 name`."""
    sigil: str | None = None
    """What a placeholder that holds its own name starts with: `-- :name`."""
    line_comment: str = r"--[^\n]*"
    nested_comments: bool = False
    batch: bool = False
    """Whether the server takes all the statements at once."""
    open_block: str | None = None
    """Matches a statement so far, if a semicolon at that point does not end it."""
    terminator: str = ";"


@dataclass(frozen=True)
class Declared:
    name: str
    type: str | None
    required: bool
    default: Any


@dataclass(frozen=True)
class Statement:
    line: int
    parts: tuple[str | Declared, ...]

    @property
    def uses(self) -> list[Declared]:
        """A parameter for each placeholder, in order."""
        return [part for part in self.parts if isinstance(part, Declared)]

    def render(self, marker: Callable[[Declared], str], text: Callable[[str], str] = str) -> str:
        """The statement with the driver's own placeholders. No value goes into it."""
        return "".join(text(p) if isinstance(p, str) else marker(p) for p in self.parts).strip()


@dataclass(frozen=True)
class Query:
    declared: tuple[Declared, ...]
    statements: tuple[Statement, ...]

    @property
    def signature(self) -> Signature:
        required = {p.name: p.required for p in self.declared}
        return Signature(tuple(Parameter(*entry) for entry in required.items()))

    def values(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        self.signature.check(arguments)
        return {p.name: _value(p, arguments.get(p.name, p.default)) for p in self.declared}


def _value(parameter: Declared, value: Any) -> Any:
    if isinstance(value, str) and _BINARY_TYPES.match(parameter.type or ""):
        try:
            return base64.b64decode(value, validate=True)
        except ValueError:
            raise JobFailed.named("ArgumentError", f'"{parameter.name}" is not base64') from None
    return value


def _default(text: str) -> Any:
    if len(text) > 1 and text[0] == text[-1] == "'":
        return text[1:-1].replace("''", "'")
    try:
        return json.loads(text.lower() if text.lower() in ("null", "true", "false") else text)
    except ValueError:
        return text


def _tokens(source: str, dialect: Dialect) -> list[tuple[str, str, int]]:
    """The kind, text and line of each token."""
    named = dialect.sigil and rf"{re.escape(dialect.sigil)}[^\W\d]\w*"
    kinds = {
        "comment": rf"{dialect.line_comment}|/\*(?!!)",  # MySQL runs what is in /*! ... */
        "quoted": "|".join(dialect.quoted),
        "marker": "|".join(filter(None, (dialect.positional, named))),
        "end": dialect.terminator,
        "code": r"::|@@\w*|\w[\w$]*|.",
    }
    pattern = re.compile("|".join(f"(?P<{k}>{p})" for k, p in kinds.items()), re.DOTALL)
    tokens, at, line = [], 0, 1
    while match := pattern.match(source, at):
        end = _comment_end(source, at, dialect) if match[0] == "/*" else match.end()
        tokens.append((str(match.lastgroup), source[at:end], line))
        line += source.count("\n", at, end)
        at = end
    return tokens


def _comment_end(source: str, start: int, dialect: Dialect) -> int:
    if not dialect.nested_comments:
        end = source.find("*/", start + 2)
        return len(source) if end < 0 else end + 2
    depth = 0
    for edge in _COMMENT_EDGE.finditer(source, start):
        if not (depth := depth + (1 if edge[0] == "/*" else -1)):
            return edge.end()
    return len(source)


def _declaration(comment: str, dialect: Dialect) -> tuple[str, Declared] | None:
    forms = []
    if dialect.positional:
        forms.append((dialect.positional, r"\s+(?P<name>[^\W\d]\w*)"))
    if dialect.sigil:
        forms.append((re.escape(dialect.sigil) + r"(?P<name>[^\W\d]\w*)", ""))
    for marker, name in forms:
        if match := re.fullmatch(_DECLARATION.format(marker=marker, name=name), comment):
            required = match["default"] is None
            default = None if required else _default(match["default"])
            return match["marker"].lower(), Declared(
                match["name"], match["type"], required, default
            )
    return None


@lru_cache(1024)
def parse(source: str, dialect: Dialect) -> Query:
    tokens = _tokens(source, dialect)
    comments = (text for kind, text, _ in tokens if kind == "comment")
    declared = list(filter(None, (_declaration(comment, dialect) for comment in comments)))
    by_marker = dict(declared)
    in_order = [parameter for marker, parameter in declared if marker == "?"]

    statements: list[Statement] = []
    parts: list[str | Declared] = []
    code, first_line = "", 0  # the statement so far, without comments and quoted text
    for kind, text, line in [*tokens, ("last", "", 0)]:
        ends = kind == "end" and not dialect.batch
        if ends and text == ";" and dialect.open_block:
            ends = not re.match(dialect.open_block, code.strip(), re.IGNORECASE | re.DOTALL)
        if ends or kind == "last":
            if first_line:
                statements.append(Statement(first_line, tuple(parts)))
            parts, code, first_line = [], "", 0
            continue
        if kind != "comment" and not text.isspace():
            first_line = first_line or line
        code += {"comment": " ", "quoted": "''"}.get(kind, text)
        if kind == "marker" and (parameter := _use(text, line, by_marker, in_order, dialect)):
            parts.append(parameter)
        elif parts and isinstance(parts[-1], str):
            parts[-1] += text
        else:
            parts.append(text)
    if in_order:
        raise ScriptError(f'parameter "{in_order[0].name}" is declared, but no ? is left for it')
    if not statements:
        raise ScriptError("the script holds no statement")
    return Query(tuple(parameter for _, parameter in declared), tuple(statements))


def _use(
    marker: str,
    line: int,
    by_marker: dict[str, Declared],
    in_order: list[Declared],
    dialect: Dialect,
) -> Declared | None:
    """The parameter of a placeholder. An undeclared `:name` or `@name` is the server's own."""
    if marker == "?" and in_order:
        return in_order.pop(0)
    if marker != "?" and marker.lower() in by_marker:
        return by_marker[marker.lower()]
    if dialect.positional and re.fullmatch(dialect.positional, marker):
        raise ScriptError(f"{marker} has no name; declare it as `-- {marker} name`", line)
    return None
