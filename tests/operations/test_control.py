"""An operator's commands."""

import pytest

from orvanta import ConflictError, InvalidArgumentError, NotFoundError
from support.models import (
    error_boundary,
    error_end,
    exclusive,
    flow,
    flows,
    inclusive,
    message,
    parallel,
    process,
    script,
    signal,
    sub,
    timer,
    user,
)


def dividing(id="work", **more):
    return script(id, "def main(n): return 6 // n", orvanta_retries=0, **more)


def started(box, *parts, **variables):
    box.deploy(process("order", *parts))
    return box.start("order", variables, business_key="o-1")


def token_at(instance, element):
    (token,) = [token for token in instance.tokens if token.element_id == element]
    return token.id


def places(instance):
    return sorted(token.element_id for token in instance.tokens)


def every_wait(box):
    branches = [f"split > {name} > join" for name in ("check", "pause", "paid", "go", "work")]
    waits = user("check"), timer("pause", "PT1H"), message("paid", "paid"), signal("go", "go")
    inner = parallel("split"), parallel("join"), flows("inner_start > split", *branches)
    return started(box, sub("inner", *waits, dividing(), *inner), flows("start > inner"), n=0)


def test_each_command_is_in_the_history_with_who_asked(box):
    order = started(box, dividing(), user("a"), user("b"), flows("start > work > a > b"), n=0)
    box.acting(actor="u1").suspend(order.id)
    box.acting(actor="u2").resume(order.id)
    box.acting(actor="u3").set_variables(order.id, {"secret": "hunter2"})
    box.acting(actor="u4").retry(box.incidents()[0].id)
    order = box.acting(actor="u5").skip(box.incidents()[0].id)
    box.acting(actor="u6").move_token(order.id, token_at(order, "a"), "b")
    box.acting(actor="u7").cancel(order.id)
    assert [(e.actor, e.event, e.element_id) for e in box.history(order.id) if e.actor] == [
        ("u1", "suspended", None),
        ("u2", "resumed", None),
        ("u3", "variables_set", None),
        ("u4", "retried", "work"),
        ("u5", "skipped", "work"),
        ("u6", "moved", "a"),
        ("u7", "cancelled", None),
    ]
    assert "hunter2" not in repr(box.history(order.id))


def test_each_token_says_what_it_waits_for(box):
    order = every_wait(box)
    waits = {token.element_id: token.waiting_for for token in order.tokens}
    assert box.user_tasks()[0].id in waits["check"]
    assert "2030-01-01T01:00:00" in waits["pause"]
    assert waits["paid"] == 'the message "paid" with the key "o-1"'
    assert waits["go"] == 'the signal "go"'
    assert order.incidents[0].id in waits["work"]


def test_cancelling_closes_every_wait_and_may_be_repeated(box, stored):
    order = box.cancel(every_wait(box).id)
    assert (order.status, order.tokens, order.incidents) == ("cancelled", [], [])
    assert (order.result, order.ended_at) == (None, box.now)
    assert not {"timers", "subscriptions"} & stored().keys()
    assert [task.status for task in box.user_tasks(status=None)] == ["cancelled"]
    assert box.incidents() == []
    history = box.history(order.id)
    box.advance(hours=2)
    assert box.cancel(order.id) == order
    assert box.history(order.id) == history


def test_a_finished_instance_refuses_every_command(box, stored):
    order = started(box, flows("start > end"))
    before = stored()
    for command in (
        box.cancel,
        box.suspend,
        box.resume,
        lambda id: box.set_variables(id, {"a": 1}),
        lambda id: box.move_token(id, 1, "end"),
    ):
        with pytest.raises(ConflictError, match="already completed"):
            command(order.id)
    assert stored() == before


def test_a_suspended_instance_keeps_all_news_and_moves_only_once_resumed(box):
    order = box.suspend(every_wait(box).id)
    assert box.suspend(order.id) == order
    with pytest.raises(ConflictError, match="suspended"):
        box.complete_task(box.user_tasks()[0].id)
    box.advance(hours=2)
    assert box.message("paid", {"by": "card"}, correlation_key="o-1").status == "delivered"
    assert box.signal("go").instance_ids == [order.id]
    box.set_variables(order.id, {"n": 2})
    held = box.retry(order.incidents[0].id)
    assert (held.status, places(held), held.variables) == ("suspended", places(order), {"n": 2})
    assert len(box.calls("work")) == 1
    assert places(box.resume(order.id)) == ["check", "inner"]
    done = box.complete_task(box.user_tasks()[0].id)
    assert done.result == {"n": 2, "by": "card", "work": 3}


def test_a_suspended_instance_can_be_cancelled(box):
    assert box.cancel(box.suspend(every_wait(box).id).id).status == "cancelled"


def test_variables_reach_the_scope_that_holds_the_bad_value(box):
    inner = sub("inner", dividing(), flows("inner_start > work"), inputs={"n": "0"})
    order = started(box, inner, flows("start > inner"))
    box.set_variables(order.id, {"n": 3, "note": "fixed"})
    assert box.retry(order.incidents[0].id).result == {"note": "fixed", "work": 2}


def test_variables_can_be_written_as_one_token(box):
    parts = user("check"), dividing(), flows("inner_start > check > work")
    order = started(box, sub("inner", *parts, inputs={"n": "0"}), flows("start > inner"), n=1)
    box.set_variables(order.id, {"n": 3}, token_id=token_at(order, "check"))
    assert box.complete_task(box.user_tasks()[0].id).result == {"n": 1, "work": 2}


def test_a_retry_without_a_fix_is_a_new_incident_and_the_old_one_is_spent(box):
    order = started(box, dividing(), flows("start > work"), n=0)
    (first,) = order.incidents
    (second,) = box.retry(first.id).incidents
    assert second.id != first.id
    for command in (box.retry, box.skip):
        with pytest.raises(ConflictError, match="already resolved"):
            command(first.id)


def test_a_bulk_retry_takes_the_incidents_that_match(box):
    parts = parallel("split"), dividing("a"), dividing("b"), flows("start > split > a", "split > b")
    first, second = started(box, *parts, n=0), box.start("order", {"n": 0})
    box.stub("a", lambda: 1)
    at_a, seen = [i.id for i in box.incidents(element_id="a")], []
    assert box.retry_incidents(element_id="a", progress=lambda *n: seen.append(n)) == at_a
    assert seen == [(2, 2)]
    box.stub("b", lambda: 1)
    assert len(box.retry_incidents(instance_id=first.id)) == 1
    assert box.retry_incidents(cause="join_starved") == []
    assert [box.instance(i.id).status for i in (first, second)] == ["completed", "incident"]


def test_a_skipped_task_gives_the_stated_result_without_running(box):
    order = started(box, dividing(), flows("start > work > end"), n=0)
    assert box.skip(order.incidents[0].id, {"total": 5}).result == {"n": 0, "total": 5}
    assert len(box.calls("work")) == 1


def test_a_skipped_task_has_its_outputs_bound_as_if_it_had_returned(box):
    work = dividing(inputs={"fee": "7"}, outputs={"total": "result + fee"})
    order = started(box, work, flows("start > work"), n=0)
    assert box.skip(order.incidents[0].id, 5).result == {"n": 0, "total": 12}


def test_a_task_whose_input_fails_can_be_skipped(box):
    work = dividing(inputs={"n": "missing.value"}, outputs={"total": "result + (n ?? 0)"})
    order = started(box, work, flows("start > work"), n=None)
    assert order.incidents[0].cause == "input_transform_failed"
    assert box.skip(order.incidents[0].id, 5).result == {"n": None, "total": 5}


@pytest.mark.parametrize(
    "parts",
    [(exclusive("x"), flow("x", "end", "false")), (error_end("x", "E"),)],
    ids=["gateway", "error end"],
)
def test_only_a_task_can_be_skipped(box, parts):
    order = started(box, *parts, flows("start > x"))
    with pytest.raises(ConflictError, match="not a failed task"):
        box.skip(order.incidents[0].id)
    assert box.instance(order.id) == order


def test_moving_a_token_ends_its_wait_and_starts_the_target(box):
    order = started(box, user("a"), user("b"), flows("start > a > b > end"))
    order = box.move_token(order.id, token_at(order, "a"), "b")
    order = box.move_token(order.id, token_at(order, "b"), "a")
    tasks = [(task.element_id, task.status) for task in box.user_tasks(status=None)]
    assert tasks == [("a", "cancelled"), ("b", "cancelled"), ("a", "open")]
    assert box.move_token(order.id, token_at(order, "a"), "end").status == "completed"


def test_moving_an_anchor_cancels_everything_inside_it(box, stored):
    waits = timer("pause", "PT1H"), dividing(), parallel("split")
    inner = sub("inner", *waits, flows("inner_start > split > pause", "split > work"))
    order = started(box, inner, user("after"), flows("start > inner > after"), n=0)
    order = box.move_token(order.id, token_at(order, "inner"), "after")
    assert (order.status, places(order)) == ("running", ["after"])
    assert "timers" not in stored()


@pytest.mark.parametrize("gateway", [parallel, inclusive])
def test_a_token_moved_to_a_join_arrives_by_its_own_branch(box, gateway):
    chains = flows("start > split > a > a2 > join > end", "split > b > join")
    order = started(box, gateway("split"), gateway("join"), user("a"), user("b"), chains)
    order = box.move_token(order.id, token_at(order, "a"), "join")
    assert [(join.element_id, join.arrived) for join in order.joins] == [("join", ["a2_join"])]
    assert box.complete_task(box.user_tasks()[0].id).status == "completed"


@pytest.mark.parametrize("target", ["b", "join", "after"])
def test_a_starved_join_is_mended_by_moving_its_token(box, target):
    chains = flows("start > split > a > join > after > end", "split > b > join")
    order = started(box, parallel("split"), parallel("join"), user("b"), chains)
    order = box.move_token(order.id, token_at(order, "b"), "end")
    (incident,) = order.incidents
    assert incident.cause == "join_starved"
    box.move_token(order.id, incident.token_id, target)
    for task in box.user_tasks():
        box.complete_task(task.id)
    assert box.instance(order.id).status == "completed"
    events = [(e.element_id, e.event) for e in box.history(order.id)]
    assert events.count(("after", "completed")) == 1


def test_a_token_cannot_leave_its_scope_or_enter_a_boundary_event(box, stored):
    inner = sub("inner", user("a"), flows("inner_start > a"))
    order = started(box, inner, error_boundary("caught", "inner"), flows("start > inner > end"))
    inside, anchor, before = token_at(order, "a"), token_at(order, "inner"), stored()
    for token, target, error, text in (
        (inside, "end", InvalidArgumentError, "not in the scope"),
        (anchor, "a", InvalidArgumentError, "not in the scope"),
        (anchor, "caught", InvalidArgumentError, "boundary event"),
        (anchor, "nowhere", NotFoundError, "no element"),
        (999, "end", NotFoundError, "no live token 999"),
    ):
        with pytest.raises(error, match=text):
            box.move_token(order.id, token, target)
    assert stored() == before
