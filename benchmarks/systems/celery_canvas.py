"""Plain Celery: a chain and a chord, with no database. Its workers import this module too."""

import sys
import time
from collections.abc import Sequence
from importlib.metadata import version

from celery import Celery, chain, chord

from benchmarks.systems.base import CORES, TIMEOUT_SECONDS, System, Timed
from benchmarks.work import Work

POOLS = {"one prefork worker": "prefork", "a solo worker a core": "solo"}

app = Celery(set_as_current=False)
app.conf.worker_prefetch_multiplier = 16


@app.task(shared=False)
def increment(n: int) -> int:
    return n + 1


@app.task(shared=False, ignore_result=True)
def increment_unstored(n: int) -> int:
    return n + 1


@app.task(shared=False)
def join(results: list[int]) -> list[int]:
    return results


class CeleryCanvas(System):
    title = "Celery"
    settings = (
        f"{version('celery')}. `chain` and `chord` on Redis, with no database and nothing synced "
        "to disk. Events, gossip and heartbeats off; prefetch multiplier 16; a chain stores only "
        "its last result."
    )

    def start(self) -> None:
        url = f"{self.redis.url.rpartition('/')[0]}/1"
        app.conf.update(broker_url=url, result_backend=url)
        command = [sys.executable, "-m", "celery", "-A", __name__, "-b", url]
        command += ["--result-backend", url, "worker"]
        command += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        for number, pool in enumerate(["prefork", *["solo"] * CORES]):
            self.spawn(*command, "-P", pool, "-Q", pool, "-n", f"worker{number}")
        for pool in POOLS.values():
            increment.apply_async([0], queue=pool).get(TIMEOUT_SECONDS)

    def ways(self, work: Work) -> Sequence[str]:
        return list(POOLS)

    def run(self, work: Work, way: str) -> Timed:
        queue = POOLS[way]

        def start(n: int) -> object:
            if work.is_parallel:
                branches = [increment.s(n).set(queue=queue) for _ in range(work.steps)]
                return chord(branches, join.s().set(queue=queue), app=app).delay()
            steps = [increment_unstored] * (work.steps - 1) + [increment]
            return chain([step.s().set(queue=queue) for step in steps], app=app).delay(n)

        began = time.perf_counter()
        pending = [start(n) for n in range(work.instances)]
        # Looking at a chain's earlier links for errors would cost a read of Redis for each.
        results = [result.get(TIMEOUT_SECONDS, follow_parents=False) for result in pending]
        return time.perf_counter() - began, results
