"""Activities."""

from collections.abc import Sequence

from orvanta.errors import InvalidArgumentError
from orvanta.expression import Expression
from orvanta.kernel.contracts import Frame, RuntimeEnvironment
from orvanta.kernel.elements import bindings
from orvanta.kernel.state import CallWait, JobWait, ScopeWait, UserWait
from orvanta.model import time
from orvanta.model.definition import Assignment, Call, Flow, HandlerCall, ScriptCall, Work
from orvanta.outbox import ENGINE_QUEUE, HANDLER_QUEUE, language_queue
from orvanta.values import as_key, optional_key


class PassThrough:
    """An element that BPMN gives no work: a plain or manual task, or a plain start or end."""

    def execute(self, environment: RuntimeEnvironment) -> Sequence[Flow]:
        return environment.node.outgoing


class JobTask:
    def execute(self, environment: RuntimeEnvironment) -> JobWait:
        call = bindings.detail(environment, Work).call
        if isinstance(call, ScriptCall):
            return JobWait(language_queue(call.script.language), call.parameters)
        if isinstance(call, HandlerCall):
            return JobWait(HANDLER_QUEUE)
        return JobWait(ENGINE_QUEUE, reads=())

    def upload_data(self, frame: Frame) -> None:
        bindings.upload(frame, spread=bindings.detail(frame, Work).is_program)


class UserTask:
    def execute(self, environment: RuntimeEnvironment) -> UserWait:
        assignment = bindings.detail(environment, Assignment)
        assignee = bindings.resolve(environment, assignment.assignee)
        due = bindings.resolve(environment, assignment.due_date)
        return UserWait(
            environment.node.name,
            optional_key(None if assignee == "" else assignee, "the assignee"),
            _candidates(environment, assignment.candidate_users, "user"),
            _candidates(environment, assignment.candidate_groups, "group"),
            None if due is None else time.deadline(environment.now, due).timestamp(),
        )


def _candidates(
    environment: RuntimeEnvironment, parts: Sequence[str | Expression], what: str
) -> tuple[str, ...]:
    names = (name for part in parts for name in _names(bindings.resolve(environment, part), what))
    return tuple(dict.fromkeys(names))


def _names(value: object, what: str) -> tuple[str, ...]:
    if isinstance(value, str):
        value = [name.strip() for name in value.split(",") if name.strip()]
    if isinstance(value, dict):
        raise InvalidArgumentError(f"the candidate {what}s must be text or a list, not an object")
    names = value if isinstance(value, list) else [] if value is None else [value]
    return tuple(as_key(name, f"a candidate {what}") for name in names)


class SubProcess:
    def execute(self, environment: RuntimeEnvironment) -> ScopeWait:
        return ScopeWait()


class CallActivity:
    def execute(self, environment: RuntimeEnvironment) -> CallWait:
        process = bindings.resolve(environment, bindings.detail(environment, Call).process)
        return CallWait(as_key(process, "the called process"), instance_id="")

    def upload_data(self, frame: Frame) -> None:
        bindings.upload(frame, spread=False)
