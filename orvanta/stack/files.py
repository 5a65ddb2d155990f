"""kombu's filesystem transport, made safe and quick for several processes at once.

The files are kombu's own, so a client needs nothing but Celery to send a task.
"""

# mypy: allow-untyped-calls

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import loads

POLL_SECONDS = 0.02


class Channel(filesystem.Channel):
    def _get(self, queue: str, timeout: float | None = None) -> Any:
        """kombu takes a file that its writer has only just created, and so loses the message."""
        folder, wanted = Path(self.data_folder_in), f"{queue}.msg"
        names = [name for name in os.listdir(folder) if name.partition(".")[2] == wanted]  # noqa: PTH208
        for name in sorted(names):
            with suppress(FileNotFoundError), (folder / name).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH)
                if payload := file.read():
                    (folder / name).unlink()  # of several readers, only one can do this
                    return loads(payload)
        raise Empty

    @contextmanager
    def _tables_locked(self) -> Iterator[None]:
        """Likewise, kombu creates an exchange's table before it locks it."""
        with (self.control_folder / "tables.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # a fork may share the file

    def _queue_bind(self, *binding: Any) -> None:
        with self._tables_locked():
            super()._queue_bind(*binding)

    def get_table(self, exchange: str) -> Any:
        with self._tables_locked():
            return super().get_table(exchange)


class Transport(filesystem.Transport):
    Channel = Channel
    polling_interval = POLL_SECONDS

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        """A worker acknowledges only between calls, and takes no more work until it has."""
        super().drain_events(connection, timeout and min(timeout, POLL_SECONDS))
