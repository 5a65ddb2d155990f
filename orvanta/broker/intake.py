"""Lets a busy worker take several messages of one kind from a Redis queue at once.

A message through Celery's own loop costs many times what a step of a process does. Messages that
SQL could not replace are parked in a sorted set until they are committed, and housekeeping puts
back any that a dead worker left there.
"""

import base64
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
from celery import Celery
from celery.app.task import Context
from celery.backends.redis import RedisBackend
from kombu.serialization import loads

PARKED = "orvanta.intake"
MAX_BYTES = 2**20

_TAKE = """
local taken = {}
for i = 2, #ARGV do
  taken[i - 1] = redis.call('LREM', KEYS[1], -1, ARGV[i])
  if taken[i - 1] == 1 and ARGV[1] ~= '' then redis.call('ZADD', KEYS[2], ARGV[1], ARGV[i]) end
end
return taken
"""


class _Envelope(msgspec.Struct, rename={"content_type": "content-type"}):
    """A message as kombu stores it in a Redis list."""

    body: str
    content_type: str
    headers: dict[str, Any]
    properties: dict[str, Any]


_decode = msgspec.json.Decoder(_Envelope).decode


@dataclass(frozen=True, slots=True)
class Taken:
    request: Context
    stored: bytes


Choice = Callable[[dict[str, Any]], bool | None]
"""Given a message's headers: True takes it, False passes over it, and None stops the search."""


class Intake:
    def __init__(self, app: Celery) -> None:
        self.app = app

    @cached_property
    def is_possible(self) -> bool:
        """Only with a Redis broker that is its own result backend, where revocations are stored."""
        conf = self.app.conf
        return isinstance(self.app.backend, RedisBackend) and conf.broker_url == conf.result_backend

    def take(self, queue: str, choose: Choice, most: int, *, park: bool) -> list[Taken]:
        """Take messages from the head of the queue. With `park`, each must then be `settle`d."""
        if not self.is_possible:
            return []
        client, size = self.app.backend.client, 0
        chosen = []
        for stored in reversed(client.lrange(queue, -most, -1)):
            size += len(stored)
            request = self._request(stored, choose) if size <= MAX_BYTES else None
            if request is None:
                break
            if request is not False:
                chosen.append(Taken(request, stored))
        if not chosen:
            return []
        stored = [message.stored for message in chosen]
        won = client.eval(_TAKE, 2, queue, PARKED, time.time() if park else "", *stored)
        return [message for message, is_ours in zip(chosen, won, strict=True) if is_ours]

    def _request(self, stored: bytes, choose: Choice) -> Any:
        try:
            envelope = _decode(stored)
            headers, properties = envelope.headers, envelope.properties
            verdict = choose(headers)
            if not verdict:
                return verdict
            if headers.get("eta"):
                return False
            if headers.get("expires") or headers.get("compression"):
                return None
            body = base64.b64decode(envelope.body)
            args, kwargs, embed = loads(
                body, envelope.content_type, "utf-8", accept={"application/json"}
            )
            replies = {
                name: properties.get(name)
                for name in ("reply_to", "correlation_id", "delivery_info")
            }
            return Context(headers | (embed or {}) | replies, args=args, kwargs=kwargs)
        except Exception:
            return None  # Celery's own loop reports whatever is wrong with it

    def without_answered(self, taken: Sequence[Taken]) -> list[Taken]:
        """Leave out tasks that were revoked while queued, or that have their answer already."""
        backend = self.app.backend
        stored = backend.mget([backend.get_key_for_task(message.request.id) for message in taken])
        return [
            message
            for message, meta in zip(taken, stored, strict=True)
            if meta is None or backend.decode(meta)["status"] not in backend.READY_STATES
        ]

    def settle(self, taken: Sequence[Taken]) -> None:
        self.app.backend.client.zrem(PARKED, *(message.stored for message in taken))

    def put_back(self, queue: str, taken: Sequence[Taken]) -> None:
        self.app.backend.client.rpush(queue, *(message.stored for message in reversed(taken)))
        self.settle(taken)

    def restore(self, queue: str, older_than: float) -> None:
        """Queue again what a dead worker had parked, marked as Celery marks a redelivery."""
        if not self.is_possible:
            return
        client = self.app.backend.client
        for stored in client.zrangebyscore(PARKED, "-inf", time.time() - older_than, 0, 1000):
            message = msgspec.json.decode(stored)
            message["headers"]["redelivered"] = True
            message["properties"].setdefault("delivery_info", {})["redelivered"] = True
            client.pipeline().rpush(queue, msgspec.json.encode(message)).zrem(
                PARKED, stored
            ).execute()

    def head(self, queue: str) -> bytes | None:
        return self.app.backend.client.lindex(queue, -1) if self.is_possible else None
