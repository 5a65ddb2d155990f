"""The housekeeper's process. It ends with the worker that started it."""

import json
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

from celery.utils.nodenames import node_format

from orvanta.broker.abandoned import Abandoned
from orvanta.celery import app
from orvanta.engine.housekeeping import Chore
from orvanta.engine.jobs import patiently
from orvanta.errors import DatabaseUnavailableError
from orvanta.outbox import ENGINE_QUEUE
from orvanta_tasks.runtime import dispatcher, engine, settings
from orvanta_tasks.stand_in import LOOK_SECONDS, serve_while_stuck

PAUSE_AFTER_ERROR_SECONDS = 0.5
# However large the tables grow, a slow chore takes no more than this share of the time.
MAX_DUTY = 0.2

logger = logging.getLogger("orvanta")


def _attempt(chore: Callable[[], object]) -> object:
    try:
        return chore()
    except DatabaseUnavailableError as error:
        logger.warning("housekeeping waits: %s", error)
    except Exception as error:
        logger.warning("housekeeping failed: %r", error, exc_info=logger.isEnabledFor(logging.INFO))
    return None


def _repeat(chore: Chore) -> None:
    while True:
        began = time.monotonic()
        _attempt(chore.run)
        time.sleep(max(chore.seconds, min((time.monotonic() - began) / MAX_DUTY, 5.0)))


def _stand_in() -> None:
    while True:
        _attempt(serve_while_stuck)
        time.sleep(LOOK_SECONDS)


def _obey_revocations() -> None:
    """The worker passes on each revocation that it hears of, as a line of JSON."""
    # Unbuffered, since a daemon thread that holds the lock of `sys.stdin` aborts the exit.
    for line in open(sys.stdin.fileno(), "rb", buffering=0, closefd=False):  # noqa: SIM115
        task_ids, terminated = json.loads(line)
        _attempt(partial(patiently, partial(engine().revoked, task_ids, terminated=terminated)))


def main(hostname: str, level: str, logfile: str, mode: str) -> None:
    parent = os.getppid()
    # Ctrl-C reaches the whole group, and the worker decides when housekeeping ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    logging.basicConfig(
        level=int(level),
        filename=node_format(logfile, hostname) or None,
        format="[%(asctime)s: %(levelname)s/Housekeeper] %(message)s",
    )
    app.finalize()
    dispatcher().hostname = hostname
    housekeeper = engine().housekeeper()
    if mode == "again":
        housekeeper.after_crash()
    restore = partial(dispatcher().intake.restore, ENGINE_QUEUE, settings().lease_seconds)
    abandoned = Chore(Abandoned(app, settings().lease_seconds).restore, 3.0)
    for duty in (_obey_revocations, _stand_in):
        threading.Thread(target=duty, daemon=True).start()
    for chore in (*housekeeper.slow_chores(), Chore(restore, 3.0), abandoned):
        threading.Thread(target=_repeat, args=(chore,), daemon=True).start()
    while os.getppid() == parent:
        pause = _attempt(housekeeper.tick)
        time.sleep(pause if isinstance(pause, float) else PAUSE_AFTER_ERROR_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
