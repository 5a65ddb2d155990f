"""Events with a trigger or a result."""

from collections.abc import Sequence

from orvanta.errors import InvalidArgumentError
from orvanta.expression import ExpressionError
from orvanta.kernel.contracts import (
    ErrorEvent,
    Frame,
    OutgoingMessage,
    RuntimeEnvironment,
    SignalEvent,
)
from orvanta.kernel.elements import bindings
from orvanta.kernel.elements.tasks import PassThrough
from orvanta.kernel.state import ConditionWait, ListenWait, MessageWait, SignalWait, TimerWait
from orvanta.model import cycles
from orvanta.model.definition import (
    Compensation,
    Condition,
    Detail,
    Error,
    Escalation,
    Flow,
    Message,
    Signal,
    Terminate,
    Timer,
)
from orvanta.values import as_key


def _key(environment: RuntimeEnvironment, message: Message) -> str | None:
    if message.correlation_key is None:
        return None
    what = f"the correlation key `{message.correlation_key.text}`"
    return as_key(environment.evaluate(message.correlation_key), what)


def subscription(environment: RuntimeEnvironment, trigger: Detail) -> MessageWait | SignalWait:
    if isinstance(trigger, Message):
        return MessageWait(trigger.name, _key(environment, trigger) or environment.business_key)
    assert isinstance(trigger, Signal)
    return SignalWait(trigger.name)


def watch(condition: Condition) -> ConditionWait:
    return ConditionWait(condition.expression.text, tuple(sorted(condition.expression.names)))


def holds(environment: RuntimeEnvironment, condition: Condition) -> bool:
    """A variable that has yet to be set is the very thing that such an event waits for."""
    try:
        return environment.test(condition.expression)
    except ExpressionError as error:
        if error.is_unknown_variable:
            return False
        raise


class Throw:
    """Throws each of its event's triggers. The input bindings are the payload."""

    def execute(self, environment: RuntimeEnvironment) -> Sequence[Flow]:
        node, payload = environment.node, environment.inputs or None
        for trigger in node.triggers:
            match trigger:
                case Message(name):
                    environment.emit(OutgoingMessage(name, payload, _key(environment, trigger)))
                case Signal(name):
                    environment.emit(SignalEvent(name, payload))
                case Error(code):
                    environment.emit(ErrorEvent(code or node.id, node.name or ""))
                case Escalation(code):
                    environment.escalate(code or node.id)
                case Compensation(activity, waits):
                    environment.compensate(activity, wait=waits)
                case Terminate(whole_instance):
                    environment.terminate(scope_only=not whole_instance)
        return node.outgoing


class CancelEnd:
    def execute(self, environment: RuntimeEnvironment) -> Sequence[Flow]:
        environment.cancel()
        return ()


class Caught(PassThrough):
    """What an error or escalation carries is stored only where a binding says."""

    def upload_data(self, frame: Frame) -> None:
        bindings.upload_bound(frame)


class TimerCatch:
    def execute(self, environment: RuntimeEnvironment) -> TimerWait:
        timer = bindings.detail(environment, Timer)
        text = bindings.resolve(environment, timer.value)
        due = cycles.first_due(timer.form, text, timer.zone, environment.now)
        if due is None:
            raise InvalidArgumentError(f"the cycle {text!r} has no turn left")
        return TimerWait(due.timestamp())


class Subscribe:
    def execute(self, environment: RuntimeEnvironment) -> MessageWait | SignalWait:
        return subscription(environment, environment.node.detail)


class ConditionalCatch:
    def execute(self, environment: RuntimeEnvironment) -> Sequence[Flow] | ConditionWait:
        condition = bindings.detail(environment, Condition)
        return environment.node.outgoing if holds(environment, condition) else watch(condition)


class MultipleCatch:
    def execute(self, environment: RuntimeEnvironment) -> ListenWait:
        return ListenWait()
