"""Calls a user's own, unmodified Celery tasks, and reads their outcomes."""

import logging
from typing import Any

from celery import Celery, signature, states
from celery.app.utils import find_app
from celery.backends.base import DisabledBackend
from celery.backends.rpc import RPCBackend
from celery.utils.serialization import get_pickled_exception
from kombu.exceptions import OperationalError
from msgspec.structs import replace

from orvanta.broker.app import TASK_FAILED, TASK_RETURNED
from orvanta.errors import ConfigurationError
from orvanta.outbox import ENGINE_QUEUE, ForeignTask
from orvanta_executors import Failure, Outcome

TO_ORVANTA = {"queue": ENGINE_QUEUE, "serializer": "json"}
"""What a task of Orvanta's needs when another app, with other defaults, sends it."""

logger = logging.getLogger("orvanta")


def load_app(name: str) -> Celery:
    try:
        app = find_app(name)
        app.loader.import_default_modules()
    except Exception as error:  # importing runs the user's code
        problem = f"{type(error).__name__}: {error}"
        raise ConfigurationError(f'ORVANTA_CELERY_APP names "{name}": {problem}') from error
    return app


def share_broker(one: Celery, other: Celery) -> bool:
    def address(app: Celery) -> tuple[Any, ...]:
        info = app.connection_for_write().info()
        host = str(info["hostname"]).replace("localhost", "127.0.0.1")
        prefix = info["transport_options"].get("global_keyprefix") or ""
        return host, info["port"], str(info["virtual_host"]).strip("/") or "0", prefix

    return one is other or address(one) == address(other)


def _keeps_results(app: Celery) -> bool:
    """An `rpc://` result reaches only the process that sent the task."""
    return not isinstance(app.backend, DisabledBackend | RPCBackend)


def forward(own: Celery, theirs: Celery, task: ForeignTask) -> None:
    # A result is asked for even of a task that ignores its own: nothing else names its exception.
    options: dict[str, Any] = {"ignore_result": not _keeps_results(theirs)}
    if task.queue:
        options["queue"] = task.queue
    if share_broker(own, theirs):
        back = TO_ORVANTA | {"ignore_result": True}
        for kind, name in ("link", TASK_RETURNED), ("link_error", TASK_FAILED):
            options[kind] = signature(
                name, (task.job_id, task.database_id), options=back, app=theirs
            )
    elif not _keeps_results(theirs):
        raise ConfigurationError(
            "ORVANTA_CELERY_APP has another broker and no result backend, "
            f"so the outcome of {task.name} could never come back"
        )
    try:
        signature(task.name, kwargs=dict(task.arguments), app=theirs).apply_async(
            task_id=task.task_id,
            root_id=task.lineage.root_id,
            parent_id=task.lineage.parent_id,
            add_to_parent=False,
            **options,
        )
    except OperationalError as error:
        raise ConnectionError(str(error)) from error
    except TypeError as error:
        raise ConfigurationError(f"the input bindings do not fit {task.name}: {error}") from error
    except Exception as error:  # the user's routers, serializer and task class have all run
        problem = f"{type(error).__name__}: {error}"
        raise ConfigurationError(f"{task.name} cannot be sent: {problem}") from error


def outcome_of(theirs: Celery, task_id: str) -> Outcome | None:
    if not _keeps_results(theirs):
        return None
    try:
        meta = theirs.backend.get_task_meta(task_id, cache=False)
    except Exception as error:
        # Down, or in a format that is not accepted. The task's link or timeout still ends its job.
        logger.warning("could not read the result of task %s: %s", task_id, type(error).__name__)
        return None
    if meta["status"] == states.SUCCESS:
        return Outcome(meta["result"])
    if meta["status"] in states.PROPAGATE_STATES:
        # Celery wraps an exception that cannot be rebuilt from its arguments.
        cause = get_pickled_exception(meta["result"])
        if not isinstance(cause, BaseException):
            return Outcome(failure=Failure(meta["status"].capitalize(), str(cause or "")))
        failure = Failure.from_exception(cause)
        return Outcome(failure=replace(failure, stack=meta.get("traceback") or ""))
    return None
