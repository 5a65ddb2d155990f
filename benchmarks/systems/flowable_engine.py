"""Flowable embedded in one JVM, with an async service task for each step."""

import hashlib
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.systems.base import DOWNLOADS, TIMEOUT_SECONDS, System, Timed, find_program
from benchmarks.work import FANOUT, LATENCY, THROUGHPUT, Work, model
from support.models import Part, element, flows, parallel, process

SOURCES = Path(__file__).with_name("flowable")
REPORT = '<flowable:executionListener event="start" delegateExpression="${report}"/>'
END = element("endEvent", "end", extensions=REPORT)

# Branches that reach a plain join at once collide, and are retried seconds later. One thread
# avoids that, and so does a join that is an exclusive job of its own.
GUARDED = "4 executor threads, async exclusive join"
# Flowable has a cheaper join for a multi-instance task than for a gateway.
MULTIPLE = "4 executor threads, one multi-instance task"
LOOP = f"""<multiInstanceLoopCharacteristics flowable:noWaitStatesAsyncLeave="true">
<loopCardinality>{FANOUT.steps}</loopCardinality></multiInstanceLoopCharacteristics>"""
PROCESSES = {GUARDED: "guarded", MULTIPLE: "multiple"}


def increment(id: str, variable: str, body: str = "") -> Part:
    return element(
        "serviceTask",
        id,
        body,
        flowable_delegateExpression="${increment}",
        flowable_async="true",
        flowable_exclusive="false",
    )


def fetch_jars() -> Path:
    pom = SOURCES / "pom.xml"
    folder = DOWNLOADS / f"flowable-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        command = [find_program("mvn"), "-q", "-B", "-f", pom, "dependency:copy-dependencies"]
        subprocess.run([*command, f"-DoutputDirectory={partial}"], stdout=sys.stderr, check=True)
        partial.rename(folder)
    return folder


class Flowable(System):
    title = "Flowable"
    most_instances = 400
    warm_up_seconds = 20

    def start(self) -> None:
        jars, java = fetch_jars(), find_program("java")
        release = re.search(r"flowable-engine-([\d.]+)\.jar", str(list(jars.iterdir())))[1]
        jvm = subprocess.check_output([java, "--version"], text=True).splitlines()[0]
        self.settings = (
            f"{release} on {jvm}, warmed, with a 2 GiB heap and the parallel collector. Each step "
            "is a non-exclusive async service task, run in the JVM that starts the instance. "
            "History off, UUID ids, HikariCP, a job queue of 4,096, and a poll every 50 ms."
        )
        models = [model(work, increment, end=END) for work in (THROUGHPUT, LATENCY, FANOUT)]
        join = parallel("join", flowable_async="true")
        models.append(model(replace(FANOUT, name="guarded"), increment, end=END, join=join))
        each = increment("each", "", LOOP)
        models.append(process("multiple", each, END, flows("start > each > end")))
        files = [self.folder / f"{number}.bpmn" for number in range(len(models))]
        for file, xml in zip(files, models, strict=True):
            file.write_text(xml)
        self.database_url = self.postgres.create_database()
        url = f"jdbc:postgresql://{self.database_url.partition('@')[2]}?user=postgres"
        command = [java, "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-cp", jars / "*"]
        self.hear(self.spawn(*command, SOURCES / "Bench.java", url, *files, talks=True))

    def ways(self, work: Work) -> Sequence[str]:
        if work.is_parallel:
            return ["1 executor thread", GUARDED, MULTIPLE]
        if work.instances > 1:
            return ["4 executor threads", "8 executor threads"]
        return ["1 executor thread", "4 executor threads"]

    def run(self, work: Work, way: str) -> Timed:
        request = {
            "process": PROCESSES.get(way, work.name),
            "instances": work.instances,
            "branches": work.steps if work.is_parallel else 0,
            "threads": int(way.split()[0]),
            "timeout": TIMEOUT_SECONDS,
        }
        return self.ask({self.children[0]: request})
