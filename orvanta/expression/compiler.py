"""Decides which language a text is in, and compiles it."""

import json
import re
from dataclasses import replace
from functools import lru_cache

from orvanta.expression.contract import Expression, ExpressionError
from orvanta.expression.juel.translator import NotJuelError, translate
from orvanta.expression.syntax import compile_javascript, is_javascript
from orvanta.expression.template import Part, is_template, split

MAX_LENGTH = 100_000

_BACKTICK_FIRST = re.compile(r"[^`{]*`")
_EXECUTION_CALL = re.compile(r"(?<![\w$.])execution\s*\.\s*(?:get|has|set)\w*\s*\(")


@lru_cache(maxsize=8192)
def compile_expression(text: str) -> Expression:
    """Compile JavaScript, or JUEL if a `${…}` or `#{…}` stands outside JavaScript's quotes."""
    _check_length(text)
    code = text.strip()
    if not is_template(code) or _BACKTICK_FIRST.match(code) or is_javascript(code):
        return compile_javascript(text)
    return replace(compile_template(code), text=text)


@lru_cache(maxsize=8192)
def compile_template(text: str) -> Expression:
    """Compile text that is literal but for its `${…}` and `#{…}` parts.

    A lone part keeps the type of its value. Anything else gives a string.
    """
    if not is_template(text):
        return replace(_literal("".join(part.text for part in split(text))), text=text)
    _check_length(text)
    parts = list(split(text))
    filled = [part for part in parts if part.is_code or part.text.strip()]
    if len(filled) == 1:
        return replace(_compile_part(filled[0]), text=text)
    compiled = [_compile_part(part) for part in parts]
    pieces = [
        f"{'$text' if part.dialect == 'javascript' else '$juel.text'}({part.source})"
        for part in compiled
    ]
    return Expression(
        text,
        f'[{", ".join(pieces)}].join("")',
        frozenset[str]().union(*(part.names for part in compiled)),
        "mixed",
        inert=all(part.inert for part in compiled),
    )


def _literal(text: str) -> Expression:
    return Expression(text, json.dumps(text), frozenset(), "literal", inert=True)


def _compile_part(part: Part) -> Expression:
    if not part.is_code:
        return _literal(part.text)
    if not part.text.strip():
        raise ExpressionError("the expression is empty")
    try:
        return translate(part.text)
    except NotJuelError as error:
        reason = f"not JUEL ({error})"
    if _EXECUTION_CALL.search(part.text):
        raise ExpressionError(f"{reason}, and JavaScript has no execution: use the variable's name")
    try:
        return compile_javascript(part.text)
    except ExpressionError as error:
        raise ExpressionError(f"{reason} and not JavaScript ({error})") from None


def _check_length(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"the expression is longer than {MAX_LENGTH:,} characters")
