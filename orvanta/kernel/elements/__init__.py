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

BUILT_IN: Mapping[str, NodeExecutor] = {
    "startEvent": tasks.PassThrough(),
    "messageStartEvent": tasks.PassThrough(),
    "endEvent": tasks.PassThrough(),
    "errorEndEvent": events.ErrorEnd(),
    "terminateEndEvent": events.TerminateEnd(),
    "timerCatchEvent": events.TimerCatch(),
    "messageCatchEvent": events.MessageCatch(),
    "signalCatchEvent": events.SignalCatch(),
    "errorBoundaryEvent": events.ErrorBoundary(),
    "task": tasks.PassThrough(),
    "manualTask": tasks.PassThrough(),
    "scriptTask": tasks.JobTask(),
    "serviceTask": tasks.JobTask(),
    "userTask": tasks.UserTask(),
    "receiveTask": events.MessageCatch(),
    "subProcess": tasks.SubProcess(),
    "exclusiveGateway": gateways.Exclusive(),
    "parallelGateway": gateways.Parallel(),
    "inclusiveGateway": gateways.Inclusive(),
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
