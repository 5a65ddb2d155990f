"""The shortcuts: a worker slot keeps the jobs that its passes create, and commits them in groups.

A kept job is a leased row like any other, so a crash loses nothing. And an instance's next job
exists only once the last one's outcome is committed.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from typing import Protocol

from orvanta.engine.core import Caller
from orvanta.engine.held import Ending, Held
from orvanta.engine.instance import LiveInstance
from orvanta.engine.jobs import Jobs
from orvanta.engine.paces import SHORT_SECONDS, Paces
from orvanta.model.definition import Work
from orvanta.outbox import ENGINE_QUEUE

SHIFT_SECONDS = 0.25
"""After this, further jobs go to the back of their queue, so that no instance starves others."""
COMMIT_SECONDS = 0.025
HOLD_SECONDS = 0.04
"""How long a slow job may hold back the rest of its group."""
GROUP_SECONDS = 0.05
MAX_GROUP = 256
FULL = 1.0


class Slot(Protocol):
    """The Celery task that a shift runs in."""

    @property
    def worker(self) -> str: ...

    @property
    def queues(self) -> Collection[str]: ...

    def run(self, job: Held, perform: Callable[[], Ending | None]) -> Ending | None:
        """Call `perform`, and show the job as the Celery task that it would have been."""

    def on_delay(self) -> None:
        """A slow job is keeping the slot's own task from returning. Called again and again."""


class Shift:
    def __init__(
        self, jobs: Jobs, paces: Paces, caller: Caller, slot: Slot, *, is_bold: bool
    ) -> None:
        """A bold shift also keeps a lone job that has never run here, and so may be long."""
        self.caller = caller.keeping(self)
        self.worker = slot.worker
        self._jobs, self._paces, self._slot, self._is_bold = jobs, paces, slot, is_bold
        self._waiting: deque[Held] = deque()
        self._finished: list[tuple[Held, Ending]] = []
        self._known: dict[str, LiveInstance] = {}
        self._committed_at = time.monotonic()
        self._ends_at = self._committed_at + SHIFT_SECONDS
        self._lock = threading.RLock()
        """Held except while a job runs, which is when the watcher's thread may step in."""

    def keeps(self, queue: str, work: Work, load: float) -> float | None:
        if queue == ENGINE_QUEUE or queue not in self._slot.queues:
            return None
        if time.monotonic() > self._ends_at:
            return None
        seconds = self._paces.seconds(work)
        if seconds is None:
            return FULL if self._is_bold and not load and not self._waiting else None
        share = max(seconds / GROUP_SECONDS, FULL / MAX_GROUP)
        fits = load + share + len(self._waiting) / MAX_GROUP <= FULL
        return share if seconds < SHORT_SECONDS and fits else None

    def take(self, kept: Iterable[Held], instances: Iterable[LiveInstance]) -> None:
        self._waiting += kept
        for instance in instances:
            self._known[instance.id] = instance

    def end_soon(self) -> None:
        """Keep no further job."""
        self._ends_at = 0.0

    def work(self) -> None:
        if not self._waiting:
            return
        self._committed_at = time.monotonic()
        with self._jobs.watcher.guarding(self._guard), self._lock:
            try:
                while self._waiting:
                    self._run(self._waiting.popleft())
                    is_due = time.monotonic() - self._committed_at > COMMIT_SECONDS
                    if is_due or not self._waiting:
                        self._commit(self.caller)
            finally:
                self._let_go()

    def _run(self, job: Held) -> None:
        row, jobs = job.row, self._jobs
        instance = self._known.get(row.instance_id)
        if instance is not None and row.token not in instance.state.tokens:
            return  # a sibling's outcome has cancelled it

        def perform() -> Ending | None:
            began = time.monotonic()
            ending = jobs.perform(self.caller, job, watch)
            if job.work is not None:
                self._paces.note(row.process, row.element_id, job.work, time.monotonic() - began)
            return ending

        self._lock.release()
        try:
            with jobs.watcher.watching(row) as watch:
                ending = self._slot.run(job, perform)
        finally:
            self._lock.acquire()
        if ending is not None:
            self._finished.append((job, ending))

    def _commit(self, caller: Caller) -> None:
        finished, self._finished = self._finished, []
        if finished:
            # Where a lease may have lapsed, only the locked way can fence the outcome out.
            safe_from = time.monotonic() - self._jobs.core.lease_seconds / 2
            doubtful = {job.row.instance_id for job, _ in finished if job.claimed_at < safe_from}
            known = {
                key: instance
                for job, _ in finished
                if (instance := self._known.pop(key := job.row.instance_id, None))
                and key not in doubtful
            }
            ended = [(job.row, ending) for job, ending in finished]
            if rest := self._jobs.record_unlocked(caller, ended, known):
                self._jobs.record(caller, rest)
        self._committed_at = time.monotonic()

    def _guard(self) -> None:
        """Runs in the watcher's thread."""
        if time.monotonic() - self._committed_at > HOLD_SECONDS and self._lock.acquire(False):
            try:
                self._let_go()
                self._slot.on_delay()
            finally:
                self._lock.release()

    def _let_go(self) -> None:
        """Commit what has finished, and leave all the rest to the broker."""
        plain = self.caller.keeping(None)
        unstarted, self._waiting = [job.row for job in self._waiting], deque()
        if unstarted:
            self._jobs.release(plain, unstarted)
        if self._finished:
            self._commit(plain)
