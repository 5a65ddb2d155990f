"""Checks that need the whole graph of a process."""

from collections.abc import Mapping

from orvanta.model.deadlocks import check_deadlocks
from orvanta.model.definition import (
    UNSUPPORTED,
    Awaitable,
    Compensation,
    Definition,
    Error,
    Escalation,
    Message,
    Node,
    ScriptCall,
    Signal,
    Timer,
    Work,
)
from orvanta.model.document import ORVANTA, Tag
from orvanta_executors import LANGUAGES


def check_definition(definition: Definition, tags: Mapping[str, Tag]) -> None:
    for node in definition.nodes.values():
        tag = tags[node.id]
        _check_business_errors(definition, node, tag)
        if node.kind == "exclusiveGateway" and len(node.outgoing) > 1:
            for flow in node.outgoing:
                if not (flow.condition or flow.is_default):
                    problem = f'has the flow "{flow.id}" with no condition, which always holds'
                    tag.warn("unconditional_flow", problem, flow.id)
        _check_boundaries(definition, node, tags)
        if node.kind != UNSUPPORTED:
            _check_position(definition, node, tag)
        if node.kind == "eventBasedGateway":
            _check_alternatives(definition, node, tag)
        _check_inputs(node, tag)
    check_deadlocks(definition, tags)
    _check_entries(definition, tags)


def _check_entries(definition: Definition, tags: Mapping[str, Tag]) -> None:
    first: dict[tuple[type, str], str] = {}
    for node in definition.entries:
        tag = tags[node.id]
        if definition.companions(node) and not isinstance(node.detail, Message):
            problem = "follows a parallel event gateway, where BPMN allows only one message"
            tag.refuse("invalid_start_event", problem)
        if node.loop or node.id in definition.boundaries:
            tag.refuse(
                "invalid_start_event", "starts the process, so it cannot loop or have a boundary"
            )
        for trigger in node.triggers:
            if isinstance(trigger, Message | Signal):
                other = first.setdefault((type(trigger), trigger.name), node.id)
                if other != node.id:
                    what = type(trigger).__name__.lower()
                    tag.refuse("several_start_events", f'has the same {what} as "{other}"', other)
            elif isinstance(trigger, Timer) and not isinstance(trigger.value, str):
                tag.refuse("invalid_timer", "starts the process, so its time must be literal")
            elif isinstance(trigger, Error | Escalation | Compensation):
                tag.refuse(
                    "invalid_start_event", "has a trigger that only an event sub-process can"
                )


def _check_position(definition: Definition, node: Node, tag: Tag) -> None:
    nodes = definition.nodes
    around = nodes[node.parent].kind if node.parent else None
    must_interrupt = node.kind == "cancelBoundaryEvent" or any(
        isinstance(trigger, Error) for trigger in node.triggers
    )
    if must_interrupt and not node.interrupts:
        tag.refuse("invalid_boundary", "must interrupt, as every error and cancel event does")
    if node.instantiates and (
        node.parent or any(nodes[f.source].kind != "startEvent" for f in node.incoming)
    ):
        tag.refuse("invalid_start_event", 'has instantiate="true", but does not begin the process')
    if node.kind == "cancelBoundaryEvent" and nodes.get(node.host or "", node).kind not in (
        "transaction",
        UNSUPPORTED,
    ):
        tag.refuse("invalid_boundary", "is not attached to a transaction")
    if node.kind == "cancelEndEvent":
        kinds = [boundary.kind for boundary in definition.boundaries.get(node.parent or "", ())]
        if around != UNSUPPORTED and kinds.count("cancelBoundaryEvent") != 1:
            tag.refuse("invalid_boundary", "needs a transaction around it with one cancel boundary")
    if node.kind == "eventSubProcess" and (node.loop or node.id in definition.boundaries):
        tag.refuse(
            "unsupported_element", "is started by events, so it cannot loop or have a boundary"
        )
    undone = next((t.activity for t in node.triggers if isinstance(t, Compensation)), None)
    if node.is_throw and undone:
        scopes = {
            node.parent,
            nodes[node.parent or ""].parent if around == "eventSubProcess" else node.parent,
        }
        target = nodes.get(undone)
        if target is None or target.parent not in scopes:
            problem = f'compensates "{undone}", which is no activity of its scope'
            tag.refuse("missing_reference", problem)
    if node.kind == "compensateStartEvent" and node.parent and not nodes[node.parent].parent:
        problem = "would undo a whole process, which nothing does; use a handler on its call"
        tag.refuse("invalid_start_event", problem)
    is_schedule = node.parent is None and tag.name == "startEvent"
    if not is_schedule and any(isinstance(t, Timer) and t.skips_overlap for t in node.triggers):
        tag.refuse("invalid_timer", "has orvanta:overlap, which only a process's start event takes")


def _check_alternatives(definition: Definition, gateway: Node, tag: Tag) -> None:
    for target in definition.successors(gateway):
        is_catch = target.kind == "receiveTask" or target.kind.endswith("CatchEvent")
        if target.kind == UNSUPPORTED:
            continue
        if not (is_catch and all(isinstance(trigger, Awaitable) for trigger in target.triggers)):
            problem = f'leads to "{target.id}", which is no catch event or receive task'
            tag.refuse("invalid_flow", problem, target.id)
        elif target.loop or target.inputs or target.id in definition.boundaries:
            problem = (
                f'leads to "{target.id}", which therefore cannot have a loop, input or boundary'
            )
            tag.refuse("invalid_flow", problem, target.id)


def _check_inputs(task: Node, tag: Tag) -> None:
    """Warn of an input binding that nothing reads, since a default would hide a misspelling."""
    call = task.detail.call if isinstance(task.detail, Work) else None
    if not isinstance(call, ScriptCall) or call.parameters is None:
        return
    read = {name.lower() for name in (*call.parameters, *task.late_reads)}
    for binding in tag.extensions("input", ORVANTA):
        if (name := (binding.get("name") or "").strip()) and name.lower() not in read:
            taken = ", ".join(call.parameters) or "none"
            problem = f'binds the input "{name}", which is no parameter (its script takes {taken})'
            binding.warn("unused_input", problem)


def _check_boundaries(definition: Definition, host: Node, tags: Mapping[str, Tag]) -> None:
    first: dict[str | None, str] = {}
    for boundary in definition.boundaries.get(host.id, ()):
        if isinstance(boundary.detail, Error):
            other = first.setdefault(boundary.detail.code, boundary.id)
            if other != boundary.id:
                problem = f'catches the same error as "{other}", so it never fires'
                tags[boundary.id].warn("unreachable_element", problem, other)


def _check_business_errors(definition: Definition, task: Node, tag: Tag) -> None:
    """Warn of each boundary that waits for a code which the task's language cannot carry."""
    work = task.detail
    if not isinstance(work, Work) or not isinstance(work.call, ScriptCall):
        return
    language = LANGUAGES[work.call.script.language]
    if language.no_business_error is None:
        return
    if any(mapping.class_name is None for mapping in work.exception_mappings):
        return
    for host in definition.enclosing(task):
        for boundary in definition.boundaries.get(host.id, ()):
            if isinstance(boundary.detail, Error) and boundary.detail.code is not None:
                problem = (
                    f'runs {language.name}, so it cannot raise the error "{boundary.detail.code}" '
                    f'that boundary "{boundary.id}" waits for: {language.no_business_error}. '
                    "A mapException with no class would supply the code"
                )
                tag.warn("business_error_unsupported", problem, boundary.id)
