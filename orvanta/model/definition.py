"""The graph that the kernel executes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property

from orvanta.expression import Expression
from orvanta_executors import Script

UNSUPPORTED = "unsupported"
"""The kind of an element that validation refused, so that no handler ever runs it."""
PLAIN = ("task", "manualTask", "startEvent", "endEvent", "intermediateThrowEvent")


@dataclass(frozen=True, slots=True)
class Flow:
    id: str
    source: str
    target: str
    condition: Expression | None = None
    is_default: bool = False


@dataclass(frozen=True, slots=True)
class Lookup(Expression):
    """Reads the variable that `text` names, which need be no identifier."""

    is_optional: bool = False


@dataclass(frozen=True, slots=True)
class Association:
    """Carries a node's data outputs to a variable."""

    sources: tuple[str, ...]
    target: str
    transformation: Expression | None
    is_sole_output: bool
    required: frozenset[str]
    """The sources that must have a value."""
    is_local: bool
    """Whether the target is the node's own property, which ends with it."""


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
    form: str
    """`timeDuration`, `timeDate` or `timeCycle`."""
    value: str | Expression
    zone: str = "UTC"
    skips_overlap: bool = False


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
class Escalation:
    code: str | None
    """None on a catch of every escalation."""


@dataclass(frozen=True, slots=True)
class Condition:
    expression: Expression


@dataclass(frozen=True, slots=True)
class Compensation:
    activity: str | None
    """What a throw compensates, or None for its whole scope. On a boundary, the handler."""
    waits: bool = True


@dataclass(frozen=True, slots=True)
class Link:
    name: str


@dataclass(frozen=True, slots=True)
class Multiple:
    triggers: "tuple[Detail, ...]"
    is_parallel: bool


@dataclass(frozen=True, slots=True)
class Call:
    process: str | Expression
    passes_all: bool
    """Whether the called process gets every visible variable, for want of input bindings."""


@dataclass(frozen=True, slots=True)
class StandardLoop:
    condition: Expression | None
    tests_before: bool
    maximum: int | None


@dataclass(frozen=True, slots=True)
class MultiInstance:
    is_sequential: bool
    cardinality: int | Expression | None
    collection: Expression | None
    element_variable: str | None
    output_collection: str | None
    output_element: Expression | None
    completion: Expression | None
    max_concurrency: int | Expression | None
    output_item: str | None = None
    """The name of its `outputDataItem`, which each iteration holds."""


@dataclass(frozen=True, slots=True)
class AdHoc:
    is_sequential: bool
    completion: Expression | None
    cancels_remaining: bool


@dataclass(frozen=True, slots=True)
class Terminate:
    whole_instance: bool


@dataclass(frozen=True, slots=True)
class Assignment:
    assignee: str | Expression | None
    candidate_users: tuple[str | Expression, ...]
    candidate_groups: tuple[str | Expression, ...]
    due_date: str | Expression | None


@dataclass(frozen=True, slots=True)
class Body:
    """The inside of a process or sub-process."""

    starts: tuple[str, ...]
    declared: frozenset[str]
    """The names of its data objects and properties."""
    ad_hoc: AdHoc | None = None


Awaitable = Timer | Message | Signal | Condition
"""The triggers that a token can wait for. The others are thrown at their catch."""
Thrown = Error | Escalation | Compensation | Link | Terminate
Detail = Awaitable | Thrown | Multiple | Work | Call | Assignment | Body | None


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
    interrupts: bool = True
    """Whether a boundary event, or the start of an event sub-process, cancels what it guards."""
    loop: StandardLoop | MultiInstance | None = None
    start_quantity: int = 1
    completion_quantity: int = 1
    is_for_compensation: bool = False
    instantiates: bool = False
    associations: tuple[Association, ...] = ()

    @property
    def triggers(self) -> tuple[Detail, ...]:
        return self.detail.triggers if isinstance(self.detail, Multiple) else (self.detail,)

    @property
    def needs_all(self) -> bool:
        """Whether it is a parallel multiple event, or a parallel event-based gateway."""
        return isinstance(self.detail, Multiple) and self.detail.is_parallel

    @property
    def loop_reads(self) -> set[str]:
        """The names that its loop reads after each iteration."""
        loop = self.loop
        if isinstance(loop, MultiInstance):
            return {name for e in (loop.output_element, loop.completion) if e for name in e.names}
        return set(loop.condition.names if loop and loop.condition else ())

    @property
    def late_reads(self) -> set[str]:
        """The names that are read once its work is done, so such inputs must outlast a wait."""
        names = {name for output in self.outputs for name in output.expression.names}
        return names | self.loop_reads if self.loop else names

    @property
    def is_throw(self) -> bool:
        return self.kind.endswith(("ThrowEvent", "EndEvent")) or self.kind == "sendTask"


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
    def members(self) -> Mapping[str | None, list[Node]]:
        """The nodes of each sub-process, and under None those of the process."""
        by_parent: dict[str | None, list[Node]] = {}
        for node in self.nodes.values():
            by_parent.setdefault(node.parent, []).append(node)
        return by_parent

    @cached_property
    def event_starts(self) -> Mapping[str | None, list[Node]]:
        """The start events of each scope's event sub-processes."""
        by_scope: dict[str | None, list[Node]] = {}
        for node in self.nodes.values():
            if node.kind == "eventSubProcess" and isinstance(node.detail, Body):
                starts = [self.nodes[start] for start in node.detail.starts]
                by_scope.setdefault(node.parent, []).extend(starts)
        return by_scope

    @cached_property
    def entries(self) -> list[Node]:
        """The events and receive tasks whose trigger makes an instance."""
        found = []
        for node in self.members.get(None, ()):
            if node.instantiates and node.is_gateway:
                found += self.successors(node)
            elif node.instantiates or node.kind.endswith("StartEvent"):
                found.append(node)
        return found

    def entries_for(self, trigger: type[Message | Signal]) -> dict[str, str]:
        """The element at which each message, or each signal, starts this process."""
        return {t.name: n.id for n in self.entries for t in n.triggers if isinstance(t, trigger)}

    def successors(self, node: Node) -> list[Node]:
        return [self.nodes[flow.target] for flow in node.outgoing]

    def companions(self, entry: Node) -> list[Node]:
        """The other catches after a parallel event-based gateway that leads to this one."""
        sources = [self.nodes[flow.source] for flow in entry.incoming]
        gateways = [source for source in sources if source.is_gateway and source.needs_all]
        return [node for g in gateways for node in self.successors(g) if node is not entry]

    def listeners(self, node: Node) -> list[Node]:
        """The events that can happen to a token while it is at the node."""
        if node.kind == "eventBasedGateway" and not node.needs_all:
            return self.successors(node)
        return [node] if node.kind == "multipleCatchEvent" else self.boundaries.get(node.id, [])

    @cached_property
    def compensates(self) -> bool:
        return any(isinstance(t, Compensation) for n in self.nodes.values() for t in n.triggers)

    @cached_property
    def call_results(self) -> frozenset[str]:
        """The variables in which calls leave all that their called instances held."""
        calls = [node for node in self.nodes.values() if isinstance(node.detail, Call)]
        gathered = [n.loop.output_collection for n in calls if isinstance(n.loop, MultiInstance)]
        return frozenset([*(n.result_variable or n.id for n in calls), *filter(None, gathered)])

    @cached_property
    def elaborate(self) -> frozenset[str]:
        """The nodes that need more than the plain cycle, so that the others pay for none of it."""
        return frozenset(
            node.id
            for node in self.nodes.values()
            if self.listeners(node)
            or node.loop
            or node.is_throw
            or not node.interrupts
            or isinstance(node.detail, Body)
            or node.completion_quantity > 1
            or (node.parent is None and None in self.event_starts)
            or (node.parent is not None and self.nodes[node.parent].kind == "adHocSubProcess")
        )

    def only_works(self, node: Node) -> bool:
        """Whether nothing in the activity waits for a person, an event or another instance."""
        if isinstance(node.detail, Body):
            return all(map(self.only_works, self.members.get(node.id, ())))
        waits = any(isinstance(t, Awaitable | Assignment | Call) for t in node.triggers)
        is_known = node.kind in PLAIN or node.detail is not None or node.is_gateway
        return node.is_throw or (is_known and not waits)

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
