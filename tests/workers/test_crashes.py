"""Processes die and freeze; leases hand their jobs on, and nothing commits twice."""

import os
import signal
import sys

import psutil
import pytest

from support import models
from support.models import element, timer
from workers.kit import (
    SHORT_LEASE,
    by_default,
    handler,
    is_alive,
    lines,
    outcome,
    script,
    staged,
    until,
)

ALL = "orvanta,orvanta.python3,orvanta.handlers"
PARENT = """
import pathlib, subprocess, time

def main(folder):
    child = subprocess.Popen(["sleep", "600"])
    with open(pathlib.Path(folder, "marks"), "a") as marks:
        marks.write('{"step": "a", "pid": %d}\\n' % child.pid)
    time.sleep(600)
"""


@pytest.fixture(scope="module")
def shared(postgres, tmp_path_factory, shortcuts):
    folder = tmp_path_factory.mktemp("crashes")
    with staged(postgres, folder, lease_seconds=SHORT_LEASE, shortcuts=shortcuts) as stage:
        yield stage


@pytest.fixture
def stage(shared):
    """Two live workers, whatever the last test did to them."""
    alive = {name for name, process in shared.processes.items() if process.poll() is None}
    shared.workers(**dict.fromkeys({"one", "two"} - alive, ALL))
    yield shared
    for instance in shared.engine.instances(status="running"):
        shared.engine.cancel(instance.id)


def three_steps(stage, kind=script):
    return stage.deploy(*(kind(id, orvanta_retries=0) for id in "abc"), "start > a > b > c > end")


def assert_finished_without_spending_an_attempt(run):
    assert outcome(run.caller) == run.ends().result
    assert [(job.status, job.attempt) for job in run.jobs()] == [("completed", 1)] * 3
    assert [run.completions(id) for id in "abc"] == [1, 1, 1]


def test_a_job_whose_pool_process_is_killed_runs_again_under_the_same_key(stage):
    run = stage.run(three_steps(stage, handler), holds=["b"])
    stage.kill_child_running(run.reaches("b"))
    run.reaches("b", times=2)
    run.release("b")
    assert_finished_without_spending_an_attempt(run)
    assert len({context["key"] for context in run.contexts() if context["step"] == "b"}) == 1
    assert len(run.marks("a")) == 1


def test_another_worker_takes_over_the_job_of_a_killed_worker(stage):
    run = stage.run(three_steps(stage), holds=["b"])
    first = run.reaches("b")
    victim = stage.worker_of(first)
    stage.kill(victim)
    stage.processes[victim].wait()
    assert stage.worker_of(run.reaches("b", times=2)) != victim
    until(lambda: not is_alive(first))
    run.release("b")
    assert_finished_without_spending_an_attempt(run)


@by_default
def test_a_start_that_a_killed_worker_held_does_not_wait_for_the_visibility_timeout(stage):
    run = stage.run(stage.deploy(element("manualTask", "stall"), "start > stall > end"))
    victim = stage.worker_of(until(lambda: lines(stage.folder / "stalled"))[0])
    stage.kill(victim)
    stage.processes[victim].wait()
    assert outcome(run.caller) == run.ends().result


@by_default
def test_a_command_with_a_countdown_is_not_taken_for_abandoned(stage):
    run = stage.prepare(stage.deploy("start > end"))
    caller = run.signature().apply_async(countdown=SHORT_LEASE + 3)
    outcome(caller)
    assert sum(stage.log(name).count(f"{caller.id}] received") for name in stage.processes) == 1


def test_the_late_result_of_a_frozen_worker_is_discarded(stage):
    run = stage.run(three_steps(stage, handler), holds=["b"])
    late = run.reaches("b")
    frozen = stage.worker_of(late)
    stage.kill(frozen, signal.SIGSTOP)
    try:
        run.release("b")
        result = run.ends().result
    finally:
        stage.kill(frozen, signal.SIGCONT)
    stage.kill(frozen, signal.SIGTERM)  # once it has stopped, it has said all it had to say
    stage.processes[frozen].wait()
    assert run.instance().result == result
    assert result["b"] != late
    assert len(run.marks("c")) == 1
    assert_finished_without_spending_an_attempt(run)


def test_sigterm_lets_the_running_job_finish_and_hands_on_the_next(stage):
    run = stage.run(three_steps(stage), holds=["b", "c"])
    leaving = stage.worker_of(run.reaches("b"))
    process = stage.processes[leaving]
    family = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    until(lambda: "Warm shutdown" in stage.log(leaving))
    stage.pause(0.5)  # past the moment for which a worker keeps further jobs
    run.release("b")
    assert process.wait(timeout=60) == 0  # while "c" is still held
    until(lambda: not any(is_alive(member.pid) for member in family))
    run.release("c")
    assert_finished_without_spending_an_attempt(run)
    assert [mark["step"] for mark in run.marks()] == ["a", "b", "c"]


def test_a_process_that_dies_between_commit_and_publish_strands_nothing(stage):
    ids = ["a", "b", "c"]
    parts = [models.parallel("split"), *map(script, ids), *(f"split > {id} > end" for id in ids)]
    fault = stage.folder / "fatal-publish"
    fault.touch()
    run = stage.run(stage.deploy(*parts, "start > split"))
    assert set(outcome(run.caller)) == {"folder", *ids}
    assert not fault.exists()
    assert len(stage.engine.instances(process=run.process)) == 1


def test_a_job_that_always_kills_its_process_ends_in_an_incident_and_harms_no_neighbour(stage):
    name = three_steps(stage, handler)
    runs = [stage.run(name, kills=["b"] * (number == 50)) for number in range(80)]
    killer = runs.pop(50)
    assert "activity_failed" in str(outcome(killer.caller))
    assert [incident.element_id for incident in killer.instance().incidents] == ["b"]
    assert 2 <= len(killer.marks("b")) <= 10
    for run in runs:
        assert_finished_without_spending_an_attempt(run)
    stage.engine.set_variables(killer.id, {"kills": []})
    stage.engine.retry(killer.instance().incidents[0].id)
    killer.ends()


@pytest.mark.parametrize("ending", ["timeout", "cancel", "kill"])
@by_default
def test_no_descendant_of_a_script_outlives_it(stage, ending):
    limit = {"orvanta_timeout": "PT3S"} if ending == "timeout" else {}
    run = stage.run(stage.deploy(models.script("a", PARENT, **limit), "start > a > end"))
    grandchild = run.reaches("a")
    if ending == "cancel":
        stage.engine.cancel(run.id)
    elif ending == "kill":
        process = stage.processes[stage.worker_of(grandchild)]
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()  # the main process alone, as the kernel does when memory runs out
        process.wait()
        if sys.platform != "linux":  # only there does Celery end its pool with it
            os.killpg(process.pid, signal.SIGKILL)
        until(lambda: not any(is_alive(member.pid) for member in family))
    until(lambda: not is_alive(grandchild))


@by_default
def test_a_killed_housekeeper_is_replaced(stage):
    for process in stage.processes.values():
        children = psutil.Process(process.pid).children
        for keeper in until(
            lambda c=children: [p for p in c() if "housekeeper" in str(p.cmdline())]
        ):
            keeper.kill()
    stage.pause(0.1)


@pytest.mark.parametrize(
    ("before", "shortcuts"),
    [(models.task("a"), "true"), (timer("a", "PT0.1S"), "false")],
    ids=["at-the-start", "after-a-timer"],
)
def test_a_pass_that_always_kills_its_process_ends_in_an_incident(
    postgres, tmp_path, shortcuts, before
):
    with staged(postgres, tmp_path, lease_seconds=SHORT_LEASE, shortcuts=shortcuts) as stage:
        stage.workers(one=ALL)
        fatal = stage.deploy(before, element("manualTask", "fatal"), "start > a > fatal > end")
        healthy = stage.deploy(timer("pause", "PT0.1S"), "start > pause > end")
        killer, neighbour = stage.run(fatal), stage.run(healthy)
        assert "engine_error" in str(outcome(killer.caller))
        neighbour.ends()
