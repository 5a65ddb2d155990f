"""Child processes that cannot outlive their parent."""

import os
import signal
import socket
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any

LOOPBACK = "127.0.0.1"
POLL_SECONDS = 0.02

# The guard's input ends when its parent does, even by SIGKILL, which no Python clean-up survives.
_GUARD = "trap '' HUP INT TERM; read -r _; kill -KILL 0"


def free_port(preferred: int = 0) -> int:
    """The preferred port if it is free, and otherwise any."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, preferred))
        except OSError:
            probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


class Group:
    """One process and its descendants, in a process group that a guard leads.

    The guard keeps the files of `holding` open, and so their locks, until the group is dead.
    """

    def __init__(self, holding: Sequence[int] = ()) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD], stdin=subprocess.PIPE, process_group=0, pass_fds=holding
        )
        self._poll: Callable[[], object] = lambda: None
        self._pid: int | None = None

    def spawn(self, command: Sequence[str], **options: Any) -> None:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, process_group=self._guard.pid, **options
        )
        self._pid, self._poll = process.pid, process.poll

    def fork(self, main: Callable[[], object]) -> None:
        """Run `main` in a copy of this process, which saves importing everything again."""
        if pid := os.fork():
            self._pid, self._poll = pid, lambda: os.waitpid(pid, os.WNOHANG)[0] or None
            return
        try:
            os.setpgid(0, self._guard.pid)
            os.closerange(3, 1024)  # the guards' pipes and the locks are the parent's alone
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            main()
        except Exception:
            traceback.print_exc()
        finally:
            sys.stderr.flush()
            os._exit(0)

    def is_alive(self) -> bool:
        if self._pid is not None and self._poll() is not None:
            self._pid = None
        return self._pid is not None

    def ask_to_stop(self) -> None:
        if self.is_alive() and self._pid is not None:
            os.kill(self._pid, signal.SIGTERM)

    def close(self, grace: float = 0) -> None:
        """Give the process this long to end, then kill all that is left of the group."""
        deadline = time.monotonic() + grace
        while self.is_alive() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS / 4)
        if self.is_alive() and self._pid is not None:
            os.kill(self._pid, signal.SIGKILL)
        if self._guard.returncode is None:
            self._guard.communicate()
        while self.is_alive():
            time.sleep(POLL_SECONDS / 4)
