"""The broker and the database fail, and every committed instance still finishes."""

import psutil
import pytest

from support.models import parallel, timer, user
from support.servers import Postgres
from workers.kit import SHORT_LEASE, by_default, handler, lines, outcome, script, staged, until

ALL = "orvanta,orvanta.python3,orvanta.handlers"
STEPS = ("a", "b", "c", "d")


@pytest.fixture(scope="module")
def database():
    with Postgres(fsync=False) as server:
        yield server


@pytest.fixture(scope="module")
def stage(database, tmp_path_factory, shortcuts):
    folder = tmp_path_factory.mktemp("outages")
    with staged(database, folder, lease_seconds=SHORT_LEASE * 2, shortcuts=shortcuts) as stage:
        stage.workers(one=ALL, two=ALL)
        yield stage


def mixed_process(stage):
    return stage.deploy(
        *(script(id, orvanta_retries=0) for id in "abd"),
        handler("c", orvanta_retries=0),
        parallel("split"),
        parallel("join"),
        timer("pause", "PT0.1S"),
        "start > a > split > b > join > pause > d > end",
        "split > c > join",
    )


def assert_each_step_committed_once(runs):
    for run in runs:
        assert set(STEPS) < set(run.ends().result)
        assert [(job.status, job.attempt) for job in run.jobs()] == [("completed", 1)] * 4
        assert not run.stage.engine.incidents(instance_id=run.id, status=None)


def assert_both_workers_answer(stage):
    def answers():
        assert [process.poll() for process in stage.processes.values()] == [None, None]
        # A new connection, since the client's pooled ones have died with the broker.
        with stage.client.connection_for_write() as connection:
            return stage.client.control.ping(timeout=2, limit=2, connection=connection)

    until(lambda: len(answers()) == 2)


def test_every_instance_finishes_when_one_publish_in_three_is_dropped(stage):
    name, dropped = mixed_process(stage), stage.folder / "lossy"
    dropped.touch()
    try:
        runs = [stage.run(name) for _ in range(12)]
        # With every further loss a job waits twice as long, so the losses end at some point.
        until(lambda: len(lines(dropped)) > 15 or all(run.caller.ready() for run in runs))
        assert lines(dropped)
    finally:
        dropped.unlink()
    assert_each_step_committed_once(runs)
    assert all(len(run.marks()) == len(STEPS) for run in runs)


def test_every_instance_finishes_when_redis_restarts_three_times_and_once_empty(stage):
    name, runs = mixed_process(stage), []
    for is_wiped in (False, True, False):
        runs += (latest := [stage.start(name, holds=["b"]) for _ in range(10)])
        until(lambda latest=latest: any(run.marks("b") for run in latest))
        stage.broker.stop()
        if is_wiped:
            (stage.broker.folder / "dump.rdb").unlink()
        for run in runs:
            run.release("b")
        runs.append(stage.start(name))
        stage.broker.start()
    assert_each_step_committed_once(runs)
    assert all(len(run.marks()) == len(STEPS) for run in runs)
    assert_both_workers_answer(stage)


@by_default
def test_a_worker_survives_losing_redis_while_it_acknowledges_a_message(stage):
    name, held = stage.deploy(script("a"), "start > a > end"), stage.folder / "held-ack"
    held.touch()
    run = stage.run(name)
    until(lambda: lines(held))
    stage.broker.stop()
    held.unlink()
    try:
        until(lambda: any("Couldn't ack" in stage.log(name) for name in stage.processes))
    finally:
        stage.broker.start()
    run.ends()
    assert_both_workers_answer(stage)


@by_default
def test_a_caller_is_answered_although_the_instance_ended_while_redis_was_down(stage):
    run = stage.run(stage.deploy(user("check"), "start > check > end"))
    run.waits_at("check")
    stage.broker.stop()
    try:
        stage.engine.complete_task(stage.engine.user_tasks(instance_id=run.id)[0].id, {"ok": 1})
        result = run.ends().result
    finally:
        stage.broker.start()
    until(run.caller.ready)
    assert run.caller.result == result


def test_restarts_of_postgresql_strand_nothing_and_spend_no_attempt(stage, database):
    name = mixed_process(stage)
    runs = [stage.run(name, holds=["b"]) for _ in range(15)]
    until(lambda: any(run.marks("b") for run in runs))
    for _ in range(2):
        complaints = stage.log("one").count("cannot use")
        database.stop()
        for run in runs:
            run.release("b")
        runs += [stage.run(name) for _ in range(5)]
        try:
            until(lambda seen=complaints: stage.log("one").count("cannot use") > seen)
        finally:
            database.start()
    assert_each_step_committed_once(runs)
    assert all(outcome(run.caller) == run.instance().result for run in runs)
    assert len(stage.engine.instances(process=name)) == len(runs)


@by_default
def test_an_outage_longer_than_the_lease_does_not_rerun_a_healthy_job(stage, database):
    run = stage.run(stage.deploy(script("a"), "start > a > end"), holds=["a"])
    log = stage.worker_of(run.reaches("a"))
    complaints = stage.log(log).count("housekeeping waits")
    database.stop()
    try:
        # The housekeeper complains at least twice a second.
        until(lambda: stage.log(log).count("housekeeping waits") > complaints + 50)
    finally:
        database.start()
    stage.pause(1.5)
    run.release("a")
    run.ends()
    assert len(run.marks()) == 1


@by_default
def test_pool_processes_that_are_recycled_after_each_task_share_no_connection(
    postgres, tmp_path, shortcuts
):
    with staged(postgres, tmp_path, shortcuts=shortcuts) as stage:
        worker = stage.worker("one", "-Q", ALL, "--max-tasks-per-child=1")
        runs = [stage.run(mixed_process(stage)) for _ in range(3)]
        assert_each_step_committed_once(runs)
        sockets = psutil.Process(worker.pid).net_connections()
        assert postgres.port not in [socket.raddr.port for socket in sockets if socket.raddr]


@by_default
def test_workers_on_sqlite_survive_load_a_slow_expression_and_a_kill(tmp_path, shortcuts):
    with staged(None, tmp_path, lease_seconds=SHORT_LEASE, shortcuts=shortcuts) as stage:
        stage.workers(one=ALL, two=ALL)
        name = mixed_process(stage)
        held = stage.run(name, holds=["a"])
        first = held.reaches("a")
        endless = user("slow", inputs={"x": "(() => { while (true); })()"})
        hog = stage.deploy(endless, "start > slow > end")
        hogs = [stage.run(hog) for _ in range(SHORT_LEASE + 1)]  # each takes a second
        runs = [stage.run(name) for _ in range(10)]
        for run in hogs:
            assert run.ends("incident").incidents[0].cause == "input_transform_failed"
        assert_each_step_committed_once(runs)
        assert len(held.marks()) == 1
        stage.kill_child_running(first)
        held.release("a")
        assert_each_step_committed_once([held])
