"""What the model and the kernel know about expressions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from orvanta.errors import OrvantaError

Dialect = Literal["javascript", "juel", "mixed", "literal"]


class ExpressionError(OrvantaError):
    """An expression could not be compiled or evaluated. The message is one line."""

    @property
    def is_unknown_variable(self) -> bool:
        return re.search(r'(^|failed: )unknown variable "[^"]+"$', str(self)) is not None


@dataclass(frozen=True, slots=True)
class Expression:
    """A compiled expression."""

    text: str
    """As the user wrote it."""
    source: str
    """One JavaScript expression. Translated JUEL calls the functions of `$juel`."""
    names: frozenset[str]
    """The variables that it may read."""
    dialect: Dialect = "javascript"
    """What `text` is. "mixed" is literal text with `${…}` parts in it."""
    inert: bool = False
    """Whether it is certain to change nothing, so that it needs no fresh context."""


class ExpressionEngine(Protocol):
    """Evaluates expressions. Every failure is an `ExpressionError`.

    `variables` maps each of `expression.names` that exists to its JSON text.
    """

    def evaluate(self, expression: Expression, variables: Mapping[str, bytes]) -> Any:
        """Return the expression's value, as decoded JSON."""

    def test(self, expression: Expression, variables: Mapping[str, bytes]) -> bool:
        """Return whether a condition holds."""
