"""Operations on real workers, from Python and from a bare Celery client."""

import os
import time
from datetime import UTC, datetime

import pytest
from sqlalchemy.orm import Session

from orvanta import (
    ConflictError,
    DeploymentError,
    EntitlementError,
    InvalidArgumentError,
    MigrationError,
    NotFoundError,
    validate,
)
from orvanta.engine import OPERATIONS
from support.models import exclusive, flow, flows, message, parallel, process, script, timer, user
from support.waiting import eventually

GATED = """
import os, pathlib, time

def main(folder):
    pathlib.Path(folder, "pid.new").write_text(str(os.getpid()))
    pathlib.Path(folder, "pid.new").rename(pathlib.Path(folder, "pid"))
    while not pathlib.Path(folder, "open").exists():
        time.sleep(0.01)
    return %s
"""


def running_script(folder):
    eventually((folder / "pid").exists, timeout=90)
    return int((folder / "pid").read_text())


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def settle(engine, timeout=150):
    eventually(lambda: not engine.instances(status="running", page_size=1), timeout=timeout)


def test_500_instances_in_incident_are_fixed_in_three_commands(engine, call):
    def model(divisor):
        price = script("price", f"def main(n): return n // {divisor}", orvanta_retries=0)
        return process("order", price, flows("start > price > end"))

    engine.deploy(model(0))
    for n in range(500):
        engine.start("order", {"n": n})
    settle(engine)
    assert [(line.version, line.incidents) for line in engine.rollup()] == [(1, 500)]

    call("deploy", model(1))
    assert len(call("migrate_instances", "order")["migrated"]) == 500
    assert len(call("retry_incidents", process="order")) == 500

    settle(engine)
    done = list(engine.instances(status="completed", version=2))
    assert sorted(instance.result["price"] for instance in done) == list(range(500))
    assert len(engine.jobs()) == 1000
    assert engine.incidents() == engine.rollup() == []


def test_instances_migrate_again_and_again_while_workers_advance_them(engine):
    def model(version):
        source = f"def main(seen): return {{'seen': [*seen, {version}]}}"
        steps = [script(f"s{n}", source) for n in range(12)]
        chain = " > ".join(["start > split", *(step.id for step in steps), "join > end"])
        beside = timer("pause", "PT0.2S"), flows("split > pause > join")
        return process("order", parallel("split"), parallel("join"), *steps, *beside, flows(chain))

    version, mixed, deadline = 1, 0, time.monotonic() + 150
    engine.deploy(model(version))
    while mixed < 5:
        assert time.monotonic() < deadline, "no migration met a moving instance"
        for _ in range(10):
            engine.start("order", {"seen": []})
        while engine.instances(status="running"):
            assert time.monotonic() < deadline
            engine.deploy(model(version := version + 1))
            assert engine.migrate_instances("order").refused == []
        mixed = sum(len(set(i.variables["seen"])) > 1 for i in engine.instances())
    assert engine.incidents(status=None) == []
    for instance in engine.instances():
        seen = instance.result["seen"]
        assert (len(seen), seen) == (12, sorted(seen))
        assert seen[-1] <= instance.version


def test_a_dispatched_attempt_keeps_its_script_and_the_retry_runs_the_new_one(engine, tmp_path):
    def model(source):
        return process("p", script("work", source, orvanta_retryDelay="PT0S"), flows("start>work"))

    engine.deploy(model(GATED % "int('old')"))
    instance = engine.start("p", {"folder": str(tmp_path)})
    running_script(tmp_path)
    engine.deploy(model("def main(): return 'new'"))
    engine.migrate(instance.id)
    (tmp_path / "open").touch()
    assert engine.wait(instance.id, 90).result["work"] == "new"
    first, second = engine.jobs()
    assert "'old'" in first.error["message"]
    assert (second.attempt, second.status) == (2, "completed")


@pytest.mark.parametrize("how", ["cancel", "move_token"])
def test_cancelling_or_moving_stops_a_running_script(engine, call, tmp_path, how):
    engine.deploy(process("p", script("work", GATED % 1), flows("start > work > end")))
    instance = engine.start("p", {"folder": str(tmp_path)})
    pid = running_script(tmp_path)
    more = [engine.instance(instance.id).tokens[0].id, "end"] if how == "move_token" else []
    call(how, instance.id, *more, actor="grace")
    eventually(lambda: not is_alive(pid))
    assert "work" not in engine.wait(instance.id, 90).variables
    assert [job.status for job in engine.jobs()] == ["cancelled"]
    assert [event.actor for event in engine.history(instance.id) if event.actor] == ["grace"]


def test_suspension_holds_the_outcomes_of_jobs_and_timers_in_flight(engine, tmp_path):
    work = script("work", GATED % 1), script("after", "def main(): return 2")
    ticking = timer("pause", "PT0.3S"), exclusive("again", default="again_pause")
    chains = flows("start > split > work > after", "split > pause > again > pause")
    leave = flow("again", "end", "after == 2")
    engine.deploy(process("p", parallel("split"), *work, *ticking, chains, leave))
    id = engine.start("p", {"folder": str(tmp_path), "after": None}).id
    running_script(tmp_path)
    engine.suspend(id)
    (tmp_path / "open").touch()
    eventually(lambda: {token.state for token in engine.instance(id).tokens} == {"active"})
    assert [event.event for event in engine.history(id)[-2:]] == ["suspended", "status"]
    engine.resume(id)
    assert engine.wait(id, 90).result == {"folder": str(tmp_path), "work": 1, "after": 2}
    assert [job.status for job in engine.jobs(instance_id=id)] == ["completed"] * 2


def test_a_queued_job_does_not_start_until_its_instance_is_resumed(engine, tmp_path):
    """Three gated scripts fill the worker, so the fourth job is queued when suspension comes."""
    works = [script(f"w{n}", GATED % n) for n in range(4)]
    chains = flows("start > split", *(f"split > {work.id}" for work in works))
    engine.deploy(process("p", parallel("split"), *works, chains))
    id = engine.start("p", {"folder": str(tmp_path)}).id
    eventually(lambda: len(engine.jobs(status="running")) == 3, timeout=90)
    engine.suspend(id)
    (tmp_path / "open").touch()
    eventually(lambda: len(engine.jobs(status="completed")) == 3, timeout=90)
    engine.deploy(process("later", script("work", "def main(): pass"), flows("start > work")))
    assert engine.wait(engine.start("later").id, 90).status == "completed"
    assert len(engine.jobs(status="ready")) == 1
    engine.resume(id)
    assert engine.wait(id, 90).status == "completed"


def test_what_an_application_commits_runs_and_what_it_rolls_back_is_never_heard_of(
    engine, application, cluster
):
    parts = user("check"), message("paid", "paid"), script("work", "def main(n): return n + 1")
    engine.deploy(process("order", *parts, flows("start > check > paid > work")))
    with Session(application) as session:
        dropped = engine.start("order", connection=session)
        session.rollback()
        order = engine.start("order", business_key="k", connection=session)
        session.commit()
        task = eventually(engine.user_tasks)[0]
        engine.complete_task(task.id, connection=session)
        engine.message("paid", {"n": -9}, correlation_key="k", connection=session)
        session.rollback()
    with application.begin() as connection:
        engine.complete_task(task.id, connection=connection)
        engine.message("paid", {"n": 1}, correlation_key="k", connection=connection)
    assert engine.wait(order.id, 90).result == {"n": 1, "work": 2}
    assert [instance.id for instance in engine.instances()] == [order.id]
    eventually(lambda: f"{order.id} of order: created -> running" in cluster.log("worker"))
    assert dropped.id not in cluster.log("worker")


def test_every_operation_works_from_a_bare_celery_client(engine, call):
    used = set()

    def send(name, *args, **kwargs):
        used.add(name)
        return call(name, *args, **kwargs)

    def model(label):
        parts = user("a", inputs={"x": "x"}), user("b", name=label), user("c"), message("m", "m")
        return process("p", *parts, flows("start > a > b > c > m > end"))

    assert send("deploy", model("1"))["processes"] == [{"id": "p", "version": 1}]
    ids = [send("start", "p", business_key=n)["id"] for n in range(3)]
    id = ids[0]
    settle(engine)
    page = send("instances", page_size=2, started_after="2020-01-01")
    assert [i["id"] for i in page + send("instances", after=page[-1]["id"])] == ids[::-1]
    assert send("retry", send("incidents", instance_id=id)[0]["id"])["id"] == id
    assert send("set_variables", ids[1], {"x": 1})["variables"] == {"x": 1}
    assert len(send("retry_incidents", instance_id=ids[1])) == 1
    send("skip", eventually(lambda: send("incidents", instance_id=id))[0]["id"], {"y": 2})
    (task,) = eventually(lambda: send("user_tasks", instance_id=id))
    assert datetime.fromisoformat(task["created_at"]) <= datetime.now(UTC)
    assert send("claim_task", task["id"], "ann")["assignee"] == "ann"
    assert send("release_task", task["id"])["assignee"] is None
    send("complete_task", task["id"])
    with pytest.raises(ConflictError, match="already completed"):
        send("complete_task", task["id"])
    with pytest.raises(MigrationError, match="only a newer"):
        send("migrate", id)
    send("deploy", model("2"))
    assert send("rollup")[0]["migratable"]
    assert send("migrate", id)["version"] == 2
    assert send("migrate_instances", "p", dry_run=True)["migrated"] == ids[1:]
    assert send("suspend", id)["status"] == "suspended"
    send("move_token", id, send("instance", id)["tokens"][0]["id"], "m")
    assert send("message", "m", {"z": 3}, instance_id=id)["status"] == "buffered"
    assert send("buffered_messages")[0]["variables"] == {"z": 3}
    send("resume", id)
    assert engine.wait(id, 90).result == {"y": 2, "z": 3}
    assert {"celery"} == {event["actor"] for event in send("history", id)} - {None}
    assert send("signal", "go")["instance_ids"] == send("jobs") == []
    assert send("evaluate_conditions", {"n": 1}) == {"status": "started", "instance_ids": []}
    assert send("archive_process", "p")["archived"]
    assert [send("unarchive_process", "p")] == send("processes")
    assert send("set_entitlement", False) in send("workspaces")
    for name in ("start", "run"):
        with pytest.raises(EntitlementError):
            send(name, "p")
    with pytest.raises(NotFoundError):
        send("instance", id, workspace="elsewhere")
    with pytest.raises(InvalidArgumentError, match="colour"):
        send("instances", colour="red")
    assert [send("cancel", other)["status"] for other in ids[1:]] == ["cancelled"] * 2
    assert send("delete_process", "p") is None
    assert send("prune", "PT0S") == 3
    assert set(OPERATIONS) <= used


def test_a_refusal_reaches_a_celery_client_with_its_reasons(engine, call):
    with pytest.raises(DeploymentError) as refusal:
        call("deploy", "<definitions/>")
    assert refusal.value.issues == validate("<definitions/>")
    engine.deploy(process("p", user("a"), flows("start > a")))
    instance = engine.start("p")
    engine.deploy(process("p", flows("start > a")))
    with pytest.raises(MigrationError, match=r"^instance ") as refusal:
        call("migrate", instance.id)
    assert [(r.code, r.element_id) for r in refusal.value.reasons] == [
        ("element_kind_changed", "a")
    ]


def test_a_redelivered_command_does_nothing_twice(engine, cluster):
    def twice(name, *args):
        task_id, answers = f"{engine.workspace}-{name}", []
        for _ in range(2):
            options = {"workspace": engine.workspace}
            sent = cluster.client.send_task(
                f"orvanta.{name}", args, options, queue="orvanta", task_id=task_id
            )
            eventually(lambda: cluster.client.backend.get_state(task_id) in ("SUCCESS", "FAILURE"))
            answers.append(cluster.client.backend.get_task_meta(task_id, cache=False))
            sent.forget()
        assert [answer["status"] for answer in answers] == ["SUCCESS"] * 2, answers

    engine.deploy(process("p", user("a"), user("b", inputs={"x": "x"}), flows("start > a > b")))
    twice("start", "p")
    twice("complete_task", eventually(engine.user_tasks)[0].id)
    twice("retry", eventually(engine.incidents)[0].id)
    eventually(engine.incidents)
    twice("retry_incidents")
    (instance,) = engine.instances()
    assert [event.event for event in engine.history(instance.id)].count("retried") == 2
