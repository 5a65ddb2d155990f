"""The dispatcher that publishes through Celery."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from celery import Celery
from celery.app.task import Context
from celery.utils.nodenames import anon_nodename

from orvanta.broker import answers, events, foreign
from orvanta.broker.app import PASS_TASK, App, job_task
from orvanta.broker.events import EventSender
from orvanta.broker.intake import Intake
from orvanta.outbox import (
    ENGINE_QUEUE,
    Answer,
    ForeignTask,
    JobMessage,
    Lineage,
    PassMessage,
    PassReport,
)
from orvanta.settings import Settings
from orvanta_executors import Outcome

# These let a busy worker choose among queued jobs without reading the database.
ELEMENT_HEADER = "orvanta_element"
DATABASE_HEADER = "orvanta_database"

# Housekeeping repeats what is lost, so a caller is not kept waiting for a broker that is down.
_RETRY_ONCE = {"max_retries": 1, "interval_start": 0, "interval_step": 0, "interval_max": 0}

logger = logging.getLogger("orvanta")


def pass_name(lineage: Lineage) -> str:
    """Flower makes a metric label of each name, so names hold no instance id."""
    return f"{PASS_TASK}:{lineage.process}"


def job_name(queue: str, process: str, element_id: str) -> str:
    return f"{job_task(queue)}:{process}.{element_id}"


class CeleryDispatcher:
    def __init__(self, settings: Settings, app: Celery | None = None) -> None:
        broker = settings.broker()
        self.app = app or App(lambda: broker)
        self.hostname: str = anon_nodename()
        """The worker that events are credited to."""
        self.events = EventSender(self.app)
        self.intake = Intake(self.app)
        self._celery_app = settings.celery_app

    @cached_property
    def users_app(self) -> Celery:
        return foreign.load_app(self._celery_app) if self._celery_app else self.app

    @cached_property
    def _router(self) -> Celery:
        """The next link of a caller's chain follows the user's routes, where they are known."""
        return self.users_app if foreign.share_broker(self.app, self.users_app) else self.app

    def send(self, messages: Sequence[PassMessage | JobMessage], database_id: str) -> None:
        with self.app.producer_or_acquire() as producer:
            for message in messages:
                lineage = message.lineage
                options: dict[str, Any]
                if isinstance(message, JobMessage):
                    name, subject = job_task(message.queue), message.job_id
                    element = lineage.process, message.element_id
                    options = {"queue": message.queue, "shadow": job_name(message.queue, *element)}
                    options["task_id"] = message.task_id
                    options["headers"] = {ELEMENT_HEADER: element, DATABASE_HEADER: database_id}
                else:
                    name, subject = PASS_TASK, lineage.instance_id
                    options = {"queue": ENGINE_QUEUE, "shadow": pass_name(lineage)}
                self.app.send_task(
                    name,
                    (subject, database_id),
                    argsrepr=repr((subject,)),
                    root_id=lineage.root_id,
                    parent_id=lineage.parent_id,
                    ignore_result=True,
                    add_to_parent=False,
                    producer=producer,
                    retry_policy=_RETRY_ONCE,
                    **options,
                )

    def report(self, passes: Sequence[PassReport]) -> None:
        batch: list[events.Event] = []
        for report in passes:
            lineage, task_id = report.lineage, report.task_id
            shown = (
                pass_name(lineage),
                f"('{lineage.instance_id}',)",
                lineage.root_id,
                lineage.parent_id,
            )
            batch += events.begun(task_id, *shown, ago=report.seconds)
            batch.append(events.succeeded(task_id, f"'{report.status}'", report.seconds))
        self.events.add(self.hostname, *batch)

    def announce(self, request: Context) -> None:
        """Show a task that was taken from its queue outside Celery's own loop."""
        shown = request.shadow or request.task, request.get("argsrepr")
        lineage = request.root_id, request.parent_id
        self.events.add(
            self.hostname,
            *events.begun(request.id, *shown, *lineage, kwargs=request.get("kwargsrepr")),
        )

    def refuse(self, request: Context, error: Exception) -> None:
        """Fail such a task."""
        self.app.backend.mark_as_failure(request.id, error, request=request)
        self.events.add(self.hostname, events.failed(request.id, error))

    def answer(self, given: Sequence[Answer]) -> set[str]:
        told = answers.store_plain(self.app, given)
        for answer in given:
            if answer.task_id not in told:
                try:
                    router = self._router if answers.has_canvas(answer) else self.app
                    told[answer.task_id] = answers.finish(self.app, router, answer)
                except Exception as error:
                    logger.warning("could not answer task %s: %r", answer.task_id, error)
                    continue
            self.events.add(answer.request.get("hostname", self.hostname), told[answer.task_id])
        return set(told)

    def backlog(self, queue: str) -> int:
        with self.app.pool.acquire(block=True) as connection:
            connection.ensure_connection(max_retries=1, interval_start=0)
            with connection.channel() as channel:
                try:
                    return int(channel.queue_declare(queue, passive=True).message_count)
                except connection.channel_errors:
                    return 0  # an empty queue does not exist on Redis

    def forward(self, task: ForeignTask) -> None:
        foreign.forward(self.app, self.users_app, task)

    def outcome_of(self, task_id: str) -> Outcome | None:
        return foreign.outcome_of(self.users_app, task_id)

    def revoke(self, task_id: str) -> None:
        self.users_app.control.revoke(task_id)

    def close(self) -> None:
        self.events.flush()
        self.app.close()
