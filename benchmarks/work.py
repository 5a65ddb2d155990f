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


THROUGHPUT = Work("throughput", "Many instances of 10 sequential tasks", 10, 1000)
LATENCY = Work("latency", "One instance of 40 sequential tasks", 40, repeats=5)
FANOUT = Work("fanout", "One instance with 200 parallel branches", 200, is_parallel=True, repeats=3)
KERNEL = Work("kernel", "The kernel alone, on a model of 100 elements", 100, 20, repeats=3)
WORKS = {work.name: work for work in (THROUGHPUT, LATENCY, FANOUT, KERNEL)}


def model(work: Work, step: Callable[[str, str], models.Part], **own: models.Part) -> str:
    """`step` makes a task from its id and its result's variable. `own` replaces `join` or `end`."""
    ids = [f"step{number}" for number in range(work.steps)]
    if work.is_parallel:
        own = {id: models.parallel(id) for id in ("split", "join")} | own
        paths = ["start > split", *(f"split > {id} > join" for id in ids), "join > end"]
    else:
        paths = [" > ".join(["start", *ids, "end"])]
    steps = [step(id, id if work.is_parallel else "n") for id in ids]
    return models.process(work.name, steps, *own.values(), models.flows(*paths))


def kernel_model() -> str:
    """A start, a split, 8 branches of 12 plain tasks, a join and an end.

    One split is the shape kindest to SpiffWorkflow, whose cost multiplies with each further one.
    """
    branches = [" > ".join(f"task{branch}_{n}" for n in range(12)) for branch in range(8)]
    paths = ["start > split", *(f"split > {tasks} > join" for tasks in branches), "join > end"]
    gateways = [models.parallel("split"), models.parallel("join")]
    return models.process(KERNEL.name, gateways, models.flows(*paths), isExecutable="true")
