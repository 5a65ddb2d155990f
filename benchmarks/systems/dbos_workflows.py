"""DBOS, with its steps inside the process that starts the workflow."""

import sys
from collections.abc import Sequence
from importlib.metadata import version

from benchmarks.systems.base import CORES, System, Timed
from benchmarks.work import Work

# Processes, and the threads or coroutines in each.
WAYS = {
    f"{style}: {width} in each of {processes} processes": (processes, style, width)
    for processes, style, width in [
        (1, "threads", 4),
        (CORES, "threads", 1),
        (CORES, "threads", 2),
        (CORES, "threads", 8),
        (CORES, "async", 8),
        (2 * CORES, "threads", 1),
    ]
}


class Dbos(System):
    title = "DBOS"

    def start(self) -> None:
        self.settings = (
            f"{version('dbos')}. Workflows are called directly in the processes that run them, "
            "with no queue, and their steps never leave the process. Tracing off."
        )
        self.database_url = self.postgres.create_database()
        for _ in range(2 * CORES):
            program = "benchmarks.systems.dbos_program"
            self.hear(self.spawn(sys.executable, "-m", program, self.database_url, talks=True))

    def ways(self, work: Work) -> Sequence[str]:
        if work.instances > 1:
            return list(WAYS)
        return ["async"] if work.is_parallel else ["threads", "async"]

    def run(self, work: Work, way: str) -> Timed:
        processes, style, width = WAYS.get(way, (1, way, 1))
        request = {"style": style, "width": width, "steps": work.steps, "fan": work.is_parallel}
        edges = [work.instances * number // processes for number in range(processes + 1)]
        return self.ask(
            {
                child: request | {"numbers": edges[number : number + 2]}
                for number, child in enumerate(self.children[:processes])
            }
        )
