"""Builds Orvanta's Celery app, which lives beside the user's own without touching it."""

from collections.abc import Callable
from typing import Any

from celery import Celery
from celery.app.utils import Settings
from celery.loaders.base import BaseLoader
from kombu.entity import Exchange, Queue

from orvanta.outbox import ENGINE_QUEUE
from orvanta.settings import Broker

PASS_TASK = "orvanta.pass"
TASK_RETURNED = "orvanta.task_returned"
TASK_FAILED = "orvanta.task_failed"

SOCKET_SECONDS = 10


def job_task(queue: str) -> str:
    """The task that runs the jobs of a queue: `orvanta.job.python3`, `orvanta.job.handlers`, …"""
    return f"orvanta.job.{queue.partition('.')[2] or 'celery'}"


def configuration(broker: Broker) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if broker.is_redis:
        # Without these, a dead connection freezes a worker. The visibility timeout is left alone.
        options = {
            "socket_timeout": SOCKET_SECONDS,
            "socket_connect_timeout": SOCKET_SECONDS,
            "socket_keepalive": True,
        }
    elif broker.url.startswith(("amqp", "pyamqp")):
        options = {"confirm_publish": True}
    return {
        "broker_url": broker.url,
        "broker_transport": broker.transport,
        "result_backend": broker.result_backend,
        "broker_transport_options": options | broker.transport_options,
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        # Or `celery -A orvanta purge` and `call` would act on the user's own default queue.
        "task_queues": [Queue(ENGINE_QUEUE, Exchange(ENGINE_QUEUE), ENGINE_QUEUE)],
        "task_routes": {"orvanta.*": {"queue": ENGINE_QUEUE}},
        "worker_send_task_events": True,
        # A long job must not hold other work in its worker's buffer.
        "worker_prefetch_multiplier": 1,
        "worker_disable_prefetch": broker.is_redis,
        "worker_enable_prefetch_count_reduction": False,
        # Leases decide whether a job is lost, so losing the broker is no reason to stop one.
        "worker_cancel_long_running_tasks_on_connection_loss": False,
    }


class _Loader(BaseLoader):
    """Reads Orvanta's settings on first use, and never a `celeryconfig` module."""

    app: "App"

    def read_configuration(self, env: str = "") -> dict[str, Any]:
        return configuration(self.app.find_broker())


def _own(name: str) -> property:
    return property(lambda conf: conf.get(name))


class _Settings(Settings):
    """Celery lets `CELERY_*` variables beat an app's own URLs; here they never do."""

    broker_url = broker_read_url = broker_write_url = _own("broker_url")
    result_backend = _own("result_backend")


class App(Celery):
    def __init__(self, find_broker: Callable[[], Broker]) -> None:
        self.find_broker = find_broker
        super().__init__("orvanta", loader=_Loader, set_as_current=False, fixups=set())
        object.__setattr__(self.conf, "__class__", _Settings)
