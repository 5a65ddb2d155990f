"""Async boundaries, seen as the division of a run into passes."""

from functools import partial

import pytest

import orvanta
from orvanta.kernel.elements import BUILT_IN
from support import models
from support.models import (
    element,
    error_boundary,
    error_end,
    exclusive,
    flow,
    flows,
    inclusive,
    message,
    message_start,
    parallel,
    process,
    receive,
    script,
    service,
    signal,
    sub,
    task,
    terminate,
    timer,
    user,
)
from support.passes import Passes

VENDORS = ["flowable", "activiti", "camunda"]


def between(make):
    return lambda **more: [make(**more), *flows("start > x > after")]


def thrown(thrower, catcher):
    scope = sub("scope", thrower, flow("s_start", thrower.id))
    return [scope, catcher, *flows("start > scope", f"{catcher.id} > after")]


MODELS = {
    "startEvent": lambda **more: [element("startEvent", "x", **more), flow("x", "after")],
    "messageStartEvent": lambda **more: [message_start("x", "m", **more), flow("x", "after")],
    "endEvent": lambda **more: [
        sub("scope", element("endEvent", "x", **more), flow("s_start", "x")),
        *flows("start > scope > after"),
    ],
    "errorEndEvent": lambda **more: thrown(
        error_end("x", "E", **more), error_boundary("b", "scope")
    ),
    "terminateEndEvent": lambda **more: [terminate("x", **more), flow("start", "x")],
    "errorBoundaryEvent": lambda **more: thrown(
        error_end("e", "E"), error_boundary("x", "scope", **more)
    ),
    "timerCatchEvent": between(partial(timer, "x", "PT1S")),
    "messageCatchEvent": between(partial(message, "x", "m")),
    "signalCatchEvent": between(partial(signal, "x", "s")),
    "task": between(partial(task, "x")),
    "manualTask": between(partial(element, "manualTask", "x")),
    "scriptTask": between(partial(script, "x", "def main(): pass")),
    "serviceTask": between(partial(service, "x", "h")),
    "userTask": between(partial(user, "x")),
    "receiveTask": between(partial(receive, "x", "m")),
    "subProcess": between(partial(sub, "x", flows("s_start > inner"))),
    "exclusiveGateway": between(partial(exclusive, "x")),
    "parallelGateway": between(partial(parallel, "x")),
    "inclusiveGateway": between(partial(inclusive, "x")),
    "complexGateway": between(partial(element, "complexGateway", "x")),
    "intermediateThrowEvent": between(partial(models.throw, "x")),
    "signalThrowEvent": between(partial(models.throw, "x", "signal s")),
    "messageThrowEvent": between(partial(models.throw, "x", "message m")),
    "escalationThrowEvent": between(partial(models.throw, "x", "escalation e")),
    "compensateThrowEvent": between(partial(models.throw, "x", "compensate")),
    "conditionalCatchEvent": between(partial(models.catch, "x", "conditional true")),
    "businessRuleTask": between(partial(element, "businessRuleTask", "x", orvanta_handler="h")),
    "callActivity": between(partial(models.call, "x", "other")),
    "transaction": between(partial(models.transaction, "x", flows("s_start > inner"))),
    "adHocSubProcess": between(partial(models.ad_hoc, "x", task("inner"))),
    "sendTask": between(partial(models.send, "x", "m")),
    "multipleThrowEvent": between(partial(models.throw, "x", "signal s", "message m")),
    "multipleCatchEvent": between(partial(models.catch, "x", "signal s", "message m")),
    "linkThrowEvent": lambda **more: linked(
        models.throw("x", "link L", **more), models.catch("c", "link L")
    ),
    "linkCatchEvent": lambda **more: linked(
        models.throw("t", "link L"), models.catch("x", "link L", **more)
    ),
    "eventSubProcess": lambda **more: handled(
        models.starts_on("on", "error"), "error E", "x", **more
    ),
    "errorStartEvent": lambda **more: handled(models.starts_on("x", "error", **more), "error E"),
    "escalationStartEvent": lambda **more: handled(
        models.starts_on("x", "escalation", **more), "escalation E"
    ),
    "escalationBoundaryEvent": lambda **more: thrown(
        models.end_with("e", "escalation E"), models.boundary("x", "scope", "escalation", **more)
    ),
    "compensateStartEvent": lambda **more: [
        sub("s", task("a"), models.event_sub("h", models.starts_on("x", "compensate", **more))),
        models.throw("undo", "compensate"),
        *flows("start > s > undo"),
    ],
    "cancelEndEvent": lambda **more: cancelled(
        models.end_with("x", "cancel", **more), models.boundary("b", "t", "cancel")
    ),
    "cancelBoundaryEvent": lambda **more: cancelled(
        models.end_with("e", "cancel"), models.boundary("x", "t", "cancel", **more)
    ),
}
TRIGGERS = {
    "message": ["message m"],
    "signal": ["signal s"],
    "timer": ["timer PT1S"],
    "conditional": ["conditional true"],
    "multiple": ["signal s", "message m"],
    "escalation": ["escalation E"],
    "compensate": ["compensate"],
}


def linked(source, target):
    return [source, target, flow("start", source.id), flow(target.id, "after")]


def handled(start, trigger, id="h", **more):
    return [models.event_sub(id, start, **more), models.end_with("e", trigger), flow("start", "e")]


def cancelled(end, catcher):
    return [models.transaction("t", end, flow("t_start", end.id)), catcher, flow("start", "t")]


def starting(triggers, **more):
    return [models.starts_on("x", *triggers, **more), flow("x", "after")]


def guarding(triggers, **more):
    return thrown(
        models.catch("never", "conditional false"), models.boundary("x", "scope", *triggers, **more)
    )


def ending(triggers, **more):
    return [models.end_with("x", *triggers, **more), flow("start", "x")]


for position, make in ("StartEvent", starting), ("BoundaryEvent", guarding), ("EndEvent", ending):
    for name, triggers in TRIGGERS.items():
        if name + position in BUILT_IN.keys() - {"compensateBoundaryEvent"}:
            MODELS.setdefault(name + position, partial(make, triggers))
NEVER_LEFT = {"errorEndEvent", "terminateEndEvent", "cancelEndEvent"}


def boundaries(*parts):
    """Run to the end. For each pass that stops while it could go on, give the history so far."""
    passes, stops = Passes(process("p", *parts)), []
    assert not passes.model.errors
    while passes.run() is not None and not passes.state.ending:
        if passes.state.wants_pass:
            stops.append(list(passes.history))
        else:
            passes.resume(passes.waiting[0])
    return stops, passes.history


def test_every_kind_of_node_has_a_model_here():
    # No token ever enters a compensation boundary, and the gateway has the test below.
    assert BUILT_IN.keys() - MODELS.keys() == {"compensateBoundaryEvent", "eventBasedGateway"}


@pytest.mark.parametrize(
    ("name", "last"), [("flowable_async", "start completed"), ("flowable_asyncLeave", "c started")]
)
def test_an_event_based_gateway_is_async_before_it_listens_or_once_it_has_chosen(name, last):
    gateway = element("eventBasedGateway", "x", **{name: "true"})
    [stop], _ = boundaries(gateway, signal("c", "s"), flows("start > x > c"))
    assert stop[-1] == last


@pytest.mark.parametrize("kind", MODELS)
def test_async_ends_the_pass_just_before_the_element_runs(kind):
    none, history = boundaries(MODELS[kind]())
    expected = [history[: history.index("x started")]], history
    assert none == []
    for name in [f"{vendor}_{word}" for vendor in VENDORS for word in ("async", "asyncBefore")]:
        assert boundaries(MODELS[kind](**{name: "true"})) == expected, name


@pytest.mark.parametrize("kind", MODELS)
def test_async_leave_ends_the_pass_just_after_the_elements_work_is_recorded(kind):
    _, history = boundaries(MODELS[kind]())
    stops = [] if kind in NEVER_LEFT else [history[: history.index("x completed") + 1]]
    for name in [f"{v}_{word}" for v in VENDORS for word in ("asyncLeave", "asyncAfter")]:
        assert boundaries(MODELS[kind](**{name: "true"})) == (stops, history), name


@pytest.mark.parametrize("kind", MODELS)
def test_exclusive_changes_nothing_and_only_false_is_reported_as_dropped(kind):
    for vendor in VENDORS:
        for value, reported in ("true", []), ("false", [("dropped_attribute", "warning", ["x"])]):
            parts = MODELS[kind](**{f"{vendor}_exclusive": value, "flowable_async": "true"})
            issues = orvanta.validate(process("p", parts))
            assert [(i.code, i.severity, i.element_ids) for i in issues] == reported
            assert boundaries(parts) == boundaries(MODELS[kind](flowable_async="true"))


@pytest.mark.parametrize("name", ["flowable_async", "camunda_asyncAfter"])
@pytest.mark.parametrize(
    ("value", "count"),
    [("TRUE", 1), ("True", 1), ("1", 0), ("yes", 0), ("TRUE ", 0), ("", 0), ("false", 0)],
)
def test_only_the_word_true_in_any_letter_case_makes_a_boundary(name, value, count):
    assert len(boundaries(MODELS["task"](**{name: value}))[0]) == count


def test_an_element_can_have_both_boundaries():
    stops, _ = boundaries(MODELS["task"](flowable_async="true", flowable_asyncLeave="true"))
    assert [stop[-1] for stop in stops] == ["start completed", "x completed"]


def test_a_boundary_holds_only_its_own_token():
    stops, _ = boundaries(task("x", flowable_async="true"), flows("start > x", "start > other"))
    assert [stop[-1] for stop in stops] == ["other completed"]


def test_a_loop_meets_the_boundary_at_every_turn():
    passes = Passes(process("p", task("x", flowable_async="true"), flows("start > x > x")))
    assert [passes.run().count("x completed") for _ in range(4)] == [0, 1, 1, 1]


@pytest.mark.parametrize("gateway", [parallel, inclusive])
@pytest.mark.parametrize("name", ["flowable_async", "flowable_asyncLeave"])
def test_an_async_join_fires_once(gateway, name):
    parts = gateway("x", **{name: "true"}), flows("start > a > x > after", "start > b > x")
    stops, history = boundaries(*parts)
    assert (len(stops), history.count("after completed")) == (1, 1)


def test_a_gateway_keeps_the_choice_that_it_made_before_its_leave_boundary(box):
    box.run(
        exclusive("x", default="x_no", flowable_asyncLeave="true"),
        task("spoil", outputs={"ok": "false"}),
        flows("start > x > no", "start > spoil"),
        flow("x", "yes", "ok"),
        ok=True,
    )
    assert box.trace() == ["start", "x", "spoil", "yes"]


def test_an_async_start_event_keeps_the_payload_of_its_message(box):
    box.deploy(process("p", message_start("x", "m", flowable_async="true"), flow("x", "end")))
    [started] = box.message("m", {"n": 1}).instance_ids
    assert box.instance(started).result == {"n": 1}
