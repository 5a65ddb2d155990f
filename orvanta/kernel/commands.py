"""An operator's commands. Each refuses before it changes anything, and records who asked."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec import Raw, Struct

from orvanta.errors import ConflictError, InvalidArgumentError, NotFoundError
from orvanta.expression import ExpressionError
from orvanta.kernel import calls, joins, listeners
from orvanta.kernel.elements import Element
from orvanta.kernel.frame import Execution
from orvanta.kernel.ledger import Ledger
from orvanta.kernel.state import ROOT, IncidentWait, Scope, TimerWait, Token
from orvanta.kernel.triggers import awaiting
from orvanta.model.definition import Node
from orvanta.values import encode


class Command(Struct, frozen=True):
    actor: str

    def apply(self, ledger: Ledger) -> None:
        if ledger.state.ending:
            instance = ledger.context.instance_id
            raise ConflictError(f"instance {instance} has already {_ENDED[ledger.state.ending]}")
        self.execute(ledger)

    def execute(self, ledger: Ledger) -> None:
        raise NotImplementedError

    def record(self, ledger: Ledger, element: str | None, event: str, **detail: object) -> None:
        ledger.record(element, event, {"actor": self.actor, **detail})


_ENDED = {"completed": "completed", "cancelled": "been cancelled", "terminated": "terminated"}


class Cancel(Command, frozen=True):
    def apply(self, ledger: Ledger) -> None:
        if ledger.state.ending != "cancelled":
            super().apply(ledger)

    def execute(self, ledger: Ledger) -> None:
        self.record(ledger, None, "cancelled")
        ledger.end("cancelled")


class SetSuspended(Command, frozen=True):
    """While suspended, news is kept on its token, but no token moves."""

    suspended: bool

    def execute(self, ledger: Ledger) -> None:
        if ledger.state.suspended != self.suspended:
            ledger.state.suspended = self.suspended
            self.record(ledger, None, "suspended" if self.suspended else "resumed")


class SetVariables(Command, frozen=True):
    """Writes as a token would, so that a fix reaches the scope where the bad value lives."""

    variables: dict[str, Raw]
    token: int | None

    def execute(self, ledger: Ledger) -> None:
        scopes = {ROOT} if self.token is None else {_token(ledger, self.token).scope}
        if self.token is None:
            tokens = ledger.state.tokens.values()
            failed = [token for token in tokens if isinstance(token.wait, IncidentWait)]
            scopes = {token.child or token.scope for token in failed} or scopes
        for name, value in self.variables.items():
            for scope in sorted(scopes):
                ledger.variables.write(scope, name, value, may_stay=self.token is not None)
        self.record(ledger, None, "variables_set", names=sorted(self.variables))


class Retry(Command, frozen=True):
    token: int
    incident: int

    def execute(self, ledger: Ledger) -> None:
        token = _failed(ledger, self.token, self.incident)
        token.failures = 0
        self.record(ledger, token.element, "retried")
        ledger.wake(token, token.step)


class RetryIfOpen(Retry, frozen=True):
    """One of many, so an incident that has been resolved meanwhile is passed over."""

    def apply(self, ledger: Ledger) -> None:
        if awaiting(ledger, self.token, self.incident):
            super().apply(ledger)


class Skip(Command, frozen=True):
    token: int
    incident: int
    result: Raw

    def execute(self, ledger: Ledger) -> None:
        token = _failed(ledger, self.token, self.incident)
        node = ledger.definition.nodes[token.element]
        is_gathering = token.is_iteration and token.step == "leave"
        is_past = token.step in ("leave", "listen") and not is_gathering
        if is_past or node.is_gateway or node.kind.endswith("Event"):
            raise ConflictError(
                f'the incident at "{node.id}" is not a failed task; '
                "fix the data and retry it, or move its token"
            )
        token.result, token.failure = self.result, None
        _restore_inputs(ledger, token)
        self.record(ledger, node.id, "skipped")
        ledger.wake(token, "leave" if is_gathering else "complete")


class MoveToken(Command, frozen=True):
    token: int
    element: str

    def execute(self, ledger: Ledger) -> None:
        token, nodes = _token(ledger, self.token), ledger.definition.nodes
        target = nodes.get(self.element)
        if target is None:
            raise NotFoundError(f'the pinned version has no element "{self.element}"')
        if token.host is not None or token.is_iteration:
            raise InvalidArgumentError(
                f"token {token.id} is a listener or an iteration; move the token that it belongs to"
            )
        for node in nodes[token.element], target:
            if node.kind == "eventSubProcess" or node.is_for_compensation:
                raise InvalidArgumentError(
                    f'"{node.id}" is outside the flow; only its trigger enters'
                )
        if target.parent != nodes[token.element].parent:
            raise InvalidArgumentError(f'"{target.id}" is not in the scope of "{token.element}"')
        if target.host is not None:
            raise InvalidArgumentError(
                f'"{target.id}" is a boundary event; only its trigger enters'
            )
        via = None
        if token.step == "starved":
            self._abandon_join_unless_fed(ledger, token, target)
        elif (
            target.kind in join_kinds(ledger.context.services.elements) and len(target.incoming) > 1
        ):
            via = self._flow_into(ledger, token, target)
        self.record(ledger, token.element, "moved", to=target.id)
        ledger.cancel(token)
        ledger.add_token(target.id, token.scope, via)

    def _abandon_join_unless_fed(self, ledger: Ledger, token: Token, target: Node) -> None:
        """Keep the arrivals only if the token is sent up a branch that they still wait for."""
        scope = ledger.state.scopes[token.scope]
        if token.element in scope.joins:
            arrived = scope.joins[token.element][0]
            upstream = ledger.definition.upstream(ledger.definition.nodes[token.element])
            reach = upstream.get(target.id, frozenset())
            if target.id == token.element or not reach or reach & arrived:
                joins.drop_oldest(scope, token.element)

    def _flow_into(self, ledger: Ledger, token: Token, join: Node) -> str:
        flows = ledger.definition.upstream(join).get(token.element, frozenset())
        if len(flows) != 1:
            raise InvalidArgumentError(
                f'"{token.element}" is not on exactly one branch into the join "{join.id}"; '
                "move the token to an element before or after the join"
            )
        return next(iter(flows))


class Migrated(Command, frozen=True):
    """The pin has moved. The new graph may leave an inclusive join with nothing to wait for."""

    old: int
    new: int

    def execute(self, ledger: Ledger) -> None:
        self.record(ledger, None, "migrated", from_version=self.old, to_version=self.new)
        ledger.unsettled.update(ledger.state.scopes)
        tokens = [token for token in ledger.state.tokens.values() if token.host is None]
        for token in tokens:
            is_executing = token.step == "execute" and _awaits_result(token)
            if is_executing or token.step == "complete":
                _restore_inputs(ledger, token)
        hosts: list[Token | Scope] = [
            t for t in tokens if t.activation and t.step != "leave" and not t.is_iteration
        ]
        for host in hosts + list(ledger.state.scopes.values()):
            ledger.state.agenda += [listener.id for listener in listeners.arm(ledger, host)]
        ledger.notice(None)
        calls.update_called(ledger)


class Note(Command, frozen=True):
    """Puts in the history something that moves no token, such as the claim of a user task."""

    element: str
    event: str
    detail: dict[str, object]

    def execute(self, ledger: Ledger) -> None:
        self.record(ledger, self.element, self.event, **self.detail)


def join_kinds(elements: Mapping[str, Element]) -> set[str]:
    return {kind for kind, element in elements.items() if element.arrive is not None}


def _restore_inputs(ledger: Ledger, token: Token) -> None:
    """A token keeps only the inputs that its outputs were to read, and none after a failure."""
    node, held = ledger.definition.nodes[token.element], token.inputs or {}
    needed = node.late_reads - held.keys()
    frame = Execution(ledger, token, node)
    frame.raw_inputs = {}
    for binding in node.inputs if token.child is None else ():
        if binding.name in needed:
            # This may be the very failure that is being skipped.
            with suppress(ExpressionError, NotFoundError):
                held[binding.name] = encode(frame.evaluate(binding.expression), binding.name)
    token.inputs = held or None


def _token(ledger: Ledger, token_id: int) -> Token:
    token = ledger.state.tokens.get(token_id)
    if token is None:
        raise NotFoundError(f"instance {ledger.context.instance_id} has no live token {token_id}")
    return token


def _awaits_result(token: Token) -> bool:
    is_retry = isinstance(token.wait, TimerWait) and token.wait.is_retry
    return not (token.wait is None or is_retry or isinstance(token.wait, IncidentWait))


def _failed(ledger: Ledger, token_id: int, incident: int) -> Token:
    token = awaiting(ledger, token_id, incident)
    if token is None:
        raise ConflictError(f"incident {ledger.context.instance_id}-{incident} is already resolved")
    return token
