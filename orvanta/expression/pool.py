"""Starts, shares and stops the helper processes that evaluate expressions."""

import atexit
import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import quickjs

from orvanta.expression.contract import Dialect, ExpressionError

Request = tuple[str, Dialect, bool, bool, bytes]
"""An expression's source, dialect and inertness; whether it is a condition; a JSON object of
its variables."""

_MAX_HELPERS = 8
# Run by path and without `site`, a helper imports nothing but QuickJS and starts quickly.
_BOOT = """
import runpy, sys
sys.path.append(sys.argv.pop())
runpy.run_path(sys.argv.pop(), run_name="__main__")
"""
_NEEDED_BY_PYTHON = ("PYTHONHOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")

# Held across a fork, so that no child inherits a socket that it does not know to close.
_starting = threading.RLock()
_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()


class _Helper:
    """One helper process and the socket to it."""

    def __init__(self, seconds: float, megabytes: int) -> None:
        arguments = [os.getpid(), seconds, megabytes, Path(__file__).with_name("helper.py")]
        arguments.append(Path(quickjs.__file__).parent.parent)
        environment = {name: os.environ[name] for name in _NEEDED_BY_PYTHON if name in os.environ}
        self.socket, theirs = socket.socketpair()
        with theirs:
            theirs.setblocking(True)
            self.process = subprocess.Popen(
                [sys.executable, "-S", "-P", "-c", _BOOT, *map(str, arguments)],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                cwd="/",
                # Every worker must read a date alike.
                env={**environment, "TZ": "UTC"},
                # Ctrl-C is for the parent, which may still have a pass to finish.
                start_new_session=True,
            )
        # The helper keeps the time limit. This only catches one that has stopped running.
        self.socket.settimeout(60 + 30 * seconds)

    def ask(self, request: Request) -> bytes:
        self.socket.sendall(marshal.dumps(request))
        chunks = []
        while chunk := self.socket.recv(65536):
            chunks.append(chunk)
            if chunk.endswith(b"\n"):
                return b"".join(chunks)
        raise ConnectionResetError

    def stop(self) -> int:
        self.process.kill()
        self.socket.close()
        return self.process.wait()

    def disown(self) -> None:
        """Leave the helper to the process that this one was forked from."""
        self.socket.close()
        self.process.returncode = 0


class Pool:
    """Helpers with the same limits: one for each thread that is evaluating, up to a bound."""

    def __init__(self, seconds: float, megabytes: int) -> None:
        self._seconds = seconds
        self._megabytes = megabytes
        self._helpers: set[_Helper] = set()
        self._idle: list[_Helper] = []
        self._slots = threading.Semaphore(_MAX_HELPERS)
        with _starting:
            _pools.add(self)

    def ask(self, request: Request) -> bytes:
        """Return a helper's reply: a line of JSON, or of "!" and a message."""
        with self._slots:
            try:
                helper = self._idle.pop()
            except IndexError:
                helper = self._start()
            reply = self._exchange(helper, request)
            if isinstance(reply, int):
                # It may have been killed while idle, and evaluating again has no side effect.
                reply = self._exchange(self._start(), request)
            if isinstance(reply, int):
                raise ExpressionError(f"the evaluator died with exit status {reply}")
            return reply

    def close(self) -> None:
        """Stop the idle helpers. The pool starts others if it is used again."""
        while True:
            try:
                helper = self._idle.pop()
            except IndexError:
                return
            self._stop(helper)

    def forget(self) -> None:
        """Start afresh in a forked child."""
        for helper in self._helpers:
            helper.disown()
        self._helpers, self._idle = set(), []
        self._slots = threading.Semaphore(_MAX_HELPERS)

    def _exchange(self, helper: _Helper, request: Request) -> bytes | int:
        """Return the reply, or the exit status of a helper that died."""
        try:
            reply = helper.ask(request)
        except TimeoutError:
            self._stop(helper)
            raise ExpressionError("the evaluator stopped answering") from None
        except OSError:
            status = self._stop(helper)
            if status == -signal.SIGPROF:
                raise ExpressionError(
                    f"the time limit of {self._seconds:g} s was exceeded"
                ) from None
            return status
        except BaseException:
            # Its reply is still to come, and must not answer the next request.
            self._stop(helper)
            raise
        self._idle.append(helper)
        return reply

    def _start(self) -> _Helper:
        with _starting:
            try:
                helper = _Helper(self._seconds, self._megabytes)
            except OSError as error:
                raise ExpressionError(f"the evaluator could not be started: {error}") from error
            self._helpers.add(helper)
        return helper

    def _stop(self, helper: _Helper) -> int:
        status = helper.stop()
        self._helpers.discard(helper)
        return status


def _after_fork_in_child() -> None:
    global _starting
    _starting = threading.RLock()
    for pool in _pools:
        pool.forget()


@atexit.register
def _close_all() -> None:
    for pool in list(_pools):
        pool.close()


os.register_at_fork(
    before=lambda: _starting.acquire(),
    after_in_parent=lambda: _starting.release(),
    after_in_child=_after_fork_in_child,
)
