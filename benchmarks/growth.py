"""Measures how Orvanta's costs change as its work grows, and what it costs at rest."""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import median, quantiles

import psutil

import orvanta
from benchmarks.loops import LOOP, Loop, crowd
from benchmarks.report import machine, number, progress, save, some_of, table
from benchmarks.systems.base import TIMEOUT_SECONDS
from benchmarks.systems.orvanta_worker import Orvanta, increment
from benchmarks.work import THROUGHPUT, model
from support.models import flows, process, timer
from support.programs import extend_path
from support.servers import Postgres, Redis

WINDOW_TURNS = 100
TIMER_SECONDS = 3
TIMERS_A_SECOND = 100
IDLE_SECONDS = 15
MEMORY_SAMPLES = 20

Row = tuple[str, float, str, str]
"""What was measured, the figure, its unit, and a remark."""


class Growth:
    """Each measure is a method. The stacks start on first use, and are frozen between uses."""

    def __init__(self, cleanup: ExitStack, rounds: int, scale: float) -> None:
        self.cleanup, self.rounds, self.scale = cleanup, rounds, scale
        self.postgres = cleanup.enter_context(Postgres(fsync=True))
        self.redis = cleanup.enter_context(Redis())
        self.waiting = self.scaled(100_000)
        self.among = f"{self.waiting:,} other instances waiting on timers"

    def scaled(self, count: int) -> int:
        return max(2, round(count * self.scale))

    def stack(self, broker_database: int, waiting: int = 0) -> Orvanta:
        system = self.cleanup.enter_context(Orvanta(self.postgres, self.redis, broker_database))
        system.call("deploy", LOOP)
        if waiting:
            crowd(system, waiting)
        system.freeze()
        return system

    @cached_property
    def plain(self) -> Orvanta:
        return self.stack(0)

    @cached_property
    def crowded(self) -> Orvanta:
        return self.stack(1, self.waiting)

    def steps(self) -> Iterator[Row]:
        small, turns = {"ballast": "x" * 1000}, self.scaled(10_000)
        base = "after 10 loop turns, with 1 KB of variables"
        cases = {
            base: (self.plain, small, 10),
            f"after {turns:,} loop turns": (self.plain, small, turns),
            "with 5 MB in one variable": (self.plain, {"ballast": "x" * 5_000_000}, 10),
            "with 5 MB in 5,000 variables": (
                self.plain,
                {f"ballast{n}": "x" * 1000 for n in range(5000)},
                10,
            ),
            f"with {self.among}": (self.crowded, small, 10),
        }
        loops: dict[str, Loop] = {}
        costs = defaultdict(list)
        for _ in range(self.rounds + 1):
            for name, (system, variables, age) in cases.items():
                with system.running():
                    # Only the old loop is kept: the others must stay young.
                    if name not in loops or age == 10:
                        loops[name] = Loop(system, variables)
                        loops[name].turn(age)
                    costs[name].append(loops[name].turn(WINDOW_TURNS) / WINDOW_TURNS * 1000)
        medians = {name: median(rounds[1:]) for name, rounds in costs.items()}
        for name, cost in medians.items():
            change = "" if name == base else f"{cost / medians[base] - 1:+.0%}"
            yield f"A step {name}", cost, "ms", change

    def timers(self) -> Iterator[Row]:
        xml = process("timed", timer("nap", f"PT{TIMER_SECONDS}S"), flows("start > nap > end"))
        with self.crowded.running() as system:
            system.call("deploy", xml)
            pending = []
            for _ in range(count := max(20, self.scaled(1000))):
                pending.append(system.send("start", "timed"))
                time.sleep(1 / TIMERS_A_SECOND)
            ids = [started.get(TIMEOUT_SECONDS)["id"] for started in pending]
            time.sleep(TIMER_SECONDS + 1)  # Reading sooner would disturb the last timers.
            engine = orvanta.Engine(database_url=system.database_url, broker_url=system.broker_url)
            self.cleanup.callback(engine.close)
            late = []
            for id in ids:
                engine.wait(id, TIMEOUT_SECONDS)
                at = {e.event: e.at for e in engine.history(id) if e.element_id == "nap"}
                waited = (at["completed"] - at["started"]).total_seconds()
                late.append((waited - TIMER_SECONDS) * 1000)
        remark = f"median {number(median(late))} ms; {count:,} timers, with {self.among}"
        worst = quantiles(late, n=100, method="inclusive")[98]
        yield "A timer's lateness at the 99th percentile", worst, "ms", remark

    def idle(self) -> Iterator[Row]:
        for name, system in ("nothing waiting", self.plain), (self.among, self.crowded):
            with system.running():
                time.sleep(3)
                roots = system.children[0], self.postgres.process, self.redis.process
                before, seconds = cpu_seconds(roots), max(3, self.scaled(IDLE_SECONDS))
                time.sleep(seconds)
                after = cpu_seconds(roots)
            shares = [(b - a) / seconds * 100 for a, b in zip(before, after, strict=True)]
            remark = "worker {:.1f}, PostgreSQL {:.1f}, Redis {:.1f}".format(*shares)
            yield f"An idle stack, with {name}", sum(shares), "% of a core", remark

    def memory(self) -> Iterator[Row]:
        work = replace(THROUGHPUT, instances=self.scaled(10_000 // MEMORY_SAMPLES))
        batch, samples = work.instances * work.steps, []
        with self.stack(2).running() as system:
            for _ in range(MEMORY_SAMPLES):
                if system.run(work, "")[1] != work.expected():
                    sys.exit("Orvanta gave a wrong result")
                samples.append(largest_processes(system))
        for role, size in samples[-1].items():
            remark = f"{number(samples[1].get(role, 0))} MB after {2 * batch:,}"
            yield f"Memory of {role} after {MEMORY_SAMPLES * batch:,} jobs", size, "MB", remark

    def cli(self) -> Iterator[Row]:
        xml = model(replace(THROUGHPUT, steps=3), increment)
        times = defaultdict(list)
        for _ in range(self.rounds + 1):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "small.bpmn").write_text(xml)
                times["`orvanta --help`"].append(command(folder, "--help")[0])
                for when in "in a new folder", "again":
                    seconds, text = command(folder, "run", "small.bpmn", "--var", "n=0", "--json")
                    if json.loads(text)["result"] != {"n": 3}:
                        sys.exit(f"orvanta run gave a wrong result: {text}")
                    times[f"`orvanta run` on 3 tasks, {when}"].append(seconds)
        for name, rounds in times.items():
            yield name, median(rounds[1:]), "s", ""


def command(folder: str, *arguments: str) -> tuple[float, str]:
    program, began = Path(sys.executable).with_name("orvanta"), time.perf_counter()
    ended = subprocess.run([program, *arguments], cwd=folder, capture_output=True, text=True)
    if ended.returncode:
        sys.exit(f"orvanta {arguments[0]} failed:\n{ended.stderr}")
    return time.perf_counter() - began, ended.stdout


def cpu_seconds(roots: Iterable[subprocess.Popen[str]]) -> list[float]:
    """For each process, its own time and that of its descendants, living or ended."""
    parents = [psutil.Process(root.pid) for root in roots]
    return [
        sum(sum(member.cpu_times()[:4]) for member in [parent, *parent.children(recursive=True)])
        for parent in parents
    ]


def largest_processes(system: Orvanta) -> dict[str, float]:
    """The largest resident size for each role, in MB."""
    main, *others = system.processes()
    sizes = {"the worker's main process": main.memory_info().rss / 1e6}
    for member in others:
        if "orvanta_tasks.housekeeper" in member.cmdline():
            role = "the housekeeper"
        else:
            role = "a pool process" if member.ppid() == main.pid else "a runner or helper"
        sizes[role] = max(sizes.get(role, 0), member.memory_info().rss / 1e6)
    return sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", **some_of(["steps", "timers", "idle", "memory", "cli"]))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1, help="0.1 makes each count a tenth")
    parser.add_argument("--json", type=Path, default=Path("benchmarks/results/growth.json"))
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("it takes at least one round")
    extend_path()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Frozen processes must be ended.

    rows: list[Row] = []
    with ExitStack() as cleanup:
        growth = Growth(cleanup, options.rounds, options.scale)
        for name in options.work:
            for row in getattr(growth, name)():
                progress(f"{row[0]}: {number(row[1])} {row[2]} {row[3]}")
                rows.append(row)
    print(f"On {machine()}.\n")
    lines = [(name, f"{number(value)} {unit}", remark) for name, value, unit, remark in rows]
    print(table(["Measure", "Figure", "Remark"], lines))
    measures = [dict(zip(["name", "value", "unit", "remark"], row, strict=True)) for row in rows]
    save(options.json, {"machine": machine(), "rounds": options.rounds, "measures": measures})


if __name__ == "__main__":
    main()
