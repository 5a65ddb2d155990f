"""The causes of incidents, and what a retry repeats. Starved joins are with the joins."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from orvanta import ConflictError
from orvanta.kernel.state import IncidentWait
from support.boxes import START, Box, raising
from support.models import (
    element,
    error_boundary,
    exclusive,
    flow,
    flows,
    inclusive,
    message,
    process,
    service,
    sub,
    task,
    timer,
    user,
)
from support.passes import Passes


def fix(box, **variables):
    box.set_variables(box.id, variables)
    return box.retry(box.incident.id)


def test_a_retry_runs_the_failed_activity_and_nothing_else(box):
    box.run(
        *(service(name, "h", orvanta_retries=0) for name in ("pay", "ship", "beside")),
        flows("start > pay > ship > end", "start > beside"),
        stubs={"pay": lambda: None, "beside": lambda: None, "ship": lambda n: 6 // n},
        n=0,
    )
    assert (box.incident.cause, box.incident.element_id) == ("activity_failed", "ship")
    assert fix(box, n=2).result == {"n": 2, "ship": 3}
    assert [len(box.calls(name)) for name in ("pay", "beside", "ship")] == [1, 1, 2]


def test_a_retry_without_a_fix_spends_a_fresh_budget_and_opens_a_new_incident(box):
    box.run(service("a", "h"), flow("start", "a"), stubs={"a": raising(KeyError())})
    box.advance(minutes=1)
    first = box.incident
    box.retry(first.id)
    box.advance(minutes=1)
    assert (box.incident.id != first.id, len(box.calls("a"))) == (True, 6)
    with pytest.raises(ConflictError):
        box.retry(first.id)


def test_other_branches_go_on_while_an_incident_is_open(box):
    box.run(task("a", inputs={"x": "y"}), user("b"), flows("start > a", "start > b > after"))
    assert (box.finish("b").status, box.trace()[-1]) == ("incident", "after")


@pytest.mark.parametrize("splitter", [exclusive, inclusive, task])
def test_a_split_with_no_flow_to_take_has_no_outgoing_path(box, splitter):
    box.run(splitter("g"), flow("start", "g"), flow("g", "end", "n > 0"), n=0)
    assert (box.incident.cause, box.incident.element_id) == ("no_outgoing_path", "g")
    assert box.retry(box.incident.id).incidents[0].cause == "no_outgoing_path"
    assert (fix(box, n=1).status, box.trace().count("g")) == ("completed", 1)


@pytest.mark.parametrize(
    "condition",
    [
        "missing > 1",
        "order.nothing.id",
        "order.nothing",
        "n = 1",
        "${n = 1}",
        "n / 0 * 0",
        "() => true",
        "Promise.resolve(false)",
        "(() => { throw 0 })()",
        "(() => { for (;;); })()",
        "'x'.repeat(2 ** 29)",
        "${missing}",
        "${n}",
    ],
)
def test_a_condition_that_fails_is_never_read_as_false(box, condition):
    parts = exclusive("g", default="g_no"), flows("start > g > no"), flow("g", "yes", condition)
    box.run(*parts, n=0, order={})
    assert (box.incident.cause, box.trace()) == ("gateway_condition_failed", ["start"])
    assert '"g_yes"' in box.incident.message
    assert condition in box.incident.message


def test_an_inclusive_split_takes_no_flow_if_any_condition_fails(box):
    box.run(inclusive("g"), flow("start", "g"), flow("g", "a", "true"), flow("g", "b", "late"))
    assert box.trace() == ["start"]
    fix(box, late=True)
    assert box.trace() == ["start", "g", "a", "b"]


@pytest.mark.parametrize("before", [["pay > g"], []], ids=["at a gateway", "on the task's flow"])
def test_a_payment_runs_once_when_the_condition_after_it_fails(box, before):
    source = "g" if before else "pay"
    parts = [service("pay", "h"), *flows("start > pay", *before), flow(source, "end", "order.ok")]
    box.run(parts, [exclusive("g")] if before else [], stubs={"pay": lambda: "r-1"}, order=None)
    assert box.incident.cause == "gateway_condition_failed"
    assert fix(box, order={"ok": True}).result["pay"] == "r-1"
    assert len(box.calls("pay")) == 1


def test_a_failed_input_binding_makes_no_job_and_reaches_no_boundary(box):
    parts = service("a", "h", inputs={"id": "order.id"}), error_boundary("b", "a")
    box.run(*parts, flow("start", "a"), stubs={"a": lambda id: id})
    assert (box.incident.cause, box.jobs()) == ("input_transform_failed", [])
    assert 'the input "id"' in box.incident.message
    assert fix(box, order={"id": 7}).result["a"] == 7


def test_a_required_parameter_with_no_value_is_a_failed_input(box):
    box.run(
        service("a", "h"),
        error_boundary("b", "a"),
        flow("start", "a"),
        stubs={"a": lambda amount: amount},
    )
    assert box.incident.cause == "input_transform_failed"
    assert '"amount"' in box.incident.message
    assert fix(box, amount=None).status == "completed"


def test_a_failed_output_binding_writes_nothing_and_its_retry_keeps_the_jobs_result(box):
    outputs = {"first": "result", "second": "result * rate + given"}
    pay = service("a", "h", inputs={"given": "1"}, outputs=outputs, orvanta_resultVariable="r")
    box.run(pay, flow("start", "a"), stubs={"a": lambda: 10})
    assert (box.incident.cause, box.current.variables) == ("input_transform_failed", {})
    assert fix(box, rate=2).result == {"rate": 2, "r": 10, "first": 10, "second": 21}
    assert len(box.calls("a")) == 1


def test_a_fix_reaches_the_scope_where_the_bad_value_lives(box):
    inner = task("a", outputs={"id": "order.id"})
    box.run(sub("s", inner, flow("s_start", "a"), inputs={"order": "null"}), flow("start", "s"))
    assert fix(box, order={"id": 7}).result == {"id": 7}


def test_a_handler_that_no_worker_has_is_an_incident_that_no_boundary_hides(box):
    box.run(service("a", "nobody.home"), error_boundary("b", "a"), flow("start", "a"))
    assert box.incident.cause == "activity_failed"
    assert "nobody.home" in box.incident.message


class Stamp:
    def execute(self, environment):
        return environment.node.outgoing


def test_an_element_with_no_handler_here_is_unsupported_until_one_is_registered(database_url):
    with Box(database_url=database_url, elements={"stamp": Stamp()}) as able:
        able.run(user("a"), task("b", orvanta_element="stamp"), flows("start > a > b > end"))
        with Box(database_url=database_url) as unable:
            unable.complete_task(unable.user_tasks()[0].id)
        assert (able.incident.cause, able.incident.element_id) == ("unsupported_element", "b")
        assert able.retry(able.incident.id).status == "completed"


@pytest.mark.parametrize(
    "parts",
    [
        [element("task", "a", "<standardLoopCharacteristics/>")],
        [element("callActivity", "a")],
        [exclusive("a"), flow("a", "end", "n >")],
        [element("boundaryEvent", "b", "<timerEventDefinition/>", attachedToRef="a")],
    ],
    ids=["a marker", "a kind", "a condition", "a boundary"],
)
def test_a_stored_element_that_validation_would_refuse_does_not_run(parts):
    passes = Passes(process("p", parts, flow("start", "a")))
    assert passes.run()[-1] == "a incident"
    assert [t.wait for t in passes.state.tokens.values()] == [IncidentWait("unsupported_element")]


@pytest.fixture
def stored(tmp_path):
    """The URL of a database, and a way to damage it."""

    def execute(statement, *values):
        with closing(sqlite3.connect(tmp_path / "o.db")) as connection, connection:
            return connection.execute(statement, values).fetchall()

    return f"sqlite:///{tmp_path / 'o.db'}", execute


def test_an_unreadable_model_is_an_engine_error_that_loses_no_news(stored):
    url, execute = stored
    with Box(database_url=url) as first:
        first.run(message("a", "m"), flows("start > a > end"))
    [(xml,)] = execute("SELECT xml FROM orvanta_versions")
    execute("UPDATE orvanta_versions SET xml = 'damaged'")
    with Box(database_url=url) as box:
        box.id = first.id
        box.message("m", {"n": 1}, instance_id=box.id)
        assert (box.incident.cause, box.incident.element_id) == ("engine_error", "a")
        execute("UPDATE orvanta_versions SET xml = ?", xml)
        assert box.retry(box.incident.id).result == {"n": 1}


def test_a_stranded_timer_is_parked_again_for_the_same_time_and_the_repair_is_recorded(stored):
    url, execute = stored
    with Box(database_url=url) as box:
        box.run(timer("t", "PT2H"), flows("start > t > end"))
        execute("DELETE FROM orvanta_timers")
        box.advance(hours=1)
        box._housekeeper.repair_stranded()
        [repair] = box.incidents(status=None)
        assert (repair.cause, repair.status, box.current.status) == (
            "stranded",
            "resolved",
            "running",
        )
        box.advance(hours=5)
        assert box.current.ended_at == START + timedelta(hours=2)
