"""One DBOS process. It answers each line of JSON with its time and results."""

import asyncio
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dbos import DBOS


@DBOS.step()
def increment(n: int) -> int:
    return n + 1


@DBOS.step()
async def increment_async(n: int) -> int:
    return n + 1


@DBOS.workflow()
def sequence(n: int, steps: int) -> int:
    for _ in range(steps):
        n = increment(n)
    return n


@DBOS.workflow()
async def sequence_async(n: int, steps: int) -> int:
    for _ in range(steps):
        n = await increment_async(n)
    return n


@DBOS.workflow()
async def branches(n: int, steps: int) -> list[int]:
    return await asyncio.gather(*(increment_async(n) for _ in range(steps)))


async def run_async(numbers: range, width: int, steps: int, fan: bool) -> list[Any]:
    slots = asyncio.Semaphore(width)

    async def one(n: int) -> Any:
        async with slots:
            return await (branches if fan else sequence_async)(n, steps)

    return await asyncio.gather(*map(one, numbers))


def main(database_url: str) -> None:
    settings = {"log_level": "WARNING", "enable_otlp": False, "executor_id": str(os.getpid())}
    DBOS(config={"name": "bench", "system_database_url": database_url, **settings})
    DBOS.launch()
    loop = asyncio.new_event_loop()
    print('"ready"', flush=True)
    for request in map(json.loads, sys.stdin):
        numbers, width, steps = range(*request["numbers"]), request["width"], request["steps"]
        began = time.perf_counter()
        if request["style"] == "async":
            results = loop.run_until_complete(run_async(numbers, width, steps, request["fan"]))
        else:
            with ThreadPoolExecutor(width) as pool:
                results = list(pool.map(sequence, numbers, [steps] * len(numbers)))
        print(json.dumps([time.perf_counter() - began, results]), flush=True)
    DBOS.destroy()


if __name__ == "__main__":
    main(*sys.argv[1:])
