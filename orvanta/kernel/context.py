"""What the engine lends the kernel for one pass."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime

from msgspec import Raw

from orvanta.expression import ExpressionEngine
from orvanta.kernel.contracts import Clock, RuleEngine, ScriptEngine
from orvanta.kernel.elements import Element
from orvanta.model.definition import Definition
from orvanta.outbox import Dispatcher


@dataclass(frozen=True, slots=True)
class Services:
    """Shared by all instances. The kernel itself uses only the elements and expressions."""

    elements: Mapping[str, Element]
    expression_engine: ExpressionEngine
    logger: logging.Logger
    clock: Clock
    dispatcher: Dispatcher
    script_engine: ScriptEngine
    rule_engine: RuleEngine


@dataclass(frozen=True, slots=True)
class PassContext:
    instance_id: str
    business_key: str | None
    now: datetime
    services: Services
    load_definition: Callable[[], Definition]
    """Called only when needed, so that an instance with an unreadable model can be cancelled."""
    load_value: Callable[[int], Raw]
    new_instance_id: Callable[[], str]
