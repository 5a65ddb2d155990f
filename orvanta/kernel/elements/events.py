"""Events with a trigger or a result."""

from collections.abc import Sequence

from orvanta.kernel.contracts import ErrorEvent, Frame, RuntimeEnvironment
from orvanta.kernel.elements import bindings
from orvanta.kernel.elements.tasks import PassThrough
from orvanta.kernel.state import MessageWait, SignalWait, TimerWait
from orvanta.model import time
from orvanta.model.definition import Error, Flow, Message, Signal, Terminate, Timer
from orvanta.values import as_key


class ErrorEnd:
    def execute(self, environment: RuntimeEnvironment) -> Sequence[Flow]:
        node = environment.node
        code = bindings.detail(environment, Error).code or node.id
        environment.emit(ErrorEvent(code, node.name or ""))
        return ()


class ErrorBoundary(PassThrough):
    def upload_data(self, frame: Frame) -> None:
        bindings.upload_bound(frame)


class TerminateEnd:
    def execute(self, environment: RuntimeEnvironment) -> Sequence[Flow]:
        environment.terminate(scope_only=not bindings.detail(environment, Terminate).whole_instance)
        return ()


class TimerCatch:
    def execute(self, environment: RuntimeEnvironment) -> TimerWait:
        timer = bindings.detail(environment, Timer)
        text = bindings.resolve(environment, timer.value)
        due = time.moment(text) if timer.is_date else time.after(environment.now, text)
        return TimerWait(due.timestamp())


class MessageCatch:
    def execute(self, environment: RuntimeEnvironment) -> MessageWait:
        message = bindings.detail(environment, Message)
        if message.correlation_key is None:
            return MessageWait(message.name, environment.business_key)
        key = environment.evaluate(message.correlation_key)
        what = f"the correlation key `{message.correlation_key.text}`"
        return MessageWait(message.name, as_key(key, what))


class SignalCatch:
    def execute(self, environment: RuntimeEnvironment) -> SignalWait:
        return SignalWait(bindings.detail(environment, Signal).name)
