"""The stack's workers: those of `celery -A orvanta worker`, forked to share one import."""

import logging
import mmap
import os
import threading
import time
import warnings
from contextlib import suppress
from importlib import import_module

from billiard.util import get_pdeathsig
from celery import signals
from celery.exceptions import SecurityWarning
from celery.utils.nodenames import host_format
from celery.worker import state

from orvanta import registry
from orvanta.celery import app
from orvanta.outbox import ENGINE_QUEUE
from orvanta.settings import Settings
from orvanta.stack.group import POLL_SECONDS, Group
from orvanta_tasks.worker import choose_queues

# Scripts often wait on something else, so parallel branches need slots even on a small machine.
ROLES = {"engine": 2, "executor": min(max(os.cpu_count() or 1, 4), 8)}
"""The number of pool processes of each worker."""


def preload(settings: Settings) -> None:
    """Load once what each worker, and each of its pool processes, would load for itself."""
    modules = ["celery.concurrency.prefork", "celery.worker.consumer", "sqlalchemy.dialects.sqlite"]
    if settings.broker().is_redis:
        modules += ["kombu.transport.redis", "celery.backends.redis"]
    for module in modules:
        import_module(module)
    with suppress(OSError):  # only Linux has this call, for which billiard may load a C parser
        get_pdeathsig()


class Worker:
    def __init__(self, role: str, settings: Settings) -> None:
        self.role, self._settings = role, settings
        self._ready = mmap.mmap(-1, 1)  # shared with the fork

    def launch(self, group: Group) -> None:
        group.fork(self._main)

    def is_ready(self) -> bool:
        return bool(self._ready[0])

    def _main(self) -> None:
        registry.import_modules(self._settings.imports)
        queues = [q for q in choose_queues([]) if (q == ENGINE_QUEUE) == (self.role == "engine")]
        signals.worker_ready.connect(lambda **_: self._ready.write_byte(1), weak=False)
        if self._settings.is_embedded:
            name = self.role
            signals.worker_shutting_down.connect(_hurry)
        else:
            name = f"{self.role}-{os.getpid()}"  # the broker may have other workers
        warnings.simplefilter("ignore", SecurityWarning)  # about root; the user has no flag to add
        app.Worker(
            hostname=host_format(f"{name}@%h"),
            queues=queues,
            concurrency=ROLES[self.role],
            pool_cls="prefork",
            loglevel=logging.WARNING,
            quiet=True,
            without_mingle=True,
            without_gossip=True,
        ).start()


def _hurry(**_: object) -> None:
    """Celery spends seconds on leaving a broker politely, but this one is about to stop too."""

    def exit_when_idle() -> None:
        while state.reserved_requests:
            time.sleep(POLL_SECONDS)
        os._exit(0)

    threading.Thread(target=exit_when_idle, daemon=True).start()
