"""Warns of parallel joins that some way through the model leaves waiting."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from orvanta.model.definition import Body, Definition, Flow, Node
from orvanta.model.document import Tag

MOST_WORK = 200_000
"""Each join costs a walk over the flows, so a huge model has only its first joins checked."""
BREAKS_OFF = ("terminateEnd", "errorEnd", "cancelEnd", "multipleEnd", "escalation")


def check_deadlocks(definition: Definition, tags: Mapping[str, Tag]) -> None:
    nodes = definition.nodes.values()
    joins = [node for node in nodes if node.kind == "parallelGateway" and len(node.incoming) > 1]
    escapes = _escapes(definition) if joins else set()
    for join in joins[: MOST_WORK // (len(definition.flows) + 1)]:
        if choice := _starving_choice(definition, join, escapes):
            problem = f'waits for a flow that gets no token on one of the branches of "{choice}"'
            tags[join.id].warn("likely_deadlock", problem, choice)
        elif start := _starving_start(definition, join):
            problem = f'waits for a flow that no token from "{start}" can reach before it fires'
            tags[join.id].warn("likely_deadlock", problem, start)


def _escapes(definition: Definition) -> set[str]:
    """The nodes from which a token may go on to tear down its scope, open joins and all."""
    found: set[str] = set()
    pending = [
        node.id
        for node in definition.nodes.values()
        if node.is_throw and node.kind.startswith(BREAKS_OFF)
    ]
    while pending:
        if (key := pending.pop()) not in found:
            found.add(key)
            pending += [flow.source for flow in definition.nodes[key].incoming]
    return found


def _outcomes(definition: Definition, node: Node) -> Iterator[Sequence[Flow]]:
    """The smallest sets of flows that a token can leave the node by."""
    if node.kind in ("exclusiveGateway", "eventBasedGateway") and not node.needs_all:
        yield from ([flow] for flow in node.outgoing)
    elif node.is_conditional:
        always = [flow for flow in node.outgoing if not (flow.condition or flow.is_default)]
        yield from ([*always, flow] for flow in node.outgoing if flow.condition or flow.is_default)
        if always and not any(flow.is_default for flow in node.outgoing):
            yield always
    else:
        yield node.outgoing
    for boundary in definition.boundaries.get(node.id, ()):
        if boundary.interrupts and boundary.outgoing:
            yield boundary.outgoing


def _union(sets: Iterable[Iterable[str]]) -> set[str]:
    return {member for found in sets for member in found}


def _starving_choice(definition: Definition, join: Node, escapes: set[str]) -> str | None:
    """A node that decides whether some of the join's flows, but not all, get a token."""
    upstream = definition.upstream(join)
    for key in upstream:
        outcomes = list(_outcomes(definition, definition.nodes[key]))
        if len(outcomes) < 2:
            continue
        reach = [
            _union([f.id] if f.target == join.id else upstream.get(f.target, ()) for f in outcome)
            for outcome in outcomes
        ]
        possible = _union(reach)
        for outcome, reached in zip(outcomes, reach, strict=True):
            if reached == possible or any(f.target in escapes and not reached for f in outcome):
                continue
            if reached or len(possible) < len(join.incoming):
                return key
    return None


def _starving_start(definition: Definition, join: Node) -> str | None:
    """A way into the scope that leads to some of the join's flows, but not to all."""
    parent = definition.nodes[join.parent] if join.parent else None
    body = definition.body if parent is None else parent.detail
    ways = [body.starts] if isinstance(body, Body) else []
    if parent is None:
        ways += [(e.id, *(c.id for c in definition.companions(e))) for e in definition.entries]
    elif parent.kind == "eventSubProcess":
        ways = [(start,) for way in ways for start in way]
    for way in ways:
        reached = _union(definition.upstream(join).get(start, ()) for start in way)
        if 0 < len(reached) < len(join.incoming):
            return way[0]
    return None
