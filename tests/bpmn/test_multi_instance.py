"""Multi-instance and loops in the awkward cases: failures, nesting and the activity's own data."""

from collections import Counter

import pytest

from orvanta.kernel import ledger
from orvanta.kernel.loops import CROWD, WINDOW
from support.models import (
    boundary,
    each,
    element,
    flows,
    holding,
    looping,
    process,
    send,
    service,
    sub,
    task,
    user,
)
from support.passes import Passes

OVER_ITEMS = {"collection": "items", "elementVariable": "item", "outputCollection": "out"}
MANY = WINDOW + 20


def run_failing(box, work, fails):
    def stub(item):
        if fails(item):
            raise ValueError(item)
        return item

    return box.run(work, flows("start > w"), stubs={"w": stub}, items=list(range(MANY)))


def test_iterations_in_incident_do_not_hold_up_the_other_items(box):
    broken = set(range(WINDOW + 5))
    run_failing(box, each(service("w", "x", orvanta_retries=0), **OVER_ITEMS), broken.__contains__)
    assert len(box.calls("w")) == MANY
    assert {t.iteration for t in box.current.tokens if t.state == "incident"} == broken
    broken.clear()
    box.retry_incidents()
    assert box.current.result["out"] == list(range(MANY))


def test_iterations_that_wait_for_a_retry_do_not_hold_up_the_other_items(box):
    tries = Counter()
    work = each(service("w", "x", orvanta_retryDelay="PT1H"), **OVER_ITEMS)
    run_failing(box, work, lambda item: tries.update([item]) or tries[item] == 1)
    box.advance(hours=1)
    assert box.current.result["out"] == list(range(MANY))


@pytest.mark.parametrize(("more", "begun"), [({"maxConcurrency": 3}, 3), ({"sequential": True}, 1)])
def test_a_bound_that_the_model_sets_counts_failed_iterations(box, more, begun):
    run_failing(box, each(service("w", "x", orvanta_retries=0), **OVER_ITEMS, **more), lambda _: 1)
    assert len(box.calls("w")) == len(box.incidents()) == begun


def test_an_outage_widens_the_window_only_so_far(box, monkeypatch):
    monkeypatch.setattr(ledger, "MOST_TOKENS_TO_WIDEN", WINDOW + 10)
    run_failing(box, each(service("w", "x", orvanta_retries=0), **OVER_ITEMS), lambda _: True)
    assert len(box.current.tokens) == WINDOW + 10
    assert box.cancel(box.id).tokens == box.incidents() == []


def test_nested_windows_do_not_multiply_past_the_token_limit():
    grid = each(sub("s", each(service("w", "x"), 150)), 150)
    passes = Passes(process("p", grid, flows("start > s")))
    while passes.run() and not passes.state.ending:
        assert len(passes.state.tokens) < 2 * CROWD
        for token in passes.waiting:
            passes.resume(token)
    assert (passes.state.ending, passes.history.count("w completed")) == ("completed", 150 * 150)


def test_send_tasks_wait_for_nothing_so_any_number_pass_through_the_window():
    passes = Passes(process("p", each(send("s", "m"), 20_001), flows("start > s")))
    passes.run(steps=10)
    assert passes.state.status == "running"
    assert len(passes.state.tokens) == WINDOW + 1


def test_a_loop_reads_the_data_objects_and_inputs_of_its_sub_process(box):
    inside = element("dataObject", "price"), task("t", outputs={"price": "n * 2"})
    work = each(
        sub("s", *inside, inputs={"n": "item + 1"}),
        sequential=True,
        until="price > 4",
        outputElement="[n, price]",
        **OVER_ITEMS,
    )
    done = box.run(work, flows("start > s"), items=[1, 2, 3], price=0)
    assert done.result == {"items": [1, 2, 3], "price": 0, "out": [[2, 4], [3, 6], None]}


def test_a_standard_loop_reads_the_data_objects_of_its_sub_process(box):
    inside = element("dataObject", "ok"), task("t", outputs={"ok": "loopCounter == 2"})
    assert box.run(looping(sub("s", *inside), "!ok"), flows("start > s")).result == {}
    assert box.trace().count("t") == 3


def test_an_output_element_reads_the_inputs_of_its_task_even_after_a_skip(box):
    work = service("w", "x", inputs={"n": "item - 1"}, orvanta_retries=0)
    work = each(work, outputElement="[n, result]", **OVER_ITEMS)
    box.run(work, flows("start > w"), stubs={"w": lambda n: 6 // n}, items=[1, 3])
    assert box.skip(box.incident.id, 9).result["out"] == [[0, 9], [2, 3]]


def test_a_result_that_the_output_element_fails_on_can_be_replaced(box):
    work = each(service("w", "x"), outputElement="result.id", **OVER_ITEMS)
    box.run(work, flows("start > w"), stubs={"w": lambda item: item}, items=[None, {"id": 2}])
    assert box.skip(box.incident.id, {"id": 1}).result["out"] == [1, 2]
    assert box.trace().count("w") == len(box.calls("w")) == 2


STANDARD = """<multiInstanceLoopCharacteristics>
    <loopDataInputRef>items</loopDataInputRef><loopDataOutputRef>out</loopDataOutputRef>
    <inputDataItem id="one" name="item"/><outputDataItem id="made" name="price"/>
    </multiInstanceLoopCharacteristics>"""


@pytest.mark.parametrize("stub", [lambda item: item * 2, lambda item: {"price": item * 2}])
def test_an_output_data_item_belongs_to_its_iteration_and_defaults_to_the_result(box, stub):
    work = holding(service("w", "x"), STANDARD)
    done = box.run(work, flows("start > w"), stubs={"w": stub}, items=[1, 2], price=0)
    assert done.result == {"items": [1, 2], "price": 0, "out": [2, 4]}


def test_data_associations_reach_the_items_of_a_multi_instance(box):
    wiring = """<ioSpecification><dataInput id="i" name="n"/><dataOutput id="o" name="twice"/>
        </ioSpecification>
        <dataInputAssociation><sourceRef>one</sourceRef><targetRef>i</targetRef>
        </dataInputAssociation>
        <dataOutputAssociation><sourceRef>o</sourceRef><targetRef>made</targetRef>
        </dataOutputAssociation>"""
    work, stubs = holding(service("w", "x"), wiring + STANDARD), {"w": lambda n: {"twice": n * 2}}
    assert box.run(work, flows("start > w"), stubs=stubs, items=[1, 2]).result["out"] == [2, 4]


@pytest.mark.parametrize("interrupts", [True, False])
def test_a_boundary_timer_spans_all_iterations(box, interrupts):
    timer = boundary("b", "u", "timer PT1H", interrupts=interrupts)
    box.run(each(user("u"), 3, sequential=True), timer, flows("start > u"))
    box.advance(minutes=40)
    box.finish("u")
    box.advance(hours=2)
    assert (box.trace(), len(box.user_tasks())) == (["start", "u", "b"], int(not interrupts))


def test_a_migration_in_mid_loop_gathers_from_both_versions(box):
    def work(expression):
        return each(user("u", inputs={"n": "item"}), outputElement=expression, **OVER_ITEMS)

    box.run(work("item"), flows("start > u"), items=[1, 2])
    box.finish("u")
    box.deploy(process("p", work("n * 10"), flows("start > u")))
    box.migrate(box.id)
    assert box.finish("u").result["out"] in ([1, 20], [10, 2])


def test_the_result_of_a_sub_process_is_what_its_iteration_wrote(box):
    work = each(sub("s", task("t", outputs={"text": "'x'.repeat(item)"})), **OVER_ITEMS)
    done = box.run(work, flows("start > s"), items=[1, 2000])
    assert done.result["out"] == [{"text": "x"}, {"text": "x" * 2000}]


def test_a_computed_bound_does_not_matter_to_an_empty_collection(box):
    work = each(user("u"), maxConcurrency="items.length", **OVER_ITEMS)
    assert box.run(work, flows("start > u"), items=[]).result["out"] == []
