"""The primitive changes to a state. Each keeps the document and the effects in step."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from msgspec import Raw

from orvanta.kernel.changes import Changes, Closed, IncidentReport, JobInput, Opened
from orvanta.kernel.context import PassContext
from orvanta.kernel.state import (
    ROOT,
    Cause,
    Ending,
    IncidentWait,
    Scope,
    ScopeWait,
    State,
    Step,
    Token,
    Variables,
    Wait,
)
from orvanta.kernel.variables import Memory
from orvanta.model.definition import Body, Definition


class Ledger:
    def __init__(self, state: State, context: PassContext, changes: Changes) -> None:
        self.state = state
        self.context = context
        self.changes = changes
        self.variables = Memory(self)
        self.unsettled: set[int] = set()
        """Scopes whose joins, or whose end, may have come due."""

    @cached_property
    def definition(self) -> Definition:
        return self.context.load_definition()

    def next_id(self) -> int:
        self.state.counter += 1
        return self.state.counter

    def record(self, element: str | None, event: str, detail: dict[str, Any] | None = None) -> None:
        self.changes.history.append((element, event, detail))

    # Tokens

    def add_token(self, element: str, scope: int, via: str | None = None) -> Token:
        token = Token(self.next_id(), element, scope, via=via)
        self.state.tokens[token.id] = token
        self.state.scopes[scope].tokens += 1
        self.state.agenda.append(token.id)
        return token

    def consume(self, token: Token) -> None:
        del self.state.tokens[token.id]
        self.state.scopes[token.scope].tokens -= 1
        self.unsettled.add(token.scope)

    def park(
        self,
        token: Token,
        wait: Wait,
        detail: JobInput | IncidentReport | dict[str, Raw] | None = None,
    ) -> None:
        token.wait, token.wait_id = wait, self.next_id()
        if type(wait) is not ScopeWait:
            self.changes.opened[token.wait_id] = Opened(token.id, token.element, wait, detail)

    def raise_incident(self, token: Token, cause: Cause, report: IncidentReport) -> None:
        self.park(token, IncidentWait(cause), report)
        self.record(token.element, "incident", {"cause": cause, "message": report.message})

    def release(self, token: Token, *, cancelled: bool = False) -> None:
        """End the token's wait, if it has one."""
        wait, token.wait, token.holds = token.wait, None, ()
        if wait is None or type(wait) is ScopeWait:
            return
        if self.changes.opened.pop(token.wait_id, None) is None:
            self.changes.closed[token.wait_id] = Closed(wait, cancelled)

    def wake(self, token: Token, step: Step) -> None:
        self.release(token)
        token.step = step
        self.state.agenda.append(token.id)

    def cancel(self, token: Token) -> None:
        """Remove the token, with everything that runs beneath it."""
        if token.child is not None:
            self.clear_scope(token.child)
            self.close_scope(token)
        self.release(token, cancelled=True)
        if token.activation and token.step != "leave":
            self.record(token.element, "cancelled")
        self.consume(token)

    # Scopes

    def open_scope(self, anchor: Token, body: Body, variables: dict[str, Raw]) -> None:
        scope = Scope(self.next_id(), Variables(), anchor.element, anchor.scope, anchor.id)
        self.state.scopes[scope.id] = scope
        anchor.child = scope.id
        for name, value in variables.items():
            self.variables.store(scope, name, value)
        for element in body.starts:
            self.add_token(element, scope.id)
        self.unsettled.add(scope.id)

    def close_scope(self, anchor: Token) -> None:
        if anchor.child is not None:
            self.state.loose += self.state.scopes.pop(anchor.child).variables.large.values()
            anchor.child = None

    def clear_scope(self, scope: int) -> None:
        for token in [token for token in self.state.tokens.values() if token.scope == scope]:
            self.cancel(token)
        self.state.scopes[scope].joins.clear()

    def end(self, ending: Ending) -> None:
        self.clear_scope(ROOT)
        self.state.ending, self.state.suspended = ending, False

    def outwards(self, scope_id: int | None) -> Iterator[Scope]:
        while scope_id is not None:
            scope = self.state.scopes[scope_id]
            yield scope
            scope_id = scope.parent
