"""Makes a job that crossed no broker look like the Celery task that it would have been."""

import time
from collections.abc import Callable, Collection
from signal import SIGTERM
from typing import Any

from celery import Task, platforms, signals, states
from celery._state import _task_stack
from celery.worker.request import Request

from orvanta.broker import events
from orvanta.broker.app import job_task
from orvanta.broker.dispatcher import job_name
from orvanta.engine.held import Ending, Held
from orvanta.engine.ids import row_id
from orvanta.errors import JobFailedError
from orvanta.kernel.failures import describe
from orvanta.outbox import ENGINE_QUEUE, HANDLER_QUEUE
from orvanta_tasks.runtime import app, dispatcher, settings

LEFT = "left to another task"


def failure_of(ending: Ending | None) -> JobFailedError | None:
    if ending is None or ending.failure is None:
        return None
    error = JobFailedError(describe(ending.failure.error))
    error.add_note(ending.failure.error.stack)  # Flower shows it as part of the traceback
    return error


def _last_event(task_id: str, ending: Ending | None, seconds: float) -> events.Event:
    if ending is None:
        return events.revoked(task_id)
    if error := failure_of(ending):
        return events.failed(task_id, error)
    return events.succeeded(task_id, "'completed'", seconds)


class SlotRequest(Request):
    """For a task whose process may be running the jobs of other instances."""

    def terminate(self, pool: Any, signal: int | str | None = None) -> None:
        # The job that was meant is stopped through its lease. A harsher signal still kills.
        if not settings().shortcuts or platforms.signals.signum(signal or SIGTERM) != SIGTERM:
            super().terminate(pool, signal)


class TaskSlot:
    def __init__(self, task: Task, *, is_working: bool) -> None:
        """`is_working` is whether the task has a job of its own, or an answer still to come."""
        self.task_id: str = task.request.id
        self.worker: str = task.request.hostname
        self.queues: Collection[str] = app.amqp.queues.consume_from
        self.own_ending: Ending | None = None
        self.was_stopped = False
        """Whether the task's own job was cancelled or terminated while it ran."""
        self._is_working = is_working
        self._is_reported = False
        self._began = time.monotonic()
        self._events = dispatcher().events

    def run(self, job: Held, perform: Callable[[], Ending | None]) -> Ending | None:
        row = job.row
        if row.task_id == self.task_id:
            self.own_ending = perform()
            self._is_working = self.own_ending is None
            if self.own_ending is None and row.queue != ENGINE_QUEUE:
                self.was_stopped = True
                self._events.add(self.worker, events.revoked(self.task_id))
            return self.own_ending
        job_id, began = row_id(row.instance_id, row.number), time.monotonic()
        name = job_name(row.queue, row.process, row.element_id)
        lineage = row.root_task_id, row.parent_task_id
        self._events.add(self.worker, *events.begun(row.task_id, name, f"('{job_id}',)", *lineage))
        is_handler = row.queue == HANDLER_QUEUE
        ending = self._with_signals(job, job_id, perform) if is_handler else perform()
        self._events.add(self.worker, _last_event(row.task_id, ending, time.monotonic() - began))
        return ending

    def on_delay(self) -> None:
        """Monitors would otherwise show this task as running for as long as another job does."""
        if not (self._is_working or self._is_reported):
            self._is_reported = True
            ending, seconds = self.own_ending or Ending(), time.monotonic() - self._began
            self._events.add(self.worker, _last_event(self.task_id, ending, seconds))

    def _with_signals(
        self, job: Held, job_id: str, perform: Callable[[], Ending | None]
    ) -> Ending | None:
        """Handlers rely on these signals, as Django does to renew its database connections."""
        row, task = job.row, app.tasks[job_task(HANDLER_QUEUE)]
        call = {"args": (job_id,), "kwargs": {}}
        about = {"sender": task, "task_id": row.task_id, **call}
        lineage = {"root_id": row.root_task_id, "parent_id": row.parent_task_id}
        _task_stack.push(task)
        task.push_request(
            id=row.task_id, hostname=self.worker, called_directly=False, **call, **lineage
        )
        try:
            signals.task_prerun.send(task=task, **about)
            ending = perform()
            result = (error := failure_of(ending)) or ("completed" if ending else LEFT)
            if error:
                signals.task_failure.send(exception=error, traceback=None, einfo=None, **about)
            else:
                signals.task_success.send(sender=task, result=result)
            state = states.FAILURE if error else states.SUCCESS
            signals.task_postrun.send(task=task, retval=result, state=state, **about)
            return ending
        finally:
            task.pop_request()
            _task_stack.pop()
