"""Queues again the commands that a dead worker held, without waiting for the visibility timeout.

That timeout is shared with the user's own tasks, so it cannot be shortened. A command is safe to
repeat, so it does no harm if its worker turns out to be alive.
"""

import time
from datetime import datetime
from typing import Any

import msgspec
from celery import Celery

from orvanta.outbox import ENGINE_QUEUE

PAGE = 500
# These may rightly run for many leases, and each repetition would take a further slot.
_LENGTHY = frozenset({"orvanta.migrate_instances", "orvanta.prune", "orvanta.retry_incidents"})


class Abandoned:
    def __init__(self, app: Celery, lease_seconds: float) -> None:
        self.app = app
        self.lease_seconds = lease_seconds
        self._seen_until = 0.0

    def restore(self) -> None:
        """Look once at each message that has gone unacknowledged for a lease."""
        with self.app.pool.acquire(block=True) as connection:
            if connection.transport.driver_type != "redis":
                return  # RabbitMQ does this itself when a connection closes
            connection.ensure_connection(max_retries=1, interval_start=0)
            with connection.channel() as channel:
                client, until = channel.client, time.time() - self.lease_seconds
                held = client.zrangebyscore(
                    channel.unacked_index_key, f"({self._seen_until}", until, 0, PAGE, True
                )
                for tag, delivered_at in held:
                    stored = client.hget(channel.unacked_key, tag)
                    if stored and _is_due_command(*msgspec.json.decode(stored)):
                        channel.qos.restore_by_tag(tag)
                    self._seen_until = delivered_at


def _is_due_command(message: dict[str, Any], _exchange: str, queue: str) -> bool:
    headers = message.get("headers") or {}
    if queue != ENGINE_QUEUE or headers.get("task") in _LENGTHY:
        return False
    # A worker holds a message with a countdown until it is due.
    return (
        not headers.get("eta") or datetime.fromisoformat(headers["eta"]).timestamp() < time.time()
    )
