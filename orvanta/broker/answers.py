"""Finishes a Celery task long after its worker has let go of it."""

import time
import uuid
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from celery import Celery, signature, states
from celery.app.task import Context
from celery.backends.redis import RedisBackend
from celery.exceptions import QueueNotFound, TaskRevokedError
from celery.utils.saferepr import saferepr
from kombu.exceptions import EncodeError, SerializerNotInstalled

from orvanta.broker import events
from orvanta.broker.foreign import TO_ORVANTA
from orvanta.errors import IncidentError, InstanceCancelledError
from orvanta.outbox import Answer

_CANVAS = ("chord", "chain", "callbacks", "errbacks")
# What Celery needs to finish a task, and to go on with its chain, chord and callbacks.
_KEPT = (
    "id",
    "root_id",
    "parent_id",
    "reply_to",
    "correlation_id",
    "group",
    "group_index",
    *_CANVAS,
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
    # Celery gives callbacks their ids as it sends them; a replay must use the same ones.
    for kind in kept.keys() & {"callbacks", "errbacks"}:
        for at, link in enumerate(_signatures(kept[kind])):
            fixed = uuid.uuid5(uuid.NAMESPACE_OID, f"{request.id}/{kind}/{at}")
            link.setdefault("options", {}).setdefault("task_id", str(fixed))
    for link in _signatures([kept.get(kind) for kind in _CANVAS]):
        if link["task"].startswith("orvanta."):
            link["options"] = TO_ORVANTA | link.get("options", {})
    return kept | {"deferred_at": time.time()}


def _signatures(canvas: Any) -> Iterator[dict[str, Any]]:
    """Every signature in a piece of canvas, however deeply it is nested."""
    if isinstance(canvas, list | tuple):
        for member in canvas:
            yield from _signatures(member)
    elif isinstance(canvas, dict) and "task" in canvas:
        yield canvas
        options = canvas.get("options", {})
        members = canvas["kwargs"] if canvas.get("subtask_type") else {}
        yield from _signatures([members.get(name) for name in ("tasks", "header", "body")])
        yield from _signatures([options.get(n) for n in ("link", "link_error", "chain", "chord")])


def has_canvas(answer: Answer) -> bool:
    """Whether finishing the task sends others."""
    return any(answer.request.get(kind) for kind in _CANVAS)


def finish(app: Celery, router: Celery, answer: Answer) -> dict[str, Any]:
    """Store the result and continue the canvas. Gives the event that tells monitors."""
    backend = app.backend if router is app else _backend_sending_through(app, router)
    task_id, request = answer.task_id, Context(answer.request, delivery_info={})
    stored = backend.get_state(task_id) if answer.is_replay else None
    # A result that has gone was lost with the broker, and so perhaps was what followed it.
    continued = answer.was_delivered and (stored in states.READY_STATES or request.ignore_result)
    # Links are sent before the result is stored, but error links after it.
    are_links_sent = continued if request.ignore_result else stored == states.SUCCESS
    error = _ERRORS[answer.status](answer.value) if answer.status in _ERRORS else None
    if error is None and not are_links_sent:
        error = _send_links(router, request, answer.value)
    if error is None:
        backend.mark_as_done(task_id, answer.value, request)
        return _succeeded(answer)
    is_revoked = answer.status == "revoked"
    backend.mark_as_failure(
        task_id,
        error,
        request=request,
        store_result=not request.ignore_result,
        call_errbacks=not (continued or is_revoked),
        state=states.REVOKED if is_revoked else states.FAILURE,
    )
    return events.revoked(task_id) if is_revoked else events.failed(task_id, error)


def store_plain(app: Celery, answers: Sequence[Answer]) -> dict[str, events.Event]:
    """Store in one round trip the results that nothing follows. Gives their events by task id."""
    backend = app.backend
    plain = [
        answer
        for answer in answers
        if not (answer.status in _ERRORS or answer.is_replay or has_canvas(answer))
        and not answer.request.get("ignore_result")
    ]
    if not plain or not isinstance(backend, RedisBackend):
        return {}
    with backend.client.pipeline(transaction=False) as pipeline:
        for answer in plain:
            meta = backend._get_result_meta(
                answer.value, states.SUCCESS, None, Context(answer.request)
            )
            key, stored = (
                backend.get_key_for_task(answer.task_id),
                backend.encode(meta | {"task_id": answer.task_id}),
            )
            pipeline.set(key, stored, ex=backend.expires or None).publish(key, stored)
        pipeline.execute()
    return {answer.task_id: _succeeded(answer) for answer in plain}


def _succeeded(answer: Answer) -> events.Event:
    shown = saferepr(answer.value, RESULT_REPR_LENGTH)
    return events.succeeded(answer.task_id, shown, time.time() - answer.request["deferred_at"])


@lru_cache(maxsize=8)
def _backend_sending_through(app: Celery, router: Celery) -> Any:
    """A backend sends a chord's body and error links itself, by the routes of its app."""
    backend = app._get_backend()
    backend.app = router
    return backend


def _send_links(app: Celery, request: Context, result: Any) -> Exception | None:
    """Gives the error if a link can never be sent, and raises it if a later try may work."""
    lineage = {"parent_id": request.id, "root_id": request.root_id or request.id}
    try:
        for callback in request.callbacks or ():
            signature(callback, app=app).apply_async((result,), **lineage)
        if request.chain:
            following, rest = request.chain[-1], request.chain[:-1]
            signature(following, app=app).apply_async((result,), chain=rest, **lineage)
    except (TypeError, QueueNotFound, EncodeError, SerializerNotInstalled) as error:
        return error
    return None
