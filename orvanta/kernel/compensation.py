"""Compensation: completed activities form a chain of side rows, which is undone last first."""

from collections.abc import Sequence

import msgspec
from msgspec import Raw, Struct

from orvanta.kernel import catching
from orvanta.kernel.ledger import Ledger
from orvanta.kernel.routing import StepError
from orvanta.kernel.state import NO_RESULT, Scope, ScopeWait, Step, Token, Variables
from orvanta.model.definition import Compensation, Node


class Done(Struct, omit_defaults=True):
    element: str
    previous: int
    inner: int
    """The chain of what completed inside it."""
    handler: str | None = None
    """The activity, or the start event of the event sub-process, that undoes it."""
    snapshot: Variables | None = None


_decode = msgspec.json.Decoder(Done).decode


def _append(ledger: Ledger, done: Done) -> int:
    return ledger.variables.add_row(Raw(msgspec.json.encode(done)))


def remember(ledger: Ledger, token: Token, node: Node) -> None:
    """Note the activity's completion, while its own scope is still open."""
    definition, scopes = ledger.definition, ledger.state.scopes
    if node.is_for_compensation:
        return
    catches = [*definition.boundaries.get(node.id, ()), *definition.event_starts.get(node.id, ())]
    handlers = [c.detail.activity or c.id for c in catches if isinstance(c.detail, Compensation)]
    child = None if token.child is None else scopes[token.child]
    inner = child.done if child else 0
    # A sub-process that an event has interrupted did not complete successfully.
    if not (handlers or inner) or (child and child.was_taken_over):
        return
    scope = scopes[token.scope]
    if token.is_iteration:
        scope = scopes[ledger.state.tokens[scope.anchor or 0].scope]
    done = Done(node.id, scope.done, inner)
    if handlers:
        done.handler, done.snapshot = (
            handlers[0],
            ledger.variables.visible(token.child or token.scope),
        )
        ledger.state.keeps_rows = True
    scope.done = _append(ledger, done)


def begin(
    ledger: Ledger, token: Token, request: Compensation, then: Step, more: Sequence[int] = ()
) -> None:
    """Run the handlers one at a time below the token, which then takes the step `then`."""
    scopes = [ledger.state.scopes[token.scope]]
    if scopes[0].element and ledger.definition.nodes[scopes[0].element].kind == "eventSubProcess":
        scopes.insert(0, ledger.state.scopes[scopes[0].parent or 0])
    chains = [*more, *(_take(ledger, scope, request.activity) for scope in scopes)]
    scope = ledger.add_scope(token, token.scope)
    scope.undo, token.child, token.step = chains, scope.id, then
    ledger.park(token, ScopeWait())
    ledger.unsettled.add(scope.id)


def _take(ledger: Ledger, scope: Scope, activity: str | None) -> int:
    """Split off the chain to undo, so that nothing is compensated twice."""
    if activity is None:
        taken, scope.done = scope.done, 0
        return taken
    records, row = [], scope.done
    while row:
        records.append(_decode(ledger.variables.load(row)))
        row = records[-1].previous
    heads = {True: 0, False: 0}
    for done in reversed(records):
        done.previous = heads[done.element == activity]
        heads[done.element == activity] = _append(ledger, done)
    scope.done = heads[False]
    return heads[True]


def go_on(ledger: Ledger, scope: Scope, chains: list[int]) -> None:
    """Start the next handler, or release the thrower."""
    while chains:
        if not (row := chains.pop()):
            continue
        done = _decode(ledger.variables.load(row))
        chains.append(done.previous)
        if done.handler is None or done.snapshot is None:
            chains.append(done.inner)
            continue
        scope.variables, scope.done = done.snapshot, done.inner
        ledger.record(done.element, "compensating", {"handler": done.handler})
        handler = ledger.definition.nodes[done.handler]
        if handler.is_for_compensation:
            ledger.add_token(handler.id, scope.id)
        else:
            ledger.add_token(handler.parent or "", scope.id).entry = handler.id
        return
    thrower = ledger.state.tokens[scope.anchor or 0]
    ledger.close_scope(thrower)
    ledger.wake(thrower, thrower.step)


def _cancel_boundary(ledger: Ledger, node: Node) -> Node:
    for boundary in ledger.definition.boundaries.get(node.parent or "", ()):
        if boundary.kind == "cancelBoundaryEvent":
            return boundary
    raise StepError("engine_error", "it is not in a transaction that has a cancel boundary")


def cancel_transaction(ledger: Ledger, token: Token, node: Node) -> None:
    _cancel_boundary(ledger, node)
    ledger.clear_scope(token.scope, sparing=token)
    others = _stop_other_iterations(ledger, ledger.state.scopes[token.scope])
    begin(ledger, token, Compensation(None), "abort", others)


def _stop_other_iterations(ledger: Ledger, transaction: Scope) -> list[int]:
    """They leave by the same cancel boundary, so they are undone too. Gives their chains."""
    tokens, scopes = ledger.state.tokens, ledger.state.scopes
    own, chains = tokens[transaction.anchor or 0], []
    loop = scopes[own.scope].parent
    for other in list(tokens.values()) if own.is_iteration else ():
        is_sibling = (
            other.is_iteration and other.id in tokens and scopes[other.scope].parent == loop
        )
        if is_sibling and other is not own:
            chains += [] if other.child is None else [scopes[other.child].done]
            ledger.cancel(other)
            ledger.drop_scope(other.scope)
    return chains


def leave_transaction(ledger: Ledger, token: Token, node: Node) -> None:
    anchor = ledger.state.tokens[ledger.state.scopes[token.scope].anchor or 0]
    if anchor.is_iteration:
        anchor = ledger.state.tokens[ledger.state.scopes[anchor.scope].anchor or 0]
    ledger.record(node.id, "completed")
    token.activation = 0
    catching.enter(ledger, _cancel_boundary(ledger, node), anchor, NO_RESULT)
