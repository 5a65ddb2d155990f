"""The tasks that the engine sends itself. Their messages carry ids; SQL holds the rest."""

from typing import Any

from celery import Celery, Task
from celery.exceptions import Ignore

from orvanta.broker.app import PASS_TASK, TASK_FAILED, TASK_RETURNED, job_task
from orvanta.broker.dispatcher import DATABASE_HEADER, ELEMENT_HEADER
from orvanta.engine.ids import is_first_send
from orvanta.engine.worker import WorkerEngine
from orvanta.errors import JobFailedError
from orvanta.outbox import ENGINE_QUEUE, HANDLER_QUEUE, language_queue
from orvanta_executors import LANGUAGES
from orvanta_tasks.commands import DURABLE
from orvanta_tasks.runtime import engine_for, settings, take_backlog
from orvanta_tasks.slot import LEFT, SlotRequest, TaskSlot, failure_of

# Acknowledged early and with no result: leases and housekeeping, not the broker, recover these.
RECOVERED_FROM_SQL: dict[str, Any] = {
    "bind": True,
    "shared": False,
    "ignore_result": True,
    "Request": SlotRequest,
    "throws": (JobFailedError,),
}


def _engine_of(task: Task, database_id: str) -> WorkerEngine:
    engine = engine_for(task)
    engine.check_database(database_id)
    return engine


def run_pass(task: Task, instance_id: str, database_id: str) -> None:
    engine = _engine_of(task, database_id)
    slot = TaskSlot(task, is_working=False) if settings().shortcuts else None
    with engine.on_shift(slot, is_bold=True) as working:
        working.run_pass(instance_id)


def run_job(task: Task, job_id: str, database_id: str) -> str:
    engine = _engine_of(task, database_id)
    if settings().shortcuts:
        slot = TaskSlot(task, is_working=True)
        engine.run_jobs(slot, {job_id: task.request.id} | _short_backlog(engine, task, database_id))
        if slot.was_stopped:
            raise Ignore
        ending = slot.own_ending
    else:
        ending = engine.run_job(job_id, task.request.hostname)
    if error := failure_of(ending):
        raise error
    return "completed" if ending else LEFT


def _short_backlog(engine: WorkerEngine, task: Task, database_id: str) -> dict[str, str]:
    """If this job is known to be short, the others of that kind at the head of its queue."""

    def is_short(headers: dict[str, Any]) -> bool:
        # A job that has been sent again may have killed a worker, so it runs alone.
        is_first = is_first_send(str(headers.get("id")))
        element = headers.get(ELEMENT_HEADER)
        return is_first and element is not None and engine.is_short(*element)

    def choose(headers: dict[str, Any]) -> bool:
        return headers.get(DATABASE_HEADER) == database_id and is_short(headers)

    if not is_short({**(task.request.headers or {}), "id": task.request.id}):
        return {}
    taken = take_backlog(task.queue, choose, park=False)
    return {message.request.args[0]: message.request.id for message in taken}


def task_returned(task: Task, result: Any, job_id: str, database_id: str) -> None:
    _engine_of(task, database_id).task_returned(job_id, result)


def task_failed(task: Task, task_id: str, job_id: str, database_id: str) -> None:
    _engine_of(task, database_id).task_failed(job_id)


def register(app: Celery) -> None:
    app.task(name=PASS_TASK, queue=ENGINE_QUEUE, **RECOVERED_FROM_SQL)(run_pass)
    for queue in (ENGINE_QUEUE, HANDLER_QUEUE, *map(language_queue, LANGUAGES)):
        app.task(name=job_task(queue), queue=queue, **RECOVERED_FROM_SQL)(run_job)
    for name, function in (TASK_RETURNED, task_returned), (TASK_FAILED, task_failed):
        app.task(name=name, ignore_result=True, **DURABLE)(function)
