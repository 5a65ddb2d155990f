"""A small builder, so that a test's model takes a few lines rather than a page of XML.

    process("order", script("price", "def main(): return 1"), flows("start > price > end"))

`flows` takes chains of ids. An id that no element has becomes a start event if it is `start`
(or ends in `_start`), an end event if it begins or ends with `end`, and otherwise a plain task.
A flow's id is `<source>_<target>`. Keywords become attributes: `orvanta_retries="0"` is
`orvanta:retries="0"`, and likewise for `flowable_`, `activiti_` and `camunda_`.
"""

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise
from xml.sax.saxutils import escape, quoteattr

NAMESPACES = {
    "orvanta": "urn:orvanta:bpmn",
    "flowable": "http://flowable.org/bpmn",
    "activiti": "http://activiti.org/bpmn",
    "camunda": "http://camunda.org/schema/1.0/bpmn",
}
CODES = {"error": "errorCode", "escalation": "escalationCode"}


@dataclass
class Part:
    xml: str
    id: str | None = None
    mentions: tuple = ()
    declarations: set = field(default_factory=set)


def _attributes(attributes):
    names = {re.sub(f"^({'|'.join(NAMESPACES)})_", r"\1:", k): v for k, v in attributes.items()}
    return "".join(f" {k}={quoteattr(str(v))}" for k, v in names.items() if v is not None)


def element(tag, id, body="", *, inputs=None, outputs=None, extensions="", declares=(), **more):
    for direction, bindings in ("input", inputs), ("output", outputs):
        for name, expression in (bindings or {}).items():
            binding = {"name": name, "expression": expression}
            extensions += f"<orvanta:{direction}{_attributes(binding)}/>"
    if extensions:
        body = f"<extensionElements>{extensions}</extensionElements>{body}"
    return Part(f"<{tag}{_attributes({'id': id, **more})}>{body}</{tag}>", id, (), set(declares))


def task(id, **more):
    return element("task", id, **more)


def script(id, source, language="python3", **more):
    body = f"<script>{escape(source)}</script>"
    return element("scriptTask", id, body, scriptFormat=language, **more)


def service(id, handler=None, **more):
    return element("serviceTask", id, orvanta_handler=handler, **more)


def user(id, **more):
    return element("userTask", id, **more)


def exclusive(id, **more):
    return element("exclusiveGateway", id, **more)


def parallel(id, **more):
    return element("parallelGateway", id, **more)


def inclusive(id, **more):
    return element("inclusiveGateway", id, **more)


def _referring(tag, id, kind, name, **more):
    if name is None:
        return element(tag, id, f"<{kind}EventDefinition/>", **more)
    key = f"{kind}_{re.sub(r'[^A-Za-z0-9]', '_', name)}"
    declaration = f"<{kind}{_attributes({'id': key, CODES.get(kind, 'name'): name})}/>"
    if tag.endswith("Task"):
        return element(tag, id, messageRef=key, declares=[declaration], **more)
    body = f'<{kind}EventDefinition {kind}Ref="{key}"/>'
    return element(tag, id, body, declares=[declaration], **more)


def timer(id, duration=None, *, date=None, **more):
    tag = "timeDate" if date else "timeDuration"
    body = f"<timerEventDefinition><{tag}>{escape(date or duration)}</{tag}></timerEventDefinition>"
    return element("intermediateCatchEvent", id, body, **more)


def message(id, name, **more):
    return _referring("intermediateCatchEvent", id, "message", name, **more)


def message_start(id, name, **more):
    return _referring("startEvent", id, "message", name, **more)


def receive(id, name, **more):
    return _referring("receiveTask", id, "message", name, **more)


def send(id, name, **more):
    return _referring("sendTask", id, "message", name, **more)


def signal(id, name, **more):
    return _referring("intermediateCatchEvent", id, "signal", name, **more)


def error_end(id, code, **more):
    return _referring("endEvent", id, "error", code, **more)


def error_boundary(id, host, code=None, **more):
    return _referring("boundaryEvent", id, "error", code, attachedToRef=host, **more)


def terminate(id, **more):
    return element("endEvent", id, "<terminateEventDefinition/>", **more)


def _trigger(text):
    """As "signal go", "timer PT1H", "timer R/PT1H", "conditional n > 1" or "cancel"."""
    kind, _, value = text.partition(" ")
    if kind in ("message", "signal", *CODES):
        part = _referring("x", None, kind, value or None)
        return Part(part.xml[3:-4], declarations=part.declarations)
    if kind == "timer":
        form = (
            "Cycle"
            if value[0] == "R" or " " in value
            else "Date"
            if value[0] == "2"
            else "Duration"
        )
        return element("timerEventDefinition", None, f"<time{form}>{value}</time{form}>")
    if kind == "conditional":
        return element(
            "conditionalEventDefinition", None, f"<condition>{escape(value)}</condition>"
        )
    named = {"name" if kind == "link" else "activityRef": value or None}
    return element(f"{kind}EventDefinition", None, **named)


def event(tag, id, *triggers, **more):
    parts = [_trigger(text) for text in triggers]
    declares = {declaration for part in parts for declaration in part.declarations}
    return element(tag, id, "".join(part.xml for part in parts), declares=declares, **more)


def starts_on(id, *triggers, interrupts=True, **more):
    return event(
        "startEvent", id, *triggers, isInterrupting=None if interrupts else "false", **more
    )


def catch(id, *triggers, **more):
    return event("intermediateCatchEvent", id, *triggers, **more)


def throw(id, *triggers, **more):
    return event("intermediateThrowEvent", id, *triggers, **more)


def end_with(id, *triggers, **more):
    return event("endEvent", id, *triggers, **more)


def boundary(id, host, *triggers, interrupts=True, **more):
    more["cancelActivity"] = None if interrupts else "false"
    return event("boundaryEvent", id, *triggers, attachedToRef=host, **more)


def undone_by(host, handler):
    """A compensation boundary on the host, and the handler: a part, or a plain task's id."""
    part = task(handler) if isinstance(handler, str) else handler
    part.xml = part.xml.replace(" id=", ' isForCompensation="true" id=', 1)
    tie = element("association", None, sourceRef=f"{host}_undone", targetRef=part.id)
    return [boundary(f"{host}_undone", host, "compensate"), part, tie]


def call(id, called, **more):
    return element("callActivity", id, calledElement=called, **more)


def holding(part, xml):
    """The part, with more XML at the end of its element."""
    head, _, tail = part.xml.rpartition("</")
    return replace(part, xml=f"{head}{xml}</{tail}")


def _children(**texts):
    return "".join(f"<{tag}>{escape(str(v))}</{tag}>" for tag, v in texts.items() if v is not None)


def each(part, count=None, *, until=None, sequential=False, **ours):
    """The activity as a multi-instance. Further keywords are `orvanta:` attributes."""
    body = _children(loopCardinality=count, completionCondition=until)
    more = {f"orvanta_{name}": value for name, value in ours.items()}
    more["isSequential"] = str(sequential).lower()
    return holding(part, element("multiInstanceLoopCharacteristics", None, body, **more).xml)


def looping(part, condition=None, **more):
    body = _children(loopCondition=condition)
    return holding(part, element("standardLoopCharacteristics", None, body, **more).xml)


def flow(source, target, condition=None, id=None):
    body = f"<conditionExpression>{escape(condition)}</conditionExpression>" if condition else ""
    part = element(
        "sequenceFlow", id or f"{source}_{target}", body, sourceRef=source, targetRef=target
    )
    part.mentions = (source, target)
    return part


def flows(*chains):
    return [flow(*pair) for chain in chains for pair in pairwise(re.split(r"\s*>\s*", chain))]


def _implied(id):
    if id == "start" or id.endswith("_start"):
        return element("startEvent", id)
    return element("endEvent" if id.startswith("end") or id.endswith("end") else "task", id)


def _container(tag, id, parts, more):
    parts = [p for part in parts for p in (part if isinstance(part, list) else [part])]
    known = {part.id for part in parts}
    mentioned = dict.fromkeys(name for part in parts for name in part.mentions)
    parts += [_implied(name) for name in mentioned if name not in known]
    body = "".join(f"\n{part.xml}" for part in parts) + "\n"
    return element(tag, id, body, declares={d for part in parts for d in part.declarations}, **more)


def sub(id, *parts, **more):
    return _container("subProcess", id, parts, more)


def event_sub(id, *parts, **more):
    return sub(id, *parts, triggeredByEvent="true", **more)


def transaction(id, *parts, **more):
    return _container("transaction", id, parts, more)


def ad_hoc(id, *parts, until=None, **more):
    part = _container("adHocSubProcess", id, parts, more)
    return holding(part, _children(completionCondition=until))


def process(id, *parts, **more):
    """The XML text of a model with one process."""
    built = _container("process", id, parts, more)
    used = {f"xmlns:{k}": uri for k, uri in NAMESPACES.items() if f"{k}:" in built.xml}
    root = {"xmlns": "http://www.omg.org/spec/BPMN/20100524/MODEL", "targetNamespace": "urn:tests"}
    declarations = "".join(sorted(built.declarations))
    return f"<definitions{_attributes(root | used)}>{declarations}\n{built.xml}\n</definitions>"
