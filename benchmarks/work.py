"""The work that every system does, and its BPMN models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from support import models

INCREMENT = "def main(n): return n + 1"


@dataclass(frozen=True)
class Work:
    """Instance number `n` starts with that `n`, and each of its steps computes `n + 1`."""

    name: str
    title: str
    steps: int
    instances: int = 1
    is_parallel: bool = False
    repeats: int = 1
    """A round's figure is the median of up to this many runs."""

    @property
    def unit(self) -> str:
        return "steps/s" if self.instances > 1 else "ms"

    def figure(self, seconds: float) -> float:
        return self.instances * self.steps / seconds if self.instances > 1 else seconds * 1000

    def expected(self) -> list[Any]:
        if self.name == "kernel":
            return [self.steps] * self.instances
        if self.is_parallel:
            return [[n + 1] * self.steps for n in range(self.instances)]
        return [n + self.steps for n in range(self.instances)]


THROUGHPUT = Work("throughput", "1,000 instances of 10 sequential tasks", 10, 1000)
LATENCY = Work("latency", "One instance of 40 sequential tasks", 40, repeats=5)
FANOUT = Work("fanout", "One instance with 200 parallel branches", 200, is_parallel=True, repeats=3)
KERNEL = Work("kernel", "The kernel alone, on a model of 100 elements", 100, 20, repeats=5)
WORKS = {work.name: work for work in (THROUGHPUT, LATENCY, FANOUT, KERNEL)}


def model(work: Work, step: Callable[[str, str], models.Part], **join: str) -> str:
    """`step` makes a task from its id and the variable that takes its result."""
    ids = [f"step{number}" for number in range(work.steps)]
    if work.is_parallel:
        parts = [models.parallel("split"), models.parallel("join", **join)]
        parts += [step(id, id) for id in ids]
        paths = ["start > split", *(f"split > {id} > join" for id in ids), "join > end"]
    else:
        parts = [step(id, "n") for id in ids]
        paths = [" > ".join(["start", *ids, "end"])]
    return models.process(work.name, parts, models.flows(*paths), isExecutable="true")


def kernel_model(blocks: int = 7, branches: int = 2, length: int = 6) -> str:
    """A start, an end, and blocks of a split, branches of plain tasks and a join."""
    gateways, paths, last = [], [], "start"
    for block in range(blocks):
        split, join = f"split{block}", f"join{block}"
        gateways += [models.parallel(split), models.parallel(join)]
        paths.append(f"{last} > {split}")
        for branch in range(branches):
            tasks = (f"task{block}_{branch}_{number}" for number in range(length))
            paths.append(" > ".join([split, *tasks, join]))
        last = join
    flows = models.flows(*paths, f"{last} > end")
    return models.process(KERNEL.name, gateways, flows, isExecutable="true")
