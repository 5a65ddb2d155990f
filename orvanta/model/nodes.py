"""Reads one flow node: its kind, its bindings and what is particular to it."""

import re
from collections.abc import Callable, Collection, Mapping

from orvanta.model.data import Data, item_name
from orvanta.model.definition import (
    UNSUPPORTED,
    Binding,
    Body,
    Call,
    Condition,
    Detail,
    Flow,
    Multiple,
    Node,
)
from orvanta.model.document import ORVANTA, VENDORS, Element, Tag, local_name, unprefixed
from orvanta.model.events import POSITIONS, event_kind, read_event, read_message
from orvanta.model.leftovers import CONTAINERS, report_leftovers
from orvanta.model.loops import read_loop
from orvanta.model.roles import read_assignment
from orvanta.model.work import BINDINGS, read_work

ACTIVITIES = frozenset(
    """task manualTask scriptTask serviceTask userTask receiveTask sendTask businessRuleTask
    subProcess adHocSubProcess transaction callActivity""".split()  # noqa: SIM905
)
GATEWAYS = frozenset(
    {
        "exclusiveGateway",
        "parallelGateway",
        "inclusiveGateway",
        "complexGateway",
        "eventBasedGateway",
    }
)
FLOW_NODES = ACTIVITIES | GATEWAYS | POSITIONS.keys()
WITH_RESULT = FLOW_NODES - GATEWAYS - CONTAINERS - {"task", "manualTask", "endEvent"}
GLOBAL_TASKS = {
    "globalTask": "task",
    "globalManualTask": "manualTask",
    "globalScriptTask": "scriptTask",
    "globalUserTask": "userTask",
    "globalBusinessRuleTask": "businessRuleTask",
}
MAX_QUANTITY = 1000


def _global_task(tag: Tag) -> Element | None:
    """The global task of the same file that a call activity stands for."""
    called = unprefixed(tag.get("calledElement")) if tag.name == "callActivity" else None
    found = (tag.document.shared.get((name, called)) for name in GLOBAL_TASKS if called)
    return next((task for task in found if task is not None), None)


def kind_of(tag: Tag) -> str:
    if custom := tag.get("element", ORVANTA):
        return custom.strip()
    if tag.name in POSITIONS:
        return event_kind(tag)
    if tag.name == "subProcess" and tag.flag("triggeredByEvent"):
        return "eventSubProcess"
    if (task := _global_task(tag)) is not None:
        return GLOBAL_TASKS[local_name(task)]
    if tag.name == "sendTask" and any(tag.get(name, ORVANTA) for name in BINDINGS):
        tag.get("messageRef")
        return "serviceTask"
    return tag.name


def read_node(
    tag: Tag,
    kinds: Collection[str],
    parent: str | None,
    incoming: tuple[Flow, ...],
    outgoing: tuple[Flow, ...],
    body: Body | None,
    visible: Mapping[str, str],
    *,
    has_bad_flow: bool,
) -> Node:
    """A node with any error gets the kind `UNSUPPORTED`, so that a stored one cannot run."""
    errors_before = tag.document.error_count
    kind, is_custom = kind_of(tag), bool(tag.get("element", ORVANTA))
    is_gateway = tag.name in GATEWAYS
    detail: Detail = body
    if kind in kinds and not is_custom and body is None:
        detail = _detail(tag, kind)
    inputs = () if is_gateway else _bindings(tag, "input")
    is_activity = tag.name in ACTIVITIES
    own = {p.id: item_name(p) for p in tag.children("property")} if body is None else {}
    data = Data(tag, {**visible, **own}, own)
    inputs += tuple(binding for target, binding in data.bindings if target not in data.looped)
    if isinstance(detail, Call) and inputs:
        detail = Call(detail.process, passes_all=False)
    loop = read_loop(tag, data) if is_activity and kind in kinds else None
    start, completion = (
        tag.number(name, tag.get(name), 1, MAX_QUANTITY) or 1
        for name in ("startQuantity", "completionQuantity")
    )
    interrupts = tag.flag("isInterrupting" if tag.name == "startEvent" else "cancelActivity", True)
    is_for_compensation = tag.flag("isForCompensation")
    instantiates = tag.name in ("receiveTask", "eventBasedGateway") and tag.flag("instantiate")
    outputs = () if is_gateway or kind == "errorEndEvent" else _bindings(tag, "output")
    result_variable = _result_variable(tag) if is_custom or tag.name in WITH_RESULT else None
    async_before = tag.vendor_flag("async", "asyncBefore")
    async_after = tag.vendor_flag("asyncLeave", "asyncAfter")
    attributes = _custom_attributes(tag) if is_custom else {}
    if is_custom and (problem := _misplaced_custom(tag, kind)):
        tag.refuse("unsupported_element", problem)
    elif kind in kinds:
        _check_markers(tag)
        report_leftovers(tag, tag.element)
    elif is_custom:
        problem = f'names the custom element "{kind}", which is not registered'
        tag.refuse("unsupported_element", f"{problem} (see ORVANTA_IMPORTS)")
    else:
        words = re.sub("(?=[A-Z])", " ", kind).lower()
        tag.refuse("unsupported_element", f"cannot be executed: Orvanta has no {words} ({kind})")
    has_error = has_bad_flow or tag.document.error_count > errors_before
    return Node(
        id=tag.id,
        kind=UNSUPPORTED if has_error else kind,
        name=tag.get("name"),
        parent=parent,
        incoming=incoming,
        outgoing=outgoing,
        detail=detail,
        is_gateway=is_gateway,
        is_conditional=any(flow.condition or flow.is_default for flow in outgoing),
        host=host_of(tag),
        async_before=async_before,
        async_after=async_after,
        inputs=inputs,
        outputs=outputs,
        result_variable=result_variable,
        attributes=attributes,
        interrupts=interrupts,
        loop=loop,
        start_quantity=start,
        completion_quantity=completion,
        is_for_compensation=is_for_compensation,
        instantiates=instantiates,
        associations=tuple(
            found for source, found in data.associations if source not in data.looped
        ),
    )


def _detail(tag: Tag, kind: str) -> Detail:
    read = _DETAILS.get(tag.name if tag.name in POSITIONS else kind, lambda _: None)
    task = _global_task(tag)
    if task is None:
        return read(tag)
    declaration = tag.document.tag(task, tag)
    Data(declaration, {})
    detail = read(declaration)
    report_leftovers(tag, task)
    return detail


def _call(tag: Tag) -> Call | None:
    text = (tag.get("calledElement") or "").strip()
    if not text:
        tag.refuse("missing_reference", "names no process; set calledElement")
        return None
    prefix, _, name = text.partition(":")
    process = tag.template("calledElement", name if name and prefix in tag.element.nsmap else text)
    return None if process is None else Call(process, not tag.document.is_vendor_model)


def _activation(gateway: Tag) -> Condition | None:
    expression = gateway.optional_condition("activationCondition")
    return None if expression is None else Condition(expression)


def _event_gateway(gateway: Tag) -> Multiple | None:
    kind = (gateway.get("eventGatewayType") or "Exclusive").strip().lower()
    if kind not in ("exclusive", "parallel"):
        problem = f'has eventGatewayType="{kind}"; expected Exclusive or Parallel'
        gateway.refuse("invalid_attribute", problem)
    elif kind == "parallel" and not gateway.flag("instantiate"):
        problem = 'is parallel, which BPMN allows only with instantiate="true"'
        gateway.refuse("unsupported_element", problem)
    return Multiple((), is_parallel=True) if kind == "parallel" else None


def host_of(tag: Tag) -> str | None:
    if tag.name != "boundaryEvent":
        return None
    return unprefixed(tag.get("attachedToRef"))


def _misplaced_custom(tag: Tag, kind: str) -> str | None:
    if tag.name == "boundaryEvent":
        return "cannot be a custom element, since nothing would trigger it"
    if kind in (*FLOW_NODES, "eventSubProcess") or kind.endswith(tuple(POSITIONS.values())):
        return f'has orvanta:element="{kind}", which is a name of BPMN\'s own'
    return None


def _check_markers(tag: Tag) -> None:
    """Attributes that turn a supported element into one that is not."""
    if tag.name == "transaction":
        method = (tag.get("method") or "compensate").strip()
        if method.lstrip("#").lower() != "compensate":
            tag.refuse("unsupported_element", f'has method="{method}"; Orvanta only compensates')
    exclusive = tag.get("exclusive", *VENDORS)
    if exclusive is not None and exclusive.lower() != "true":
        problem = f'has exclusive="{exclusive}", which is dropped: an instance has one writer'
        tag.warn("dropped_attribute", problem)


def _bindings(tag: Tag, direction: str) -> tuple[Binding, ...]:
    bindings: dict[str, Binding] = {}
    for child in tag.extensions(direction, ORVANTA):
        name, text = (child.get("name") or "").strip(), child.get("expression") or child.text
        if not name or not text.strip():
            child.refuse(
                "invalid_binding", f"has an orvanta:{direction} with no name or expression"
            )
        elif name in bindings:
            child.refuse("invalid_binding", f'binds the {direction} "{name}" twice')
        elif expression := child.expression(f'{direction} "{name}"', text):
            bindings[name] = Binding(child.identifier(f"{direction} name", name), expression)
    return tuple(bindings.values())


def _result_variable(tag: Tag) -> str | None:
    names = tag.get("resultVariable", ORVANTA, *VENDORS), tag.get("resultVariableName", *VENDORS)
    name = (names[0] or names[1] or "").strip()
    return tag.identifier("resultVariable", name) if name else None


def _custom_attributes(tag: Tag) -> dict[str, str]:
    prefix = f"{{{ORVANTA}}}"
    names = [key.removeprefix(prefix) for key in tag.element.attrib if key.startswith(prefix)]
    own = [name for name in names if name not in ("element", "resultVariable")]
    return {name: tag.get(name, ORVANTA) or "" for name in own}


_DETAILS: dict[str, Callable[[Tag], Detail]] = {
    "scriptTask": read_work,
    "serviceTask": read_work,
    "businessRuleTask": read_work,
    "sendTask": read_message,
    "callActivity": _call,
    "complexGateway": _activation,
    "eventBasedGateway": _event_gateway,
    "userTask": read_assignment,
    "receiveTask": read_message,
    **dict.fromkeys(POSITIONS, read_event),
}
