"""Finds the catch for an error or an escalation, in this instance or in its callers."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from msgspec import Raw

from orvanta.kernel.changes import Escalate
from orvanta.kernel.ledger import Ledger
from orvanta.kernel.state import NO_RESULT, SCOPE_HOST, Catch, Scope, Token
from orvanta.model.definition import Error, Escalation, Multiple, Node
from orvanta.values import encode
from orvanta_executors import Failure


@dataclass(frozen=True, slots=True)
class Catcher:
    catch: Catch
    event: Node | None = None
    """None for one of a calling instance."""
    host: Token | Scope | None = None


def catchers(ledger: Ledger, token: Token) -> Iterator[Catcher]:
    """Every catch around the token, nearest first; at each place, the catch-alls come last."""
    definition, inner = ledger.definition, token
    for scope in ledger.outwards(token.scope):
        if not inner.is_iteration and inner.host is None:
            yield from _among(definition.boundaries.get(inner.element, ()), inner)
        if not scope.is_interrupted and (scope.element or scope.parent is None):
            starts = definition.event_starts.get(scope.element, ())
            # An event sub-process never catches what it throws itself.
            yield from _among([start for start in starts if start.parent != inner.element], scope)
        if (
            scope.anchor is not None
            and (anchor := ledger.state.tokens[scope.anchor]).child == scope.id
        ):
            inner = anchor
    if ledger.state.parent is not None:
        yield from map(Catcher, ledger.state.parent.catches)


def _among(events: Collection[Node], host: Token | Scope) -> list[Catcher]:
    found = [
        Catcher(Catch(isinstance(trigger, Error), trigger.code, event.interrupts), event, host)
        for event in events
        for trigger in event.triggers
        if isinstance(trigger, Error | Escalation)
    ]
    return sorted(found, key=lambda catcher: catcher.catch.code is None)


def _find(ledger: Ledger, token: Token, codes: set[str], *, is_error: bool) -> Catcher | None:
    for catcher in catchers(ledger, token):
        if catcher.catch.is_error == is_error and catcher.catch.code in (None, *codes):
            return catcher
    return None


def catch_error(
    ledger: Ledger, token: Token, names: set[str], code: str | None, error: Failure
) -> bool:
    """Interrupt the nearest activity or scope that catches one of `names`, if there is one."""
    catcher = _find(ledger, token, names, is_error=True)
    if catcher is None:
        return False
    token.activation = 0  # its end is in the history already
    if catcher.event is None or catcher.host is None:
        ledger.end(
            "cancelled", Failure(error.name, error.message, error.stack, code, error.classes)
        )
    else:
        caught = {"code": code, "name": error.name, "message": error.message}
        enter(ledger, catcher.event, catcher.host, _result(catcher.event, caught))
    return True


def escalate(ledger: Ledger, token: Token, code: str) -> None:
    """Mark the nearest catch of the escalation, for the driver to enter."""
    catcher, parent = _find(ledger, token, {code}, is_error=False), ledger.state.parent
    if catcher is None:
        return
    event, host = catcher.event, catcher.host
    if event is not None and host is not None:
        place = (host.scope, host.id) if isinstance(host, Token) else (host.id, SCOPE_HOST)
        slot = event.triggers.index(Escalation(catcher.catch.code))
        listener = ledger.add_listener(event.id, *place, slot)
        ledger.deliver(listener, _result(event, {"code": code}))
    elif parent is not None:
        ledger.dispatch(Escalate(parent, code))
        if catcher.catch.interrupts:
            ledger.end("cancelled")


def _result(event: Node, caught: object) -> Raw:
    """It is stored only where a binding says, though a multiple event stores a message's anyway."""
    is_bound = event.outputs or event.result_variable or event.associations
    return (
        NO_RESULT if isinstance(event.detail, Multiple) and not is_bound else encode(caught, "it")
    )


def enter(ledger: Ledger, event: Node, host: Token | Scope, result: Raw) -> None:
    """Send a token out of a boundary event, or into an event sub-process."""
    if isinstance(host, Token):
        if event.interrupts:
            ledger.cancel(host)
        ledger.add_token(event.id, host.scope).result = result
        return
    if event.interrupts:
        ledger.clear_scope(host.id)
        host.was_taken_over = True
    token = ledger.add_token(event.parent or "", host.id)
    token.entry, token.result = event.id, result
