"""Each operation as the task `orvanta.<operation>`, and `orvanta.run`."""

import inspect
from collections.abc import Callable
from typing import Any

from celery import Celery, Task
from celery.exceptions import Ignore

from orvanta.broker.answers import deferred
from orvanta.engine import OPERATIONS, Engine
from orvanta.engine.instance import Waiter
from orvanta.errors import DatabaseUnavailableError, InvalidArgumentError, OrvantaError
from orvanta.outbox import ENGINE_QUEUE
from orvanta.records import to_json
from orvanta_tasks.runtime import engine_for

# Until it commits, a command exists only in the broker. So it is acknowledged late, and it
# waits out a database outage; its task id makes each repetition harmless.
DURABLE: dict[str, Any] = {
    "bind": True,
    "shared": False,
    "typing": False,
    "queue": ENGINE_QUEUE,
    "acks_late": True,
    "reject_on_worker_lost": True,
    "autoretry_for": (DatabaseUnavailableError,),
    "max_retries": None,
    "retry_backoff": True,
    "retry_backoff_max": 5,
    "throws": (OrvantaError,),
}
PYTHON_ONLY = frozenset({"connection", "progress"})


def _checked(name: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        if unusable := PYTHON_ONLY & kwargs.keys():
            raise TypeError(f"{min(unusable)} can be given only in Python")
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise InvalidArgumentError(f"orvanta.{name}: {error}") from None
    return function(*args, **kwargs)


def _command(name: str) -> Callable[..., Any]:
    def command(
        task: Task,
        *args: Any,
        workspace: str | None = None,
        actor: str | None = None,
        **kwargs: Any,
    ) -> Any:
        engine = engine_for(task).acting(workspace=workspace, actor=actor)
        return to_json(_checked(name, getattr(engine, name), *args, **kwargs))

    command.__name__, command.__doc__ = name, getattr(Engine, name).__doc__
    return command


def run(
    task: Task,
    *args: Any,
    on_incident: str = "fail",
    workspace: str | None = None,
    actor: str | None = None,
    **kwargs: Any,
) -> None:
    """Start an instance, and answer with its result when it ends. No slot is held meanwhile."""
    if on_incident not in ("fail", "wait"):
        raise InvalidArgumentError(f'on_incident must be "fail" or "wait", not {on_incident!r}')
    engine = engine_for(task).acting(workspace=workspace, actor=actor)
    waiter = Waiter(task.request.id, deferred(task.request), on_incident == "wait")
    # As a link, the task gets the previous result before its own arguments.
    is_link = bool(args) and ("process" in kwargs or (len(args) > 1 and isinstance(args[1], str)))
    previous = _as_variables(args[0]) if is_link else {}

    def start(
        process: str,
        variables: Any = None,
        *,
        business_key: str | None = None,
        idempotency_key: str | None = None,
    ) -> None:
        if previous and isinstance(variables, dict | None):
            variables = previous | (variables or {})
        engine.start_for(waiter, process, variables, business_key, idempotency_key)

    _checked("run", start, *args[is_link:], **kwargs)
    raise Ignore


def _as_variables(result: Any) -> dict[str, Any]:
    if result is None or isinstance(result, dict):
        return result or {}
    return {"results" if isinstance(result, list) else "result": result}


def register(app: Celery) -> None:
    for name in OPERATIONS:
        app.task(name=f"orvanta.{name}", **DURABLE)(_command(name))
    app.task(name="orvanta.run", **DURABLE)(run)
