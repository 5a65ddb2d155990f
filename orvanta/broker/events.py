"""Task events for work that crossed no broker, sent to monitors such as Flower in batches."""

import atexit
import logging
import os
import threading
import time
import traceback
from typing import Any

import msgspec
from celery import Celery
from celery.events import get_exchange
from celery.utils.time import utcoffset

FLUSH_SECONDS = 0.1
MAX_BUFFERED = 20_000

logger = logging.getLogger("orvanta")


Event = dict[str, Any]


def begun(
    task_id: str,
    name: str,
    args: str | None,
    root_id: str | None,
    parent_id: str | None,
    *,
    kwargs: str | None = "{}",
    ago: float = 0.0,
) -> tuple[Event, Event]:
    at = time.time() - ago
    received = {
        "type": "task-received",
        "uuid": task_id,
        "timestamp": at,
        "name": name,
        "args": args,
        "kwargs": kwargs,
        "root_id": root_id,
        "parent_id": parent_id,
        "retries": 0,
    }
    return received, {"type": "task-started", "uuid": task_id, "timestamp": at}


def _last(kind: str, task_id: str, **fields: Any) -> Event:
    return {"type": kind, "uuid": task_id, "timestamp": time.time(), **fields}


def succeeded(task_id: str, result: str, seconds: float) -> Event:
    return _last("task-succeeded", task_id, result=result, runtime=seconds)


def failed(task_id: str, error: BaseException) -> Event:
    trace = "".join(traceback.format_exception(error))
    return _last("task-failed", task_id, exception=repr(error), traceback=trace)


def revoked(task_id: str) -> Event:
    return _last("task-revoked", task_id, terminated=True)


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
        for event in events:
            event["hostname"] = hostname
        with self._lock:
            # Events are a courtesy: without a broker they are dropped, not hoarded.
            if len(self._buffer) < MAX_BUFFERED:
                self._buffer += events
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
        common = {"pid": self._pid, "utcoffset": utcoffset()}
        for event in batch:
            event.update(common)
        try:
            with self.app.producer_or_acquire() as producer:
                exchange = get_exchange(producer.connection, name=self.app.conf.event_exchange)
                producer.publish(
                    msgspec.json.encode(batch),
                    exchange=exchange.name,
                    routing_key="task.multi",
                    declare=[exchange],
                    content_type="application/json",
                    content_encoding="utf-8",
                    delivery_mode=1,
                )
        except Exception as error:
            logger.warning("could not send %d events: %s", len(batch), error)
