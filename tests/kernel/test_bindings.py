"""Arguments, results and handlers."""

import asyncio
import functools
import threading

import pytest

import orvanta
from orvanta import ConfigurationError, registry
from support.models import element, flow, flows, process, script, service, task


@pytest.fixture(autouse=True)
def private_handlers():
    before = dict(registry.handlers)
    yield
    registry.handlers.clear()
    registry.handlers.update(before)


def handled(box, function, variables=None, **more):
    orvanta.handler("h")(function)
    return box.run(service("a", "h", **more), flow("start", "a"), **variables or {})


def test_parameters_are_filled_by_name_from_bindings_then_variables_then_defaults(box):
    source = "def main(a, b, c=3, d=4): return [a, b, c, d]"
    part = script("s", source, inputs={"a": "b * 10"})
    instance = box.run(part, flow("start", "s"), a=1, b=2, d=None, unused=5)
    assert (instance.result["s"], instance.result["a"]) == ([20, 2, 3, None], 1)


def test_input_bindings_do_not_see_each_other(box):
    handled(box, lambda a, b: None, {"a": 1, "b": 2}, inputs={"a": "b", "b": "a"})
    assert box.calls("a") == [{"a": 2, "b": 1}]


def test_a_function_with_a_rest_parameter_gets_every_visible_variable(box):
    part = script("s", "def main(**rest): return sorted(rest)", inputs={"b": "1"})
    assert box.run(part, flow("start", "s"), a=1).result["s"] == ["a", "b"]


def test_a_job_sees_the_variables_as_they_were_when_it_was_made(box):
    large = "x" * 5000
    later = task("later", outputs={"small": "0", "large": "''"})
    box.run(
        service("a", "h"),
        later,
        flows("start > a", "start > later"),
        stubs={"a": lambda small, large: None},
        small=1,
        large=large,
    )
    assert box.calls("a") == [{"small": 1, "large": large}]


@pytest.mark.parametrize(
    ("result", "more", "expected"),
    [
        ({"x": 1, "y": None}, {}, {"x": 1, "y": None}),
        ({}, {}, {}),
        (None, {}, {}),
        (False, {}, {"a": False}),
        (0, {}, {"a": 0}),
        ("", {}, {"a": ""}),
        ([1], {}, {"a": [1]}),
        ({"x": 1}, {"orvanta_resultVariable": "r"}, {"r": {"x": 1}}),
        (None, {"orvanta_resultVariable": "r"}, {"r": None}),
        (1, {"flowable_resultVariableName": "r"}, {"r": 1}),
        ({"x": 1}, {"outputs": {"y": "result.x + 1"}}, {"y": 2}),
        (None, {"outputs": {"y": "result === null"}}, {"y": True}),
    ],
    ids=str,
)
def test_a_result_goes_where_the_model_says_or_else_by_its_type(box, result, more, expected):
    assert handled(box, lambda: result, **more).result == expected


def test_a_variable_named_result_is_hidden_only_from_output_bindings(box):
    more = {"inputs": {"n": "result"}, "outputs": {"out": "result"}}
    assert handled(box, lambda n: n + 1, {"result": 1}, **more).result == {"result": 1, "out": 2}


@pytest.mark.parametrize(
    "part",
    [
        service("a", orvanta_celeryTask="shop.charge"),
        script("a", "select 1", "postgresql", orvanta_resource="db"),
    ],
    ids=["celeryTask", "query"],
)
def test_an_object_from_a_celery_task_or_a_query_is_stored_under_the_elements_id(box, part):
    assert box.run(part, flow("start", "a"), stubs={"a": lambda: {"x": 1}}).result == {
        "a": {"x": 1}
    }


def test_a_script_by_path_is_read_beside_the_model_when_it_is_deployed(box, tmp_path):
    (tmp_path / "scripts").mkdir()
    (file := tmp_path / "scripts" / "A.PY").write_text("\ufeffdef main():\r\n    return 1\r\n")
    xml = process("p", service("a", orvanta_scriptPath="scripts\\A.PY"), flow("start", "a"))
    (tmp_path / "p.bpmn").write_text(xml)
    box.deploy(tmp_path / "p.bpmn")
    file.unlink()
    assert box.start("p").result == {"a": 1}


def test_an_inline_script_may_be_indented_with_the_xml(box):
    body = "<script><![CDATA[\n    def main():\n        return 1 < 2\n  ]]></script>"
    part = element("scriptTask", "a", body, scriptFormat="Python")
    assert box.run(part, flow("start", "a")).result == {"a": True}


def test_a_handler_gets_a_context_whose_key_is_stable_only_within_an_activation(box):
    seen = []

    def handler(context: orvanta.Context, about):
        assert about == {
            "instanceId": context.instance_id,
            "businessKey": context.business_key,
            "attempt": context.attempt,
            "idempotencyKey": context.idempotency_key,
        }
        seen.append(context)
        return {"n": context.variables["n"] + 1} if context.attempt == 2 else 1 / 0

    orvanta.handler("h")(handler)
    loop = flow("start", "a"), flow("a", "a", "n < 2"), flow("a", "end", "n == 2")
    box.run(service("a", "h", inputs={"about": "orvanta"}), *loop, business_key="k", n=0)
    box.advance(minutes=1)
    keys = [context.idempotency_key for context in seen]
    assert keys[0] == keys[1] != keys[2] == keys[3]
    assert [context.attempt for context in seen] == [1, 2, 1, 2]
    assert (seen[0].instance_id, seen[0].business_key) == (box.id, "k")


def test_a_handler_cannot_change_variables_but_by_its_result(box):
    def handler(items, context: "orvanta.Context"):
        items.append(1)
        context.variables["items"].append(2)
        with pytest.raises(TypeError):
            context.variables["new"] = 1

    assert handled(box, handler, {"items": []}).result == {"items": []}


def test_what_a_handler_logs_is_kept_with_its_job_even_if_it_fails(box):
    def handler(context: orvanta.Context):
        context.logger.info("charging %s", "card")
        raise KeyError("declined")

    handled(box, handler, orvanta_retries=0)
    assert "charging card" in box.jobs()[0].log
    assert "in handler" in box.incident.error["stack"]


def test_what_a_script_prints_is_its_log_and_not_its_result(box):
    part = script("a", "def main():\n    print('{}')\n    return 1")
    assert (box.run(part, flow("start", "a")).result, box.jobs()[0].log) == ({"a": 1}, "{}\n")


def test_a_handler_may_be_async_and_may_be_decorated(box):
    async def double(n):
        await asyncio.sleep(0)
        return n * 2

    wrapper = functools.wraps(double)(lambda *args, **kwargs: double(*args, **kwargs))
    assert handled(box, wrapper, {"n": 2, "other": 0}).result["a"] == 4


def test_an_async_handler_is_cancelled_at_its_timeout(box):
    cancelled = threading.Event()

    async def handler():
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    handled(box, handler, orvanta_timeout="PT0.5S")
    assert box.incident.error["name"] == "TimeoutError"
    assert cancelled.wait(30)


def test_a_handler_that_exits_fails_its_job_and_not_its_worker(box):
    def handler():
        raise SystemExit(3)

    handled(box, handler, orvanta_retries=0)
    assert box.incident.error["name"] == "SystemExit"


def test_two_modules_cannot_register_one_handler_name():
    orvanta.handler("h")(lambda: 1)
    with pytest.raises(ConfigurationError, match="registered already"):
        orvanta.handler("h")(functools.reduce)
