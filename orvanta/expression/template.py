"""Finds the `${…}` and `#{…}` parts of a text."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from orvanta.expression.contract import ExpressionError
from orvanta.expression.syntax import is_javascript

_OPENING = re.compile(r"(?<!\\)[$#]\{")
_ESCAPED_OPENING = re.compile(r"\\([$#]\{)")
_STRING_OR_BRACE = re.compile(r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[{}]""", re.DOTALL)
_BRACE = re.compile(r"\}")
_MAX_BRACES_TRIED = 50


class Part(NamedTuple):
    """Literal text, or the code between `${` and `}`."""

    text: str
    is_code: bool


def is_template(text: str) -> bool:
    """Whether the text holds a `${…}` or `#{…}` part."""
    return _OPENING.search(text) is not None


def split(text: str) -> Iterator[Part]:
    """Yield the parts in order. A backslash before `${` makes it literal."""
    position = 0
    while position < len(text):
        opening = _OPENING.search(text, position)
        if literal := text[position : opening.start() if opening else None]:
            yield Part(_ESCAPED_OPENING.sub(r"\1", literal), is_code=False)
        if opening is None:
            return
        end = _closing_brace(text, opening.end())
        yield Part(text[opening.end() : end], is_code=True)
        position = end + 1


def _closing_brace(text: str, start: int) -> int:
    end = _balanced_brace(text, start)
    if end is None or any(mark in text[start:end] for mark in "/`"):
        # A pattern, comment or template literal may hide a quote or a brace: ask the parser.
        for brace in islice(_BRACE.finditer(text, start), _MAX_BRACES_TRIED):
            if is_javascript(text[start : brace.start()]):
                return brace.start()
    if end is None:
        opening = text[start - 2 : start]
        raise ExpressionError(f"syntax error: the {opening} at column {start - 1} is never closed")
    return end


def _balanced_brace(text: str, start: int) -> int | None:
    depth = 1
    for match in _STRING_OR_BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(match[0], 0)
        if depth == 0:
            return match.start()
    return None
