"""The protocols and types that an extension needs, in one place."""

from orvanta.expression import Expression, ExpressionEngine, ExpressionError, compile_expression
from orvanta.kernel.contracts import (
    Clock,
    ErrorEvent,
    Frame,
    MessageEvent,
    NodeDataConsumer,
    NodeDataProducer,
    NodeExecutor,
    OpenJoin,
    OutgoingMessage,
    RuleEngine,
    RuntimeEnvironment,
    ScriptEngine,
    SignalEvent,
    SynchronizingJoin,
)
from orvanta.kernel.state import MessageWait, SignalWait, TimerWait, UserWait, Wait
from orvanta.model.definition import Flow, Node
from orvanta.outbox import Dispatcher
from orvanta_executors import Script

__all__ = [
    "Clock",
    "Dispatcher",
    "ErrorEvent",
    "Expression",
    "ExpressionEngine",
    "ExpressionError",
    "Flow",
    "Frame",
    "MessageEvent",
    "MessageWait",
    "Node",
    "NodeDataConsumer",
    "NodeDataProducer",
    "NodeExecutor",
    "OpenJoin",
    "OutgoingMessage",
    "RuleEngine",
    "RuntimeEnvironment",
    "Script",
    "ScriptEngine",
    "SignalEvent",
    "SignalWait",
    "SynchronizingJoin",
    "TimerWait",
    "UserWait",
    "Wait",
    "compile_expression",
]
