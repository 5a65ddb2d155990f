"""Healthy workers under races and load: each step commits once, whatever the order of events."""

import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support import models
from support.models import message, parallel, timer, user
from workers.kit import by_default, handler, is_alive, lines, outcome, script, staged, until

SLOTS = 4
ALL = "orvanta,orvanta.python3,orvanta.handlers"


@pytest.fixture(scope="module")
def stage(postgres, tmp_path_factory, shortcuts):
    with staged(postgres, tmp_path_factory.mktemp("delivery"), shortcuts=shortcuts) as stage:
        stage.workers(one=ALL, two=ALL)
        yield stage


def fan(ids, kind=script):
    chains = [f"split > {id} > join" for id in ids]
    return parallel("split"), parallel("join"), *map(kind, ids), "start > split", *chains


def test_a_step_is_committed_before_the_next_one_starts(stage):
    steps = [handler(id, "look") for id in "abc"]
    name = stage.deploy(*steps, "start > a > b > c > end")
    for run in [stage.run(name) for _ in range(30)]:
        result = outcome(run.caller)
        assert (result["b"], result["c"]) == (["start", "a"], ["start", "a", "b"])


@pytest.mark.parametrize("kind", [script, handler])
def test_parallel_tasks_run_at_once_on_as_many_slots(stage, kind):
    name = stage.deploy(*fan("abcd", kind), "join > end")
    for _ in range(20):  # so that the tasks are known to be short
        stage.run(name).ends()
    result = outcome(stage.run(name, meet=SLOTS).caller)
    assert len({result[id] for id in "abcd"}) == SLOTS


def test_a_hundred_branches_that_finish_together_fire_their_join_once(stage):
    ids = [f"b{number}" for number in range(100)]
    run = stage.run(stage.deploy(*fan(ids), script("last"), "join > last > end"))
    assert set(outcome(run.caller)) == {"folder", "last", *ids}
    assert sorted(mark["step"] for mark in run.marks()) == sorted([*ids, "last"])
    assert {(job.status, job.attempt) for job in run.jobs()} == {("completed", 1)}
    assert run.completions("join") == 1
    assert not stage.engine.incidents(instance_id=run.id, status=None)


def test_a_reply_sent_from_inside_the_preceding_task_reaches_its_catch(stage):
    name = stage.deploy(
        handler("ask", "reply"), message("hear", "reply"), "start > ask > hear > end"
    )
    for run in [stage.run(name) for _ in range(30)]:
        assert outcome(run.caller)["answer"] == run.key
    assert not stage.engine.buffered_messages(name="reply")


def test_each_message_is_consumed_once_when_publishing_races_subscribing(stage):
    name, callers = stage.deploy(message("paid", "paid"), "start > paid > end"), {}
    for number in range(100):
        key = uuid.uuid4().hex
        calls = {
            "run": ((name,), {"business_key": key}),
            "message": (("paid", {"key": key}), {"correlation_key": key}),
        }
        for operation in sorted(calls, reverse=number % 2):
            sent = stage.call(operation, *calls[operation][0], **calls[operation][1])
            if operation == "run":
                callers[key] = sent
    assert all(outcome(caller) == {"key": key} for key, caller in callers.items())
    assert not stage.engine.buffered_messages(name="paid")


def test_commands_that_race_job_outcomes_on_one_instance_lose_nothing(stage):
    ids = [f"b{number}" for number in range(30)]
    run = stage.run(stage.deploy(*fan(ids), user("check"), "join > check > end"))
    instance_id = run.id
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: stage.engine.set_variables(instance_id, {f"v{n}": n}), range(60)))
    run.waits_at("check")
    assert set(run.instance().variables) == {"folder", *ids, *(f"v{n}" for n in range(60))}


def test_the_same_start_twenty_times_at_once_and_again_later_makes_one_instance(stage):
    run = stage.prepare(stage.deploy(script("a"), "start > a > end"))
    call = run.signature(idempotency_key="order-17")
    results = [outcome(caller) for caller in [call.delay() for _ in range(20)]]
    results.append(outcome(call.delay()))
    assert results == [run.ends().result] * 21
    assert len(stage.engine.instances(process=run.process)) == len(run.marks()) == 1


def test_steps_leave_no_result_key_in_the_broker(stage):
    name = stage.deploy(*map(script, "abcde"), "start > a > b > c > d > e > end")
    before = set(stage.redis.keys("celery-task*"))
    callers = [stage.run(name).caller for _ in range(30)]
    assert all("e" in outcome(caller) for caller in callers)
    added = set(stage.redis.keys("celery-task*")) - before
    assert added == {f"celery-task-meta-{caller.id}" for caller in callers}


def test_waiting_instances_hold_no_slot(stage):
    name = stage.deploy(user("check"), "start > check > end")
    runs = [stage.run(name) for _ in range(SLOTS * 3)]
    for run in runs:
        run.waits_at("check")
    assert "a" in outcome(stage.run(stage.deploy(script("a"), "start > a > end")).caller)
    assert not any(run.caller.ready() for run in runs)


@pytest.mark.parametrize("kind", [script, handler])
def test_a_slow_job_holds_back_neither_finished_results_nor_waiting_jobs(stage, kind):
    name = stage.deploy(*map(kind, "abc"), "start > a > b > c > end")
    runs = [stage.prepare(name, holds=["b"] * (number in (50, 70))) for number in range(100)]
    callers = [run.signature().delay() for run in runs]
    slow = [runs[50], runs[70]]
    for run, caller in zip(runs, callers, strict=True):
        assert run in slow or "c" in outcome(caller)
    for run in slow:
        run.reaches("b")
        run.release("b")
        run.ends()
    assert all([mark["step"] for mark in run.marks()] == ["a", "b", "c"] for run in runs)


@pytest.mark.parametrize("body", [script("turn"), models.task("turn")], ids=["jobs", "passes"])
def test_endless_instances_on_every_slot_starve_no_other_and_can_be_cancelled(stage, body):
    loop = stage.deploy(body, models.exclusive("again"), "start > again > turn > again")
    busy = [stage.run(loop) for _ in range(SLOTS)]
    try:
        for run in busy:
            until(lambda run=run: run.completions("turn") > 1)
        other = stage.deploy(script("a"), timer("pause", "PT0.1S"), "start > a > pause > end")
        assert "a" in outcome(stage.run(other).caller)
    finally:
        cancelled = [stage.engine.cancel(run.id).status for run in busy]
    assert cancelled == ["cancelled"] * SLOTS


def test_timers_messages_and_cancellation_act_while_every_slot_holds_a_long_job(stage):
    long = stage.deploy(script("a"), "start > a > end")
    blockers = [stage.run(long, holds=["a"]) for _ in range(SLOTS)]
    try:
        pids = [run.reaches("a") for run in blockers]
        parts = timer("pause", "PT0.1S"), message("go", "go"), "start > pause > go > end"
        run = stage.start(stage.deploy(*parts))
        run.waits_at("go")
        stage.engine.message("go", instance_id=run.id)
        run.ends()
        stage.engine.cancel(blockers[0].id)
        until(lambda: not is_alive(pids[0]))
    finally:
        for run in blockers:
            run.release("a")


def test_commands_from_a_celery_client_act_while_every_slot_holds_a_long_job(stage):
    long = stage.deploy(script("a"), "start > a > end")
    blockers = [stage.run(long, holds=["a"]) for _ in range(SLOTS)]
    try:
        pids = [run.reaches("a") for run in blockers]
        assert stage.call("cancel", blockers[0].id).get(timeout=30)["status"] == "cancelled"
        until(lambda: not is_alive(pids[0]))
    finally:
        for run in blockers:
            run.release("a")


def test_a_job_for_an_unserved_language_waits_says_so_and_does_not_fill_its_queue(stage):
    name = stage.deploy(script("a"), models.script("b", "echo 7", "bash"), "start > a > b > end")
    runs = [stage.run(name) for _ in range(3)]
    for run in runs:
        assert "orvanta.bash" in run.waits_at("b").waiting_for
    stage.pause(4)  # by now a lost message would have been sent again
    assert 1 <= stage.redis.llen("orvanta.bash") <= len(runs)
    assert {run.jobs()[1].status for run in runs} == {"ready"}
    stage.workers(shell="orvanta.bash", concurrency=1)
    for run in runs:
        run.ends()
        assert [job.worker == "shell@test" for job in run.jobs()] == [False, True]
    stage.kill("shell", signal.SIGTERM)


def test_a_crashing_job_is_retried_under_one_idempotency_key_and_new_task_ids(stage):
    name = stage.deploy(handler("a", orvanta_retryDelay="PT0.05S"), "start > a > end")
    run = stage.run(name, crashes=["a"])
    assert run.ends("incident").incidents[0].error["name"] == "ValueError"
    seen = run.contexts()
    assert [context["attempt"] for context in seen] == [1, 2, 3]
    assert (len({c["key"] for c in seen}), len({c["task_id"] for c in seen})) == (1, 3)


def test_handlers_see_celerys_task_signals_under_their_own_task_ids(stage):
    name = stage.deploy(
        *map(handler, "ab"), handler("c", orvanta_retries=0), "start > a > b > c > end"
    )
    log = stage.folder / "signals"
    log.touch()
    runs = [stage.run(name, crashes=["c"]) for _ in range(20)]

    def signals_of(task_id):
        seen = [line["signal"] for line in lines(log) if line["task_id"] == task_id]
        return seen if "task_postrun" in seen else None

    for run in runs:
        run.ends("incident")
        task_ids = [context["task_id"] for context in run.contexts()]
        assert task_ids == [job.task_id for job in run.jobs()]
        assert [until(lambda id=id: signals_of(id)) for id in task_ids] == [
            ["task_prerun", ending, "task_postrun"]
            for ending in ("task_success", "task_success", "task_failure")
        ]
    log.unlink()


def test_only_the_shortcuts_let_a_job_skip_the_broker(stage, shortcuts):
    name = stage.deploy(*map(script, "abc"), "start > a > b > c > end")
    assert all("c" in outcome(run.caller) for run in [stage.run(name) for _ in range(20)])
    log = stage.log("one") + stage.log("two")
    crossed = {f"[{job.task_id}] received" in log for job in stage.engine.jobs(process=name)}
    assert (False in crossed) == (shortcuts == "true")


def test_a_message_sent_twenty_times_under_one_idempotency_key_satisfies_one_catch(stage):
    parts = message("first", "hook"), message("second", "hook"), "start > first > second > end"
    run = stage.run(stage.deploy(*parts))
    run.waits_at("first")
    address = {"correlation_key": run.key, "idempotency_key": "event-1"}
    answers = [
        outcome(sent) for sent in [stage.call("message", "hook", **address) for _ in range(20)]
    ]
    assert sorted(answer["status"] for answer in answers) == ["delivered", *["duplicate"] * 19]
    assert [token.element_id for token in run.instance().tokens] == ["second"]


def test_an_outcome_that_no_token_awaits_any_more_is_dropped(stage):
    run = stage.run(
        stage.deploy(handler("a"), user("check"), "start > a > check > end"), holds=["a"]
    )
    run.reaches("a")
    stage.engine.move_token(run.id, run.waits_at("a").id, "check")
    run.release("a")
    stage.pause(0.5)
    assert "a" not in run.instance().variables
    assert [job.status for job in run.jobs()] == ["cancelled"]
    assert len(stage.engine.user_tasks(instance_id=run.id)) == 1


def test_an_instance_that_is_suspended_in_mid_job_starts_no_further_job(stage):
    run = stage.run(stage.deploy(script("a"), script("b"), "start > a > b > end"), holds=["a"])
    run.reaches("a")
    stage.engine.suspend(run.id)
    run.release("a")
    until(lambda: run.jobs()[0].status == "completed")
    stage.pause(0.5)
    assert (run.instance().status, run.marks("b")) == ("suspended", [])
    stage.engine.resume(run.id)
    assert "b" in outcome(run.caller)


def test_across_a_migration_a_running_job_keeps_its_script_and_the_next_takes_the_new(stage):
    name = stage.deploy(script("a"), script("b"), "start > a > b > end")
    run = stage.run(name, holds=["a"])
    pid = run.reaches("a")
    renewed = [models.script(id, f"def main(): return {{'{id}': 'new'}}") for id in "ab"]
    stage.engine.deploy(models.process(name, *renewed, models.flows("start > a > b > end")))
    stage.engine.migrate(run.id)
    run.release("a")
    result = outcome(run.caller)
    assert (result["a"], result["b"], run.instance().version) == (pid, "new", 2)


@by_default
def test_a_stranded_instance_is_repaired_and_the_repair_is_a_resolved_incident(stage):
    run = stage.run(stage.deploy(timer("pause", "PT1H"), "start > pause > end"))
    due = run.waits_at("pause").due_at
    with psycopg.connect(stage.database_url) as connection:
        connection.execute("DELETE FROM orvanta_timers WHERE instance_id = %s", [run.id])
    [incident] = until(lambda: stage.engine.incidents(instance_id=run.id, status=None))
    assert (incident.cause, incident.status) == ("stranded", "resolved")
    assert run.waits_at("pause").due_at == due
