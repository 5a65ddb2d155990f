"""Orvanta as a user gets it, driven by a Celery client that knows only the names of its tasks."""

import os
import sys
import time
from importlib.metadata import version
from typing import Any

from celery import Celery
from celery.result import AsyncResult

from benchmarks.systems.base import CORES, TIMEOUT_SECONDS, System, Timed
from benchmarks.work import INCREMENT, WORKS, Work, model
from support.models import Part, script
from support.servers import Postgres, Redis


def increment(id: str, variable: str) -> Part:
    return script(id, INCREMENT, orvanta_resultVariable=variable)


class Orvanta(System):
    title = "Orvanta"

    def __init__(self, postgres: Postgres, redis: Redis, broker_database: int = 0) -> None:
        super().__init__(postgres, redis)
        self.broker_url = f"{redis.url.rpartition('/')[0]}/{broker_database}"

    def start(self) -> None:
        self.database_url = self.postgres.create_database()
        self.client = Celery(broker=self.broker_url, backend=self.broker_url, set_as_current=False)
        self.spawn(
            *(sys.executable, "-m", "celery", "-A", "orvanta", "worker"),
            ORVANTA_DATABASE_URL=self.database_url,
            ORVANTA_BROKER_URL=self.broker_url,
        )
        for name in self.works:
            self.call("deploy", model(WORKS[name], increment))
        changed = ", ".join(name for name in os.environ if name.startswith("ORVANTA_"))
        self.settings = (
            f"{version('orvanta-engine')}. `celery -A orvanta worker` ({CORES} processes) with "
            f"default settings{changed and f' but for {changed}'}: history on, events on, and "
            "`python3` scripts in their runners. A bare Celery client sends `orvanta.run`."
        )

    def send(self, operation: str, *args: Any, **kwargs: Any) -> AsyncResult:
        return self.client.send_task(f"orvanta.{operation}", args, kwargs, queue="orvanta")

    def call(self, operation: str, *args: Any, **kwargs: Any) -> Any:
        return self.send(operation, *args, **kwargs).get(TIMEOUT_SECONDS)

    def run(self, work: Work, way: str) -> Timed:
        began = time.perf_counter()
        pending = [self.send("run", work.name, {"n": n}) for n in range(work.instances)]
        results = [result.get(TIMEOUT_SECONDS) for result in pending]
        seconds = time.perf_counter() - began
        if work.is_parallel:
            return seconds, [[found[f"step{i}"] for i in range(work.steps)] for found in results]
        return seconds, [found["n"] for found in results]
