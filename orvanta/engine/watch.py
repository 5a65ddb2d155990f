"""Watches running jobs from a thread: renews their leases, and stops those that must end."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from orvanta.errors import DatabaseUnavailableError
from orvanta.store import leases
from orvanta.store.database import Database

T = TypeVar("T")

TICK_SECONDS = 0.01
CHECK_SECONDS = 0.4
"""How soon a running job notices that it has been cancelled."""
IDLE_TICKS = 20

logger = logging.getLogger("orvanta")


class Watch:
    """Watches one job for the length of a `with` block."""

    __slots__ = ("_watches", "checked", "job", "on_tick", "renewed", "stop")

    def __init__(self, job: Any, watches: set["Watch"]) -> None:
        self.job, self._watches = job, watches
        self.stop = threading.Event()
        """Set once the job is cancelled, or another worker has claimed it."""
        self.on_tick: Callable[[], None] | None = None
        self.checked = self.renewed = time.monotonic()

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        self._watches.discard(self)


class Watcher:
    def __init__(self, database: Database, lease_seconds: float) -> None:
        self.database = database
        self.lease_seconds = lease_seconds
        self._watches: set[Watch] = set()
        self._guards: set[Callable[[], None]] = set()
        self._lock = threading.Lock()
        self._running_in: int | None = None
        """The process whose thread is watching; a fork does not inherit the thread."""

    def watching(self, job: Any) -> Watch:
        watch = Watch(job, self._watches)
        self._add(self._watches, watch)
        return watch

    @contextmanager
    def guarding(self, guard: Callable[[], None]) -> Iterator[None]:
        """Call `guard` every few milliseconds."""
        self._add(self._guards, guard)
        try:
            yield
        finally:
            self._guards.discard(guard)

    def _add(self, members: set[T], member: T) -> None:
        with self._lock:
            members.add(member)
            if self._running_in != os.getpid():
                self._running_in = os.getpid()
                threading.Thread(target=self._run, name="orvanta-leases", daemon=True).start()

    def _run(self) -> None:
        idle = 0
        while True:
            time.sleep(TICK_SECONDS)
            with self._lock:
                duties = list(self._guards)
                duties += [partial(self._check, watch) for watch in list(self._watches)]
                idle = 0 if duties else idle + 1
                if idle > IDLE_TICKS:
                    self._running_in = None
                    return
            for duty in duties:
                try:
                    duty()
                except DatabaseUnavailableError as error:
                    logger.warning("could not renew a lease: %s", error)
                except Exception:
                    logger.exception("could not watch a job")

    def _check(self, watch: Watch) -> None:
        if (on_tick := watch.on_tick) is not None:
            on_tick()
        now, job = time.monotonic(), watch.job
        if watch.stop.is_set() or now - watch.checked < min(CHECK_SECONDS, self.lease_seconds / 4):
            return
        watch.checked = now
        if now - watch.renewed >= self.lease_seconds / 4:
            held = self.database.single(lambda c: leases.renew(c, job, self.lease_seconds))
            watch.renewed = now
        else:
            held = self.database.glance(lambda connection: leases.is_held(connection, job))
        if not held:
            watch.stop.set()
