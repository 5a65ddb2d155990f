"""Checks that need the whole graph of a process."""

from collections.abc import Mapping

from orvanta.model.definition import Definition, Error, Message, Node, ScriptCall, Work
from orvanta.model.document import Tag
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
        if node.kind == "messageStartEvent" and isinstance(node.detail, Message):
            other = definition.message_starts[node.detail.name]
            if other != node.id:
                tag.refuse("several_start_events", f'has the same message as "{other}"', other)
        _check_boundaries(definition, node, tags)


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
