"""The app and the engine of a worker process."""

from functools import cache

from celery import Celery, Task
from celery._state import get_current_app
from click import ClickException
from redis import RedisError

from orvanta import registry
from orvanta.broker.app import App
from orvanta.broker.dispatcher import CeleryDispatcher
from orvanta.broker.intake import Choice, Taken
from orvanta.engine.worker import WorkerEngine
from orvanta.errors import ConfigurationError
from orvanta.settings import Broker, Settings

GROUP = 40
"""Enough to share commits, and few enough that short processes end within one shift."""


class StartupError(ConfigurationError, ClickException):
    """The `celery` command prints this as one line, rather than as a traceback."""

    def __init__(self, message: str) -> None:
        ClickException.__init__(self, message)


def _find_broker() -> Broker:
    try:
        return Settings.load().broker()
    except ConfigurationError as error:
        raise StartupError(str(error)) from None


app = App(_find_broker)


@cache
def settings() -> Settings:
    return Settings.load()


@cache
def dispatcher() -> CeleryDispatcher:
    return CeleryDispatcher(settings(), app)


@cache
def handlers_app() -> Celery:
    """Import the user's modules, and give the app that their `@shared_task`s belong to."""
    registry.import_modules(settings().imports)
    if registry.handlers and settings().celery_app:
        return dispatcher().users_app
    return get_current_app()  # an app that those modules create makes itself current


@cache
def engine() -> WorkerEngine:
    handlers_app()
    return WorkerEngine(dispatcher=registry.extensions.dispatcher or dispatcher())


def engine_for(task: Task) -> WorkerEngine:
    # Celery makes Orvanta's app current, so a handler's tasks would miss their broker and routes.
    handlers_app().set_current()
    handlers_app().set_default()
    request = task.request
    dispatcher().hostname = request.hostname or dispatcher().hostname
    # A command that comes again may have died in its own pass, so it leaves that to a counted one.
    is_again = task.acks_late and (request.delivery_info or {}).get("redelivered")
    return engine().in_task(request.id, request.root_id, runs_passes=not is_again)


def take_backlog(queue: str, choose: Choice, *, park: bool) -> list[Taken]:
    """Further messages for this task to serve along with its own."""
    try:
        return (
            dispatcher().intake.take(queue, choose, GROUP - 1, park=park)
            if settings().shortcuts
            else []
        )
    except RedisError:
        return []  # the task's own message can be served without a broker
