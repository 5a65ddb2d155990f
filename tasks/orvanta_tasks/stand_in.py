"""Serves commands from the housekeeper's process while every worker slot is taken.

Without this, a worker that is full of long jobs could not even be told to cancel them.
"""

import time

from celery.app.task import Context
from celery.app.trace import trace_task

from orvanta.broker import events
from orvanta.outbox import ENGINE_QUEUE
from orvanta_tasks.runtime import app, dispatcher

STUCK_SECONDS = 0.35
BATCH = 32


class StandIn:
    def __init__(self) -> None:
        self._head: bytes | None = None
        self._since = 0.0

    def serve_if_stuck(self) -> None:
        intake = dispatcher().intake
        head = intake.head(ENGINE_QUEUE)
        if head is not None and head == self._head:
            if time.monotonic() - self._since < STUCK_SECONDS:
                return
            taken = intake.take(
                ENGINE_QUEUE, lambda h: h.get("task") in app.tasks, BATCH, park=True
            )
            if taken:
                for message in intake.without_answered(taken):
                    _serve(message.request)
                intake.settle(taken)
            head = intake.head(ENGINE_QUEUE)
        if head != self._head:
            self._head, self._since = head, time.monotonic()


def _serve(request: Context) -> None:
    post = dispatcher()
    post.announce(request)
    fields = vars(request) | {"hostname": post.hostname}
    task = app.tasks[request.task]
    # Celery's own tracer stores the result and sends the links.
    result, failure, seconds, shown = trace_task(
        task, request.id, request.args, request.kwargs, fields, app=app, hostname=post.hostname
    )
    if failure is None:
        post.events.add(
            post.hostname, events.succeeded(request.id, shown or repr(result), seconds or 0)
        )
    elif failure.state == "FAILURE":
        post.events.add(post.hostname, events.failed(request.id, failure.retval))
