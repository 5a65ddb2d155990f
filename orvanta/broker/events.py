"""Task events for work that crossed no broker, sent to monitors such as Flower in batches."""

import atexit
import logging
import os
import threading
import time
from typing import Any

from celery import Celery
from celery.events import get_exchange
from celery.utils.time import utcoffset

FLUSH_SECONDS = 0.1
MAX_BUFFERED = 20_000

logger = logging.getLogger("orvanta")


class EventSender:
    def __init__(self, app: Celery) -> None:
        self.app = app
        self._pid: int | None = None
        self._buffer: list[dict[str, Any]] = []
        self._lock = threading.Lock()
        self._is_scheduled = False

    def add(self, hostname: str, *events: dict[str, Any]) -> None:
        pid = os.getpid()
        if self._pid != pid:  # what was buffered before a fork is the parent's to send
            self._pid, self._buffer, self._is_scheduled = pid, [], False
            self._lock = threading.Lock()
            atexit.register(self.flush)
        common = {
            "hostname": hostname,
            "pid": pid,
            "utcoffset": utcoffset(),
            "timestamp": time.time(),
        }
        with self._lock:
            # Events are a courtesy: without a broker they are dropped, not hoarded.
            if len(self._buffer) < MAX_BUFFERED:
                self._buffer += [common | event for event in events]
            if not self._is_scheduled:
                self._is_scheduled = True
                threading.Thread(target=self._run, name="orvanta-events", daemon=True).start()

    def _run(self) -> None:
        while True:
            time.sleep(FLUSH_SECONDS)
            self.flush()
            with self._lock:
                if not self._buffer:
                    self._is_scheduled = False
                    return

    def flush(self) -> None:
        if self._pid != os.getpid():
            return
        with self._lock:
            batch, self._buffer = self._buffer, []
        if not batch:
            return
        try:
            with self.app.producer_or_acquire() as producer:
                exchange = get_exchange(producer.connection, name=self.app.conf.event_exchange)
                producer.publish(
                    batch,
                    exchange=exchange.name,
                    routing_key="task.multi",
                    declare=[exchange],
                    serializer="json",
                    delivery_mode=1,
                )
        except Exception as error:
            logger.warning("could not send %d events: %s", len(batch), error)
