"""What a user's modules register: handlers and extensions."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from orvanta.errors import ConfigurationError

if TYPE_CHECKING:
    from orvanta.expression import ExpressionEngine
    from orvanta.kernel.contracts import Clock, NodeExecutor, RuleEngine, ScriptEngine
    from orvanta.outbox import Dispatcher
    from orvanta.records import Event

F = TypeVar("F", bound=Callable[..., Any])

handlers: dict[str, Callable[..., Any]] = {}


def handler(name: str) -> Callable[[F], F]:
    """Register a function for the service tasks that have `orvanta:handler="<name>"`."""
    if not isinstance(name, str):
        raise ConfigurationError('a handler needs a name, as in @orvanta.handler("mail.send")')

    def register(function: F) -> F:
        other = handlers.get(name, function)
        if _home(other) != _home(function):
            raise ConfigurationError(
                f'the handler "{name}" is registered already, in {_home(other)}'
            )
        handlers[name] = function
        return function

    return register


def _home(function: Callable[..., Any]) -> str | None:
    """A module may redefine its own handler, as a reload or a test does."""
    return getattr(function, "__module__", None)


@dataclass(frozen=True)
class Extensions:
    """Replacements for the engine's parts. None keeps the built-in one."""

    clock: Clock | None = None
    dispatcher: Dispatcher | None = None
    expression_engine: ExpressionEngine | None = None
    script_engine: ScriptEngine | None = None
    rule_engine: RuleEngine | None = None
    elements: Mapping[str, NodeExecutor] = field(default_factory=dict)
    listeners: Sequence[Callable[[Event], object]] = ()

    def extended(self, **parts: Any) -> Extensions:
        """These extensions with further ones. Elements and listeners add up."""
        if unknown := parts.keys() - EXTENSION_NAMES:
            known = ", ".join(sorted(EXTENSION_NAMES))
            raise ConfigurationError(f'there is no extension "{min(unknown)}"; there are {known}')
        for kind, element in parts.get("elements", {}).items():
            if isinstance(element, type) or not callable(getattr(element, "execute", None)):
                problem = f"must be an object with an execute method, not {element!r}"
                raise ConfigurationError(f'the element "{kind}" {problem}')
        parts["elements"] = {**self.elements, **parts.get("elements", {})}
        parts["listeners"] = (*self.listeners, *parts.get("listeners", ()))
        return replace(self, **parts)


EXTENSION_NAMES = frozenset(part.name for part in fields(Extensions))
extensions = Extensions()


def extend(**parts: Any) -> None:
    """Give extensions to every engine that this process creates from now on, workers included."""
    global extensions
    extensions = extensions.extended(**parts)


def import_modules(names: Iterable[str]) -> None:
    """Import the modules of `ORVANTA_IMPORTS`. As for Celery, the current folder is searched."""
    for name in names:
        if (folder := str(Path.cwd())) not in sys.path:
            sys.path.append(folder)
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise ConfigurationError(f'ORVANTA_IMPORTS names "{name}": {error}') from error
