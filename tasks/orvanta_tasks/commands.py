"""Each operation as the task `orvanta.<operation>`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from celery import Celery, Task

from orvanta.engine import OPERATIONS, Engine
from orvanta.errors import DatabaseUnavailableError, InvalidArgumentError, OrvantaError
from orvanta.outbox import ENGINE_QUEUE
from orvanta.records import to_json
from orvanta_tasks.runtime import engine_for

T = TypeVar("T")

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


def checked(
    name: str, function: Callable[..., T], args: Sequence[Any], kwargs: dict[str, Any]
) -> T:
    """Call the function, and turn arguments that do not fit it into a clear error."""
    if unusable := PYTHON_ONLY & kwargs.keys():
        raise InvalidArgumentError(f"{name}: {min(unusable)} can be given only in Python")
    try:
        return function(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(function).bind(*args, **kwargs)
        except TypeError as error:
            raise InvalidArgumentError(f"{name}: {error}") from None
        raise


def _command(name: str) -> Callable[..., Any]:
    def command(
        task: Task,
        *args: Any,
        workspace: str | None = None,
        actor: str | None = None,
        **kwargs: Any,
    ) -> Any:
        engine = engine_for(task).acting(workspace=workspace, actor=actor)
        return to_json(checked(task.name, getattr(engine, name), args, kwargs))

    command.__name__, command.__doc__ = name, getattr(Engine, name).__doc__
    return command


def register(app: Celery) -> None:
    for name in OPERATIONS:
        if name != "start":
            app.task(name=f"orvanta.{name}", **DURABLE)(_command(name))
