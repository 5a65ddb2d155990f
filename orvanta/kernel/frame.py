"""One execution of a node: its frame, and the environment that faces the element."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Raw

from orvanta.errors import NotFoundError
from orvanta.expression import Expression, ExpressionEngine, ExpressionError
from orvanta.kernel.changes import Broadcast, Send
from orvanta.kernel.contracts import (
    Clock,
    ErrorEvent,
    MessageEvent,
    OutgoingMessage,
    RuleEngine,
    ScriptEngine,
    SignalEvent,
)
from orvanta.kernel.ledger import Ledger
from orvanta.kernel.state import Token
from orvanta.model.definition import Compensation, Escalation, Lookup, Node
from orvanta.outbox import Dispatcher
from orvanta.values import (
    as_key,
    check_name,
    decode,
    encode,
    encode_payload,
    encode_variables,
    optional_key,
)


class Execution:
    """Implements `Frame` and `RuntimeEnvironment`. Only the driver's commit touches the state."""

    __slots__ = (
        "_ledger",
        "_token",
        "error",
        "has_result",
        "messages",
        "node",
        "raw_inputs",
        "raw_outputs",
        "terminates",
        "throws",
        "undoes",
    )

    def __init__(self, ledger: Ledger, token: Token, node: Node) -> None:
        self._ledger = ledger
        self._token = token
        self.node = node
        self.raw_inputs: dict[str, Raw] = dict(token.inputs) if token.inputs else {}
        self.raw_outputs: dict[str, Raw] = dict(token.outputs) if token.outputs else {}
        self.has_result = False
        """Whether the name `result` means the node's result yet, rather than a variable."""
        self.error: ErrorEvent | None = None
        self.messages: tuple[tuple[str, Raw], ...] = ()
        self.terminates: str | None = None
        self.throws: tuple[Send | Broadcast | Escalation, ...] = ()
        self.undoes: Compensation | Literal["transaction"] | None = None

    # Data

    @property
    def inputs(self) -> Mapping[str, Any]:
        return {name: decode(value) for name, value in self.raw_inputs.items()}

    @property
    def outputs(self) -> Mapping[str, Any]:
        return {name: decode(value) for name, value in self.raw_outputs.items()}

    @property
    def result(self) -> Any:
        return decode(self._token.result) if self._token.result else None

    def _find(self, name: str) -> Raw | None:
        token = self._token
        scope = token.scope if token.child is None else token.child
        return (
            self.raw_outputs.get(name)
            or self.raw_inputs.get(name)
            or self._ledger.variables.read(scope, name)
        )

    def has_data(self, name: str) -> bool:
        return self._find(name) is not None

    def get_data(self, name: str) -> Any:
        value = self._find(name)
        if value is None:
            raise NotFoundError(f'no variable named "{name}" is visible')
        return decode(value)

    def get_data_by_id(self, data_id: str) -> Any:
        name = self._ledger.definition.data_names.get(data_id)
        if name is None:
            raise NotFoundError(f'no data object or property has the id "{data_id}"')
        return self.get_data(name)

    def put(self, name: str, value: Any) -> None:
        self.raw_outputs.update(encode_variables({name: value}))

    def put_input(self, name: str, value: Any) -> None:
        self.raw_inputs.update(encode_variables({name: value}))

    # Expressions

    def evaluate(self, expression: Expression) -> Any:
        if isinstance(expression, Lookup):
            return self.get_data(expression.text)
        try:
            return self.expression_engine.evaluate(expression, self._variables_for(expression))
        except ExpressionError as error:
            raise ExpressionError(f"`{expression.text}` failed: {error}") from None

    def test(self, condition: Expression) -> bool:
        try:
            holds: object = self.expression_engine.test(condition, self._variables_for(condition))
        except ExpressionError as error:
            raise ExpressionError(f"`{condition.text}` failed: {error}") from None
        if not isinstance(holds, bool):
            found = type(holds).__name__
            raise ExpressionError(f"`{condition.text}` gave {found}, not true or false")
        return holds

    def _variables_for(self, expression: Expression) -> dict[str, bytes]:
        found = {}
        for name in expression.names:
            if name == "orvanta":
                value: Raw | None = encode(self._about(), name)
            elif name == "result" and self.has_result:
                value = self._token.result
            else:
                value = self._find(name)
            if value is not None:
                found[name] = bytes(value)
        return found

    def _about(self) -> dict[str, Any]:
        due = self._ledger.state.scheduled_at
        scheduled = {} if due is None else {"scheduledAt": datetime.fromtimestamp(due, UTC)}
        return {
            **scheduled,
            "instanceId": self.instance_id,
            "businessKey": self.business_key,
            "attempt": self._token.attempt,
            "idempotencyKey": self.idempotency_key,
        }

    # Control

    def emit(self, event: ErrorEvent | MessageEvent | OutgoingMessage | SignalEvent) -> None:
        if isinstance(event, ErrorEvent):
            self.error = ErrorEvent(as_key(event.code, "an error's code"), str(event.message))
            return
        name, payload = check_name(event.name, "an event's name"), encode_payload(event.variables)
        if isinstance(event, SignalEvent):
            self.throws += (Broadcast(name, payload),)
        elif isinstance(event, OutgoingMessage):
            key = optional_key(event.correlation_key, "the correlation key")
            self.throws += (Send(name, payload, key),)
        else:
            self.messages += ((name, payload),)

    def escalate(self, code: str) -> None:
        self.throws += (Escalation(as_key(code, "an escalation's code")),)

    def compensate(self, activity: str | None = None, *, wait: bool = True) -> None:
        self.undoes = Compensation(activity, wait)

    def cancel(self) -> None:
        self.undoes = "transaction"

    def terminate(self, *, scope_only: bool = False) -> None:
        self.terminates = "scope" if scope_only else "instance"

    # The instance and the engine

    @property
    def instance_id(self) -> str:
        return self._ledger.context.instance_id

    @property
    def business_key(self) -> str | None:
        return self._ledger.context.business_key

    @property
    def idempotency_key(self) -> str:
        return f"{self.instance_id}-{self._token.activation}"

    @property
    def now(self) -> datetime:
        return self._ledger.context.now

    @property
    def logger(self) -> logging.Logger:
        return self._ledger.context.services.logger

    @property
    def clock(self) -> Clock:
        return self._ledger.context.services.clock

    @property
    def dispatcher(self) -> Dispatcher:
        return self._ledger.context.services.dispatcher

    @property
    def expression_engine(self) -> ExpressionEngine:
        return self._ledger.context.services.expression_engine

    @property
    def script_engine(self) -> ScriptEngine:
        return self._ledger.context.services.script_engine

    @property
    def rule_engine(self) -> RuleEngine:
        return self._ledger.context.services.rule_engine
