"""Reads event definitions, and the messages, signals and errors that they refer to."""

from collections.abc import Callable

from orvanta.expression import is_template
from orvanta.model import time
from orvanta.model.definition import Detail, Error, Message, Signal, Terminate, Timer
from orvanta.model.document import ORVANTA, Tag, local_name
from orvanta.model.leftovers import report_leftovers

POSITIONS = {
    "startEvent": "StartEvent",
    "endEvent": "EndEvent",
    "intermediateCatchEvent": "CatchEvent",
    "intermediateThrowEvent": "ThrowEvent",
    "boundaryEvent": "BoundaryEvent",
}
SUFFIX = "EventDefinition"


def event_kind(event: Tag) -> str:
    """The trigger and the position together, as in `timerCatchEvent`."""
    names = [local_name(child) for child in event.element]
    triggers = [name.removesuffix(SUFFIX) for name in names if name.endswith(SUFFIX)]
    if not triggers:
        return event.name
    return (triggers[0] if len(triggers) == 1 else "multiple") + POSITIONS[event.name]


def read_event(event: Tag) -> Detail:
    for trigger, read in _READERS.items():
        if definition := event.child(trigger + SUFFIX):
            return read(definition)
    return None


def read_message(holder: Tag) -> Message:
    owner = holder.owner
    if holder is owner and not holder.get("messageRef"):
        name = owner.id  # a receive task may leave its message unnamed
    else:
        name = _referenced(holder, "message", "name")
    key = None if owner.name == "startEvent" else _correlation_key(holder)
    return Message(name, None if key is None else holder.expression("correlationKey", key))


def _correlation_key(holder: Tag) -> str | None:
    places = [holder.owner, holder]
    message = holder.document.shared.get(("message", _reference(holder, "message")))
    if message is not None:
        places.append(holder.document.tag(message))
    keys = [place.get("correlationKey", ORVANTA) for place in places]
    return next((key for key in keys if key is not None), None)


def _reference(holder: Tag, kind: str) -> str:
    """A reference is a qualified name, and its prefix means nothing within one file."""
    return (holder.get(f"{kind}Ref") or "").strip().rpartition(":")[2]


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
    elif kind == "error" and holder.document.is_vendor_model:
        problem = f'refers to the undeclared error "{reference}", which is taken as the code'
        holder.warn("undeclared_error", problem)
    else:
        holder.refuse("missing_reference", f'refers to {kind} "{reference}", which is not declared')
    return reference


def _error(definition: Tag) -> Error:
    if definition.owner.name == "boundaryEvent":
        reference = _reference(definition, "error")
        target = definition.document.shared.get(("error", reference))
        if not reference or (target is not None and not target.get("errorCode", "").strip()):
            return Error(None)
    elif not _reference(definition, "error"):
        return Error(definition.owner.id)
    return Error(_referenced(definition, "error", "errorCode"))


def _timer(definition: Tag) -> Timer | None:
    times = [
        (tag, tag.text) for tag in definition.children("timeDuration", "timeDate", "timeCycle")
    ]
    if len(times) != 1 or times[0][0].name == "timeCycle":
        definition.refuse("invalid_timer", "needs exactly one timeDuration or timeDate")
        return None
    [(tag, text)] = times
    is_date = tag.name == "timeDate"
    value = tag.template(tag.name, text, time.moment if is_date else time.duration)
    return None if value is None else Timer(is_date, value)


_READERS: dict[str, Callable[[Tag], Detail]] = {
    "message": read_message,
    "signal": lambda definition: Signal(_referenced(definition, "signal", "name")),
    "error": _error,
    "timer": _timer,
    "terminate": lambda definition: Terminate(definition.vendor_flag("terminateAll")),
}
