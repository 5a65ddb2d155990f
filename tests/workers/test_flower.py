"""Flower shows every pass and job, and its buttons act on instances."""

import psutil
import pytest

from support.cluster import fetch
from support.models import parallel, user
from workers.kit import handler, is_alive, outcome, script, staged, until

PASSWORD = "s3cret-Pa55"


@pytest.fixture(scope="module")
def stage(postgres, tmp_path_factory, shortcuts):
    folder = tmp_path_factory.mktemp("flower")
    with staged(postgres, folder, password=PASSWORD, shortcuts=shortcuts) as stage:
        stage.worker("one", "-Q", "orvanta,orvanta.python3,orvanta.handlers", wait=False)
        stage.users_api = stage.flower("users-flower", app="shop")
        stage.api = stage.flower()
        stage.await_ready("one")
        yield stage


def shown(api, task_id, state):
    def task():
        found = api("tasks").get(task_id, {})
        return found if found.get("state") == state and found.get("name") else None

    return until(task)


def terminate(api, task_id):
    api(f"task/revoke/{task_id}?terminate=true", b"")


@pytest.mark.parametrize("whose", ["api", "users_api"])
def test_passes_and_jobs_have_readable_names_a_parent_and_the_callers_root(stage, whose):
    api = getattr(stage, whose)
    parts = script("a"), script("b"), handler("c"), script("d"), parallel("split"), parallel("join")
    name = stage.deploy(*parts, "start > a > split > b > join > d > end", "split > c > join")
    run = stage.run(name)
    run.ends()
    assert shown(api, run.caller.id, "SUCCESS")["name"] == "orvanta.run"
    for job in run.jobs():
        task = shown(api, job.task_id, "SUCCESS")
        assert f"{name}.{job.element_id}" in task["name"]
        assert run.id not in task["name"]
        assert (task["root_id"], task["worker"]) == (run.caller.id, "one@test")
        parent = shown(api, task["parent_id"], "SUCCESS")
        assert (parent["name"], parent["root_id"]) == (f"orvanta.pass:{name}", run.caller.id)
        while task["uuid"] != run.caller.id:
            task = shown(api, task["parent_id"], "SUCCESS")


def test_under_backlog_every_job_and_every_caller_is_still_shown(stage):
    name = stage.deploy(*map(script, "abc"), "start > a > b > c > end")
    callers = [stage.run(name).caller for _ in range(60)]
    assert all("c" in outcome(caller) for caller in callers)
    task_ids = {job.task_id for job in stage.engine.jobs(process=name)}
    assert len(task_ids) == 180

    def unseen():
        tasks = stage.api("tasks")
        done = {id for id, task in tasks.items() if task["state"] == "SUCCESS" and task["name"]}
        return (task_ids | {caller.id for caller in callers}) - done

    until(lambda: not unseen())


def test_a_failed_job_shows_its_error_code_and_its_caller_fails(stage):
    name = stage.deploy(script("a"), script("b"), "start > a > b > end")
    run = stage.run(name, declines=["b"])
    run.ends("incident")
    assert "CARD_DECLINED" in shown(stage.api, run.jobs()[1].task_id, "FAILURE")["exception"]
    stack = run.jobs()[1].error["stack"]
    assert "in main" in stack
    assert stack in shown(stage.api, run.jobs()[1].task_id, "FAILURE")["traceback"]
    assert run.id in shown(stage.api, run.caller.id, "FAILURE")["exception"]
    assert "CARD_DECLINED" in fetch(f"{stage.flower_url}/task/{run.jobs()[1].task_id}")


@pytest.mark.parametrize("whose", ["api", "users_api"])
def test_terminating_a_deferred_run_cancels_its_instance(stage, whose):
    api = getattr(stage, whose)
    run = stage.run(stage.deploy(user("check"), "start > check > end"))
    run.waits_at("check")
    shown(api, run.caller.id, "STARTED")
    terminate(api, run.caller.id)
    run.ends("cancelled")
    shown(api, run.caller.id, "REVOKED")
    assert type(outcome(run.caller)).__name__ == "TaskRevokedError"


def test_terminating_a_run_in_its_first_job_cancels_the_instance_and_stops_the_script(stage):
    run = stage.run(stage.deploy(script("a"), "start > a > end"), holds=["a"])
    pid = run.reaches("a")
    terminate(stage.api, run.caller.id)
    run.ends("cancelled")
    until(lambda: not is_alive(pid))
    shown(stage.api, run.caller.id, "REVOKED")


@pytest.mark.parametrize("kind", [script, handler])
@pytest.mark.parametrize("step", ["a", "b"])
def test_terminating_a_job_stops_it_and_leaves_a_retryable_incident(stage, kind, step):
    run = stage.run(stage.deploy(kind("a"), kind("b"), "start > a > b > end"), holds=[step])
    run.reaches(step)
    task_id = run.jobs()[-1].task_id
    shown(stage.api, task_id, "STARTED")
    terminate(stage.api, task_id)
    [incident] = run.ends("incident").incidents
    assert (incident.element_id, len(run.marks(step))) == (step, 1)
    shown(stage.api, task_id, "REVOKED")
    assert type(outcome(run.caller)).__name__ == "IncidentError"
    run.release(step)
    stage.engine.retry(incident.id)
    run.ends()


def test_terminating_works_while_every_slot_holds_a_long_job(stage):
    waiting = stage.run(stage.deploy(user("check"), "start > check > end"))
    waiting.waits_at("check")
    name = stage.deploy(script("a"), script("b"), "start > a > b > end")
    blockers = [stage.run(name, holds=["b"]) for _ in range(2)]
    try:
        pids = [run.reaches("b") for run in blockers]
        terminate(stage.api, waiting.caller.id)
        assert stage.engine.wait(waiting.id, timeout=30).status == "cancelled"
        terminate(stage.api, blockers[0].jobs()[-1].task_id)
        blockers[0].ends("incident")
        until(lambda: not is_alive(pids[0]))
    finally:
        for run in blockers:
            run.release("b")
    blockers[1].ends()
    assert len(blockers[1].marks()) == 2


def test_terminating_a_finished_task_changes_nothing(stage):
    run = stage.run(stage.deploy(script("a"), script("b"), "start > a > b > end"), holds=["b"])
    run.reaches("b")
    shown(stage.api, run.jobs()[0].task_id, "SUCCESS")
    terminate(stage.api, run.jobs()[0].task_id)
    assert stage.client.control.ping(timeout=30, limit=1)  # commands are handled in order
    run.release("b")
    assert outcome(run.caller) == run.ends().result
    assert [mark["step"] for mark in run.marks()] == ["a", "b"]


def test_terminating_runs_under_backlog_disturbs_no_other_instances_job(stage):
    name = stage.deploy(script("a"), user("check"), "start > a > check > end")
    runs = [stage.prepare(name, holds=["a"] * (number == 25)) for number in range(30)]
    callers = [run.signature().delay() for run in runs]
    slow, _ = runs.pop(25), callers.pop(25)
    pid = slow.reaches("a")
    for run in runs:
        run.waits_at("check")
    stage.client.control.terminate([caller.id for caller in callers])
    stage.client.control.terminate([run.jobs()[0].task_id for run in runs])
    for run in runs:
        run.ends("cancelled")
    slow.release("a")
    slow.waits_at("check")
    assert slow.marks() == [{"step": "a", "pid": pid}]


def test_flower_listens_on_loopback_only(stage):
    sockets = psutil.Process(stage.processes["flower"].pid).net_connections()
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_no_password_and_no_jobs_argument_reaches_a_log_or_flower(stage):
    name = stage.deploy(script("a"), user("check"), script("b"), "start > a > check > b > end")
    run = stage.start(name, card="4111-1111")
    run.waits_at("check")
    stage.engine.complete_task(stage.engine.user_tasks(instance_id=run.id)[0].id)
    run.ends()
    shown(stage.api, run.jobs()[-1].task_id, "SUCCESS")
    until(lambda: stage.api("workers?refresh=1").get("one@test", {}).get("conf"))
    pages = "workers", "worker/one@test", "broker", "tasks", "metrics", "api/workers", "api/tasks"
    texts = {page: fetch(f"{stage.flower_url}/{page}") for page in pages}
    texts |= {name: stage.log(name) for name in ("one", "flower")}
    assert [name for name, text in texts.items() if PASSWORD in text or "4111-1111" in text] == []
