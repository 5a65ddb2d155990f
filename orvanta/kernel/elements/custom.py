"""Checks what a user's element gives back, before any of it can reach the stored state."""

from collections.abc import Iterable, Sequence

import msgspec

from orvanta.kernel.contracts import NodeExecutor, RuntimeEnvironment
from orvanta.kernel.routing import StepError
from orvanta.kernel.state import MessageWait, SignalWait, TimerWait, UserWait, Wait
from orvanta.model import time
from orvanta.model.definition import Flow
from orvanta.values import check_name

OpenWait = TimerWait | MessageWait | SignalWait | UserWait


def execute_checked(
    handler: NodeExecutor, environment: RuntimeEnvironment
) -> Sequence[Flow] | Wait:
    outcome: object = handler.execute(environment)
    if isinstance(outcome, OpenWait):
        return _storable(outcome)
    if not isinstance(outcome, Iterable):
        found = type(outcome).__name__
        raise StepError("engine_error", f"execute must give flows or a wait, not {found}")
    flows = tuple(outcome)
    if not all(flow in environment.node.outgoing for flow in flows):
        raise StepError("engine_error", "the element chose a flow that does not leave it")
    return flows


def _storable(wait: OpenWait) -> Wait:
    try:
        stored = msgspec.json.decode(msgspec.json.encode(wait), type=type(wait))
    except (msgspec.ValidationError, TypeError, UnicodeError) as error:
        raise StepError("engine_error", f"the element gave an invalid wait: {error}") from None
    if isinstance(stored, MessageWait | SignalWait):
        check_name(stored.name, "the name that it waits for")
    elif not 0 <= (stored.due or 0) <= time.LAST.timestamp():
        raise StepError("engine_error", f"{stored.due} is no time in seconds since the epoch")
    return stored
