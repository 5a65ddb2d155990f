"""Reads event definitions, and the messages, signals and errors that they refer to."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from orvanta.expression import is_template
from orvanta.model import cycles
from orvanta.model.definition import (
    Compensation,
    Condition,
    Detail,
    Error,
    Escalation,
    Link,
    Message,
    Multiple,
    Signal,
    Terminate,
    Timer,
)
from orvanta.model.document import ORVANTA, Element, Tag, local_name, own_text, unprefixed
from orvanta.model.leftovers import report_leftovers

POSITIONS = {
    "startEvent": "StartEvent",
    "endEvent": "EndEvent",
    "intermediateCatchEvent": "CatchEvent",
    "intermediateThrowEvent": "ThrowEvent",
    "boundaryEvent": "BoundaryEvent",
}
SUFFIX = "EventDefinition"
THROWS = ("endEvent", "intermediateThrowEvent")
_AWAITED = {"message", "signal", "timer", "conditional"}
COMBINABLE = {
    "startEvent": _AWAITED | {"error", "escalation"},
    "boundaryEvent": _AWAITED | {"error", "escalation"},
    "intermediateCatchEvent": _AWAITED,
    "intermediateThrowEvent": {"message", "signal", "escalation", "compensate"},
    "endEvent": {"message", "signal", "escalation", "compensate", "terminate", "error"},
}
"""The triggers that a multiple event may have in each position."""


def _definitions(event: Tag) -> list[Element]:
    found = []
    for child in event.element:
        if local_name(child).endswith(SUFFIX) and event.is_standard(child):
            found.append(child)
        elif local_name(child) == "eventDefinitionRef":
            keys = [(trigger + SUFFIX, unprefixed(own_text(child))) for trigger in _READERS]
            found += [event.document.shared[key] for key in keys if key in event.document.shared]
    return found


def event_kind(event: Tag) -> str:
    """The trigger and the position together, as in `timerCatchEvent`."""
    triggers = [local_name(found).removesuffix(SUFFIX) for found in _definitions(event)]
    if not triggers:
        return event.name
    return (triggers[0] if len(triggers) == 1 else "multiple") + POSITIONS[event.name]


def read_event(event: Tag) -> Detail:
    definitions = [event.document.tag(found, event) for found in _definitions(event)]
    for reference in event.children("eventDefinitionRef"):
        if unprefixed(reference.text) not in [definition.id for definition in definitions]:
            problem = f'refers to the event definition "{reference.text}", which is not declared'
            reference.refuse("missing_reference", problem)
    triggers = []
    for definition in definitions:
        name = definition.name.removesuffix(SUFFIX)
        if name not in (_READERS if len(definitions) == 1 else COMBINABLE[event.name]):
            event.refuse("unsupported_element", f"cannot have a {name} trigger among others")
            continue
        triggers.append(_READERS[name](definition))
        if definition.element.getparent() is not event.element:
            report_leftovers(event, definition.element)
    if len(triggers) < 2:
        return triggers[0] if triggers else None
    acts = [trigger for trigger in triggers if not isinstance(trigger, Message | Signal)]
    if event.name in THROWS and acts[1:] and any(isinstance(t, Error | Compensation) for t in acts):
        problem = "can add only messages and signals to an error or a compensation"
        event.refuse("unsupported_element", problem)
    is_parallel = event.flag("parallelMultiple")
    if is_parallel and any(isinstance(trigger, Error | Escalation) for trigger in triggers):
        event.refuse("unsupported_element", "cannot hold an error or escalation for other triggers")
    return Multiple(tuple(triggers), is_parallel)


def read_message(holder: Tag) -> Message:
    owner = holder.owner
    for operation in holder.children("operationRef"):
        _ = operation.text  # it describes a transport, and the engine is the transport
    drawn = "" if holder.get("messageRef") else _reference(holder, "message")
    is_unwired = not (holder.get("messageRef") or owner.id in holder.document.drawn_messages)
    if owner.name == "receiveTask" and is_unwired:
        name = owner.id  # a receive task may leave its message unnamed
    elif drawn and ("message", drawn) not in holder.document.shared:
        name = drawn
    else:
        name = _referenced(holder, "message", "name")
    parent = owner.element.getparent()
    starts_process = (
        owner.name == "startEvent" and parent is not None and local_name(parent) == "process"
    )
    key = None if starts_process else _correlation_key(holder)
    return Message(name, None if key is None else holder.expression("correlationKey", key))


def _correlation_key(holder: Tag) -> str | None:
    places = [holder.owner, holder]
    message = holder.document.shared.get(("message", _reference(holder, "message")))
    if message is not None:
        places.append(holder.document.tag(message))
    keys = [place.get("correlationKey", ORVANTA) for place in places]
    return next((key for key in keys if key is not None), None)


def _reference(holder: Tag, kind: str) -> str:
    reference = unprefixed(holder.get(f"{kind}Ref"))
    if reference or kind != "message":
        return reference
    drawn = holder.document.drawn_messages.get(holder.owner.id, set())
    return min(drawn) if len(drawn) == 1 else ""


def _referenced(holder: Tag, kind: str, attribute: str) -> str:
    """The attribute of the message, signal or error that is referred to; failing that, its id."""
    reference = _reference(holder, kind)
    target = holder.document.shared.get((kind, reference))
    if target is not None:
        declaration = holder.document.tag(target, holder.owner)
        name = (declaration.get(attribute) or "").strip() or reference
        if kind == "message":
            declaration.get("correlationKey", ORVANTA)  # `_correlation_key` uses it, for catches
        if is_template(name):
            problem = f'has the computed {kind} {attribute} "{name}"; it must be literal'
            declaration.refuse("invalid_attribute", problem)
        report_leftovers(holder.owner, target)
        return holder.identifier(f"{kind} {attribute}", name)
    if not reference:
        holder.refuse("missing_reference", f"names no {kind}; set {kind}Ref")
    elif kind in ("error", "escalation") and holder.document.is_vendor_model:
        problem = f'refers to the undeclared {kind} "{reference}", which is taken as the code'
        holder.warn("undeclared_error", problem)
    else:
        holder.refuse("missing_reference", f'refers to {kind} "{reference}", which is not declared')
    return reference


def _code(definition: Tag, kind: str) -> str | None:
    """The code of an error or escalation; None on a catch that takes any."""
    reference = _reference(definition, kind)
    if definition.owner.name not in THROWS:
        target = definition.document.shared.get((kind, reference))
        if not reference or (target is not None and not target.get(f"{kind}Code", "").strip()):
            return None
    elif not reference:
        return definition.owner.id
    return _referenced(definition, kind, f"{kind}Code")


def _timer(definition: Tag) -> Timer | None:
    times = [
        (tag, tag.text) for tag in definition.children("timeDuration", "timeDate", "timeCycle")
    ]
    if len(times) != 1:
        definition.refuse("invalid_timer", "needs exactly one timeDuration, timeDate or timeCycle")
        return None
    [(tag, text)] = times
    zone = (tag.get("timezone", ORVANTA) or "UTC").strip()
    if tag.checked("invalid_attribute", "orvanta:timezone", cycles.zone, zone) is None:
        return None
    overlap = (tag.get("overlap", ORVANTA) or "allow").strip().lower()
    if overlap not in ("allow", "skip"):
        tag.refuse("invalid_attribute", f'has orvanta:overlap="{overlap}"; expected allow or skip')
    check = partial(
        cycles.first_due, tag.name, zone_name=zone, now=datetime(2001, 1, 1, tzinfo=UTC)
    )
    value = tag.template(tag.name, text, check)
    return None if value is None else Timer(tag.name, value, zone, overlap == "skip")


def _condition(definition: Tag) -> Condition | None:
    child = definition.child("condition")
    if child is None:
        definition.refuse("invalid_expression", "has no condition")
    expression = child.condition() if child else None
    return None if expression is None else Condition(expression)


def _compensation(definition: Tag) -> Compensation:
    activity, waits = _reference(definition, "activity"), definition.flag("waitForCompletion", True)
    return Compensation(activity or None if definition.owner.name in THROWS else None, waits)


def _link(definition: Tag) -> Link:
    for end in definition.children("source", "target"):
        _ = end.text  # links are paired by name
    return Link(link_name(definition.owner))


def link_name(event: Tag) -> str:
    [definition] = _definitions(event)
    return (definition.get("name") or event.get("name") or "").strip()


_READERS: dict[str, Callable[[Tag], Detail]] = {
    "message": read_message,
    "signal": lambda definition: Signal(_referenced(definition, "signal", "name")),
    "error": lambda definition: Error(_code(definition, "error")),
    "escalation": lambda definition: Escalation(_code(definition, "escalation")),
    "timer": _timer,
    "conditional": _condition,
    "compensate": _compensation,
    "cancel": lambda definition: None,
    "link": _link,
    "terminate": lambda definition: Terminate(definition.vendor_flag("terminateAll")),
}
