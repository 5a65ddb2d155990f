"""A command's hold on the stack."""

import fcntl
import shutil
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Self

from orvanta.errors import ConfigurationError
from orvanta.settings import Settings
from orvanta.stack.broker import find_server
from orvanta.stack.folder import READY, Folder, try_lock
from orvanta.stack.group import POLL_SECONDS

MAX_LOG_BYTES = 2**22


class Member:
    """The stack runs while any member is inside its `with`. Entering does not wait for it.

    With configured URLs there is nothing to share, so the stack is this member's own workers.
    """

    def __init__(self, settings: Settings) -> None:
        self._is_shared = settings.is_embedded
        self.folder = Folder(
            settings.stack_home if self._is_shared else Path(tempfile.mkdtemp(prefix="orvanta-"))
        )
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._was_ready = False

    def __enter__(self) -> Self:
        self.folder.create()
        self._membership = self.folder.members.open()
        fcntl.flock(self._membership, fcntl.LOCK_SH)
        log = self.folder.log
        if log.exists() and log.stat().st_size > MAX_LOG_BYTES and not self.folder.is_owned():
            log.replace(log.with_suffix(".old.log"))
        log.touch()
        self._log = log.open(errors="replace")
        self._log.seek(0, 2)
        self.is_ready()
        return self

    def is_ready(self) -> bool:
        """Whether the workers are. If nobody owns the stack, or does any more, this starts it."""
        if self._supervisor is not None and self._supervisor.poll() is not None:
            self._supervisor = None
            if not self._was_ready:
                raise ConfigurationError(f"the stack did not start:\n{self.news()}".strip())
        with self.folder.owner.open("a+") as lock:
            if not try_lock(lock, fcntl.LOCK_EX):
                lock.seek(0)
                self._was_ready = lock.read() == READY
                return self._was_ready
            lock.truncate(0)
            self._was_ready = False
            command = [sys.executable, "-P", "-u", "-m", "orvanta.stack.supervisor"]
            with self.folder.log.open("a") as log:
                self._supervisor = subprocess.Popen(
                    [*command, self.folder.path, str(lock.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,  # the terminal's Ctrl-C is for this member alone
                )
        return False

    def wait(self) -> None:
        """Return once the workers are ready, having loaded meanwhile what talks to them."""
        import_module("orvanta.broker.dispatcher")
        if find_server():
            import_module("kombu.transport.redis")
        while not self.is_ready():
            time.sleep(POLL_SECONDS / 2)

    def news(self) -> str:
        """What the broker and the workers have logged since the last call."""
        return self._log.read()

    def __exit__(self, *_: object) -> None:
        """The last member to leave waits until every process has ended."""
        self._membership.close()
        self._log.close()
        while self.folder.is_owned() and not self.folder.has_members():
            time.sleep(POLL_SECONDS / 4)
        if self._supervisor is not None:
            self._supervisor.poll()
        if not self._is_shared:
            shutil.rmtree(self.folder.path, ignore_errors=True)
