"""The table of element kinds. A kind with no row here cannot be deployed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from orvanta.kernel.contracts import (
    Frame,
    NodeDataConsumer,
    NodeDataProducer,
    NodeExecutor,
    OpenJoin,
    RuntimeEnvironment,
    SynchronizingJoin,
)
from orvanta.kernel.elements import bindings, events, gateways, tasks
from orvanta.kernel.elements.custom import execute_checked
from orvanta.kernel.state import Wait
from orvanta.model.definition import Flow


def _kinds(position: str, triggers: str, handler: NodeExecutor) -> dict[str, NodeExecutor]:
    return {trigger + position: handler for trigger in triggers.split()}


_ENTERED = "message signal timer conditional multiple compensate"
"""Start and boundary events do not wait themselves: a token enters one once it has happened."""

BUILT_IN: Mapping[str, NodeExecutor] = {
    "startEvent": tasks.PassThrough(),
    **_kinds("StartEvent", _ENTERED, tasks.PassThrough()),
    **_kinds("StartEvent", "error escalation", events.Caught()),
    **_kinds("BoundaryEvent", f"{_ENTERED} cancel", tasks.PassThrough()),
    **_kinds("BoundaryEvent", "error escalation", events.Caught()),
    "endEvent": tasks.PassThrough(),
    "cancelEndEvent": events.CancelEnd(),
    **_kinds(
        "EndEvent", "message signal escalation compensate multiple error terminate", events.Throw()
    ),
    "intermediateThrowEvent": tasks.PassThrough(),
    "linkThrowEvent": tasks.PassThrough(),
    **_kinds("ThrowEvent", "message signal escalation compensate multiple", events.Throw()),
    "timerCatchEvent": events.TimerCatch(),
    "messageCatchEvent": events.Subscribe(),
    "signalCatchEvent": events.Subscribe(),
    "conditionalCatchEvent": events.ConditionalCatch(),
    "multipleCatchEvent": events.MultipleCatch(),
    "linkCatchEvent": tasks.PassThrough(),
    "task": tasks.PassThrough(),
    "manualTask": tasks.PassThrough(),
    "scriptTask": tasks.JobTask(),
    "serviceTask": tasks.JobTask(),
    "userTask": tasks.UserTask(),
    "receiveTask": events.Subscribe(),
    "sendTask": events.Throw(),
    "businessRuleTask": tasks.JobTask(),
    "callActivity": tasks.CallActivity(),
    "eventSubProcess": tasks.SubProcess(),
    "transaction": tasks.SubProcess(),
    "adHocSubProcess": tasks.SubProcess(),
    "subProcess": tasks.SubProcess(),
    "exclusiveGateway": gateways.Exclusive(),
    "parallelGateway": gateways.Parallel(),
    "inclusiveGateway": gateways.Inclusive(),
    "complexGateway": gateways.Complex(),
    "eventBasedGateway": gateways.EventBased(),
}


@dataclass(frozen=True, slots=True)
class Element:
    """A handler's phases, with the standard bindings for those that it does not implement."""

    load_data: Callable[[Frame], None]
    execute: Callable[[RuntimeEnvironment], Sequence[Flow] | Wait]
    upload_data: Callable[[Frame], None]
    arrive: Callable[[OpenJoin], bool] | None
    is_custom: bool


def element_table(custom: Mapping[str, NodeExecutor]) -> dict[str, Element]:
    return {
        kind: Element(
            handler.load_data if isinstance(handler, NodeDataConsumer) else bindings.load,
            handler.execute if kind in BUILT_IN else partial(execute_checked, handler),
            handler.upload_data if isinstance(handler, NodeDataProducer) else bindings.upload,
            handler.arrive if isinstance(handler, SynchronizingJoin) else None,
            is_custom=kind not in BUILT_IN,
        )
        for kind, handler in {**BUILT_IN, **custom}.items()
    }
