"""Loops, multi-instance, compensation, ad-hoc sub-processes, quantities and data associations."""

import pytest

import orvanta
from orvanta.kernel.loops import WINDOW
from support.models import (
    ad_hoc,
    boundary,
    call,
    each,
    element,
    end_with,
    event_sub,
    exclusive,
    flow,
    flows,
    holding,
    looping,
    parallel,
    process,
    service,
    starts_on,
    sub,
    task,
    throw,
    transaction,
    undone_by,
    user,
)
from support.passes import Passes

OVER_ITEMS = {"collection": "items", "elementVariable": "item", "outputCollection": "out"}


def test_outputs_are_in_input_order_and_new_names_stay_in_their_iteration(box):
    box.run(
        each(user("u", inputs={"n": "item"}), **OVER_ITEMS), flows("start > u"), items=[1, 2, 3]
    )
    for found in reversed(list(box.user_tasks())):
        box.complete_task(found.id, {"twice": found.inputs["n"] * 2})
    assert box.current.result == {"items": [1, 2, 3], "out": [{"twice": n} for n in (2, 4, 6)]}


@pytest.mark.parametrize(
    ("more", "open_tasks"), [({}, 300), ({"sequential": True}, 1), ({"maxConcurrency": 7}, 7)]
)
def test_every_iteration_that_waits_for_a_person_exists_unless_the_model_bounds_them(
    box, more, open_tasks
):
    box.run(each(user("u"), 300, **more), flows("start > u"))
    assert len(box.user_tasks()) == open_tasks
    assert box.cancel(box.id).tokens == box.user_tasks() == []


def test_a_completion_condition_cancels_the_rest(box):
    vote = each(
        user("u"),
        3,
        until="nrOfCompletedInstances == 2",
        outputCollection="out",
        outputElement="loopCounter",
    )
    box.run(vote, flows("start > u > after"))
    box.finish("u")
    assert box.finish("u").result == {"out": [0, 1, None]}
    assert (box.trace(), box.trace("cancelled")) == (["start", "u", "u", "after"], ["u"])


def test_an_empty_collection_completes_at_once_and_a_wrong_one_can_be_fixed(box):
    box.run(each(user("u"), **OVER_ITEMS), flows("start > u"), items="abc")
    assert "not a list" in box.incident.message
    box.set_variables(box.id, {"items": []})
    assert box.retry(box.incident.id).result == {"items": [], "out": []}


def test_a_failed_iteration_is_retried_or_skipped_alone(box):
    work = each(service("w", "x", orvanta_retries=0), **OVER_ITEMS)
    box.run(work, flows("start > w"), stubs={"w": lambda item: 6 // item}, items=[1, 0, 2])
    assert box.retry(box.incident.id).status == "incident"
    assert box.skip(box.incident.id, 9).result["out"] == [6, 9, 3]
    assert [arguments["item"] for arguments in box.calls("w")] == [1, 0, 2, 0]


def test_an_error_in_one_iteration_interrupts_them_all(box):
    inside = sub("s", user("u"), end_with("fail", "error E"), flows("s_start > u > fail"))
    box.run(each(inside, 3), boundary("b", "s", "error E"), flows("start > s"))
    assert box.finish("u").status == "completed"
    assert (box.trace()[-2:], box.trace("cancelled").count("u")) == (["fail", "b"], 2)


def test_nested_multi_instances_gather_their_own_outputs(box):
    cell = each(
        task("t"),
        collection="item",
        elementVariable="n",
        outputCollection="row",
        outputElement="n + 1",
    )
    rows = each(sub("s", cell), **OVER_ITEMS, outputElement="row")
    assert box.run(rows, flows("start > s"), items=[[1, 2], [], [3]]).result["out"] == [
        [2, 3],
        [],
        [4],
    ]


def test_too_many_iterations_at_once_are_an_incident_that_names_the_way_out(box):
    box.run(each(user("u"), 20_001), flows("start > u"))
    assert "maxConcurrency" in box.incident.message


def test_a_long_multi_instance_of_jobs_keeps_a_bounded_state_and_leaves_no_side_row():
    work = each(service("w", "x"), **OVER_ITEMS, outputElement="item")
    passes, sizes = Passes(process("p", work, flows("start > w")), items=list(range(3000))), []
    while passes.run() and not passes.state.ending:
        assert len(passes.waiting) <= WINDOW
        sizes.append(len(passes.stored))
        for token in reversed(passes.waiting):
            passes.resume(token)
    large = passes.state.scopes[0].variables.large
    assert bytes(passes.values[large["out"]]) == bytes(passes.values[large["items"]])
    assert (max(sizes) < sizes[0] * 1.3, len(passes.values)) == (True, 2)


@pytest.mark.parametrize(
    ("condition", "more", "turns"),
    [
        ("n < 3", {}, 3),
        ("false", {}, 1),
        ("false", {"testBefore": "true"}, 0),
        ("true", {"loopMaximum": 4}, 4),
        ("loopCounter < 2", {}, 2),
    ],
)
def test_a_standard_loop_takes_its_turns(box, condition, more, turns):
    step = looping(task("t", outputs={"n": "n + 1"}), condition, **more)
    assert box.run(step, flows("start > t > after"), n=0).result == {"n": turns}
    assert box.trace() == ["start", *["t"] * turns, "after"]


def test_compensation_runs_last_first_on_snapshots_and_only_once(box):
    steps = [task(name, outputs={"booking": f"'{name}'.repeat(2000)"}) for name in "abc"]
    undo = [part for name in "ab" for part in undone_by(name, service(f"un{name}", "x"))]
    throws = throw("undo", "compensate"), throw("again", "compensate")
    stubs = {f"un{name}": lambda booking: {"last": booking[0]} for name in "ab"}
    done = box.run(steps, undo, *throws, flows("start > a > b > c > undo > again"), stubs=stubs)
    assert box.trace()[4:] == ["unb", "una", "undo", "again"]
    assert done.result == {"booking": "c" * 2000, "last": "a"}


def test_one_activity_can_be_compensated_and_the_rest_later(box):
    parts = (
        undone_by("a", "una"),
        undone_by("b", "unb"),
        throw("one", "compensate a"),
        end_with("all", "compensate"),
    )
    assert box.run(*parts, flows("start > a > b > one > all")).status == "completed"
    assert box.trace()[3:] == ["una", "one", "unb", "all"]


def test_each_iteration_of_a_sub_process_is_undone_with_its_own_item(box):
    inside = sub("s", undone_by("a", service("una", "x")), flows("s_start > a"))
    loop = each(inside, sequential=True, collection="items", elementVariable="item")
    box.run(
        loop,
        throw("undo", "compensate"),
        flows("start > s > undo"),
        stubs={"una": lambda item: None},
        items=[1, 2, 3],
    )
    assert (box.current.status, box.calls("una")) == ("completed", [{"item": n} for n in (3, 2, 1)])


def test_a_compensation_event_sub_process_replaces_the_default_and_may_invoke_it(box):
    handler = event_sub(
        "h", starts_on("on", "compensate"), throw("inner", "compensate"), flows("on > note > inner")
    )
    inside = sub("s", handler, undone_by("a", "una"), flows("s_start > a"))
    assert (
        box.run(inside, throw("undo", "compensate"), flows("start > s > undo")).status
        == "completed"
    )
    assert box.trace()[4:] == ["on", "note", "una", "inner", "h", "undo"]


def test_a_throw_that_does_not_wait_goes_on_beside_its_handlers(box):
    undo = element(
        "intermediateThrowEvent", "undo", '<compensateEventDefinition waitForCompletion="false"/>'
    )
    box.run(undone_by("a", user("una")), undo, flows("start > a > undo > after"))
    assert box.finish("una").status == "completed"
    assert box.trace() == ["start", "a", "undo", "after", "una"]


def test_a_cancelled_transaction_stops_compensates_and_leaves_by_its_boundary(box):
    inside = transaction(
        "t",
        undone_by("a", user("una")),
        user("slow"),
        user("ask"),
        end_with("cancel", "cancel"),
        flows("t_start > a > ask > cancel", "t_start > slow"),
    )
    box.run(inside, boundary("b", "t", "cancel"), flows("start > t > never"))
    box.finish("ask")
    assert [found.element_id for found in box.user_tasks()] == ["una"]
    assert box.finish("una").status == "completed"
    assert (box.trace()[-3:], box.trace("cancelled")) == (["una", "cancel", "b"], ["slow", "t"])


@pytest.mark.parametrize(("ordering", "offered"), [("Parallel", 3), ("Sequential", 1)])
def test_an_ad_hoc_sub_process_ends_when_its_condition_holds(box, ordering, offered):
    box.run(
        ad_hoc("s", *map(user, "abc"), until="ok", ordering=ordering), flows("start > s"), ok=False
    )
    assert len(box.user_tasks()) == offered
    box.finish("a")
    assert box.finish("b", ok=True).status == "completed"
    assert box.trace() == ["start", "a", "b", "s"]


def test_an_ad_hoc_sub_process_that_runs_out_of_activities_is_an_incident(box):
    box.run(ad_hoc("s", task("a"), until="ok"), flows("start > s"), ok=False)
    box.set_variables(box.id, {"ok": True})
    assert box.retry(box.incident.id).status == "completed"


def test_a_complex_gateway_fires_once_on_its_quorum_and_resets_after_the_rest(box):
    join = element(
        "complexGateway", "join", "<activationCondition>activationCount >= 2</activationCondition>"
    )
    branches = flows(*(f"start > {name} > join" for name in "abc"), "join > go")
    box.run(join, *map(user, "abc"), branches, flow("join", "reset", "!waitingForStart"))
    for name in "abc":
        box.finish(name)
    assert box.current.status == "completed"
    assert box.trace() == ["start", "a", "b", "join", "go", "c", "join", "reset"]


def test_quantities_multiply_and_gather_tokens(box):
    box.run(task("a", completionQuantity=3), task("c", startQuantity=2), flows("start > a > b > c"))
    assert (box.trace().count("b"), box.trace().count("c")) == (3, 1)
    assert (box.incident.cause, "1 of its 2" in box.incident.message) == ("join_starved", True)


def test_data_associations_feed_arguments_and_store_outputs(box):
    data = [
        element("dataObject", "in", name="Order total"),
        element("dataObject", "out", name="fee"),
    ]
    specification = """<ioSpecification><dataInput id="i" name="amount"/>
        <dataOutput id="o" name="cut"/>
        <dataOutput id="unused"/></ioSpecification>
        <dataInputAssociation><sourceRef>in</sourceRef><targetRef>i</targetRef></dataInputAssociation>
        <dataOutputAssociation><sourceRef>o</sourceRef><targetRef>out</targetRef>
        <transformation>cut + 1</transformation></dataOutputAssociation>"""
    work = holding(service("w", "x"), specification)
    box.run(
        work, data, flows("start > w"), stubs={"w": lambda amount: {"cut": amount / 10, "x": 0}}
    )
    assert (box.incident.cause, box.calls("w")) == ("input_transform_failed", [])
    box.set_variables(box.id, {"Order total": 50})
    assert box.retry(box.incident.id).result == {"Order total": 50, "fee": 6}


def test_a_call_of_a_global_task_is_that_task(box):
    part = call("c", "g")
    part.declarations = {'<globalUserTask id="g"/>'}
    box.run(part, flows("start > c"))
    assert box.finish("c", n=1).result == {"n": 1}


def test_a_business_rule_task_is_bound_like_a_service_task(box):
    rule = element("businessRuleTask", "r", orvanta_handler="x")
    assert box.run(rule, flows("start > r"), stubs={"r": lambda: {"n": 1}}).result == {"n": 1}


@pytest.mark.parametrize(("split", "warns"), [(exclusive, True), (parallel, False)])
def test_a_parallel_join_of_the_branches_of_one_choice_is_warned_of(split, warns):
    model = process("p", split("s"), parallel("j"), flows("start > s > a > j", "s > b > j"))
    assert any(issue.code == "likely_deadlock" for issue in orvanta.validate(model)) == warns


@pytest.mark.parametrize(
    ("code", "parts"),
    [
        ("invalid_loop", [each(task("x"))]),
        ("invalid_loop", [looping(task("x"))]),
        ("invalid_attribute", [each(task("x"), -1)]),
        ("invalid_attribute", [task("x", startQuantity=0)]),
        ("unknown_attribute", [each(sub("x"), 1, maxConcurency=2)]),
        ("invalid_boundary", [end_with("x", "cancel")]),
        ("invalid_boundary", [boundary("b", "x", "cancel")]),
        ("invalid_boundary", [boundary("b", "x", "compensate")]),
        ("invalid_start_event", [starts_on("on", "error E")]),
        ("invalid_start_event", [event_sub("h", flows("h_start > a"))]),
        ("invalid_flow", [element("eventBasedGateway", "x"), flow("x", "a")]),
        ("invalid_flow", [task("x", isForCompensation="true")]),
        ("missing_reference", [throw("x", "link nowhere")]),
        ("missing_reference", [throw("x", "compensate nothing")]),
        (
            "missing_reference",
            [element("endEvent", "x", "<eventDefinitionRef>no</eventDefinitionRef>")],
        ),
        ("invalid_attribute", [boundary("b", "x", "timer 0 0 9 ? * 2")]),
        ("invalid_attribute", [boundary("b", "x", "timer R/PT0S")]),
    ],
)
def test_what_would_run_wrongly_is_refused(code, parts):
    issues = orvanta.validate(process("p", *parts, flow("start", "x")))
    assert [issue.code for issue in issues if issue.severity == "error"] == [code]


def test_the_items_of_a_variable_reach_their_iterations_exactly(box):
    items = [2**63 + 1, "\0", {"a": None}]
    loop = each(service("w", "x"), **OVER_ITEMS)
    assert (
        box.run(loop, flows("start > w"), stubs={"w": lambda item: item}, items=items).result["out"]
        == items
    )
