"""The way in: run any script, on a warm runner where there is one."""

import os
import re
import threading
import time
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from orvanta_executors.contract import (
    MAX_LOG_BYTES,
    Failure,
    JobFailed,
    Outcome,
    Script,
    ScriptError,
    Signature,
    storable,
)
from orvanta_executors.deadline import Deadline
from orvanta_executors.languages import Language, find_language
from orvanta_executors.programs import Runner
from orvanta_executors.resources import Resource, Resources
from orvanta_executors.workshop import default_cache

if TYPE_CHECKING:
    from orvanta_executors.queries.runner import Queries

_MAX_SIGNATURES = 1024
_Key = tuple[str, str, str, Resource | None]


def _key(script: Script, resource: Resource | None) -> _Key:
    """One text is one script, whichever tasks hold it. A file's extension may pick a dialect."""
    return script.language, script.source, script.name.partition(".")[2], resource


@cache
def _language(name: str) -> Language:
    if language := find_language(name):
        return language
    raise ScriptError(f'"{name}" is not a script language')


@lru_cache(_MAX_SIGNATURES)
def read_signature(script: Script) -> Signature | None:
    """Read a script's parameters without its runtime, and without running any of it.

    Gives None if only the language's reflection can tell. Raises `ScriptError` for a script that
    certainly cannot run.
    """
    try:
        signature: Signature | None = _language(script.language).load().read_signature(script)
    except RecursionError:
        raise ScriptError("the script is nested too deeply") from None
    return signature


class Runners:
    """A bounded cache of warm runners and pooled connections.

    Threads may share it. After a fork, the child starts with an empty cache of its own.
    """

    def __init__(
        self,
        *,
        resources: Mapping[str, str] | None = None,
        cache_dir: Path | None = None,
        max_warm: int = 64,
        idle_seconds: float = 600,
    ) -> None:
        """`resources=None` reads them from the environment."""
        self._resources = Resources(resources)
        self._cache_dir = (cache_dir or default_cache()).resolve()
        # A runner holds four descriptors, and macOS allows 256 by default. Half stay free.
        descriptors = os.sysconf("SC_OPEN_MAX")
        self._max_warm = min(max_warm, descriptors // 8) if descriptors > 0 else max_warm
        self._idle_seconds = idle_seconds
        self._reflected: dict[Script, Signature] = {}
        self._inherited: list[object] = []
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[_Key, list[Runner]] = {}
        self._idle_since: dict[Runner, float] = {}  # oldest first
        self._busy: set[Runner] = set()
        self._queries: Queries | None = None
        self._pid = os.getpid()

    def _notice_fork(self) -> None:
        if self._pid != os.getpid():
            # Collecting the parent's connections could close them on the server.
            self._inherited.append(self._queries)
            self._reset()

    def signature(
        self,
        script: Script,
        *,
        resource: str | None = None,
        timeout: float = 120,
        stop: threading.Event | None = None,
    ) -> Signature:
        """The script's parameters, if need be by building it and loading it into a runner.

        Pass the job's `resource`, and that runner is the one that then runs the job.
        """
        if known := read_signature(script) or self._reflected.get(script):
            return known
        self._notice_fork()
        runner = found = None
        try:
            found = self._resources.get(resource) if resource else None
            (language := _language(script.language)).require()
            runner = self._new_runner(script, found, language)
            runner.start(self._cache_dir, timeout, stop)
        except Exception as error:
            failed = _as_failed(error)
            failure = _failure(failed, _cleaner(script, runner, found))
            line = failed.fields.get("line") or _line_in(script, failure)
            raise ScriptError(f"{failure.name}: {failure.message}", line) from None
        finally:
            if runner:
                self._release(runner)
        with self._lock:
            if len(self._reflected) >= _MAX_SIGNATURES:
                del self._reflected[next(iter(self._reflected))]
            self._reflected[script] = runner.signature
        return runner.signature

    def run(
        self,
        script: Script,
        arguments: Mapping[str, Any],
        *,
        timeout: float,
        resource: str | None = None,
        stop: threading.Event | None = None,
    ) -> Outcome:
        """Run one job. Whatever goes wrong with it is in the outcome, and is not raised."""
        self._notice_fork()
        runner = found = result = failed = None
        try:
            try:
                language = _language(script.language)
                found = self._resources.get(resource) if resource else None
                if language.is_query:
                    deadline = Deadline(timeout, stop, "the query")
                    result = self._query_runner().run(language, script, arguments, found, deadline)
                elif runner := self._warm_runner(script, found):
                    result = runner.run(arguments, Deadline(timeout, stop, "the script"))
                else:
                    language.require()
                    runner = self._new_runner(script, found, language)
                    result = runner.run(arguments, runner.start(self._cache_dir, timeout, stop))
            except Exception as error:
                failed = _as_failed(error)
            if runner and not runner.reusable:
                runner.close()  # first, so that the log holds its last words
            log = runner.take_log() if runner else ""
        finally:
            if runner:
                self._release(runner)
        if failed is None and not log:
            return Outcome(result)
        clean = _cleaner(script, runner, found)
        log = storable(clean(log), MAX_LOG_BYTES)
        if failed is None:
            return Outcome(result, log=log)
        return Outcome(failure=_failure(failed, clean), log=log, timed_out=failed.timed_out)

    def _query_runner(self) -> "Queries":
        from orvanta_executors.queries.runner import Queries

        with self._lock:
            self._queries = self._queries or Queries(self._idle_seconds)
            return self._queries

    def _new_runner(self, script: Script, resource: Resource | None, language: Language) -> Runner:
        runner = Runner(script, resource, language.load())
        with self._lock:
            self._busy.add(runner)
        return runner

    def _warm_runner(self, script: Script, resource: Resource | None) -> Runner | None:
        while True:
            with self._lock:
                if not (waiting := self._idle.get(_key(script, resource))):
                    return None
                self._busy.add(runner := self._take(waiting[-1]))
            if runner.is_ready():
                return runner
            runner.reusable = False
            self._release(runner)

    def _take(self, runner: Runner) -> Runner:
        key = _key(runner.script, runner.resource)
        del self._idle_since[runner]
        (waiting := self._idle[key]).remove(runner)
        if not waiting:
            del self._idle[key]
        return runner

    def _release(self, runner: Runner) -> None:
        now, spent = time.monotonic(), []
        with self._lock:
            if runner.reusable and runner in self._busy:
                self._idle.setdefault(_key(runner.script, runner.resource), []).append(runner)
                self._idle_since[runner] = now
            else:
                spent.append(runner)
            self._busy.discard(runner)
            while self._idle_since:
                oldest, since = next(iter(self._idle_since.items()))
                if len(self._idle_since) <= self._max_warm and now - since < self._idle_seconds:
                    break
                spent.append(self._take(oldest))
        for old in spent:
            old.close()

    def close(self) -> None:
        """End every runner and connection. Scripts that are still running fail."""
        self._notice_fork()
        with self._lock:
            idle = [self._take(runner) for runner in list(self._idle_since)]
            busy, self._busy = self._busy, set()
            queries, self._queries = self._queries, None
        for runner in (*idle, *busy):
            runner.interrupt()
        for runner in idle:
            runner.close()
        if queries:
            queries.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _as_failed(error: Exception) -> JobFailed:
    if isinstance(error, JobFailed):
        return error
    if isinstance(error, ScriptError):
        return JobFailed({"name": "ScriptError", "message": str(error), "line": error.line})
    if isinstance(error, OSError | ValueError):  # a full disk, say, or a garbled reply
        return JobFailed.named("RunnerError", f"{type(error).__name__}: {error}")
    raise error


def _cleaner(
    script: Script, runner: Runner | None, resource: Resource | None
) -> Callable[[str], str]:
    def clean(text: str) -> str:
        text = runner.rename(text, script.name) if runner else text
        return resource.redact(text) if resource else text

    return clean


def _failure(failed: JobFailed, clean: Callable[[str], str]) -> Failure:
    fields = failed.fields
    name, code = str(fields.get("name") or "Error"), fields.get("code")
    return Failure(
        name=name,
        message=clean(str(fields.get("message") or "")),
        stack=clean(str(fields.get("stack") or "")),
        code=None if code is None else str(code),
        classes=tuple(map(str, fields.get("classes") or [name])),
    )


def _line_in(script: Script, failure: Failure) -> int | None:
    """The first line of the script that a compiler's message points at."""
    place = re.escape(script.name) + r'(?::|\(|", line |: line |: )(\d+)'
    match = re.search(place, f"{failure.message}\n{failure.stack}")
    return int(match[1]) if match else None
