"""Whether instances pinned to one version can safely be pinned to another."""

from collections.abc import Collection, Iterator

from msgspec import Struct

from orvanta.model.definition import Definition, Message, MultiInstance, Multiple, Node, Signal


class MigrationReason(Struct, frozen=True):
    code: str
    element_id: str
    message: str

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def compare(old: Definition, new: Definition, join_kinds: Collection[str]) -> list[MigrationReason]:
    """Every reason to refuse the pair. The verdict holds for all instances of `old`."""
    found = []
    if old.id != new.id:
        found.append(("process_identity_changed", old.id, f'is now the process "{new.id}"'))
    for node in old.nodes.values():
        for trigger in () if node.is_throw else node.triggers:
            if isinstance(trigger, Message) and trigger.name not in new.message_names:
                problem = f'waits for the message "{trigger.name}", which is no longer defined'
                found.append(("message_not_correlatable", node.id, problem))
        changes = _changes(node, new.nodes.get(node.id), node.kind in join_kinds)
        found += [(code, node.id, why) for code, why in changes]
    for flow in old.flows.values():
        successor = new.flows.get(flow.id)
        if successor is None or (successor.source, successor.target) != (flow.source, flow.target):
            problem = f'no longer leads from "{flow.source}" to "{flow.target}"'
            found.append(("connection_removed", flow.id, problem))
    return [MigrationReason(code, key, f'"{key}" {problem}') for code, key, problem in found]


def _changes(old: Node, new: Node | None, is_join: bool) -> Iterator[tuple[str, str]]:
    if new is None:
        yield "element_removed", "is missing from the new version"
        return
    if old.kind != new.kind:
        yield "element_kind_changed", f"changed from {old.kind} to {new.kind}"
    if old.parent != new.parent:
        yield "element_moved", f"moved from {_scope(old)} to {_scope(new)}"
    if old.host and new.host and old.host != new.host:
        yield "boundary_host_changed", f'moved from "{old.host}" to "{new.host}"'
    if old.kind == new.kind and _shape(old) != _shape(new):
        yield (
            "element_kind_changed",
            "changed its loop, its triggers or how it starts or interrupts",
        )
    for was, now in () if old.is_throw else zip(old.triggers, new.triggers, strict=False):
        if (
            isinstance(was, Message | Signal)
            and isinstance(now, Message | Signal)
            and was.name != now.name
        ):
            yield "message_binding_changed", f'waits for "{now.name}", not "{was.name}"'
    before, after = (sorted(flow.id for flow in node.incoming) for node in (old, new))
    if is_join and before != after and max(len(before), len(after)) > 1:
        yield "incoming_connections_changed", f"joins the flows {after}, not {before}"


def _shape(node: Node) -> tuple[object, ...]:
    """What the stored tokens of a node rely on, beyond its kind."""
    loop, detail = node.loop, node.detail
    return (
        type(loop),
        isinstance(loop, MultiInstance) and (not loop.collection, not loop.output_collection),
        isinstance(detail, Multiple) and (detail.is_parallel, *map(type, detail.triggers)),
        node.interrupts,
        node.is_for_compensation,
        node.start_quantity,
    )


def _scope(node: Node) -> str:
    return f'sub-process "{node.parent}"' if node.parent else "the top level"
