"""Calls a user's own, unmodified Celery tasks, and reads their outcomes."""

from typing import Any

from celery import Celery, signature, states
from celery.app.utils import find_app
from celery.backends.base import DisabledBackend
from kombu.exceptions import OperationalError
from msgspec.structs import replace

from orvanta.broker.app import TASK_FAILED, TASK_RETURNED
from orvanta.errors import ConfigurationError
from orvanta.outbox import ENGINE_QUEUE, ForeignTask
from orvanta_executors import Failure, Outcome


def load_app(name: str) -> Celery:
    try:
        app = find_app(name)
        app.loader.import_default_modules()
    except (ImportError, AttributeError) as error:
        raise ConfigurationError(f'ORVANTA_CELERY_APP names "{name}": {error}') from error
    return app


def share_broker(one: Celery, other: Celery) -> bool:
    def address(app: Celery) -> tuple[Any, ...]:
        info = app.connection_for_write().info()
        host = str(info["hostname"]).replace("localhost", "127.0.0.1")
        return host, info["port"], str(info["virtual_host"]).strip("/0")

    return one is other or address(one) == address(other)


def forward(own: Celery, theirs: Celery, task: ForeignTask) -> None:
    if isinstance(theirs.backend, DisabledBackend) and not share_broker(own, theirs):
        raise ConfigurationError(
            "ORVANTA_CELERY_APP has another broker and no result backend, "
            f"so the outcome of {task.name} could never come back"
        )
    back = {"queue": ENGINE_QUEUE, "serializer": "json", "ignore_result": True}
    options = {"queue": task.queue} if task.queue else {}
    try:
        signature(task.name, kwargs=dict(task.arguments), app=theirs).apply_async(
            task_id=task.task_id,
            root_id=task.lineage.root_id,
            parent_id=task.lineage.parent_id,
            link=signature(TASK_RETURNED, (task.job_id,), options=back, app=theirs),
            link_error=signature(TASK_FAILED, (task.job_id,), options=back, app=theirs),
            add_to_parent=False,
            **options,
        )
    except OperationalError as error:
        raise ConnectionError(str(error)) from error
    except TypeError as error:
        raise ConfigurationError(f"the input bindings do not fit {task.name}: {error}") from error


def outcome_of(theirs: Celery, task_id: str) -> Outcome | None:
    if isinstance(theirs.backend, DisabledBackend):
        return None
    meta = theirs.backend.get_task_meta(task_id, cache=False)
    if meta["status"] == states.SUCCESS:
        return Outcome(meta["result"])
    if meta["status"] in states.PROPAGATE_STATES:
        error = meta["result"]
        if not isinstance(error, BaseException):
            return Outcome(failure=Failure(meta["status"].capitalize(), str(error or "")))
        failure = Failure.from_exception(error)
        return Outcome(failure=replace(failure, stack=meta.get("traceback") or ""))
    return None
