"""A guarded child process, with a channel for requests and replies and a captured log."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path

from orvanta_executors.contract import MAX_LOG_BYTES, MAX_RESULT_BYTES, result_too_large
from orvanta_executors.deadline import Deadline

WRAPPERS = Path(__file__).parent / "wrappers"
_GUARD = WRAPPERS / "python" / "guard.py"
_CHUNK = 65536

_live: "weakref.WeakSet[Process]" = weakref.WeakSet()
_descriptors = threading.RLock()  # held while pipes open or close, so that no fork misses one


def _after_fork() -> None:
    # A child that kept a lifeline open would keep its parent's scripts alive.
    global _descriptors
    _descriptors = threading.RLock()
    for process in list(_live):
        process._close_pipes()


os.register_at_fork(
    before=lambda: _descriptors.acquire(),
    after_in_parent=lambda: _descriptors.release(),
    after_in_child=_after_fork,
)


class Process:
    """A command that dies with all its descendants on `kill`, and with this process."""

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        cwd: Path,
        env: Mapping[str, str],
        scratch: Path | None = None,
    ) -> None:
        """`scratch` is a folder to remove when the command ends, even if the worker is gone."""
        self._open = False
        self._received = bytearray()
        self._log = bytearray()
        with _descriptors:
            lifeline, self._lifeline = os.pipe()
            requests, self._requests = os.pipe()
            self._replies, replies = os.pipe()
            self._output, output = os.pipe()
            self._open = True
            _live.add(self)
            guard = [sys.executable, "-I", "-S", str(_GUARD), str(requests), str(replies)]
            try:
                self._guard = subprocess.Popen(
                    [*guard, scratch or "", *command],
                    stdin=lifeline,
                    stdout=output,
                    stderr=output,
                    pass_fds=(requests, replies),
                    cwd=cwd,
                    env=env,
                    start_new_session=True,
                )
            except BaseException:
                self._close_pipes()
                raise
            finally:
                for fd in (lifeline, requests, replies, output):
                    os.close(fd)
        self._poll = select.poll()
        for fd in (self._replies, self._output):
            self._poll.register(fd, select.POLLIN)
        for fd in (self._requests, self._output):
            os.set_blocking(fd, False)

    def exchange(self, request: bytes, deadline: Deadline) -> bytearray | None:
        """Send a request, which may be empty, and give the next line, or None at the end."""
        received = self._received
        unsent = self._send(memoryview(request)) if request else None
        if unsent:
            self._poll.register(self._requests, select.POLLOUT)
        end = received.find(b"\n")
        while end < 0:
            events = self._poll.poll(deadline.tick() * 1000)
            if not events and self._guard.poll() is not None and not self._poll.poll(0):
                return None
            for fd, _ in events:
                if fd == self._replies:
                    if not (chunk := os.read(fd, _CHUNK)):
                        return None
                    received += chunk
                    end = received.find(b"\n", len(received) - len(chunk))
                    if len(received) > MAX_RESULT_BYTES + _CHUNK:
                        raise result_too_large()
                elif fd == self._output:
                    self._read_output()
                elif unsent and not (unsent := self._send(unsent)):
                    self._poll.unregister(fd)
        line = received[:end]
        del received[: end + 1]
        return line

    def _send(self, data: memoryview) -> memoryview:
        try:
            return data[os.write(self._requests, data) :]
        except BlockingIOError:
            return data
        except BrokenPipeError:
            return data[:0]

    def _read_output(self) -> None:
        try:
            self._log += os.read(self._output, _CHUNK)
        except BlockingIOError:
            return
        # More is kept than is shown, so that secrets are redacted before the text is cut.
        del self._log[MAX_LOG_BYTES:-MAX_LOG_BYTES]

    def peek_log(self) -> str:
        if self._open:
            self._read_output()
        return self._log.decode(errors="replace")

    def take_log(self) -> str:
        text = self.peek_log()
        self._log.clear()
        return text

    def is_quiet(self) -> bool:
        """Whether it is alive, and has written nothing since it was last read."""
        return self._open and not self._received and not self._poll.poll(0)

    def interrupt(self) -> None:
        """Have the guard kill everything, without waiting. Any thread may call this."""
        with _descriptors, contextlib.suppress(BrokenPipeError):
            if self._open:
                os.write(self._lifeline, b"x")

    def kill(self) -> int:
        """End the command, wait until nothing of it is left, and give its exit status."""
        if self._open:
            self.interrupt()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._guard.wait(5)
            if self._guard.returncode is None or self._guard.returncode < 0:
                with contextlib.suppress(OSError):  # the guard itself was stopped or killed
                    os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.wait()
            self._read_output()
            self._close_pipes()
        status = self._guard.returncode or 0
        return status if status >= 0 else 128 - status

    def _close_pipes(self) -> None:
        with _descriptors:
            if self._open:
                self._open = False
                for fd in (self._lifeline, self._requests, self._replies, self._output):
                    os.close(fd)

    def __del__(self) -> None:
        if self._open and not sys.is_finalizing():
            self.kill()
