"""A small builder, so that a test's model takes a few lines rather than a page of XML.

    process("order", script("price", "def main(): return 1"), flows("start > price > end"))

`flows` takes chains of ids. An id that no element has becomes a start event if it is `start`
(or ends in `_start`), an end event if it begins or ends with `end`, and otherwise a plain task.
A flow's id is `<source>_<target>`. Keywords become attributes: `orvanta_retries="0"` is
`orvanta:retries="0"`, and likewise for `flowable_`, `activiti_` and `camunda_`.
"""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from xml.sax.saxutils import escape, quoteattr

NAMESPACES = {
    "orvanta": "urn:orvanta:bpmn",
    "flowable": "http://flowable.org/bpmn",
    "activiti": "http://activiti.org/bpmn",
    "camunda": "http://camunda.org/schema/1.0/bpmn",
}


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
    declaration = (
        f"<{kind}{_attributes({'id': key, 'errorCode' if kind == 'error' else 'name': name})}/>"
    )
    if tag == "receiveTask":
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


def signal(id, name, **more):
    return _referring("intermediateCatchEvent", id, "signal", name, **more)


def error_end(id, code, **more):
    return _referring("endEvent", id, "error", code, **more)


def error_boundary(id, host, code=None, **more):
    return _referring("boundaryEvent", id, "error", code, attachedToRef=host, **more)


def terminate(id, **more):
    return element("endEvent", id, "<terminateEventDefinition/>", **more)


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


def process(id, *parts, **more):
    """The XML text of a model with one process."""
    built = _container("process", id, parts, more)
    used = {f"xmlns:{k}": uri for k, uri in NAMESPACES.items() if f"{k}:" in built.xml}
    root = {"xmlns": "http://www.omg.org/spec/BPMN/20100524/MODEL", "targetNamespace": "urn:tests"}
    declarations = "".join(sorted(built.declarations))
    return f"<definitions{_attributes(root | used)}>{declarations}\n{built.xml}\n</definitions>"
