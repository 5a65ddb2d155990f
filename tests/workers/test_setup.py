"""Queues and settings: Orvanta lives beside a user's own Celery app without disturbing it."""

import os
import subprocess
import sys

import pytest
from celery import Celery, chain
from sqlalchemy import create_engine, inspect

from support import models
from support.servers import free_port
from workers.kit import PATIENCE, Stage, outcome, script, staged, until

BESIDE = """
import celery

mine = celery.Celery("mine")
import orvanta, orvanta.celery

with orvanta.Engine() as engine:
    engine.deploy(open("model.bpmn").read())
    engine.start("p")
assert celery.current_app._get_current_object() is mine
assert not [name for name in mine.tasks if name.startswith("orvanta")]
assert "visibility_timeout" not in orvanta.celery.app.conf.broker_transport_options
"""


@pytest.fixture
def stage(tmp_path):
    with staged(None, tmp_path) as stage:
        yield stage


def queues_of(stage, name):
    inspector = stage.client.control.inspect([f"{name}@test"], timeout=30)
    return {queue["name"] for queue in inspector.active_queues()[f"{name}@test"]}


def refusal(stage, *arguments, **environment):
    assert stage.worker("refused", *arguments, wait=False, **environment).wait(PATIENCE) != 0
    assert "Traceback" not in stage.log("refused")
    return stage.log("refused")


def test_a_plain_worker_makes_its_tables_and_serves_what_it_can_but_never_celery(stage):
    elsewhere = stage.broker_url.removesuffix("/0") + "/5"
    (stage.folder / "celeryconfig.py").write_text("task_default_queue = 'theirs'; 1 / 0")
    theirs = dict.fromkeys(("CELERY_BROKER_URL", "CELERY_RESULT_BACKEND"), elsewhere)
    stage.client.send_task("shop.add", (1, 2), ignore_result=True)
    stage.worker("one", **theirs, CELERY_BROKER_READ_URL=elsewhere)
    tables = inspect(create_engine(stage.database_url)).get_table_names()
    assert {table.partition("_")[0] for table in tables} == {"orvanta"}
    queues = queues_of(stage, "one")
    assert {"orvanta", "orvanta.python3", "orvanta.bash", "orvanta.handlers"} <= queues
    assert {queue.partition(".")[0] for queue in queues} == {"orvanta"}
    assert "a" in outcome(stage.run(stage.deploy(script("a"), "start > a > end")).caller)
    assert stage.redis.llen("celery") == 1
    assert set(stage.redis.info("keyspace")) == {"db0"}


def test_celerys_call_and_purge_leave_the_users_queue_alone(stage):
    stage.client.send_task("shop.add", (1, 2), ignore_result=True)
    assert stage.spawn("call", "call", "orvanta.processes").wait(PATIENCE) == 0
    assert (stage.redis.llen("orvanta"), stage.redis.llen("celery")) == (1, 1)
    assert stage.spawn("purge", "purge", "--force").wait(PATIENCE) == 0
    assert (stage.redis.llen("orvanta"), stage.redis.llen("celery")) == (0, 1)


def test_a_job_runs_only_on_a_worker_that_consumes_its_queue(postgres, tmp_path, shortcuts):
    with staged(postgres, tmp_path, shortcuts=shortcuts) as stage:
        served = {"engine": "orvanta", "python": "orvanta.python3", "shell": "orvanta.bash"}
        stage.workers(concurrency=1, **served)
        assert all(queues_of(stage, name) == {queue} for name, queue in served.items())
        parts = script("a"), script("b"), models.script("c", "echo 1", "bash"), script("d")
        name = stage.deploy(*parts, "start > a > b > c > d > end")
        for run in [stage.run(name) for _ in range(30)]:
            run.ends()
        ran = {(job.queue, job.worker) for job in stage.engine.jobs()}
        assert ran == {("orvanta.python3", "python@test"), ("orvanta.bash", "shell@test")}


def test_a_worker_that_is_set_up_wrongly_says_why_and_stops(stage):
    assert '"celery"' in refusal(stage, "-Q", "orvanta,celery")
    assert "ORVANTA_BROKER_URL" in refusal(stage, ORVANTA_BROKER_URL="")
    assert "orvanta up" in refusal(stage, ORVANTA_BROKER_URL="", ORVANTA_DATABASE_URL="")
    assert "absent" in refusal(stage, ORVANTA_IMPORTS="absent")
    assert not (stage.folder / ".orvanta").exists()


def test_a_worker_waits_for_its_servers_and_logs_no_password(stage):
    nowhere = f":hunter2@127.0.0.1:{free_port()}"
    stage.worker("a", wait=False, ORVANTA_DATABASE_URL=f"postgresql://me{nowhere}/db")
    stage.worker("b", wait=False, ORVANTA_BROKER_URL=f"redis://{nowhere}/0")
    for name in "ab":
        until(lambda name=name: stage.log(name).lower().count("trying again") > 1)
        assert stage.processes[name].poll() is None
        assert "hunter2" not in stage.log(name)


def test_using_orvanta_leaves_the_current_app_alone(stage):
    (stage.folder / "model.bpmn").write_text(models.process("p", models.flows("start > end")))
    environment = os.environ | stage.environment | {"ORVANTA_IMPORTS": ""}
    subprocess.run([sys.executable, "-c", BESIDE], cwd=stage.folder, env=environment, check=True)


def test_a_message_of_another_database_is_reported_and_its_instance_is_not_lost(stage):
    folder = stage.folder / "other"
    folder.mkdir()
    with Stage(f"sqlite:///{folder}/other.db", stage.broker_url, folder) as other:
        stranger = other.worker("stranger")
        run = stage.start(stage.deploy(script("a"), "start > a > end"))
        until(lambda: "belongs to the database" in other.log("stranger"))
        assert "ERROR" in other.log("stranger")
        stranger.terminate()
        stage.worker("one")
        run.ends()


@pytest.mark.parametrize("pool", ["threads", "solo"])
def test_other_pools_run_processes_too(stage, pool):
    stage.worker("one", "--pool", pool)
    name = stage.deploy(script("a"), models.timer("pause", "PT0.1S"), "start > a > pause > end")
    assert all("a" in outcome(run.caller) for run in [stage.run(name) for _ in range(10)])


def test_results_may_live_in_the_database(postgres, tmp_path):
    with staged(postgres, tmp_path) as stage:
        backend = stage.database_url.replace("postgresql:", "db+postgresql+psycopg:")
        stage.worker("one", ORVANTA_RESULT_BACKEND=backend)
        client = Celery(broker=stage.broker_url, backend=backend, set_as_current=False)
        name = stage.deploy(
            models.script("a", "def main(n): return {'n': n + 1}"), "start > a > end"
        )
        links = [client.signature("orvanta.run", (name,), queue="orvanta") for _ in range(3)]
        assert outcome(chain(links).delay({"n": 0})) == {"n": 3}
        assert not stage.redis.keys("celery-task*")
