"""Calls a Python handler in the worker's own process, within a time limit."""

import asyncio
import ctypes
import inspect
import os
import re
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, get_args

from orvanta.context import Context
from orvanta.engine.watch import Watch
from orvanta_executors import Failure, Outcome, Parameter, Signature

STUCK_SECONDS = 2.0
"""How long an interrupted handler has to unwind before its job is failed without it."""


class _Interrupted(BaseException):
    """Not an `Exception`, so that a handler's own `except Exception` cannot swallow it."""


@dataclass(frozen=True, slots=True)
class Calling:
    signature: Signature
    context_names: tuple[str, ...]
    positional: tuple[inspect.Parameter, ...]


def _is_context(annotation: object) -> bool:
    if isinstance(annotation, str):
        return re.fullmatch(r"(orvanta\.)?Context( \| None)?", annotation) is not None
    return annotation is Context or Context in get_args(annotation)


@lru_cache(maxsize=1024)
def calling(function: Callable[..., Any]) -> Calling:
    every = inspect.signature(function).parameters.values()
    named = [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    data = [Parameter(p.name, p.default is p.empty) for p in named if not _is_context(p.annotation)]
    return Calling(
        Signature(tuple(data), takes_rest=any(p.kind is p.VAR_KEYWORD for p in every)),
        tuple(p.name for p in named if _is_context(p.annotation)),
        tuple(p for p in named if p.kind is p.POSITIONAL_ONLY),
    )


@cache
def _event_loop(pid: int) -> asyncio.AbstractEventLoop:
    """One loop a process, so that handlers can share clients that are tied to a loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="orvanta-handlers", daemon=True).start()
    return loop


def _await(awaitable: Awaitable[Any]) -> Any:
    async def finish() -> Any:
        try:
            return await awaitable
        except SystemExit as error:  # it would stop the shared loop
            raise RuntimeError(f"the handler exited with {error.code!r}") from error

    future = asyncio.run_coroutine_threadsafe(finish(), _event_loop(os.getpid()))
    try:
        return future.result()
    finally:
        future.cancel()


class _Interrupter:
    """Raises `_Interrupted` in the thread that made it, but only while `armed`."""

    on_main_thread: "_Interrupter | None" = None

    def __init__(self) -> None:
        self.thread = threading.current_thread()
        self.armed = self.fired = False
        self.lock = threading.Lock()
        if self.thread is threading.main_thread():
            # A signal also ends a sleep or a blocking read. This one is ignored by default.
            _Interrupter.on_main_thread = self
            signal.signal(signal.SIGURG, _on_signal)

    def fire(self) -> None:
        with self.lock:
            if not self.armed or self.fired or self.thread.ident is None:
                return
            self.fired = True
            if self.thread is threading.main_thread():
                signal.pthread_kill(self.thread.ident, signal.SIGURG)
            else:
                target = ctypes.c_ulong(self.thread.ident), ctypes.py_object(_Interrupted)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(*target)

    def disarm(self) -> None:
        with self.lock:
            self.armed = False


def _on_signal(*_: object) -> None:
    interrupter = _Interrupter.on_main_thread
    if interrupter is not None and interrupter.armed and interrupter.fired:
        raise _Interrupted


def call(
    function: Callable[..., Any],
    arguments: Mapping[str, Any],
    timeout: float,
    watch: Watch,
    give_up: Callable[[Outcome], object],
) -> Outcome:
    """`give_up` is told of the timeout if the handler is stuck where no interrupt reaches."""
    keywords = dict(arguments)
    positional = [keywords.pop(p.name, p.default) for p in calling(function).positional]
    message = f"the handler was stopped after {timeout:g} s"
    interrupter, deadline = _Interrupter(), time.monotonic() + timeout

    def timed_out() -> Outcome:
        return Outcome(failure=Failure("TimeoutError", message), timed_out=True)

    def on_tick() -> None:
        overrun = time.monotonic() - deadline
        if overrun > 0 or watch.stop.is_set():
            interrupter.fire()
        if overrun > STUCK_SECONDS and not watch.stop.is_set():
            watch.stop.set()
            give_up(timed_out())

    try:
        try:
            watch.on_tick, interrupter.armed = on_tick, True
            result = function(*positional, **keywords)
            return Outcome(_await(result) if inspect.isawaitable(result) else result)
        finally:
            watch.on_tick = None
            interrupter.disarm()
    except _Interrupted:
        return timed_out()
    except SystemExit as error:
        if isinstance(error.code, int) and error.code < 0:
            raise  # Celery ends a pool process this way; the lease hands the job on
        return Outcome(failure=Failure.from_exception(error))
    except (Exception, asyncio.CancelledError) as error:
        return Outcome(failure=Failure.from_exception(error))
