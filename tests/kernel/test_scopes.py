"""Sub-processes, their anchors, and where variables live."""

import pytest

from support.models import element, flow, flows, service, sub, task, terminate, user


def test_an_anchor_waits_until_every_token_inside_is_consumed(box):
    inside = sub("scope", user("a"), user("b"), flows("s_start > a > s_end", "s_start > b"))
    tokens = {t.element_id: t for t in box.run(inside, flows("start > scope > after")).tokens}
    assert tokens["a"].anchor_id == tokens["b"].anchor_id == tokens["scope"].id
    box.finish("a")
    assert box.places == ["b", "scope"]
    box.finish("b")
    assert box.trace()[-3:] == ["b", "scope", "after"]


def test_sub_processes_nested_a_hundred_deep_drain_from_the_inside(box):
    part = user("s100")
    for depth in reversed(range(100)):
        part = sub(f"s{depth}", part, flow(f"s{depth}_start", part.id))
    box.run(part, flow("start", "s0"))
    assert box.finish("s100").status == "completed"
    assert box.trace()[-101:] == [f"s{depth}" for depth in reversed(range(101))]


def test_an_empty_sub_process_completes_at_once(box):
    assert box.run(sub("scope"), flows("start > scope > end")).status == "completed"


def test_a_sub_process_with_no_start_event_starts_each_element_that_no_flow_enters(box):
    box.run(sub("scope", task("c"), flows("a > b")), flows("start > scope"))
    assert sorted(box.trace()) == ["a", "b", "c", "scope", "start"]


def around(*parts, **more):
    return sub("scope", *parts, flow("s_start", parts[0].id), **more), flows("start > scope > end")


def test_a_new_name_that_is_written_inside_a_sub_process_goes_to_the_root(box):
    assert box.run(*around(task("a", outputs={"b": "a + 1"})), a=1).result == {"a": 1, "b": 2}


def test_a_sub_process_holds_its_inputs_and_its_outputs_can_read_them(box):
    parts = around(task("a", outputs={"x": "x + 1"}), inputs={"x": "x * 10"}, outputs={"y": "x"})
    assert box.run(*parts, x=1).result == {"x": 1, "y": 11}


@pytest.mark.parametrize("tag", ["dataObject", "property"])
def test_a_sub_process_holds_its_data_objects_and_properties(box, tag):
    write = task("a", outputs={"x": "2", "before": "typeof x"})
    parts = around(write, element(tag, "data", name="x"), outputs={"y": "x"})
    assert box.run(*parts, x=1).result == {"x": 1, "y": 2, "before": "undefined"}


def test_a_job_sees_the_nearest_value_of_each_name(box):
    inner = sub("inner", service("a", "h"), flow("i_start", "a"), inputs={"z": "'inner'"})
    parts = around(inner, inputs={"y": "'outer'", "z": "'outer'"})
    box.run(*parts, stubs={"a": lambda x, y, z: None}, x="root", y="root", z="root")
    assert box.calls("a") == [{"x": "root", "y": "outer", "z": "inner"}]


def test_a_write_goes_to_the_nearest_scope_that_holds_the_name(box):
    inner = sub("inner", task("a", outputs={"x": "5"}), flow("i_start", "a"))
    assert box.run(*around(inner, inputs={"x": "0"}, outputs={"y": "x"})).result == {"y": 5}


def test_each_activation_of_a_sub_process_has_variables_of_its_own(box):
    scope = sub("scope", user("a"), service("b", "h"), flows("s_start > a > b"), inputs={"x": "n"})
    first, second = task("first", outputs={"n": "1"}), task("second", outputs={"n": "2"})
    box.run(
        scope,
        first,
        second,
        flows("start > first > scope", "start > second > scope"),
        stubs={"b": lambda x: None},
    )
    box.finish("a")
    box.finish("a")
    assert box.calls("b") == [{"x": 1}, {"x": 2}]


def test_a_failed_output_of_a_sub_process_is_retried_without_running_its_inside_again(box):
    box.run(*around(task("a"), inputs={"x": "null"}, outputs={"y": "x.id"}))
    assert (box.incident.cause, box.incident.element_id) == ("input_transform_failed", "scope")
    box.set_variables(box.id, {"x": {"id": 7}})
    assert (box.retry(box.incident.id).result, box.trace().count("a")) == ({"y": 7}, 1)


def terminating(stop):
    inner = sub("inner", user("deep"), flow("i_start", "deep"))
    inside = flows("s_start > inner", "s_start > go > stop")
    scope = sub("scope", inner, user("go"), stop, inside)
    return scope, user("beside"), user("after"), flows("start > scope > after", "start > beside")


def test_a_terminate_end_event_in_a_sub_process_ends_that_scope_only(box):
    box.run(*terminating(terminate("stop")))
    assert (box.finish("go").status, box.places) == ("running", ["after", "beside"])
    assert box.trace("cancelled") == ["deep", "inner"]


def test_terminate_all_ends_the_instance_from_a_sub_process(box):
    definition = '<terminateEventDefinition flowable:terminateAll="true"/>'
    box.run(*terminating(element("endEvent", "stop", definition)))
    assert (box.finish("go").status, box.places, box.user_tasks()) == ("terminated", [], [])
