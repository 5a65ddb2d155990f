"""Runs Orvanta and its peers in turn, checks every result, and prints medians and ratios."""

import argparse
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import chart
from benchmarks.report import machine, number, progress, save, some_of, table
from benchmarks.systems.base import System
from benchmarks.systems.celery_canvas import CeleryCanvas
from benchmarks.systems.dbos_workflows import Dbos
from benchmarks.systems.flowable_engine import Flowable
from benchmarks.systems.kernels import OrvantaKernel, Spiff
from benchmarks.systems.orvanta_worker import Orvanta
from benchmarks.systems.temporal_server import Temporal
from benchmarks.work import WORKS, Work
from support.programs import extend_path
from support.servers import Postgres, Redis

SYSTEMS: dict[str, list[type[System]]] = {
    "orvanta": [Orvanta, OrvantaKernel],
    "celery": [CeleryCanvas],
    "dbos": [Dbos],
    "flowable": [Flowable],
    "temporal": [Temporal],
    "spiff": [Spiff],
}
TRIAL_INSTANCES = 100
REPEAT_SECONDS = 1.5
IDLE_SECONDS = 0.05


@dataclass
class Entry:
    """One system at one kind of work."""

    system: System
    work: Work
    way: str = ""
    figures: list[float] = field(default_factory=list)

    def seconds(self, way: str, instances: int) -> float:
        work = replace(self.work, instances=min(instances, self.work.instances))
        time.sleep(IDLE_SECONDS)
        seconds, results = self.system.run(work, way)
        if results != work.expected():
            sys.exit(f"{self.system.title} gave a wrong result for {work.name}: {results!r:.300}")
        return seconds

    def warm_up(self) -> None:
        ways = self.system.ways(self.work)
        trials: dict[str, list[float]] = {way: [] for way in ways}
        until = time.monotonic() + self.system.warm_up_seconds
        while len(trials[ways[0]]) < 2 or time.monotonic() < until:
            for way in ways:
                trials[way].append(self.seconds(way, TRIAL_INSTANCES))
        self.way = min(ways, key=lambda way: min(trials[way]))
        for way, times in trials.items():
            progress(f"warm-up: {self.system.title}, {self.work.name}: {min(times):.3f} s {way}")

    def measure(self) -> None:
        runs: list[float] = []
        while len(runs) < self.work.repeats and sum(runs) < REPEAT_SECONDS:
            runs.append(self.seconds(self.way, self.work.instances))
        self.figures.append(self.work.figure(median(runs)))
        figure = f"{number(self.figures[-1])} {self.work.unit}"
        progress(f"round {len(self.figures)}: {self.system.title}, {self.work.name}: {figure}")


def take_turn(entries: list[Entry], action: Callable[[Entry], None]) -> None:
    first = entries[0]
    with first.system.running():
        # Connections and timers that lapsed while the system was frozen recover untimed.
        first.seconds(first.way or first.system.ways(first.work)[0], 4)
        for entry in entries:
            action(entry)


def compare(kinds: list[type[System]], works: list[Work], rounds: int) -> list[Entry]:
    with ExitStack() as stack:
        servers = stack.enter_context(Postgres(fsync=True)), stack.enter_context(Redis())
        turns = []
        for kind in kinds:
            if own := [work for work in works if work.name in kind.works]:
                system = stack.enter_context(kind(*servers))
                most = system.most_instances
                turns.append(
                    [Entry(system, replace(w, instances=min(w.instances, most))) for w in own]
                )
                take_turn(turns[-1], Entry.warm_up)
        for first in range(rounds):
            for turn in range(first, first + len(turns)):
                take_turn(turns[turn % len(turns)], Entry.measure)
        return [entry for turn in turns for entry in turn]


def summary(work: Work, entries: list[Entry]) -> dict[str, Any]:
    entries = [entry for entry in entries if entry.work.name == work.name]
    ours = next((median(e.figures) for e in entries if e.system.title == "Orvanta"), None)
    rows = [
        {
            "system": entry.system.title,
            "way": entry.way,
            "instances": entry.work.instances,
            "rounds": entry.figures,
            "median": median(entry.figures),
            "lead": ours and (ours / median(entry.figures)) ** (-1 if work.unit == "ms" else 1),
        }
        for entry in entries
    ]
    return {"name": work.name, "title": work.title, "unit": work.unit, "systems": rows}


def markdown(results: dict[str, Any]) -> str:
    parts = [f"Medians of {results['rounds']} rounds on {results['machine']}."]
    for work in results["works"]:
        header = ["System", work["unit"], "Range", "Orvanta's speed", "Instances", "Fastest way"]
        rows = [
            [
                row["system"],
                number(row["median"]),
                f"{number(min(row['rounds']))} to {number(max(row['rounds']))}",
                f"{number(row['lead'])}x" if row["lead"] and row["system"] != "Orvanta" else "",
                f"{row['instances']:,}",
                row["way"],
            ]
            for row in work["systems"]
        ]
        parts += [f"### {work['title']}", table(header, rows)]
    return "\n\n".join([*parts, "### Settings", table(["System", "Settings"], results["settings"])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", **some_of(SYSTEMS))
    parser.add_argument("--work", **some_of(WORKS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--instances", type=int, default=1000, help="for throughput")
    parser.add_argument("--json", type=Path, default=Path("benchmarks/results/compare.json"))
    parser.add_argument("--chart", type=Path, default=Path("benchmarks/results/compare.svg"))
    options = parser.parse_args()
    if options.rounds < 1 or options.instances < 2:
        parser.error("it takes at least one round and two instances")
    extend_path()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Frozen processes must be ended.

    sized = WORKS | {"throughput": replace(WORKS["throughput"], instances=options.instances)}
    works = [sized[name] for name in options.work]
    kinds = [kind for name in options.only for kind in SYSTEMS[name]]
    entries = compare(kinds, works, options.rounds)
    results = {
        "machine": machine(),
        "rounds": options.rounds,
        "works": [found for work in works if (found := summary(work, entries))["systems"]],
        "settings": list(dict.fromkeys((e.system.title, e.system.settings) for e in entries)),
    }
    print(markdown(results))
    save(options.json, results)
    options.chart.parent.mkdir(parents=True, exist_ok=True)
    options.chart.write_text(chart.draw(results["works"]))


if __name__ == "__main__":
    main()
