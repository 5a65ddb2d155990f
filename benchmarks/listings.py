"""Times list pages and the rollup on a database that holds many instances.

    python benchmarks/listings.py [--instances N] [--database sqlite|postgresql]

The engine runs one instance of each sort below, and SQL copies their rows under new ids. Rare
sorts lie where a page finds them last. A filter that matches nothing is the worst case of all.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from orvanta.store import tables
from orvanta.testing import Sandbox

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.models import flows, process, script, user
from support.programs import extend_path
from support.servers import Postgres

LIMIT_MS = 200
ROUNDS = 5
VERSIONS = 10
EPOCH = datetime(2030, 1, 1, tzinfo=UTC)
FILTERS: dict[str, list[dict[str, Any]]] = {
    "instances": [
        {},
        {"status": "completed"},
        {"status": "incident"},
        {"status": "suspended"},
        {"process": "order"},
        {"process": "refund"},
        {"process": "order", "status": "running"},
        {"process": "refund", "status": "completed"},
        {"process": "order", "version": 1},
        {"version": 99},
        {"business_key": "key-77"},
        {"started_after": EPOCH + timedelta(days=999)},
        {"started_before": EPOCH + timedelta(seconds=50)},
    ],
    "incidents": [
        {},
        {"status": None},
        {"status": "resolved"},
        {"process": "refund"},
        {"element_id": "check"},
        {"cause": "join_starved"},
    ],
    "jobs": [
        {},
        {"status": "completed"},
        {"status": "dead_lettered"},
        {"status": "cancelled"},
        {"status": "running"},
        {"process": "order"},
        {"process": "refund"},
        {"element_id": "price"},
        {"element_id": "check"},
        {"queue": "orvanta.go"},
    ],
    "user_tasks": [
        {},
        {"status": "completed"},
        {"status": None, "process": "refund"},
        {"element_id": "price"},
        {"assignee": "ann"},
        {"unassigned": True},
        {"candidate_group": "sales"},
        {"candidate_user": "bob", "candidate_group": "audit"},
        {"due_before": EPOCH},
    ],
}


def model(id: str, version: int) -> str:
    steps = [script(name, "def main(n): pass", orvanta_retries=0) for name in ("a", "b", "price")]
    check = user("check", name=version, orvanta_candidateGroups="sales", orvanta_dueDate="P1D")
    return str(process(id, *steps, check, flows("start > a > b > price > check > end")))


def originals(box: Sandbox) -> list[str]:
    """Per 100: 60 completed, 30 at a user task, and 10 in incident, over all the versions."""
    variables = {"customer": "c-1042", "lines": [{"sku": "A-1", "count": 2}] * 3}
    ids = []
    for version in range(VERSIONS):
        box.deploy(model("order", version))
        for name in ("a", "b"):
            box.stub(name, lambda: None)
        box.stub("price", lambda n: 1 / n)
        for n in range(10):
            ids.append(box.start("order", variables | {"n": n}).id)
            if n > 3:
                box.complete_task(box.user_tasks(instance_id=ids[-1])[0].id)
    return ids


def fill(box: Sandbox, url: str, count: int) -> None:
    ids = originals(box)
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    copies = sa.Table(
        "copies",
        sa.MetaData(),
        sa.Column("id", sa.Text),
        sa.Column("original", sa.Text, index=True),
        sa.Column("n", sa.Integer),
    )
    with engine.begin() as connection:
        copies.create(connection)
        rows = [
            {"id": f"{n:024x}", "original": ids[n % len(ids)], "n": n}
            for n in range(count - len(ids))
        ]
        connection.execute(copies.insert(), rows)
        for table in tables.metadata.tables.values():
            if "instance_id" in table.c and table is not tables.history:
                columns: dict[str, Any] = dict(table.c.items()) | {"instance_id": copies.c.id}
                if table is tables.instances:
                    columns["business_key"] = "key-" + sa.cast(copies.c.n, sa.Text)
                    columns["created_at"] = table.c.created_at + copies.c.n
                same = copies.c.original == table.c.instance_id
                query = sa.select(*columns.values()).where(same).order_by(copies.c.id)
                connection.execute(table.insert().from_select(list(columns), query))
        copies.drop(connection)
    box.deploy(model("refund", 0))
    box.start("refund", {"n": 0})
    box.claim_task(box.user_tasks(instance_id=box.start("refund", {"n": 1}).id)[0].id, "ann")
    if engine.dialect.name == "postgresql":  # what autovacuum would have done by now
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")
    engine.dispose()


def cases(box: Sandbox, count: int) -> Iterator[tuple[str, Callable[[], object]]]:
    middle = f"{count // 2:024x}"
    for name, filters in FILTERS.items():
        listing = getattr(box, name)
        by_id = [] if name == "instances" else [{"instance_id": middle}]
        for given in (*filters, *by_id, {"after": middle + "-1" * len(by_id)}):
            shown = (
                k if isinstance(v, datetime) or middle in str(v) else f"{k}={v}"
                for k, v in given.items()
            )
            yield f"{name}({', '.join(shown)})", partial(listing, **given)
        yield f"{name}(), in an empty workspace", getattr(box.acting(workspace="empty"), name)
    yield "rollup()", box.rollup
    yield "rollup(order)", partial(box.rollup, "order")


def milliseconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return (time.perf_counter() - began) * 1000


def measure(kind: str, count: int) -> dict[str, float]:
    with contextlib.ExitStack() as stack:
        if kind == "postgresql":
            url = stack.enter_context(Postgres(fsync=False)).create_database()
        else:
            url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/listings.db"
        box = stack.enter_context(Sandbox(database_url=url, now=EPOCH))
        fill(box, url, count)
        return {
            name: statistics.median(milliseconds(call) for _ in range(ROUNDS))
            for name, call in cases(box, count)
        }


def main() -> None:
    kinds = ["postgresql", "sqlite"]
    parser = argparse.ArgumentParser(description="Time list pages and the rollup.")
    parser.add_argument("--instances", type=int, default=100_000)
    parser.add_argument("--database", choices=kinds, action="append")
    options = parser.parse_args()
    extend_path()
    results = {kind: measure(kind, options.instances) for kind in options.database or kinds}
    print(f"{options.instances:,} instances; pages of 100; median of {ROUNDS} calls, in ms\n")
    print(f"{'':58}", *(f"{kind:>11}" for kind in results))
    for name in next(iter(results.values())):
        print(f"{name:58}", *(f"{times[name]:11.1f}" for times in results.values()))
    slowest = [max(times.values()) for times in results.values()]
    print(f"{'slowest':58}", *(f"{value:11.1f}" for value in slowest))
    if max(slowest) > LIMIT_MS:
        sys.exit(f"a call took more than {LIMIT_MS} ms")


if __name__ == "__main__":
    main()
