"""Finishes a Celery task long after its worker has let go of it."""

import time
from typing import Any

from celery import Celery, signature, states
from celery.app.task import Context
from celery.exceptions import TaskRevokedError
from celery.utils.saferepr import saferepr

from orvanta.errors import IncidentError, InstanceCancelledError
from orvanta.outbox import Answer

# What Celery needs to finish a task, and to go on with its chain, chord and callbacks.
_KEPT = (
    "id",
    "root_id",
    "parent_id",
    "reply_to",
    "correlation_id",
    "group",
    "group_index",
    "chord",
    "chain",
    "callbacks",
    "errbacks",
    "hostname",
    "ignore_result",
)
_ERRORS = {
    "incident": IncidentError,
    "cancelled": InstanceCancelledError,
    "revoked": TaskRevokedError,
}
RESULT_REPR_LENGTH = 1024


def deferred(request: Context) -> dict[str, Any]:
    kept = {name: value for name in _KEPT if (value := getattr(request, name, None)) is not None}
    return kept | {"deferred_at": time.time()}


def finish(app: Celery, router: Celery, answer: Answer) -> dict[str, Any]:
    """Store the result and continue the canvas. Gives the event that tells monitors."""
    backend, task_id = app.backend, answer.task_id
    request = Context(answer.request, delivery_info={})
    # The result is stored after the links are sent, so a stored result means that they were.
    continued = answer.is_replay and backend.get_state(task_id) in states.READY_STATES
    if answer.status not in _ERRORS:
        if not continued:
            _send_links(router, request, answer.value)
        backend.mark_as_done(task_id, answer.value, request)
        return {
            "type": "task-succeeded",
            "uuid": task_id,
            "result": saferepr(answer.value, RESULT_REPR_LENGTH),
            "runtime": time.time() - answer.request["deferred_at"],
        }
    error = _ERRORS[answer.status](answer.value)
    is_revoked = answer.status == "revoked"
    backend.mark_as_failure(
        task_id,
        error,
        request=request,
        call_errbacks=not (continued or is_revoked),
        state=states.REVOKED if is_revoked else states.FAILURE,
    )
    if is_revoked:
        return {"type": "task-revoked", "uuid": task_id, "terminated": True}
    return {"type": "task-failed", "uuid": task_id, "exception": repr(error)}


def _send_links(app: Celery, request: Context, result: Any) -> None:
    lineage = {"parent_id": request.id, "root_id": request.root_id or request.id}
    for callback in request.callbacks or ():
        signature(callback, app=app).apply_async((result,), **lineage)
    if request.chain:
        following, rest = request.chain[-1], request.chain[:-1]
        signature(following, app=app).apply_async((result,), chain=rest, **lineage)
