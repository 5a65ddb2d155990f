"""A parallel multi-instance against a Celery chord, at ten times the size, and cancelled midway."""

import argparse
import sys
import threading
import time
from contextlib import ExitStack, suppress
from statistics import median

import psutil
import psycopg

from benchmarks.report import machine, number, progress, table
from benchmarks.systems.base import TIMEOUT_SECONDS
from benchmarks.systems.celery_canvas import POOLS, CeleryCanvas
from benchmarks.systems.orvanta_worker import Orvanta
from benchmarks.work import INCREMENT, Work
from support.models import each, flows, process, script
from support.programs import extend_path
from support.servers import Postgres, Redis

WARM_UP_ITEMS = 500
MODEL = process(
    "each",
    each(
        script("step", INCREMENT), collection="items", elementVariable="n", outputCollection="out"
    ),
    flows("start > step > end"),
)


def largest_process(system: Orvanta) -> int:
    sizes = [0]
    for found in system.processes():
        with suppress(psutil.NoSuchProcess):
            sizes.append(found.memory_info().rss)
    return max(sizes)


def run(system: Orvanta, items: int) -> tuple[float, int]:
    """The seconds, and the peak memory of the largest worker process."""
    done, sizes = threading.Event(), [largest_process(system)]

    def sample() -> None:
        while not done.wait(0.5):
            sizes.append(largest_process(system))

    sampler = threading.Thread(target=sample)
    sampler.start()
    began = time.perf_counter()
    try:
        result = system.call("run", "each", {"items": list(range(items))})
        seconds = time.perf_counter() - began
    finally:
        done.set()
        sampler.join()
    if result["out"] != list(range(1, items + 1)):
        sys.exit("Orvanta gave a wrong result")
    return seconds, max(sizes)


def chord(system: CeleryCanvas, items: int, way: str) -> float:
    work = Work("chord", "", items, is_parallel=True)
    seconds, results = system.run(work, way)
    if results != work.expected():
        sys.exit("Celery gave a wrong result")
    return seconds


def cancel_midway(system: Orvanta, items: int) -> float:
    """The seconds that cancelling takes once a tenth of the items is done."""
    instance = system.call("start", "each", {"items": list(range(items))})["id"]
    with psycopg.connect(system.database_url, autocommit=True) as connection:

        def jobs(*statuses: str) -> int:
            query = "SELECT count(*) FROM orvanta_jobs WHERE instance_id = %s AND status = ANY(%s)"
            return connection.execute(query, [instance, list(statuses)]).fetchone()[0]

        deadline = time.monotonic() + TIMEOUT_SECONDS
        while jobs("completed") < items / 10 and time.monotonic() < deadline:
            time.sleep(0.05)
        began = time.perf_counter()
        status = system.call("cancel", instance)["status"]
        seconds = time.perf_counter() - began
        if status != "cancelled" or jobs("ready", "running") or jobs("completed") == items:
            sys.exit("cancelling did not stop the multi-instance")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    few, many = options.items, options.items * 10
    extend_path()
    runs: dict[int, list[tuple[float, int]]] = {few: [], many: []}
    chords = []
    with ExitStack() as stack:
        servers = stack.enter_context(Postgres(fsync=True)), stack.enter_context(Redis())
        ours = stack.enter_context(Orvanta(*servers))
        ours.call("deploy", MODEL)
        run(ours, WARM_UP_ITEMS)
        ours.freeze()
        celery = stack.enter_context(CeleryCanvas(*servers))
        way = min(POOLS, key=lambda way: chord(celery, WARM_UP_ITEMS, way))
        for _ in range(options.rounds):
            with celery.running():
                chords.append(chord(celery, few, way))
                progress(f"Celery, {few:,} items: {chords[-1]:.2f} s")
            for items, figures in runs.items():
                with ours.running():
                    figures.append(run(ours, items))
                    progress(f"Orvanta, {items:,} items: {figures[-1][0]:.2f} s")
        with ours.running():
            cancelling = cancel_midway(ours, many)
    seconds = {items: median(found for found, _ in figures) for items, figures in runs.items()}
    rows = [(f"Celery chord of {few:,} ({way})", f"{number(median(chords))} s")]
    for items, figures in runs.items():
        memory = f"largest process {max(size for _, size in figures) / 2**20:.0f} MiB"
        rows.append((f"Multi-instance of {items:,}", f"{number(seconds[items])} s; {memory}"))
    rows += [
        ("Times as fast as the chord", number(median(chords) / seconds[few])),
        (f"Cost per item, {many:,} against {few:,}", number(seconds[many] / 10 / seconds[few])),
        ("Cancelling midway", f"{number(cancelling * 1000)} ms"),
    ]
    print(machine(), table(["Measure", "Median"], rows), sep="\n\n")


if __name__ == "__main__":
    main()
