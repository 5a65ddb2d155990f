"""A Temporal worker and its client. It answers each line of JSON with its time and results."""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable
from datetime import timedelta
from typing import Any

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

QUEUE = "bench"
TIMEOUT = timedelta(minutes=5)


@activity.defn
async def increment(n: int) -> int:
    return n + 1


def step(n: int) -> Awaitable[int]:
    return workflow.execute_activity(increment, n, start_to_close_timeout=TIMEOUT)


@workflow.defn
class Steps:
    @workflow.run
    async def run(self, n: int, steps: int, fan: bool) -> Any:
        if fan:
            return await asyncio.gather(*(step(n) for _ in range(steps)))
        for _ in range(steps):
            n = await step(n)
        return n


async def main(address: str) -> None:
    client = await Client.connect(address)

    def run(n: int, steps: int, fan: bool) -> Awaitable[Any]:
        return client.execute_workflow(
            Steps.run,
            args=[n, steps, fan],
            id=f"{time.time_ns()}-{n}",
            task_queue=QUEUE,
            execution_timeout=TIMEOUT,
            request_eager_start=True,
        )

    async with Worker(
        client,
        task_queue=QUEUE,
        workflows=[Steps],
        activities=[increment],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=200,
    ):
        print('"ready"', flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            request = json.loads(line)
            numbers = range(request.pop("instances"))
            began = time.perf_counter()
            results = await asyncio.gather(*(run(n, **request) for n in numbers))
            print(json.dumps([time.perf_counter() - began, results]), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
