"""The process that owns a stack: it starts the broker and the workers, and keeps them running."""

import fcntl
import gc
import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from orvanta.errors import ConfigurationError
from orvanta.settings import Settings
from orvanta.stack import broker
from orvanta.stack.folder import READY, Folder, try_lock, write_private
from orvanta.stack.group import POLL_SECONDS, Group, is_listening

GRACE_SECONDS = 5.0
RESTART_SECONDS = 1.0


class Service:
    def __init__(self, name: str, launch: Callable[[Group], None], lock: int) -> None:
        self.name, self._launch, self._lock = name, launch, lock
        self._start()

    def _start(self) -> None:
        self.group, self._started = Group([self._lock]), time.monotonic()
        self._launch(self.group)

    def wait_until(self, is_ready: Callable[[], object], is_needed: Callable[[], bool]) -> None:
        while not is_ready() and is_needed():
            if not self.group.is_alive():
                raise ConfigurationError(f"the {self.name} ended as it started")
            time.sleep(POLL_SECONDS / 4)

    def keep_running(self) -> None:
        if not self.group.is_alive() and time.monotonic() > self._started + RESTART_SECONDS:
            print(f"the {self.name} ended; starting another", file=sys.stderr)
            self.group.close()
            self._start()


def _stop(*services: Service) -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    for service in services:
        service.group.ask_to_stop()
    for service in services:
        service.group.close(deadline - time.monotonic())


def _serve(command: list[str], folder: Folder, group: Group) -> None:
    with folder.broker_log.open("w") as log:
        group.spawn(command, stdout=log, stderr=log)


def supervise(folder: Folder, lock: int, settings: Settings, cleanup: ExitStack) -> None:
    members = cleanup.enter_context(folder.members.open())
    signalled: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signalled.append(number))

    def is_needed() -> bool:
        # The lock is then kept, so a newcomer waits for this stack to end and starts its own.
        return not signalled and not try_lock(members, fcntl.LOCK_EX)

    services = []
    if command := settings.is_embedded and broker.prepare(folder.path):
        services.append(Service("broker", partial(_serve, command, folder), lock))
        cleanup.callback(_stop, *services)
    address = settings.broker()
    client = {
        "broker_url": address.url,
        "result_backend": address.result_backend,
        "broker_transport_options": address.transport_options,
    }
    write_private(folder.client, json.dumps(client))
    gc.disable()  # importing makes no garbage, and what is frozen stays shared with the forks
    from orvanta.stack.workers import ROLES, Worker, preload

    preload(settings)
    gc.freeze()
    gc.enable()
    for server in services:
        try:
            server.wait_until(partial(is_listening, urlsplit(address.url).port or 0), is_needed)
        except ConfigurationError as error:
            raise ConfigurationError(f"{error}:\n{folder.broker_log.read_text()}") from None
    forks = [Worker(role, settings) for role in ROLES]
    workers = [Service(f"{fork.role} worker", fork.launch, lock) for fork in forks]
    cleanup.callback(_stop, *workers)
    for worker, fork in zip(workers, forks, strict=True):
        worker.wait_until(fork.is_ready, is_needed)
    os.write(lock, READY.encode())
    while is_needed():
        for service in (*services, *workers):
            service.keep_running()
        time.sleep(POLL_SECONDS)


def main(path: str, lock: str) -> None:
    """`lock` is the descriptor of the owner's lock, which the first member took."""
    try:
        settings = Settings.load()
        with ExitStack() as cleanup:
            supervise(Folder(Path(path)), int(lock), settings, cleanup)
    except ConfigurationError as error:
        sys.exit(str(error))
    if not settings.is_embedded and not Folder(Path(path)).has_members():
        shutil.rmtree(path, ignore_errors=True)
    os._exit(0)  # a member is waiting, and unloading Celery takes longer than all the rest


if __name__ == "__main__":
    main(*sys.argv[1:])
