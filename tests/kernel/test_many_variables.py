"""An instance with more variables than its state document carries."""

from sqlalchemy import func, select

import orvanta
from orvanta.store import tables
from orvanta.testing import Sandbox
from support.models import exclusive, flow, flows, process, script, service, task, user

MANY = {f"v{n}": f"{n:0>600}" for n in range(300)}


def stored(box, query):
    return box._core.database.read(lambda connection: connection.scalar(query))


def test_every_variable_stays_readable_by_scripts_conditions_and_handlers(database_url):
    @orvanta.handler("many.count")
    def count(v7, context: orvanta.Context):
        return {"seen": len(context.variables), "seventh": int(v7)}

    model = process(
        "many",
        script("add", "def main(v1, v2, absent=3): return {'v1': int(v1) + int(v2) + absent}"),
        service("count", "many.count"),
        exclusive("check"),
        flows("start > add > count > check"),
        flow("check", "end", "Number(v299) === 299 && v1 === 6"),
    )
    with Sandbox(database_url=database_url) as box:
        box.deploy(model)
        done = box.start("many", MANY)
        assert done.result == MANY | {"v1": 6, "seen": 300, "seventh": 7}
        assert stored(box, select(func.length(tables.instances.c.state))) < 1024


def test_overwritten_variables_leave_no_rows_behind(database_url):
    with Sandbox(database_url=database_url) as box:
        box.deploy(process("many", user("hold"), task("after"), flows("start > hold > after")))
        held = box.start("many", MANY)
        for turn in range(3):
            latest = {name: f"{turn}{value}" for name, value in MANY.items()}
            assert box.set_variables(held.id, latest).variables == latest
        index = 1
        assert stored(box, select(func.count()).select_from(tables.values)) == len(MANY) + index


def test_a_handler_sees_the_values_from_when_its_job_was_made(database_url):
    with Sandbox(database_url=database_url) as box:

        @orvanta.handler("many.overwrite")
        def overwrite(context: orvanta.Context):
            box.set_variables(context.instance_id, dict.fromkeys(MANY, "x" * 600))
            return {"before": int(context.variables["v42"])}

        box.deploy(process("many", service("job", "many.overwrite"), flows("start > job > end")))
        result = box.start("many", MANY).result
        assert (result["before"], result["v42"]) == (42, "x" * 600)
