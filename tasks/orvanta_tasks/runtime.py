"""The app and the engine of a worker process."""

from functools import cache

from celery import Task
from click import ClickException

from orvanta import registry
from orvanta.broker.app import App
from orvanta.broker.dispatcher import CeleryDispatcher
from orvanta.engine.worker import WorkerEngine
from orvanta.errors import ConfigurationError
from orvanta.settings import Broker, Settings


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
def dispatcher() -> CeleryDispatcher:
    return CeleryDispatcher(Settings.load(), app)


@cache
def engine() -> WorkerEngine:
    registry.import_modules(Settings.load().imports)
    return WorkerEngine(dispatcher=registry.extensions.dispatcher or dispatcher())


def engine_for(task: Task) -> WorkerEngine:
    request = task.request
    dispatcher().hostname = request.hostname or dispatcher().hostname
    return engine().in_task(request.id, request.root_id)
