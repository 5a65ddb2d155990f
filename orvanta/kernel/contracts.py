"""The contracts between the driver and an element. `docs/extending.md` shows them in use."""

import logging
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from threading import Event
from typing import Any, Protocol, runtime_checkable

from orvanta.expression import Expression, ExpressionEngine
from orvanta.kernel.state import Wait
from orvanta.model.definition import Flow, Node
from orvanta.outbox import Dispatcher
from orvanta_executors import Outcome, Script, Signature


class Clock(Protocol):
    def now(self) -> datetime:
        """The present, with a time zone."""


class ScriptEngine(Protocol):
    def signature(
        self, script: Script, *, resource: str | None = None, stop: Event | None = None
    ) -> Signature: ...

    def run(
        self,
        script: Script,
        arguments: Mapping[str, Any],
        *,
        timeout: float,
        resource: str | None = None,
        stop: Event | None = None,
    ) -> Outcome: ...

    def close(self) -> None: ...


class RuleEngine(Protocol):
    def decide(self, decision: str, inputs: Mapping[str, Any]) -> Any: ...


@dataclass(frozen=True, slots=True)
class ErrorEvent:
    """Fails the node with a modelled error, for the nearest matching boundary."""

    code: str
    message: str = ""


@dataclass(frozen=True, slots=True)
class MessageEvent:
    """A message to the node's own instance, delivered once the node commits."""

    name: str
    variables: Mapping[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class OutgoingMessage:
    """A message to whichever process waits for it or starts on it, sent once the node commits."""

    name: str
    variables: Mapping[str, Any] | None = None
    correlation_key: str | None = None


@dataclass(frozen=True, slots=True)
class SignalEvent:
    """A signal to the whole workspace, sent once the node commits."""

    name: str
    variables: Mapping[str, Any] | None = None


class DataAccess(Protocol):
    """Reads try the frame and then each scope outwards. Writes wait in the frame for the commit."""

    @property
    def node(self) -> Node: ...

    def get_data(self, name: str) -> Any:
        """Raises `NotFoundError` if no such variable is visible."""

    def get_data_by_id(self, data_id: str) -> Any:
        """The value of the data object or property with this id."""

    def put(self, name: str, value: Any) -> None: ...

    def evaluate(self, expression: Expression) -> Any: ...

    def test(self, condition: Expression) -> bool: ...


class Frame(DataAccess, Protocol):
    """The working set of one execution of a node. It is dropped if the node fails."""

    @property
    def inputs(self) -> Mapping[str, Any]: ...

    @property
    def outputs(self) -> Mapping[str, Any]: ...

    @property
    def result(self) -> Any:
        """What the job, task or event that the node waited for gave; otherwise None."""

    def put_input(self, name: str, value: Any) -> None:
        """Set a value that only this execution sees."""

    def has_data(self, name: str) -> bool: ...


class RuntimeEnvironment(DataAccess, Protocol):
    """All that a node executes against."""

    @property
    def instance_id(self) -> str: ...

    @property
    def business_key(self) -> str | None: ...

    @property
    def now(self) -> datetime:
        """The clock's reading when the pass began."""

    @property
    def logger(self) -> logging.Logger: ...

    @property
    def clock(self) -> Clock: ...

    @property
    def dispatcher(self) -> Dispatcher: ...

    @property
    def expression_engine(self) -> ExpressionEngine: ...

    @property
    def script_engine(self) -> ScriptEngine: ...

    @property
    def rule_engine(self) -> RuleEngine: ...

    @property
    def inputs(self) -> Mapping[str, Any]: ...

    def emit(self, event: ErrorEvent | MessageEvent | OutgoingMessage | SignalEvent) -> None: ...

    def escalate(self, code: str) -> None:
        """Raise an escalation once the node commits. If nothing catches it, nothing happens."""

    def compensate(self, activity: str | None = None, *, wait: bool = True) -> None:
        """Undo a completed activity of the node's scope, or all of them, last first."""

    def cancel(self) -> None:
        """Stop the enclosing transaction, compensate it, and leave by its cancel boundary."""

    def terminate(self, *, scope_only: bool = False) -> None:
        """End the instance, or just the enclosing sub-process, once the node commits."""


class OpenJoin(Protocol):
    @property
    def node(self) -> Node: ...

    @property
    def arrived(self) -> Set[str]:
        """The ids of the incoming flows that have delivered a token."""

    def approaching(self) -> Iterator[Set[str]]:
        """For each live token of the scope, the incoming flows that it can still reach."""


@runtime_checkable
class NodeExecutor(Protocol):
    def execute(self, environment: RuntimeEnvironment, /) -> Sequence[Flow] | Wait:
        """Do the node's work, and give the flows to follow, or what to wait for first."""


@runtime_checkable
class NodeDataConsumer(Protocol):
    def load_data(self, frame: Frame, /) -> None:
        """Fill the frame's inputs, before `execute`."""


@runtime_checkable
class NodeDataProducer(Protocol):
    def upload_data(self, frame: Frame, /) -> None:
        """Fill the frame's outputs, after `execute` and any wait, before the commit."""


@runtime_checkable
class SynchronizingJoin(NodeExecutor, Protocol):
    def arrive(self, join: OpenJoin, /) -> bool:
        """Whether the join is complete. Asked at each arrival, and when other tokens have moved."""
