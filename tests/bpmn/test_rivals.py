"""Events that meet: in the buffer, during suspension, and across scopes."""

from datetime import UTC, datetime

import pytest

from orvanta import MigrationError, validate
from support.boxes import Box
from support.models import (
    boundary,
    catch,
    each,
    element,
    end_with,
    event_sub,
    exclusive,
    flow,
    flows,
    process,
    receive,
    service,
    starts_on,
    sub,
    task,
    throw,
    transaction,
    undone_by,
    user,
)

LAST_STEP = {
    "sub-process": sub("work", receive("r", "m"), flows("work_start > r > work_end")),
    "multi-instance": each(receive("work", "m"), 1),
}


@pytest.mark.parametrize("work", LAST_STEP)
@pytest.mark.parametrize("is_late", [False, True])
def test_the_first_of_a_scopes_end_and_its_deadline_wins_while_suspended(box, work, is_late):
    box.run(LAST_STEP[work], boundary("late", "work", "timer PT1H"), flows("start > work > done"))
    box.suspend(box.id)
    box.advance(hours=2 * is_late)
    box.message("m", instance_id=box.id)
    box.advance(hours=2)
    assert box.resume(box.id).status == "completed"
    assert box.trace()[-1] == ("late" if is_late else "done")


def test_an_instance_that_could_end_is_not_taken_over_by_a_later_event(box):
    box.run(receive("r", "m"), event_sub("h", starts_on("on", "signal s")), flows("start > r"))
    box.suspend(box.id)
    box.message("m", instance_id=box.id)
    box.signal("s")
    assert (box.resume(box.id).status, box.trace()) == ("completed", ["start", "r"])


def test_long_work_that_never_waits_does_not_keep_a_later_deadline_back(box):
    inside = sub("s", receive("r", "m"), each(task("t"), 50_000), flows("s_start > r > t"))
    box.run(inside, boundary("late", "s", "timer PT1H"), flows("start > s"))
    box.suspend(box.id)
    box.message("m", instance_id=box.id)
    box.advance(hours=1)
    assert (box.resume(box.id).status, box.trace()[-1]) == ("completed", "late")


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_an_event_based_gateway_takes_the_oldest_buffered_message(box, order):
    for name in order:
        box.message(name, correlation_key="k")
    race = element("eventBasedGateway", "race"), receive("a", "a"), receive("b", "b")
    box.run(*race, flows("start > race > a", "race > b"), business_key="k")
    assert box.trace() == ["start", "race", order[0]]
    assert [message.name for message in box.buffered_messages()] == [order[1]]


@pytest.mark.parametrize("condition", ["ready", "${ready == true}"])
def test_a_condition_waits_for_a_variable_that_is_not_set_yet(box, condition):
    waits = catch("c", f"conditional {condition}"), boundary("b", "u", f"conditional {condition}")
    assert box.run(*waits, user("u"), flows("start > c", "start > u")).status == "running"
    assert box.set_variables(box.id, {"ready": True}).status == "completed"
    assert sorted(box.trace()) == ["b", "c", "start"]


def test_a_condition_that_fails_otherwise_is_an_incident(box):
    box.run(catch("c", "conditional order.total > 1"), flows("start > c"), order=None)
    assert box.incident.cause == "input_transform_failed"


@pytest.mark.parametrize("kind", ["error", "escalation"])
@pytest.mark.parametrize(("interrupts", "caught_by"), [(False, "sibling"), (True, "outer")])
def test_a_sibling_catches_what_an_event_sub_process_throws_unless_it_interrupted(
    box, kind, interrupts, caught_by
):
    on = starts_on("on", "signal s", interrupts=interrupts)
    thrower = event_sub("h", on, end_with("up", f"{kind} E"), flows("on > up"))
    sibling = event_sub("other", starts_on("sibling", f"{kind} E"))
    inside = sub("s", user("u"), thrower, sibling, flows("s_start > u"))
    box.run(inside, boundary("outer", "s", f"{kind} E"), flows("start > s"))
    box.signal("s")
    assert (box.current.status, box.trace()[2:5]) == ("completed", ["on", "up", caught_by])


def test_an_event_sub_process_passes_its_own_escalation_outwards(box):
    on = starts_on("on", "escalation E", interrupts=False)
    handler = event_sub("h", on, end_with("again", "escalation E"), flows("on > again"))
    inside = sub("s", handler, throw("up", "escalation E"), user("u"), flows("s_start > up > u"))
    box.run(inside, boundary("b", "s", "escalation E"), flows("start > s"))
    assert (box.current.status, box.trace()[2:]) == ("completed", ["up", "on", "again", "b"])


def test_what_an_event_sub_process_completed_is_compensated_with_its_scope(box):
    on = starts_on("on", "signal s", interrupts=False)
    extra = event_sub("h", on, undone_by("book", service("unbook", "x")), flows("on > book"))
    parts = extra, user("u"), throw("undo", "compensate"), flows("start > u > undo")
    box.run(*parts, stubs={"unbook": lambda n: None})
    for n in 1, 2:
        box.signal("s", {"n": n})
    assert (box.finish("u").status, box.calls("unbook")) == ("completed", [{"n": 2}, {"n": 1}])


def test_cancelling_one_iteration_of_a_transaction_stops_and_undoes_the_others(box):
    unbook = user("unbook", inputs={"n": "loopCounter"})
    steps = undone_by("book", unbook), user("ask"), end_with("cancel", "cancel")
    inside = transaction("t", *steps, flows("t_start > book > ask > cancel"))
    box.run(each(inside, 3), boundary("b", "t", "cancel"), flows("start > t > never"))
    box.finish("ask")
    undone = []
    while box.current.status == "running":
        [found] = box.user_tasks()
        undone.append(found.inputs["n"])
        box.finish("unbook")
    assert (sorted(undone), box.trace()[-2:]) == ([0, 1, 2], ["cancel", "b"])


def test_migration_refuses_to_turn_a_handler_into_an_ordinary_task(box):
    box.run(undone_by("a", "una"), user("u"), flows("start > a > u"))
    box.deploy(process("p", undone_by("a", "other"), user("u"), flows("start > a > u > una")))
    with pytest.raises(MigrationError) as refusal:
        box.migrate(box.id)
    assert [reason.element_id for reason in refusal.value.reasons] == ["una"]


def test_a_handler_for_a_whole_process_is_refused_since_it_would_never_run():
    model = process("p", event_sub("h", starts_on("on", "compensate")), flows("start > a"))
    assert [issue.code for issue in validate(model)] == ["invalid_start_event"]


def quorum(condition):
    text = f"<activationCondition>{condition}</activationCondition>"
    return element("complexGateway", "join", text)


def test_a_complex_gateway_fires_when_another_branch_makes_its_condition_true(box):
    branches = flows("start > a > join > go", "start > b > join", "start > lower")
    box.run(quorum("activationCount >= needed"), user("b"), user("lower"), branches, needed=2)
    box.finish("lower", needed=1)
    assert (box.trace()[2:], box.places) == (["lower", "join", "go"], ["b"])
    assert (box.finish("b").status, box.trace().count("go")) == ("completed", 1)


def test_a_write_ends_the_starving_of_a_complex_gateway(box):
    box.run(quorum("ok"), flows("start > a > join > go", "start > b > join"), ok=False)
    assert box.set_variables(box.id, {"ok": 0}).status == "incident"
    assert box.incident.cause == "join_starved"
    assert box.set_variables(box.id, {"ok": True}).status == "completed"
    assert (box.trace()[-2:], box.incidents()) == (["join", "go"], [])


def test_a_complex_gateway_in_a_loop_fires_once_in_each_round(box):
    parts = quorum("activationCount >= needed"), user("b"), user("go", outputs={"n": "n + 1"})
    rounds = flows("start > fork > a > join > go > again > end", "fork > b > join")
    back = exclusive("again", default="again_end"), flow("again", "fork", "n < 3")
    box.run(*parts, rounds, *back, needed=2, n=0)
    for _ in range(3):
        box.finish("b")
        assert box.places == ["go"]
        box.finish("go")
    assert (box.current.status, box.trace().count("join")) == ("completed", 3)


@pytest.mark.parametrize(
    ("form", "text", "hour"),
    [("Duration", "P1D", 8), ("Duration", "PT24H", 9), ("Cycle", "0 0 9 * * ? *", 7)],
)
def test_a_timer_keeps_to_its_zone_across_a_change_of_clocks(form, text, hour):
    timer = f'<time{form} orvanta:timezone="Europe/Berlin">{text}</time{form}>'
    body = f"<timerEventDefinition>{timer}</timerEventDefinition>"
    with Box(now=datetime(2030, 3, 30, 9, tzinfo=UTC)) as box:
        [token] = box.run(element("intermediateCatchEvent", "c", body), flows("start > c")).tokens
    assert token.due_at == datetime(2030, 3, 31, hour, tzinfo=UTC)


@pytest.mark.parametrize(
    ("result", "rest"), [("error E", ["all", "b"]), ("compensate", ["una", "all", "s"])]
)
def test_a_multiple_end_event_signals_once_beside_an_error_or_a_compensation(box, result, rest):
    box.deploy(process("told", starts_on("on", "signal s")))
    steps = undone_by("a", "una"), end_with("all", "signal s", result), flows("s_start > a > all")
    box.run(sub("s", *steps), boundary("b", "s", "error E"), flows("start > s"))
    assert (box.current.status, box.trace()[3:]) == ("completed", rest)
    assert len(box.instances(process="told")) == 1
