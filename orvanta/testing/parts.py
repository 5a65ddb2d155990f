"""The parts that make the real engine a Sandbox: a clock, a dispatcher and stubs."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from copy import deepcopy
from datetime import datetime
from typing import Any

from orvanta.engine.core import Core
from orvanta.engine.execution import Claimed, Executor
from orvanta.errors import ConfigurationError
from orvanta.kernel.contracts import RuntimeEnvironment
from orvanta.kernel.elements.tasks import JobTask
from orvanta.kernel.state import JobWait
from orvanta.model.definition import CeleryCall
from orvanta.outbox import Answer, ForeignTask, JobMessage, PassMessage, PassReport
from orvanta_executors import Outcome, Parameter, Signature


class VirtualClock:
    def __init__(self, start: datetime) -> None:
        self.time = start

    def now(self) -> datetime:
        return self.time


class LocalDispatcher:
    """Keeps messages in a queue, for the Sandbox to handle before its call returns."""

    def __init__(self) -> None:
        self.queue: deque[PassMessage | JobMessage] = deque()
        self.draining = threading.Lock()

    def send(self, messages: Sequence[PassMessage | JobMessage], database_id: str) -> None:
        self.queue.extend(messages)

    def report(self, passes: Sequence[PassReport]) -> None:
        """No monitor watches a Sandbox."""

    def answer(self, answers: Sequence[Answer]) -> set[str]:
        return set()  # no Celery caller waits on a Sandbox

    def backlog(self, queue: str) -> int:
        return sum(isinstance(m, JobMessage) and m.queue == queue for m in self.queue)

    def forward(self, task: ForeignTask) -> None:
        raise ConfigurationError(f"a Sandbox sends no Celery task; stub the one for {task.name}")

    def outcome_of(self, task_id: str) -> Outcome | None:
        return None

    def revoke(self, task_id: str) -> None:
        """Nothing was sent."""

    def close(self) -> None:
        self.queue.clear()


class StubbableTask(JobTask):
    """A stub may take variables that the real script does not, so every job sees them all."""

    def execute(self, environment: RuntimeEnvironment) -> JobWait:
        return JobWait(super().execute(environment).queue)


class StubExecutor(Executor):
    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.stubs: dict[str, Callable[..., Any]] = {}
        self.calls: dict[str, list[dict[str, Any]]] = defaultdict(list)

    def replaces(self, job: Claimed) -> bool:
        return job.row.element_id in self.stubs

    def is_foreign(self, job: Claimed) -> bool:
        return super().is_foreign(job) and not self.replaces(job)

    def perform(self, job: Claimed) -> Outcome:
        if self.replaces(job):
            return self.call_function(job, self.stubs[job.row.element_id])
        return super().perform(job)

    def arguments(self, job: Claimed, signature: Signature) -> dict[str, Any]:
        if signature.takes_rest and self.replaces(job):
            signature = _narrowed(job, signature)
        arguments = super().arguments(job, signature)
        self.calls[job.row.element_id].append(deepcopy(arguments))
        return arguments


def _narrowed(job: Claimed, stub: Signature) -> Signature:
    """A stub's `**kwargs` takes what the real task would have been given."""
    call = job.work.call
    names = job.given.inputs if isinstance(call, CeleryCall) else getattr(call, "parameters", None)
    if names is None:
        return stub
    return Signature((*stub.parameters, *(Parameter(name, required=False) for name in names)))
