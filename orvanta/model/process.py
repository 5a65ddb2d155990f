"""Reads a process into a graph, one scope at a time, and checks how it is wired."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from orvanta.expression import Expression
from orvanta.model.data import Data, item_name
from orvanta.model.definition import AdHoc, Body, Compensation, Definition, Flow, Message, Node
from orvanta.model.document import BPMN, Tag
from orvanta.model.events import link_name
from orvanta.model.leftovers import CONTAINERS, report_leftovers
from orvanta.model.nodes import ACTIVITIES, FLOW_NODES, GATEWAYS, host_of, kind_of, read_node
from orvanta.values import MAX_NAME_LENGTH


class ProcessReader:
    def __init__(self, process: Tag, kinds: Collection[str]) -> None:
        self.process = process
        self.kinds = kinds
        self.tags: dict[str, Tag] = {}
        self.nodes: dict[str, Node] = {}
        self.flows: dict[str, Flow] = {}
        self.data_names: dict[str, str] = {}
        self.unnamed: Counter[str] = Counter()

    def read(self) -> Definition:
        process = self.process
        body = self._body(process, None)
        report_leftovers(process, process.element)
        declared = process.document.root.iterchildren(f"{{{BPMN}}}message")
        names = {message.get("name", "").strip() or message.get("id", "") for message in declared}
        names |= {t.name for n in self.nodes.values() for t in n.triggers if isinstance(t, Message)}
        return Definition(
            id=process.identifier("id", process.id),
            name=process.get("name"),
            body=body,
            nodes=self.nodes,
            flows=self.flows,
            data_names=self.data_names,
            message_names=frozenset(names),
        )

    def _members(self, container: Tag, *names: str) -> dict[str, Tag]:
        members = {}
        for child in container.children(*names):
            tag = container.document.tag(child.element)
            if not tag.id and tag.name == "sequenceFlow":
                tag.id = self._flow_id(tag)
            if not tag.id:
                tag.refuse("missing_id", "has no id")
            elif first := self.tags.get(tag.id):
                tag.refuse("duplicate_id", f"has the same id as line {first.element.sourceline}")
            else:
                members[tag.identifier("id", tag.id)] = self.tags[tag.id] = tag
        return members

    def _flow_id(self, flow: Tag) -> str:
        """A flow needs no id. This one is the same in every version that has the flow."""
        ends = f"{flow.get('sourceRef')}->{flow.get('targetRef')}"[: MAX_NAME_LENGTH - 10]
        self.unnamed[ends] += 1
        return ends if self.unnamed[ends] == 1 else f"{ends}#{self.unnamed[ends]}"

    def _body(self, container: Tag, parent: str | None) -> Body:
        members = self._members(container, *FLOW_NODES)
        declared = self._declare(container)
        incoming: dict[str, list[Flow]] = defaultdict(list)
        outgoing: dict[str, list[Flow]] = defaultdict(list)
        with_bad_flow = set()
        for tag in self._members(container, "sequenceFlow").values():
            errors_before = tag.document.error_count
            if flow := self._flow(tag, members):
                self.flows[flow.id] = flow
                incoming[flow.target].append(flow)
                outgoing[flow.source].append(flow)
            if tag.document.error_count > errors_before:
                with_bad_flow.add((tag.get("sourceRef") or "").strip())
        for flow in _links(members):
            self.flows[flow.id] = flow
            incoming[flow.target].append(flow)
            outgoing[flow.source].append(flow)
        for key, tag in members.items():
            _check_wiring(tag, members, outgoing[key])
            body = self._body(tag, key) if tag.name in CONTAINERS else None
            flows = tuple(incoming[key]), tuple(outgoing[key])
            self.nodes[key] = read_node(
                tag,
                self.kinds,
                parent,
                *flows,
                body,
                self.data_names,
                has_bad_flow=key in with_bad_flow,
            )
        for key, tag in members.items():
            if self.nodes[key].kind == "compensateBoundaryEvent":
                self.nodes[key] = replace(self.nodes[key], detail=_handler(tag, members))
        entries = [
            tag
            for key, tag in members.items()
            if not (incoming[key] or host_of(tag) or self.nodes[key].is_for_compensation)
            and kind_of(tag) not in ("eventSubProcess", "linkCatchEvent")
        ]
        return Body(_starts(container, members, entries), declared, _ad_hoc(container))

    def _declare(self, container: Tag) -> frozenset[str]:
        data = self._members(container, "dataObject", "property", "dataObjectReference")
        # Modellers put the label on the reference. In a vendor's model it declares nothing.
        labels = {
            tag.get("dataObjectRef"): label
            for tag in reversed(data.values())
            if (label := (tag.get("name") or "").strip()) and not tag.document.is_vendor_model
        }
        names = {}
        for key, tag in data.items():
            report_leftovers(tag, tag.element)
            if tag.name != "dataObjectReference":
                names[key] = (tag.get("name") or "").strip() or labels.get(key, key)
        if container.name == "process":
            given = Data(container, {})
            names |= given.inputs | given.outputs
        else:
            for holder in container.children("ioSpecification"):
                items = holder.children("dataInput", "dataOutput")
                names |= {item.id: item_name(item) for item in items}
        self.data_names |= names
        for key, tag in data.items():
            if name := self.data_names.get(tag.get("dataObjectRef") or ""):
                self.data_names[key] = name
        return frozenset(names.values())

    def _flow(self, tag: Tag, members: dict[str, Tag]) -> Flow | None:
        ends = []
        for attribute in ("sourceRef", "targetRef"):
            reference = (tag.get(attribute) or "").strip()
            if reference in members:
                ends.append(members[reference])
            else:
                problem = f'has {attribute}="{reference}", which is no element of the same scope'
                tag.refuse("invalid_flow", problem)
        if len(ends) < 2:
            return None
        source, target = ends
        for end in ends:
            if kind_of(end) == "eventSubProcess" or end.flag("isForCompensation"):
                tag.refuse(
                    "invalid_flow", f"touches {end.label}, which only an event starts", end.id
                )
        if source.name == "endEvent" or kind_of(source) in (
            "linkThrowEvent",
            "compensateBoundaryEvent",
        ):
            tag.refuse("invalid_flow", f"leaves {source.label}", source.id)
        if target.name in ("startEvent", "boundaryEvent"):
            tag.refuse("invalid_flow", f"leads into {target.label}", target.id)
        is_default = (source.get("default") or "").strip() == tag.id
        condition = _condition(tag, source, is_default)
        report_leftovers(tag, tag.element)
        return Flow(tag.id, source.id, target.id, condition, is_default)


def _condition(flow: Tag, source: Tag, is_default: bool) -> Expression | None:
    condition = flow.child("conditionExpression")
    if condition is None:
        return None
    if is_default or source.name in ("parallelGateway", "eventBasedGateway"):
        if condition.text.strip():
            where = "a default flow" if is_default else f"a flow out of {source.label}"
            condition.warn("dropped_condition", f"has a condition, which BPMN ignores on {where}")
        return None
    return condition.condition()


def _links(members: dict[str, Tag]) -> list[Flow]:
    """A link is a flow that is not drawn."""
    catches: dict[str, Tag] = {}
    for tag in members.values():
        if kind_of(tag) == "linkCatchEvent" and catches.setdefault(link_name(tag), tag) is not tag:
            tag.refuse("invalid_flow", f'is a second target of the link "{link_name(tag)}"')
    flows = []
    for tag in members.values():
        if kind_of(tag) == "linkThrowEvent":
            if catch := catches.get(link_name(tag)):
                flows.append(Flow(f"{tag.id}=>{catch.id}", tag.id, catch.id))
            else:
                problem = f'throws the link "{link_name(tag)}", which nothing in its scope catches'
                tag.refuse("missing_reference", problem)
    return flows


def _handler(boundary: Tag, members: dict[str, Tag]) -> Compensation:
    tied = [
        members[key] for key in boundary.document.associated.get(boundary.id, ()) if key in members
    ]
    if len(tied) == 1 and tied[0].name in ACTIVITIES and tied[0].flag("isForCompensation"):
        return Compensation(tied[0].id)
    problem = 'needs an association to one activity of its scope with isForCompensation="true"'
    boundary.refuse("invalid_boundary", problem)
    return Compensation(None)


def _ad_hoc(container: Tag) -> AdHoc | None:
    if container.name != "adHocSubProcess":
        return None
    ordering = (container.get("ordering") or "Parallel").strip().lower()
    if ordering not in ("parallel", "sequential"):
        container.refuse(
            "invalid_attribute", f'has ordering="{ordering}"; expected Parallel or Sequential'
        )
    return AdHoc(
        ordering == "sequential",
        container.optional_condition("completionCondition"),
        container.flag("cancelRemainingInstances", default=True),
    )


def _check_wiring(tag: Tag, members: dict[str, Tag], outgoing: list[Flow]) -> None:
    default = (tag.get("default") or "").strip()
    if default and not any(flow.is_default for flow in outgoing):
        tag.refuse("invalid_default", f'has the default flow "{default}", which does not leave it')
    if tag.name in GATEWAYS - {"parallelGateway"} and not outgoing:
        tag.refuse("no_outgoing_flow", "has no outgoing flow")
    host = host_of(tag)
    if host is not None and (host not in members or members[host].name not in ACTIVITIES):
        tag.refuse(
            "invalid_boundary", f'is attached to "{host}", which is no activity in its scope'
        )


def _starts(container: Tag, members: dict[str, Tag], entries: list[Tag]) -> tuple[str, ...]:
    """Where tokens appear when the scope is entered, or when `start` is called."""
    events = [tag for tag in members.values() if tag.name == "startEvent"]
    plain = [tag for tag in events if kind_of(tag) == "startEvent"]
    is_process = container.name == "process"
    if kind_of(container) == "eventSubProcess":
        if plain or not events:
            container.refuse("invalid_start_event", "needs start events that all have a trigger")
        return tuple(tag.id for tag in events)
    instantiating = [tag for tag in entries if is_process and tag.flag("instantiate")]
    if not (events or instantiating):
        has_end = any(tag.name == "endEvent" for tag in members.values())
        if is_process or has_end or (members and not entries):
            container.refuse("no_start_event", "has no start event")
        return tuple(tag.id for tag in entries)
    for tag in entries:
        if tag.name != "startEvent" and tag not in instantiating:
            tag.warn("unreachable_element", "has no incoming flow, so it never runs")
    for extra in plain[1:]:
        extra.refuse("several_start_events", f"is a second plain start event in {container.label}")
    if not is_process and len(plain) < len(events):
        container.refuse("invalid_start_event", "may only have a plain start event")
    return tuple(tag.id for tag in plain or (events if len(events) == 1 else ()))
