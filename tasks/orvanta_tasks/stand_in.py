"""Serves commands from the housekeeper's process while every worker slot is taken.

Without this, a worker that is full of long jobs could not even be told to cancel them.
"""

import time
from typing import Any

from celery.app.task import Context
from celery.app.trace import trace_task

from orvanta.broker import events
from orvanta.outbox import ENGINE_QUEUE
from orvanta_tasks.runtime import app, dispatcher

STUCK_SECONDS = 0.35
LOOK_SECONDS = 0.35
BATCH = 64


def serve_while_stuck() -> None:
    intake = dispatcher().intake
    while (head := intake.head(ENGINE_QUEUE)) is not None:
        time.sleep(STUCK_SECONDS)
        if intake.head(ENGINE_QUEUE) == head:
            taken = intake.take(ENGINE_QUEUE, _is_ours, BATCH, park=True)
            if taken:
                for message in intake.without_answered(taken):
                    _serve(message.request)
                intake.settle(taken)


def _is_ours(headers: dict[str, Any]) -> bool:
    return headers.get("task") in app.tasks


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
