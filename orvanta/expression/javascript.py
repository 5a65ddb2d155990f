"""The default expression engine."""

import weakref
from collections.abc import Mapping
from typing import Any

import msgspec

from orvanta.expression.contract import Expression, ExpressionError
from orvanta.expression.pool import Pool

_SECONDS = 1.0
_MEGABYTES = 64
_shared = Pool(_SECONDS, _MEGABYTES)


class JavaScript:
    """Evaluates expressions with QuickJS, in helper processes that start on first use.

    `seconds` is processor time, so a busy machine does not use it up. Both limits are on top
    of what it takes to load the variables. All engines with the default limits share helpers.
    """

    def __init__(self, *, seconds: float = _SECONDS, megabytes: int = _MEGABYTES) -> None:
        if not (seconds > 0 and megabytes > 0):
            raise ValueError("seconds and megabytes must be above zero")
        if (seconds, megabytes) == (_SECONDS, _MEGABYTES):
            self._pool = _shared
        else:
            self._pool = Pool(seconds, megabytes)
            weakref.finalize(self, self._pool.close)

    def evaluate(self, expression: Expression, variables: Mapping[str, bytes]) -> Any:
        """Return the expression's value, as decoded JSON."""
        if expression.dialect == "literal":
            return msgspec.json.decode(expression.source)
        return self._run(expression, variables, condition=False)

    def test(self, expression: Expression, variables: Mapping[str, bytes]) -> bool:
        """Return whether a condition holds."""
        if expression.dialect in ("javascript", "juel"):
            return self._run(expression, variables, condition=True) is True
        # JUEL would read `${a} && ${b}` as the text "true && true", and that as false.
        text = self.evaluate(expression, variables).lower()
        if text not in ("true", "false"):
            raise ExpressionError("the condition gives text: put all of it inside one ${…}")
        return bool(text == "true")

    def close(self) -> None:
        """Stop this engine's own helpers. Shared ones end with the process."""
        if self._pool is not _shared:
            self._pool.close()

    def _run(
        self, expression: Expression, variables: Mapping[str, bytes], *, condition: bool
    ) -> Any:
        document = msgspec.json.encode({name: msgspec.Raw(v) for name, v in variables.items()})
        reply = self._pool.ask(
            (expression.source, expression.dialect, expression.inert, condition, document)
        )
        if reply.startswith(b"!"):
            raise ExpressionError(reply[1:].decode().strip())
        try:
            return msgspec.json.decode(reply)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ExpressionError(f"the result cannot be stored as JSON: {error}") from None
