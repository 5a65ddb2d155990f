"""The graph that the kernel executes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property

from orvanta.expression import Expression
from orvanta_executors import Script

UNSUPPORTED = "unsupported"
"""The kind of an element that validation refused, so that no handler ever runs it."""


@dataclass(frozen=True, slots=True)
class Flow:
    id: str
    source: str
    target: str
    condition: Expression | None = None
    is_default: bool = False


@dataclass(frozen=True, slots=True)
class Binding:
    name: str
    expression: Expression


@dataclass(frozen=True, slots=True)
class ScriptCall:
    script: Script
    parameters: tuple[str, ...] | None
    """None where only the worker can tell which variables the script takes."""
    resource: str | None
    is_query: bool


@dataclass(frozen=True, slots=True)
class HandlerCall:
    name: str


@dataclass(frozen=True, slots=True)
class CeleryCall:
    name: str
    queue: str | None


@dataclass(frozen=True, slots=True)
class ExceptionMapping:
    """Turns a failure of one class, or of any class, into a business error."""

    code: str
    class_name: str | None
    include_children: bool


@dataclass(frozen=True, slots=True)
class Work:
    """What a script or service task runs, and how patiently."""

    call: ScriptCall | HandlerCall | CeleryCall
    is_program: bool
    """Whether it is a script or handler, rather than a query or a user's Celery task."""
    retries: int
    retries_timeouts: bool
    retry_delay: timedelta
    timeout: timedelta | None
    exception_mappings: tuple[ExceptionMapping, ...]


@dataclass(frozen=True, slots=True)
class Timer:
    is_date: bool
    value: str | Expression


@dataclass(frozen=True, slots=True)
class Message:
    name: str
    correlation_key: Expression | None


@dataclass(frozen=True, slots=True)
class Signal:
    name: str


@dataclass(frozen=True, slots=True)
class Error:
    code: str | None
    """None on a boundary that catches every error."""


@dataclass(frozen=True, slots=True)
class Terminate:
    whole_instance: bool


@dataclass(frozen=True, slots=True)
class Assignment:
    assignee: str | Expression | None
    candidate_users: str | Expression | None
    candidate_groups: str | Expression | None
    due_date: str | Expression | None


@dataclass(frozen=True, slots=True)
class Body:
    """The inside of a process or sub-process."""

    starts: tuple[str, ...]
    declared: frozenset[str]
    """The names of its data objects and properties."""


Detail = Work | Timer | Message | Signal | Error | Terminate | Assignment | Body | None


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    id: str
    kind: str
    name: str | None
    parent: str | None
    """The enclosing sub-process."""
    incoming: tuple[Flow, ...]
    outgoing: tuple[Flow, ...]
    detail: Detail
    is_gateway: bool
    is_conditional: bool
    """Whether conditions or a default flow choose among the outgoing flows."""
    host: str | None
    """The activity that a boundary event is attached to."""
    async_before: bool
    async_after: bool
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    result_variable: str | None
    attributes: Mapping[str, str]
    """A custom element's other `orvanta:` attributes."""


@dataclass(frozen=True, eq=False)
class Definition:
    """One process of one model file."""

    id: str
    name: str | None
    body: Body
    nodes: Mapping[str, Node]
    flows: Mapping[str, Flow]
    data_names: Mapping[str, str]
    """The variable name behind the id of each data object and property."""
    message_names: frozenset[str]
    _upstream: dict[str, dict[str, frozenset[str]]] = field(default_factory=dict)

    @cached_property
    def boundaries(self) -> Mapping[str, list[Node]]:
        """Boundary events by host, in document order."""
        by_host: dict[str, list[Node]] = {}
        for node in self.nodes.values():
            if node.host is not None:
                by_host.setdefault(node.host, []).append(node)
        return by_host

    @cached_property
    def message_starts(self) -> Mapping[str, str]:
        """The start event for each message that can start this process."""
        return {
            node.detail.name: node.id
            for node in self.nodes.values()
            if node.kind == "messageStartEvent" and isinstance(node.detail, Message)
        }

    def enclosing(self, node: Node) -> Iterator[Node]:
        """The node, then each sub-process around it."""
        yield node
        while node.parent is not None:
            node = self.nodes[node.parent]
            yield node

    def upstream(self, join: Node) -> Mapping[str, frozenset[str]]:
        """For each node, the join's incoming flows that it reaches without crossing the join."""
        if join.id not in self._upstream:
            reach: dict[str, set[str]] = {}
            for flow in join.incoming:
                pending = [flow.source]
                while pending:
                    node = self.nodes[pending.pop()]
                    flows = reach.setdefault(node.id, set())
                    if flow.id not in flows:
                        flows.add(flow.id)
                        if node is not join:
                            pending += [incoming.source for incoming in node.incoming]
                            pending += [node.host] if node.host else []
            self._upstream[join.id] = {key: frozenset(flows) for key, flows in reach.items()}
        return self._upstream[join.id]
