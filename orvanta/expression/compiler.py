"""Decides which language a text is in, and compiles it."""

import json
from dataclasses import replace
from functools import lru_cache

from orvanta.expression.contract import Expression, ExpressionError
from orvanta.expression.syntax import compile_javascript, is_javascript
from orvanta.expression.template import Part, is_template, split

MAX_LENGTH = 100_000


@lru_cache(maxsize=8192)
def compile_expression(text: str) -> Expression:
    """Compile JavaScript, or JUEL when the text has `${…}` or `#{…}` outside JavaScript's quotes."""
    _check_length(text)
    code = text.strip()
    if not is_template(code) or code.startswith("`") or is_javascript(code):
        return compile_javascript(text)
    return replace(compile_template(code), text=text)


@lru_cache(maxsize=8192)
def compile_template(text: str) -> Expression:
    """Compile text that is literal but for its `${…}` and `#{…}` parts.

    A lone part keeps the type of its value. Anything else gives a string.
    """
    if not is_template(text):
        literal = "".join(part.text for part in split(text))
        return Expression(text, json.dumps(literal), frozenset(), "literal")
    _check_length(text)
    parts = list(split(text))
    filled = [part for part in parts if part.is_code or part.text.strip()]
    if len(filled) == 1:
        return replace(_compile_part(filled[0]), text=text)
    compiled = [_compile_part(part) for part in parts]
    return Expression(
        text,
        f"$juel.join([{', '.join(part.source for part in compiled)}])",
        frozenset().union(*(part.names for part in compiled)),
        "mixed" if any(part.dialect == "javascript" for part in compiled) else "juel",
    )


def _compile_part(part: Part) -> Expression:
    if not part.is_code:
        return Expression(part.text, json.dumps(part.text), frozenset(), "literal")
    return compile_javascript(part.text)


def _check_length(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"the expression is longer than {MAX_LENGTH:,} characters")
