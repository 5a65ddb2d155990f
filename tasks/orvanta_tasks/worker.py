"""What a worker does besides running tasks: choose its queues, and keep a housekeeper."""

import gc
import json
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from celery import Celery, bootsteps, signals
from celery.apps.worker import Worker
from celery.utils.functional import maybe_list
from celery.utils.text import str_to_list
from celery.worker.consumer import Consumer
from celery.worker.control import Panel

from orvanta import registry
from orvanta.errors import ConfigurationError, DatabaseUnavailableError
from orvanta.outbox import ENGINE_QUEUE, HANDLER_QUEUE, language_queue
from orvanta_executors import LANGUAGES
from orvanta_tasks.runtime import StartupError, dispatcher, engine

RESTART_SECONDS = 1.0

logger = logging.getLogger("orvanta")


def choose_queues(asked: list[str]) -> list[str]:
    """By default, every queue that this machine can serve; never one that it cannot."""
    languages = {language_queue(name): language for name, language in LANGUAGES.items()}
    if not asked:
        handlers = [HANDLER_QUEUE] if registry.handlers else []
        return [
            ENGINE_QUEUE,
            *handlers,
            *(q for q, found in languages.items() if found.available()),
        ]
    if unknown := [q for q in asked if q not in (ENGINE_QUEUE, HANDLER_QUEUE, *languages)]:
        raise ConfigurationError(
            f'"{unknown[0]}" is not one of Orvanta\'s queues, and this worker would discard its '
            f"tasks. They are {ENGINE_QUEUE}, {HANDLER_QUEUE} and orvanta.<language>"
        )
    lacking = {q: languages[q] for q in asked if q in languages and not languages[q].available()}
    problems = [f"cannot serve {queue}: {found.install_hint}" for queue, found in lacking.items()]
    if len(lacking) == len(set(asked)):
        raise ConfigurationError("; ".join(problems))
    for problem in problems:
        logger.warning("this worker %s", problem)
    return [queue for queue in asked if queue not in lacking]


def _prepare_database() -> None:
    """Create the tables. A database that is still starting is waited for, as a broker is."""
    while True:
        try:
            _ = engine().database_id
        except DatabaseUnavailableError as error:
            logger.warning("%s; trying again", error)
            time.sleep(RESTART_SECONDS)
        else:
            return


class OrvantaWorker(Worker):
    def setup_defaults(self, **options: Any) -> None:
        super().setup_defaults(**options)
        self.consumer_cls = OrvantaConsumer

    def setup_queues(self, include: Any, exclude: Any = None) -> None:
        try:
            _prepare_database()
            queues = choose_queues(list(str_to_list(include) or ()))
        except ConfigurationError as error:
            raise StartupError(str(error)) from None
        # Pool processes are forked from this one, and must not inherit its connections.
        engine().disconnect()
        # A full collection of all that is imported would pause a group of jobs for 50 ms.
        gc.freeze()
        super().setup_queues(queues, exclude)


class OrvantaConsumer(Consumer):
    def on_connection_error_after_connected(self, exc: Exception) -> None:
        # If the broker goes in mid-acknowledgement, kombu trips over its own half-closed
        # channel, and the worker would exit. Housekeeping recovers what that channel held.
        with suppress(AttributeError):
            super().on_connection_error_after_connected(exc)


class Housekeeping(bootsteps.StartStopStep):
    """Supervises the housekeeper, whose own process outlasts full slots and a lost broker."""

    requires = ("celery.worker.components:Pool",)

    def __init__(self, worker: Worker, **options: Any) -> None:
        super().__init__(worker, **options)
        self._stopping = threading.Event()
        self._process: subprocess.Popen[bytes] | None = None

    def include_if(self, worker: Worker) -> bool:
        return ENGINE_QUEUE in worker.app.amqp.queues.consume_from

    def start(self, worker: Worker) -> None:
        command = [sys.executable, "-P", "-m", "orvanta_tasks.housekeeper", worker.hostname]
        command += [str(worker.loglevel), worker.logfile or ""]
        _watch_revocations(self._tell)
        threading.Thread(target=self._supervise, args=(command,), daemon=True).start()

    def _supervise(self, command: list[str]) -> None:
        # The housekeeper runs no job, so it must keep none.
        environment, mode = os.environ | {"ORVANTA_SHORTCUTS": "false"}, "first"
        while not self._stopping.is_set():
            self._process = subprocess.Popen(
                [*command, mode], stdin=subprocess.PIPE, bufsize=0, env=environment
            )
            mode = "again"
            status = self._process.wait()
            if not self._stopping.wait(RESTART_SECONDS):
                logger.error("the housekeeper exited with status %s; starting another", status)

    def _tell(self, task_ids: list[str], terminated: bool) -> None:
        """Not by a task, since the revoked job may hold the only slot."""
        if self._process is not None and self._process.stdin is not None:
            with suppress(BrokenPipeError):
                self._process.stdin.write(json.dumps([task_ids, terminated]).encode() + b"\n")

    def stop(self, worker: Worker) -> None:
        self._stopping.set()
        if self._process is not None:
            self._process.terminate()

    terminate = stop


def _watch_revocations(tell: Callable[[list[str], bool], None]) -> None:
    """Celery fires no signal for a task that is not running here, such as a deferred one."""

    def watched(name: str) -> None:
        original = Panel.data[name]

        def control(state: Any, *args: Any, **kwargs: Any) -> Any:
            reply = original(state, *args, **kwargs)
            if task_ids := maybe_list(kwargs.get("task_id")):
                tell(task_ids, name == "terminate" or bool(kwargs.get("terminate")))
            return reply

        Panel.data[name] = control

    watched("revoke")
    watched("terminate")


def _flush_events(**_: Any) -> None:
    if dispatcher.cache_info().currsize:
        dispatcher().events.flush()


def register(app: Celery) -> None:
    app.Worker = app.subclass_with_self(OrvantaWorker)
    app.steps["worker"].add(Housekeeping)
    signals.worker_process_shutdown.connect(_flush_events)
