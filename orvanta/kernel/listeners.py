"""Listeners: tokens that wait for an event on behalf of another token, or of a scope.

They move in the order that they were woken, so the first of two rivals cancels the second.
"""

from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec
from msgspec import Raw, structs

from orvanta.kernel import catching, joins
from orvanta.kernel.elements import bindings, events
from orvanta.kernel.frame import Execution
from orvanta.kernel.ledger import Ledger
from orvanta.kernel.routing import StepError
from orvanta.kernel.state import (
    MAX_TOKENS,
    NO_RESULT,
    SCOPE_HOST,
    ListenWait,
    Scope,
    SignalWait,
    TimerWait,
    Token,
)
from orvanta.model import cycles
from orvanta.model.definition import Awaitable, Condition, Node, Timer

_decode_payload = msgspec.json.Decoder(dict[str, Raw] | None).decode


def arm(ledger: Ledger, host: Token | Scope) -> list[Token]:
    """Make the listeners that the host has not had yet. Each has still to take its first step."""
    definition = ledger.definition
    found: Iterable[Node] = ()
    if isinstance(host, Token):
        found = definition.listeners(definition.nodes[host.element])
    elif not host.is_interrupted and (host.element or host.parent is None):
        found = definition.event_starts.get(host.element, ())
    place = (host.scope, host.id) if isinstance(host, Token) else (host.id, SCOPE_HOST)
    made = []
    for event in found:
        slots = [
            slot for slot, trigger in enumerate(event.triggers) if isinstance(trigger, Awaitable)
        ]
        if slots and event.id not in host.armed:
            host.armed += (event.id,)
            made += [ledger.add_listener(event.id, *place, slot) for slot in slots]
    return made


def hold_back(ledger: Ledger) -> list[list[int]]:
    """Cut the agenda before each listener that interrupts. Gives the later parts, last first.

    What happened earlier must run its course, since it may end the scope that is guarded.
    """
    state = ledger.state
    parts: list[list[int]] = [[]]
    for token_id in state.agenda:
        token = state.tokens.get(token_id)
        if token and token.host is not None and ledger.definition.nodes[token.element].interrupts:
            parts.append([])
        parts[-1].append(token_id)
    state.agenda = parts[0]
    return parts[:0:-1]


def listen(ledger: Ledger, token: Token, event: Node) -> Token | None:
    """Begin to wait; or give the listener back, to fire, if its condition has become true."""
    if event.is_gateway:
        joins.retest(ledger, token, event)
        return None
    trigger, frame = event.triggers[token.slot], Execution(ledger, token, event)
    bindings.load(frame)
    if isinstance(trigger, Condition):
        holds, has_held = events.holds(frame, trigger), token.has_held
        token.has_held = holds
        if holds and not has_held:
            token.step = "complete"
            return token
        ledger.park(token, events.watch(trigger))
    elif isinstance(trigger, Timer):
        if due := _next_time(frame, token, trigger):
            ledger.park(token, TimerWait(due.timestamp()))
        else:
            ledger.consume(token)
    else:
        wait = events.subscription(frame, trigger)
        stands = not (event.interrupts or event.needs_all)
        ledger.park(token, structs.replace(wait, stands=stands))
    return None


def _next_time(frame: Execution, token: Token, timer: Timer) -> datetime | None:
    if token.cycle is not None:
        text, origin = token.cycle
        return cycles.next_due(text, timer.zone, datetime.fromtimestamp(origin, UTC), frame.now)
    text = bindings.resolve(frame, timer.value)
    due = cycles.first_due(timer.form, text, timer.zone, frame.now)
    if timer.form == "timeCycle":
        token.cycle = text, frame.now.timestamp()
    return due


def fire(ledger: Ledger, token: Token, event: Node) -> None:
    host, fired = ledger.host_of(token), [token]
    if not event.interrupts and len(ledger.state.tokens) >= MAX_TOKENS:
        raise StepError("engine_error", f"the instance would have over {MAX_TOKENS} tokens")
    if event.needs_all:
        siblings = (ledger.state.tokens[other] for other in host.listeners)
        fired = [other for other in siblings if other.element == event.id]
        ledger.park(token, ListenWait())
        if len(fired) < len(event.triggers) or any(type(t.wait) is not ListenWait for t in fired):
            return
    result = merged([listener.result for listener in fired])
    for listener in fired:
        listener.letter, listener.result = None, NO_RESULT
        trigger = event.triggers[listener.slot]
        repeats = listener.cycle or isinstance(trigger, Condition)
        if not event.interrupts and (
            repeats or (event.needs_all and not isinstance(trigger, Timer))
        ):
            ledger.wake(listener, "listen")
        else:
            ledger.consume(listener)
    if isinstance(host, Scope) or event.host is not None:
        catching.enter(ledger, event, host, result)
    elif host.element == event.id:
        ledger.consume(host)
        caught = ledger.add_token(event.id, host.scope)
        caught.step, caught.activation, caught.result = "complete", host.activation, result
    else:
        ledger.record(host.element, "completed")
        ledger.consume(host)
        via = next(flow.id for flow in event.incoming if flow.source == host.element)
        caught = ledger.add_triggered(event.id, host.scope, result, via)
        if event.async_before or ledger.definition.nodes[host.element].async_after:
            ledger.changes.parked.add(caught.id)


def merged(results: list[Raw]) -> Raw:
    if len(results) == 1:
        return results[0]
    payloads = [_decode_payload(result) or {} for result in results if result]
    return Raw(msgspec.json.encode({k: v for payload in payloads for k, v in payload.items()}))


def signal_own(ledger: Ledger, name: str, payload: Raw) -> None:
    """Reach the instance's own catches in the pass that throws the signal."""
    for token in list(ledger.state.tokens.values()):
        if isinstance(token.wait, SignalWait) and token.wait.name == name:
            ledger.deliver(token, payload)
