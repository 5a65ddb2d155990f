"""A loop that turns on request and times itself, and a crowd of instances that only wait."""

import json
import sys
from typing import Any

import psycopg

from benchmarks.systems.base import TIMEOUT_SECONDS
from benchmarks.systems.orvanta_worker import Orvanta, increment
from support.models import exclusive, flow, flows, message, process, script, timer
from support.waiting import eventually

# The figure leaves by a file, since asking the engine would load all of the variables.
BEGIN = "import time\ndef main(): return {'began': time.time()}"
REPORT = """import json, os, time
def main(n, began, report):
    with open(report + ".new", "w") as file:
        json.dump([n, time.time() - began], file)
    os.rename(report + ".new", report)
"""
LOOP = process(
    "loop",
    message("rest", "turn"),
    script("begin", BEGIN),
    increment("step", "n"),
    exclusive("more", default="more_report"),
    script("report", REPORT),
    flow("more", "step", "n < until"),
    flows("start > rest > begin > step > more > report > rest"),
)

COPY = """
INSERT INTO {table}
SELECT copy.* FROM {table} AS original, generate_series(2, %s) AS n, jsonb_populate_record(
    original, jsonb_build_object('instance_id', lpad(to_hex(n), 24, '0'))
) AS copy
WHERE original.instance_id = %s
"""


class Loop:
    def __init__(self, system: Orvanta, variables: dict[str, Any]) -> None:
        self.system, self.turns = system, 0
        self.report = system.folder / "report.json"
        variables = variables | {"n": 0, "report": str(self.report)}
        self.id = system.call("start", "loop", variables)["id"]

    def turn(self, count: int) -> float:
        """Give the seconds that `count` more turns take."""
        self.turns += count
        self.system.call("message", "turn", {"until": self.turns}, instance_id=self.id)
        eventually(self.report.exists, TIMEOUT_SECONDS)
        turns, seconds = json.loads(self.report.read_text())
        self.report.unlink()
        if turns != self.turns:
            sys.exit(f"the loop made {turns} turns instead of {self.turns}")
        return seconds


def crowd(system: Orvanta, count: int) -> None:
    """Start one instance that waits for a month, and copy its rows, which is quicker than more."""
    system.call("deploy", process("waiting", timer("month", "P30D"), flows("start > month > end")))

    def waits(id: str) -> bool:
        return [t["state"] for t in system.call("instance", id)["tokens"]] == ["waiting_for_timer"]

    original = system.call("start", "waiting")["id"]
    eventually(lambda: waits(original))
    with psycopg.connect(system.database_url) as connection:
        for table in "orvanta_instances", "orvanta_timers", "orvanta_history":
            connection.execute(COPY.format(table=table), [count, original])
    eventually(lambda: waits(f"{count:024x}"))
