"""The stack's files, and the two locks that say who owns it and who needs it."""

import fcntl
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from orvanta.errors import ConfigurationError

READY = "ready"


def try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def write_private(path: Path, text: str) -> None:
    """A reader sees the old text or the new, and no other user sees either."""
    draft = path.with_suffix(".draft")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
    draft.replace(path)


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def owner(self) -> Path:
        """The supervisor holds this lock, and writes `READY` here once its workers are."""
        return self.path / "owner.lock"

    @property
    def members(self) -> Path:
        """Members share this lock. The supervisor stops when it can have it alone."""
        return self.path / "members.lock"

    @property
    def log(self) -> Path:
        return self.path / "stack.log"

    @property
    def broker_log(self) -> Path:
        return self.path / "broker.log"

    @property
    def client(self) -> Path:
        """The Celery settings that reach the stack, as JSON."""
        return self.path / "client.json"

    def create(self) -> None:
        try:
            if not self.path.exists():
                self.path.mkdir(0o700, parents=True, exist_ok=True)
                (self.path / ".gitignore").write_text("*\n")
            if self.path.stat().st_mode & stat.S_ISVTX:
                # Making a folder such as /tmp private would lock every other user out of it.
                raise PermissionError(0, "other users share that folder")
            self.path.chmod(0o700)
            self.members.touch()
        except OSError as error:
            raise ConfigurationError(
                f"cannot keep the stack in {self.path}: {error.strerror}; set ORVANTA_HOME"
            ) from None

    def is_owned(self) -> bool:
        return _is_held(self.owner, fcntl.LOCK_SH)

    def has_members(self) -> bool:
        return _is_held(self.members, fcntl.LOCK_EX) and not _is_held(self.members, fcntl.LOCK_SH)


def _is_held(path: Path, against: int) -> bool:
    try:
        with path.open() as file:
            return not try_lock(file, against)
    except FileNotFoundError:
        return False
