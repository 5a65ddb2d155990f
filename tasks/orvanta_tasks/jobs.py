"""The tasks that the engine sends itself. Their messages carry ids; SQL holds the rest."""

from typing import Any

from celery import Celery, Task

from orvanta.broker.app import PASS_TASK, REVOKED, TASK_FAILED, TASK_RETURNED, job_task
from orvanta.errors import JobFailedError
from orvanta.kernel.failures import describe
from orvanta.outbox import ENGINE_QUEUE, HANDLER_QUEUE, language_queue
from orvanta_executors import LANGUAGES
from orvanta_tasks.commands import DURABLE
from orvanta_tasks.runtime import engine_for

# Acknowledged early and with no result: leases and housekeeping, not the broker, recover these.
RECOVERED_FROM_SQL: dict[str, Any] = {
    "bind": True,
    "shared": False,
    "ignore_result": True,
    "throws": (JobFailedError,),
}


def run_pass(task: Task, instance_id: str, database_id: str) -> None:
    engine = engine_for(task)
    engine.check_database(database_id)
    engine.run_pass(instance_id)


def run_job(task: Task, job_id: str, database_id: str) -> str:
    engine = engine_for(task)
    engine.check_database(database_id)
    ending = engine.run_job(job_id, task.request.hostname)
    if ending is None:
        return "left to another task"
    if ending.failure is not None:
        raise JobFailedError(describe(ending.failure.error))
    return "completed"


def task_returned(task: Task, result: Any, job_id: str) -> None:
    engine_for(task).task_returned(job_id, result)


def task_failed(task: Task, task_id: str, job_id: str) -> None:
    engine_for(task).task_failed(job_id)


def revoked(task: Task, task_ids: list[str], terminated: bool) -> None:
    engine_for(task).revoked(task_ids, terminated=terminated)


def register(app: Celery) -> None:
    app.task(name=PASS_TASK, queue=ENGINE_QUEUE, **RECOVERED_FROM_SQL)(run_pass)
    for queue in (ENGINE_QUEUE, HANDLER_QUEUE, *map(language_queue, LANGUAGES)):
        app.task(name=job_task(queue), queue=queue, **RECOVERED_FROM_SQL)(run_job)
    for name, function in (
        (TASK_RETURNED, task_returned),
        (TASK_FAILED, task_failed),
        (REVOKED, revoked),
    ):
        app.task(name=name, ignore_result=True, **DURABLE)(function)
