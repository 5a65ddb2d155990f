"""The runner of every query language: one transaction for each job, on a pooled connection."""

import contextlib
import threading
import time
from collections.abc import Mapping
from typing import Any

from orvanta_executors.contract import JobFailed, Script, ScriptError, decode_result
from orvanta_executors.deadline import Deadline
from orvanta_executors.languages import Language
from orvanta_executors.queries.connection import Connection
from orvanta_executors.resources import Resource
from orvanta_executors.wrappers.python.orvanta_wire import describe

_MAX_IDLE = 4  # for each resource
_CANCEL_SECONDS = 0.1
_COMMIT_SECONDS = 30

_Key = tuple[type[Connection], str]


def _discard(connection: Connection) -> None:
    with contextlib.suppress(Exception):
        connection.close()


class _Pool:
    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._idle: list[tuple[_Key, Connection, float]] = []  # oldest first
        self._lock = threading.Lock()
        self._closed = False

    def take(self, key: _Key) -> Connection | None:
        while True:
            with self._lock:
                entry = next((entry for entry in reversed(self._idle) if entry[0] == key), None)
                if entry is None:
                    return None
                self._idle.remove(entry)
            try:
                entry[1].ping()
            except Exception:
                _discard(entry[1])
            else:
                return entry[1]

    def give(self, key: _Key, connection: Connection) -> None:
        now, spent = time.monotonic(), []
        with self._lock:
            if self._closed or sum(entry[0] == key for entry in self._idle) >= _MAX_IDLE:
                spent.append(connection)
            else:
                self._idle.append((key, connection, now))
            while self._idle and now - self._idle[0][2] > self._idle_seconds:
                spent.append(self._idle.pop(0)[1])
        for old in spent:
            _discard(old)

    def close(self) -> None:
        with self._lock:
            idle, self._idle, self._closed = self._idle, [], True
        for _, connection, _ in idle:
            _discard(connection)


class _Job(threading.Thread):
    """Runs in a thread of its own, so that a driver that hangs cannot outlast the timeout."""

    def __init__(
        self,
        pool: _Pool,
        key: _Key,
        script: Script,
        arguments: Mapping[str, Any],
        deadline: Deadline,
    ) -> None:
        super().__init__(daemon=True, name="orvanta-query")
        self._pool, self._key, self._deadline = pool, key, deadline
        self._script, self._arguments = script, arguments
        self._connection: Connection | None = None
        self._fate = threading.Lock()  # whoever takes it decides: commit, or abandon
        self.result: Any = None
        self.error: Exception | None = None

    def run(self) -> None:
        driver, resource = self._key
        try:
            connection = self._pool.take(self._key) or driver(resource, self._deadline)
        except Exception as error:
            self.error = _failure(error, self._script, None)
            return None
        self._connection, connection.line = connection, None
        try:
            # Decoded first, so that a result that cannot be kept rolls the work back.
            result = decode_result(connection.run(self._script, self._arguments, self._deadline))
        except Exception as error:
            result, self.error = None, _failure(error, self._script, connection.line)
        if not self._fate.acquire(blocking=False):
            with contextlib.suppress(Exception):
                connection.rollback()
            return _discard(connection)
        try:
            connection.rollback() if self.error else connection.commit()
        except Exception as error:
            self.error = self.error or _failure(error, self._script, None)
            return _discard(connection)
        self.result = result
        with contextlib.suppress(Exception):
            if connection.pooled:
                connection.reset()
                return self._pool.give(self._key, connection)
        return _discard(connection)

    def abandon(self) -> bool:
        """Cancel the query, and see that it never commits. False if it is too late for that."""
        if not self._fate.acquire(blocking=False):
            return False
        threading.Thread(target=self._cancel, daemon=True, name="orvanta-cancel").start()
        self.join(_CANCEL_SECONDS)
        return True

    def _cancel(self) -> None:
        # A request to cancel is lost if it gets to the server before the query does.
        for pause in (0.1, 1, 5):
            with contextlib.suppress(Exception):
                if self._connection and self.is_alive():
                    self._connection.cancel()
            self.join(pause)


def _failure(error: Exception, script: Script, line: int | None) -> Exception:
    if isinstance(error, JobFailed | ScriptError):
        return error
    place = f"{script.name}:{line}" if line else script.name
    return JobFailed(describe(error) | {"stack": place, "code": None})


class Queries:
    def __init__(self, idle_seconds: float) -> None:
        self._pool = _Pool(idle_seconds)
        self._drivers: dict[str, type[Connection]] = {}

    def run(
        self,
        language: Language,
        script: Script,
        arguments: Mapping[str, Any],
        resource: Resource | None,
        deadline: Deadline,
    ) -> Any:
        if not (driver := self._drivers.get(language.name)):
            language.require()
            driver = self._drivers[language.name] = language.load()
        if driver.needs_resource and not resource:
            message = f"a {language.name} script needs a resource that says where to connect"
            raise JobFailed.named("ResourceError", message)
        deadline.tick()
        key = (driver, resource.value if resource else "")
        job = _Job(self._pool, key, script, arguments, deadline)
        job.start()
        try:
            while job.is_alive():
                job.join(deadline.tick())
        except BaseException as ending:
            if job.abandon() or not isinstance(ending, JobFailed):
                raise
            job.join(_COMMIT_SECONDS)  # the commit has begun, and the caller must hear how it went
            if job.is_alive():
                raise
        if job.error:
            deadline.tick()  # a driver's own time limit is this job's timeout
            raise job.error
        return job.result

    def close(self) -> None:
        self._pool.close()
