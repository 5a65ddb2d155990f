"""Boundary events, event-based gateways, event sub-processes, and what is thrown at them."""

import pytest

from orvanta import InvalidArgumentError, MigrationError
from support.boxes import START, raising
from support.models import (
    boundary,
    catch,
    element,
    end_with,
    event_sub,
    flow,
    flows,
    inclusive,
    parallel,
    process,
    receive,
    service,
    starts_on,
    sub,
    task,
    throw,
    user,
)

TRIGGERS = {
    "timer PT1H": lambda box: box.advance(hours=1),
    "message m": lambda box: box.message("m", instance_id=box.id),
    "signal s": lambda box: box.signal("s"),
    "conditional n > 0": lambda box: box.set_variables(box.id, {"n": 1}),
}


def guarded(*triggers, **more):
    return [
        user("work"),
        boundary("b", "work", *triggers, **more),
        *flows("start > work > done", "b > handle"),
    ]


def handled(*triggers, **more):
    handler = event_sub("handler", starts_on("on", *triggers, **more), flows("on > handle"))
    return [user("work"), handler, *flows("start > work > done")]


@pytest.mark.parametrize("trigger", TRIGGERS)
@pytest.mark.parametrize("model", [guarded, handled])
class TestEveryTrigger:
    def test_one_that_interrupts_cancels_the_work(self, box, model, trigger):
        box.run(*model(trigger), n=0)
        TRIGGERS[trigger](box)
        rest = ["b", "handle"] if model is guarded else ["on", "handle", "handler"]
        assert (box.current.status, box.trace()) == ("completed", ["start", *rest])
        assert (box.trace("cancelled"), box.user_tasks()) == (["work"], [])

    def test_one_that_does_not_interrupt_runs_beside_the_work(self, box, model, trigger):
        box.run(*model(trigger, interrupts=False), n=0)
        TRIGGERS[trigger](box)
        assert (box.current.status, box.trace().count("handle")) == ("running", 1)
        assert box.finish("work").status == "completed"
        assert box.trace()[-2:] == ["work", "done"]

    def test_a_listener_keeps_nothing_alive(self, box, model, trigger):
        [listener] = [t for t in box.run(*model(trigger), n=0).tokens if t.is_listener]
        assert trigger.partition(" ")[0].removesuffix("al") in listener.waiting_for
        assert box.finish("work").status == "completed"
        assert box.trace() == ["start", "work", "done"]


def test_a_cycle_fires_as_often_as_it_says(box):
    box.run(*guarded("timer R3/PT1H", interrupts=False))
    box.advance(hours=9)
    hours = [
        e.at.hour - START.hour
        for e in box.history(box.id)
        if (e.element_id, e.event) == ("b", "completed")
    ]
    assert (hours, box.places) == ([1, 2, 3], ["work"])


def test_a_condition_fires_each_time_that_it_becomes_true(box):
    box.run(*guarded("conditional n > 0", interrupts=False), n=0)
    for n in 1, 2, 0, 3:
        box.set_variables(box.id, {"n": n})
    assert box.trace().count("handle") == 2


def test_a_step_that_makes_a_condition_true_is_interrupted_before_it_goes_on(box):
    inside = sub("s", task("set", outputs={"n": "1"}), flows("s_start > set > never"))
    box.run(inside, boundary("b", "s", "conditional n > 0"), flows("start > s"), n=0)
    assert (box.current.status, box.trace()) == ("completed", ["start", "s_start", "set", "b"])


def test_a_conditional_catch_waits_for_another_branch(box):
    box.run(
        catch("c", "conditional ok"), user("u"), flows("start > c > after", "start > u"), ok=False
    )
    assert box.finish("u", ok=True).status == "completed"
    assert box.trace() == ["start", "u", "c", "after"]


@pytest.mark.parametrize("kind", ["message", "signal"])
def test_twenty_deliveries_at_once_run_twenty_handlers_each_with_its_own_payload(box, kind):
    seen = []
    handler = event_sub(
        "h",
        starts_on("on", f"{kind} e", interrupts=False),
        user("look"),
        service("note", "x"),
        flows("on > look > note"),
    )
    box.run(
        user("work"), handler, flows("start > work"), stubs={"note": lambda n: seen.append(n)}, n=-1
    )
    box.suspend(box.id)
    for n in range(20):
        address = {"instance_id": box.id} if kind == "message" else {}
        assert getattr(box, kind)("e", {"n": n}, **address).status == "delivered"
    box.resume(box.id)
    for _ in range(20):
        box.finish("look")
    assert (seen, box.finish("work").result) == (list(range(20)), {"n": -1})


def test_a_listener_that_does_not_interrupt_takes_every_buffered_message(box):
    for n in range(3):
        box.message("m", {"n": n}, correlation_key="k")
    box.run(*guarded("message m", interrupts=False), business_key="k")
    assert (box.trace().count("handle"), box.buffered_messages()) == (3, [])


RACE = [
    element("eventBasedGateway", "race"),
    catch("late", "timer PT1H"),
    receive("paid", "m"),
    flows("start > race > late", "race > paid"),
]


def test_an_event_based_gateway_takes_the_first_event_and_forgets_the_others(box):
    box.run(*RACE)
    box.message("m", {"n": 1}, instance_id=box.id)
    box.advance(days=1)
    assert (box.trace(), box.current.result) == (["start", "race", "paid"], {"n": 1})


@pytest.mark.parametrize("by_key", [True, False])
def test_a_message_that_loses_a_race_returns_to_the_buffer(box, by_key):
    box.run(*RACE, business_key="k")
    box.suspend(box.id)
    box.advance(hours=1)
    box.message("m", {"n": 1}, **({"correlation_key": "k"} if by_key else {"instance_id": box.id}))
    assert box.resume(box.id).result == {}
    [kept] = box.buffered_messages()
    assert (box.trace()[-1], kept.variables) == ("late", {"n": 1})
    assert (kept.correlation_key, kept.instance_id) == (("k", None) if by_key else (None, box.id))


def test_work_that_ends_before_its_boundary_fires_wins_even_while_suspended(box):
    box.run(receive("work", "m"), boundary("b", "work", "timer PT1H"), flows("start > work"))
    box.suspend(box.id)
    box.message("m", instance_id=box.id)
    box.advance(hours=2)
    assert (box.resume(box.id).status, box.trace()) == ("completed", ["start", "work"])


def test_a_parallel_multiple_event_waits_for_all_and_merges_their_payloads(box):
    box.run(catch("all", "message m", "signal s", parallelMultiple="true"), flows("start > all"))
    box.signal("s", {"a": 1})
    assert box.current.status == "running"
    box.message("m", {"b": 2}, instance_id=box.id)
    assert (box.trace(), box.current.result) == (["start", "all"], {"a": 1, "b": 2})


def test_a_listener_that_cannot_be_set_has_an_incident_of_its_own(box):
    box.run(
        user("w"), boundary("b", "w", "message m", orvanta_correlationKey="key"), flows("start > w")
    )
    assert (box.incident.element_id, box.incident.cause) == ("b", "input_transform_failed")
    box.set_variables(box.id, {"key": "k"})
    box.retry(box.incident.id)
    box.message("m", correlation_key="k")
    assert (box.current.status, box.trace("cancelled")) == ("completed", ["w"])


def test_a_boundary_still_fires_while_its_activity_has_an_incident(box):
    work = service("work", "x", orvanta_retries=0)
    box.run(
        work,
        boundary("b", "work", "timer PT1H"),
        flows("start > work"),
        stubs={"work": raising(KeyError())},
    )
    assert box.current.status == "incident"
    box.advance(hours=1)
    assert (box.current.status, box.incidents()) == ("completed", [])


@pytest.mark.parametrize(
    ("interrupts", "expected"),
    [(True, ["up", "b"]), (False, ["up", "after", "b", "s"])],
)
def test_an_escalation_reaches_the_nearest_catch(box, interrupts, expected):
    inside = sub("s", throw("up", "escalation LATE"), flows("s_start > up > after"))
    any_code = boundary("any", "s", "escalation")
    box.run(
        inside,
        any_code,
        boundary("b", "s", "escalation LATE", interrupts=interrupts),
        flows("start > s"),
    )
    assert (box.current.status, box.trace()[2:]) == ("completed", expected)


def test_an_escalation_that_nothing_catches_changes_nothing(box):
    assert box.run(throw("up", "escalation E"), flows("start > up > after")).status == "completed"


def test_an_error_from_an_event_sub_process_is_not_caught_by_its_own_scope(box):
    handler = event_sub(
        "h", starts_on("on", "error"), end_with("again", "error E"), flows("on > again")
    )
    inside = sub("s", handler, end_with("fail", "error E"), flows("s_start > fail"))
    box.run(inside, boundary("b", "s", "error E"), flows("start > s"))
    assert (box.current.status, box.trace()[2:]) == ("completed", ["fail", "on", "again", "b"])


def test_a_link_carries_its_token_and_an_inclusive_join_waits_for_it(box):
    links = throw("out", "link L"), catch("in", "link L")
    box.run(
        *links,
        user("u"),
        inclusive("join"),
        flows("start > u > out", "in > join > end", "start > join"),
    )
    assert box.finish("u").status == "completed"
    assert box.trace() == ["start", "u", "out", "in", "join", "end"]


def test_an_inclusive_join_fires_once_when_the_other_branch_leaves_by_a_boundary(box):
    branches = flows("start > split > slow > join > end", "split > quick > join", "b > gave_up")
    box.run(
        inclusive("split"),
        inclusive("join"),
        user("slow"),
        boundary("b", "slow", "timer PT1H"),
        branches,
    )
    assert "join" not in box.trace()
    box.advance(hours=1)
    assert (box.current.status, box.trace().count("join")) == ("completed", 1)


def test_a_thrown_message_starts_a_process_which_answers_by_the_business_key(box):
    reply = end_with("reply", "message quote", inputs={"price": "n * 2"})
    box.deploy(
        process("supplier", starts_on("asked", "message ask"), reply, flow("asked", "reply"))
    )
    ask = throw("ask", "message ask", inputs={"n": "n"})
    parts = (
        ask,
        user("think"),
        catch("answer", "message quote"),
        flows("start > ask > think > answer"),
    )
    first = box.run(*parts, business_key="a", n=1)
    box.run(*parts, business_key="b", n=2)
    assert box.finish("think").result == {"n": 2, "price": 4}
    box.id = first.id
    assert box.finish("think").result == {"n": 1, "price": 2}


def test_a_message_with_no_key_reaches_a_lone_catch_but_never_one_of_several(box):
    box.deploy(process("waiter", receive("r", "m"), flows("start > r")))
    sender = throw("t", "message m"), flows("start > t")
    lone = box.start("waiter")
    box.run(*sender)
    assert box.instance(lone.id).status == "completed"
    box.start("waiter"), box.start("waiter")
    box.run(*sender)
    assert len(box.instances(process="waiter", status="running")) == 2
    assert [message.name for message in box.buffered_messages(expired=True)] == ["m"]


def test_a_thrown_signal_reaches_its_own_instance_once_and_others_and_start_events(box):
    box.deploy(process("waiter", catch("c", "signal s"), flows("start > c")))
    box.deploy(process("starter", starts_on("on", "signal s")))
    box.start("waiter")
    own = catch("first", "signal s"), catch("second", "signal s"), parallel("fork")
    box.run(
        throw("t", "signal s", inputs={"n": "1"}),
        *own,
        flows("start > fork > t", "fork > first > second"),
    )
    assert box.places == ["second"]
    assert [i.result for i in box.instances(status="completed")] == [{"n": 1}] * 2


def test_migration_keeps_due_times_and_adds_the_new_listeners(box):
    box.run(*guarded("timer PT2H"))
    box.advance(hours=1)
    box.deploy(
        process("p", *guarded("timer PT9H"), boundary("new", "work", "signal s", interrupts=False))
    )
    box.migrate(box.id)
    assert box.places == ["b", "new", "work"]
    box.signal("s")
    box.advance(hours=1)
    assert (box.current.status, box.trace()) == ("completed", ["start", "new", "b", "handle"])


def test_migration_does_not_set_a_spent_timer_again(box):
    box.run(*guarded("timer PT1H", interrupts=False))
    box.advance(hours=1)
    box.deploy(process("p", *guarded("timer PT2H", interrupts=False)))
    assert [token.element_id for token in box.migrate(box.id).tokens] == ["work"]


def test_migration_refuses_a_listener_that_would_now_interrupt(box):
    box.run(*guarded("signal s", interrupts=False))
    box.deploy(process("p", *guarded("signal s")))
    with pytest.raises(MigrationError) as refusal:
        box.migrate(box.id)
    assert [(r.code, r.element_id) for r in refusal.value.reasons] == [
        ("element_kind_changed", "b")
    ]


def test_a_listener_moves_only_with_its_host(box):
    host, listener = box.run(*guarded("timer PT1H")).tokens
    assert listener.host_id == host.id
    with pytest.raises(InvalidArgumentError, match="listener"):
        box.move_token(box.id, listener.id, "done")
    assert box.move_token(box.id, host.id, "done").status == "completed"


def test_a_reply_never_reaches_a_lone_catch_that_has_another_key(box):
    box.deploy(process("waiter", receive("r", "m"), flows("start > r")))
    other = box.start("waiter", business_key="b")
    box.run(throw("t", "message m"), flows("start > t"), business_key="a")
    assert box.instance(other.id).status == "running"
    assert box.start("waiter", business_key="a").status == "completed"


def test_migration_meets_a_half_filled_join_an_incident_and_a_boundary_timer(box):
    def model(duration):
        branches = flows("start > a > join", "start > w > join")
        return (
            service("w", "x", orvanta_retries=0),
            boundary("b", "w", f"timer {duration}"),
            parallel("join"),
            branches,
        )

    before = box.run(*model("PT1H"), stubs={"w": raising(KeyError())})
    box.deploy(process("p", *model("PT5H")))
    after = box.migrate(box.id)
    assert (after.version, len(after.tokens), len(after.joins)) == (2, 2, 1)
    assert (after.tokens, after.joins, after.incidents) == (
        before.tokens,
        before.joins,
        before.incidents,
    )
    assert box.skip(box.incident.id).status == "completed"


def test_a_cycle_that_piles_up_tokens_ends_in_an_incident(box, monkeypatch):
    monkeypatch.setattr("orvanta.kernel.listeners.MAX_TOKENS", 5)
    box.run(*guarded("timer R/PT1H", interrupts=False), user("handle"))
    box.advance(days=1)
    assert (box.incident.cause, len(box.current.tokens)) == ("engine_error", 5)


def test_an_instantiating_gateway_starts_at_whichever_event_comes(box):
    box.deploy(
        process(
            "p",
            element("eventBasedGateway", "race", instantiate="true"),
            *RACE[1:3],
            flows("race > late", "race > paid"),
        )
    )
    box.message("m", {"n": 1})
    box.advance(hours=1)
    assert [instance.result for instance in box.instances()] == [{}, {"n": 1}]


def test_an_event_definition_may_be_declared_apart_and_referred_to(box):
    wait = element("intermediateCatchEvent", "c", "<eventDefinitionRef>d</eventDefinitionRef>")
    wait.declarations = {
        '<timerEventDefinition id="d"><timeDuration>PT1H</timeDuration></timerEventDefinition>'
    }
    assert box.run(wait, flows("start > c")).status == "running"
    box.advance(hours=1)
    assert (box.current.status, box.trace()) == ("completed", ["start", "c"])
