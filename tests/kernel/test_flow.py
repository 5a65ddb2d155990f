"""Tokens, flows, gateway splits and the ends of an instance."""

import logging

import pytest

from orvanta.kernel import driver
from support.models import (
    element,
    exclusive,
    flow,
    flows,
    inclusive,
    message,
    parallel,
    process,
    script,
    service,
    sub,
    task,
    terminate,
    timer,
    user,
)


def test_a_token_passes_plain_and_manual_tasks_and_the_root_variables_become_the_result(box):
    instance = box.run(element("manualTask", "b"), flows("start > a > b > end"), amount=3)
    assert (instance.status, instance.result, instance.tokens) == ("completed", {"amount": 3}, [])
    assert box.trace("started") == box.trace() == ["start", "a", "b", "end"]


def test_an_instance_has_no_result_until_its_last_token_is_consumed(box):
    instance = box.run(user("a"), flows("start > a", "start > end"))
    assert (instance.status, instance.result) == ("running", None)
    assert box.finish("a").status == "completed"


def test_each_waiting_token_says_what_it_waits_for(box):
    box.run(
        user("person"),
        message("letter", "paid"),
        timer("pause", "PT1H"),
        sub("scope", user("inner"), flows("s_start > inner")),
        service("job", "h"),
        flows("start > person", "start > letter", "start > pause", "start > scope", "start > job"),
        stubs={"job": lambda: {"seen": {t.element_id: t.state for t in box.instances()[0].tokens}}},
    )
    assert box.current.variables["seen"] == {
        "person": "waiting_for_event",
        "letter": "waiting_for_event",
        "inner": "waiting_for_event",
        "pause": "waiting_for_timer",
        "scope": "waiting_for_scope",
        "job": "waiting_for_job",
    }


def test_a_token_that_can_move_but_has_had_no_pass_is_active(box):
    box.run(timer("pause", "PT1H"), flows("start > pause > end"))
    box.suspend(box.id)
    box.advance(hours=1)
    assert [token.state for token in box.current.tokens] == ["active"]


def test_an_activity_with_two_incoming_flows_runs_once_for_each_token(box):
    box.run(flows("start > a > c > end", "start > b > c"))
    assert box.trace().count("c") == 2


def choice(gateway):
    return [
        gateway,
        flow("start", "g"),
        flow("g", "other"),
        flow("g", "big", "n > 10"),
        flow("g", "even", "n % 2 == 0"),
    ]


@pytest.mark.parametrize(("n", "taken"), [(12, ["big"]), (2, ["even"]), (3, ["other"])])
def test_an_exclusive_gateway_takes_the_first_flow_that_holds_or_else_the_default(box, n, taken):
    box.run(*choice(exclusive("g", default="g_other")), n=n)
    assert box.trace()[2:] == taken


@pytest.mark.parametrize("splitter", [inclusive, task])
@pytest.mark.parametrize(("n", "taken"), [(12, ["big", "even"]), (2, ["even"]), (3, ["other"])])
def test_an_inclusive_gateway_or_an_activity_takes_every_flow_that_holds(box, splitter, n, taken):
    box.run(*choice(splitter("g", default="g_other")), n=n)
    assert box.trace()[2:] == taken


def test_a_parallel_gateway_takes_every_flow_whatever_its_condition(box):
    box.run(*choice(parallel("g")), n=3)
    assert box.trace()[2:] == ["other", "big", "even"]


def test_a_flow_with_no_condition_does_not_displace_an_activitys_default_flow(box):
    box.run(
        task("a", default="a_d"), flows("start > a > always", "a > d"), flow("a", "no", "false")
    )
    assert box.trace()[2:] == ["always", "d"]


def test_an_exclusive_gateway_evaluates_nothing_after_the_first_flow_that_holds(box):
    parts = exclusive("g"), flow("start", "g"), flow("g", "a", "true"), flow("g", "b", "missing")
    assert box.run(*parts).status == "completed"


def test_the_conditions_out_of_a_task_see_its_result(box):
    parts = service("a", "h"), flow("start", "a"), flow("a", "yes", "ok"), flow("a", "no", "!ok")
    box.run(*parts, stubs={"a": lambda: {"ok": True}}, ok=False)
    assert box.trace()[-1] == "yes"


def test_flows_need_no_ids_even_into_a_join(box):
    unnamed = [
        element("sequenceFlow", None, sourceRef=source, targetRef=target)
        for source, target in [("s", "j"), ("s", "j"), ("j", "t")]
    ]
    instance = box.run(element("startEvent", "s"), parallel("j"), task("t"), unnamed)
    assert (instance.status, box.trace()) == ("completed", ["s", "j", "t"])


def test_a_terminate_end_event_ends_the_instance_and_all_that_waits(box):
    instance = box.run(
        user("wait"),
        user("go"),
        timer("pause", "PT1H"),
        parallel("join"),
        terminate("stop"),
        flows("start > wait > join", "start > join", "start > pause > late", "start > go > stop"),
        n=1,
    )
    instance = box.finish("go")
    box.advance(hours=2)
    assert (instance.status, instance.result) == ("terminated", {"n": 1})
    assert (instance.tokens, instance.joins, box.user_tasks()) == ([], [], [])
    assert sorted(box.trace("cancelled")) == ["pause", "wait"]
    assert "late" not in box.trace()


def test_a_job_that_is_made_and_terminated_in_one_pass_never_runs(box):
    box.run(service("a", "h"), terminate("stop"), flows("start > a", "start > stop"))
    assert (box.current.status, box.jobs()) == ("terminated", [])


def test_each_change_of_status_is_logged_and_kept_in_the_history(box, caplog):
    with caplog.at_level(logging.INFO, "orvanta"):
        box.run(user("a"), task("b", inputs={"x": "y"}), flows("start > a > b"))
        box.finish("a")
        box.set_variables(box.id, {"y": 1})
        box.retry(box.incident.id)
    logged = [text.rpartition(" ")[2] for text in caplog.messages if box.id in text]
    kept = [event.detail["status"] for event in box.history(box.id) if event.event == "status"]
    assert logged == kept == ["running", "incident", "running", "completed"]


def test_an_instance_ends_on_the_version_that_it_started_on(box):
    def version(number):
        return user("a"), script("b", f"def main(): return {number}"), flows("start > a > b")

    old = box.run(*version(1))
    new = box.run(*version(2))
    for found in box.user_tasks():
        box.complete_task(found.id)
    ended = [box.instance(instance.id) for instance in (old, new)]
    assert [(i.version, i.result) for i in ended] == [(1, {"b": 1}), (2, {"b": 2})]


def test_only_content_that_differs_from_the_latest_version_makes_a_new_one(box):
    def deploy(xml, text):
        return box.deploy(xml, {"a.py": text}).processes[0].version

    xml = process("p", service("a", orvanta_scriptPath="a.py"), flows("start > a"))
    resaved = "\ufeff" + xml.replace("\n", "\r\n").replace("<process", "<!-- note --><process")
    one, two = "def main():\n    return 1\n", "def main():\n    return 2\n"
    assert deploy(xml, one) == deploy(resaved.encode(), one.replace("\n", "\r\n")) == 1
    assert (deploy(xml, two), deploy(xml, one)) == (2, 3)


def test_an_endless_loop_ends_in_an_incident_and_can_be_cancelled(box, monkeypatch):
    monkeypatch.setattr(driver, "MAX_STEPS_WITHOUT_WAIT", 5000)
    box.run(exclusive("a"), exclusive("b"), flows("start > a > b > a"))
    assert box.incident.cause == "engine_error"
    assert "5000 elements without waiting" in box.incident.message
    assert box.cancel(box.id).status == "cancelled"


def test_another_instance_progresses_beside_an_endless_loop_and_can_cancel_it(box):
    def stop():
        [looping] = box.instances(process="p")
        return [looping.status, box.cancel(looping.id).status]

    box.deploy(process("other", service("stop", "h"), flow("start", "stop")))
    box.stub("stop", stop)
    parts = service("go", "h"), exclusive("a"), exclusive("b"), flows("start > go > a > b > a")
    box.run(*parts, stubs={"go": lambda: box.start("other").id})
    assert box.instances(process="other")[0].result == {"stop": ["running", "cancelled"]}


def test_an_endless_loop_does_not_starve_another_branch(box):
    instance = box.run(
        exclusive("a"),
        exclusive("b"),
        terminate("stop"),
        flows("start > a > b > a", "start > stop"),
    )
    assert instance.status == "terminated"


def test_tokens_that_multiply_without_end_meet_a_limit(box, monkeypatch):
    monkeypatch.setattr(driver, "MAX_TOKENS", 50)
    box.run(user("wait"), flows("start > a > b > a", "a > wait"))
    assert "over 50 tokens" in box.incident.message


def test_a_long_loop_takes_every_turn_across_many_passes(box):
    count = task("count", outputs={"n": "n + 1"})
    box.run(
        count,
        flow("start", "count"),
        flow("count", "count", "n < 3000"),
        flow("count", "end", "n >= 3000"),
        n=0,
    )
    assert box.current.result == {"n": 3000}
    assert box.trace().count("count") == 3000
