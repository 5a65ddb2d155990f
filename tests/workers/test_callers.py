"""`orvanta.run` and the other commands, from a Celery client that imports nothing of Orvanta."""

import subprocess
import sys
import uuid

import pytest
from celery import chain, chord, group

from support import models
from support.models import message, user
from workers.kit import PATIENCE, lines, outcome, script, staged, until

BARE_CLIENT = """
import sys
from celery import Celery

app = Celery(broker=sys.argv[1], backend=sys.argv[1])
print(app.send_task("orvanta.run", ["double"], {"variables": {"n": 4}}, queue="orvanta").get())
try:
    app.send_task("orvanta.run", ["double"], queue="orvanta").get()
except Exception as error:
    print(type(error).__name__)
print("orvanta" in sys.modules)
"""


@pytest.fixture(scope="module")
def stage(postgres, tmp_path_factory, shortcuts):
    with staged(postgres, tmp_path_factory.mktemp("callers"), shortcuts=shortcuts) as stage:
        stage.worker("shop", app="shop", concurrency=1, wait=False)
        stage.workers(one="orvanta,orvanta.python3")
        stage.await_ready("shop")
        double = models.script("twice", "def main(n): return {'n': n * 2}")
        stage.engine.deploy(models.process("double", double, models.flows("start > twice > end")))
        yield stage


def running(stage, *args, **kwargs):
    return stage.client.signature("orvanta.run", args, kwargs, queue="orvanta")


def noting(stage, path):
    return stage.client.signature("shop.note", kwargs={"path": str(path)})


def settle(stage):
    """Let both workers get through what has been sent so far."""
    for _ in range(2):
        outcome(chain(running(stage, "double", {"n": 1}), noting(stage, "/dev/null")).delay())


def failing(stage):
    name = stage.deploy(script("a", orvanta_retries=0), "start > a > end")
    return stage.prepare(name, crashes=["a"])


def test_a_client_needs_nothing_but_celery(stage):
    command = [sys.executable, "-c", BARE_CLIENT, stage.broker_url]
    printed = subprocess.check_output(command, text=True, timeout=PATIENCE, cwd=stage.folder)
    assert printed.splitlines() == ["{'n': 8}", "IncidentError", "False"]


def test_in_a_chain_each_result_supplies_the_next_variables(stage):
    links = running(stage, "double", {"n": 1}), running(stage, "double")
    last = running(stage, process="double", variables={"tag": "x"})
    result = chain(*links, last, stage.client.signature("shop.describe")).delay()
    seen = outcome(result)
    assert seen["args"] == [{"n": 8, "tag": "x"}]
    assert (seen["parent_id"], seen["root_id"]) == (
        result.parent.id,
        result.parent.parent.parent.id,
    )


def test_a_result_that_is_no_object_arrives_in_a_variable(stage):
    name, add = stage.deploy("start > end"), stage.client.signature("shop.add", (1, 2))
    assert outcome(chain(add, running(stage, name)).delay()) == {"result": 3}


def test_a_group_gives_its_results_in_order(stage):
    results = group(running(stage, "double", {"n": n}) for n in range(8)).delay()
    assert outcome(results) == [{"n": n * 2} for n in range(8)]


def test_a_chord_takes_runs_as_its_header_and_as_its_body(stage):
    header = [
        running(stage, "double", {"n": 1}),
        chain(running(stage, "double", {"n": 2}), running(stage, "double")),
        stage.client.signature("shop.add", (1, 2)),
    ]
    result = chord(header, running(stage, stage.deploy("start > end"))).delay()
    assert outcome(result) == {"results": [{"n": 2}, {"n": 8}, 3]}


def test_a_run_fans_out_to_a_group_and_joins_again(stage):
    middle = group(running(stage, "double"), running(stage, "double"))
    flow = chain(running(stage, "double", {"n": 1}), middle, noting(stage, "/dev/null"))
    assert outcome(flow.delay()) == [{"n": 4}, {"n": 4}]


def test_success_calls_the_link_and_an_incident_the_error_link(stage, tmp_path):
    links = {"link": noting(stage, tmp_path / "ok"), "link_error": noting(stage, tmp_path / "bad")}
    running(stage, "double", {"n": 1}).apply_async(**links)
    caller = failing(stage).signature().apply_async(**links)
    until(lambda: lines(tmp_path / "ok") and lines(tmp_path / "bad"))
    settle(stage)
    assert [line["args"] for line in lines(tmp_path / "ok")] == [[{"n": 2}]]
    assert [line["args"] for line in lines(tmp_path / "bad")] == [[caller.id]]


def test_an_incident_fails_the_caller_for_good_and_the_instance_stays_retryable(stage):
    run = failing(stage)
    caller = run.signature().delay()
    error = outcome(caller)
    assert type(error).__name__ == "IncidentError"
    assert all(part in str(error) for part in (run.id, '"a"', "activity_failed", "out of paper"))
    stage.engine.set_variables(run.id, {"crashes": []})
    stage.engine.retry(run.instance().incidents[0].id)
    run.ends()
    run.signature().apply_async(task_id=caller.id)
    settle(stage)
    assert stage.client.backend.get_state(caller.id) == "FAILURE"


def test_an_incident_fails_the_rest_of_a_chain_and_a_chord(stage, tmp_path):
    after = tmp_path / "after"
    in_chain = chain(failing(stage).signature(), noting(stage, after)).delay()
    header = [failing(stage).signature(), running(stage, "double", {"n": 1})]
    in_chord = chord(header, noting(stage, after)).delay()
    for result in (in_chain, in_chord):
        until(result.failed)
        assert "activity_failed" in str(result.result)
    assert not after.exists()


def test_a_caller_may_wait_out_an_incident(stage):
    run = failing(stage)
    caller = run.signature(on_incident="wait").delay()
    [incident] = run.ends("incident").incidents
    settle(stage)
    assert not caller.ready()
    outcome(stage.call("set_variables", run.id, {"crashes": []}))
    outcome(stage.call("retry", incident.id))
    assert outcome(caller) == run.ends().result


def test_cancelling_fails_the_caller_and_a_terminate_end_gives_it_the_result(stage):
    run = stage.run(stage.deploy(user("check"), "start > check > end"))
    stage.engine.cancel(run.id)
    assert type(outcome(run.caller)).__name__ == "InstanceCancelledError"
    name = stage.deploy(models.terminate("stop"), "start > stop")
    assert outcome(stage.call("run", name, {"n": 1})) == {"n": 1}


def test_a_redelivered_run_continues_its_canvas_once(stage, tmp_path):
    name, log = stage.deploy(message("go", "go"), "start > go > end"), tmp_path / "log"
    run, task_id = stage.prepare(name), str(uuid.uuid4())
    following = noting(stage, log).set(task_id=str(uuid.uuid4()))

    def deliver():
        run.signature().apply_async(task_id=task_id, chain=[following], link=noting(stage, log))
        settle(stage)

    deliver()
    deliver()
    stage.engine.message("go", instance_id=run.id)
    until(lambda: len(lines(log)) == 2)
    deliver()
    assert len(lines(log)) == 2
    assert len(stage.engine.instances(process=name)) == 1


def test_an_answer_that_the_broker_lost_is_replayed_under_the_same_task_ids(stage, tmp_path):
    log, task_id = tmp_path / "log", str(uuid.uuid4())
    for times in (1, 2):
        call = running(stage, "double", {"n": 1})
        caller = call.apply_async(task_id=task_id, link=noting(stage, log))
        assert outcome(caller) == {"n": 2}
        until(lambda times=times: len(lines(log)) == times)
        caller.forget()
    assert lines(log)[0] == lines(log)[1]


def test_a_redelivered_member_of_a_chord_counts_once(stage, tmp_path):
    name, log = stage.deploy(message("go", "go"), "start > go > end"), tmp_path / "log"
    quick, slow = running(stage, "double", {"n": 1}), stage.prepare(name)
    flow = chord([quick, slow.signature()], noting(stage, log))
    flow.freeze()
    result = flow.delay()
    outcome(result.parent.results[0])
    quick = flow.tasks.tasks[0]  # by now with its id, its group and the chord's body
    assert quick.id == result.parent.results[0].id
    quick.apply_async()
    settle(stage)
    assert not log.exists()
    stage.engine.message("go", instance_id=slow.id)
    assert outcome(result) == [{"n": 2}, slow.ends().result]
    quick.apply_async()
    settle(stage)
    assert len(lines(log)) == 1


def test_a_caller_that_ignores_its_result_leaves_no_key_and_is_continued_once(stage, tmp_path):
    log, task_id = tmp_path / "log", str(uuid.uuid4())
    options = {"task_id": task_id, "ignore_result": True, "link": noting(stage, log)}
    for _ in range(2):
        running(stage, "double", {"n": 1}).apply_async(**options)
        until(lambda: lines(log))
        settle(stage)
    assert len(lines(log)) == 1
    assert not stage.redis.exists(f"celery-task-meta-{task_id}")


@pytest.mark.parametrize(
    ("operation", "args", "kwargs", "name", "words"),
    [
        ("run", ["absent"], {}, "NotFoundError", "absent"),
        ("run", [], {}, "InvalidArgumentError", "process"),
        ("run", ["double", [1]], {}, "InvalidArgumentError", "variables"),
        ("run", ["double"], {"amount": 1}, "InvalidArgumentError", "amount"),
        ("run", ["double"], {"on_incident": "x"}, "InvalidArgumentError", "on_incident"),
        ("start", ["double"], {"connection": 1}, "InvalidArgumentError", "connection"),
        ("deploy", ["<definitions"], {}, "DeploymentError", "XML"),
        ("cancel", ["absent"], {}, "NotFoundError", "absent"),
    ],
)
def test_a_refused_command_fails_with_its_cause(stage, operation, args, kwargs, name, words):
    error = outcome(stage.call(operation, *args, **kwargs))
    assert type(error).__name__ == name
    assert words in str(error)


def test_a_refused_start_among_many_fails_alone(stage):
    names = ["absent" if number == 30 else "double" for number in range(60)]
    results = [outcome(c) for c in [stage.call("run", name, {"n": 1}) for name in names]]
    assert type(results.pop(30)).__name__ == "NotFoundError"
    assert results == [{"n": 2}] * 59


def test_no_command_does_anything_twice_when_it_is_redelivered(stage):
    engine, name = stage.engine, f"p{uuid.uuid4().hex}"
    sent = []

    def everything():
        instances = list(engine.instances(process=name))
        return (
            [process for process in engine.processes() if process.id == name],
            instances,
            [engine.history(instance.id) for instance in instances],
            list(engine.buffered_messages()),
        )

    def send(operation, *args, task_id=None, **kwargs):
        task_id = task_id or str(uuid.uuid4())
        stage.client.backend.forget(task_id)
        options = {"queue": "orvanta", "task_id": task_id}
        result = stage.client.send_task(f"orvanta.{operation}", args, kwargs, **options)
        sent.append((operation, args, kwargs, task_id))
        return result.get(timeout=PATIENCE)

    def model(version):
        return models.process(
            name,
            user("check", name=version),
            user("bad", inputs={"x": "absent.x"}),
            message("go", "go"),
            models.signal("bell", "bell"),
            models.flows("start > check > go > bell > bad > check"),
        )

    send("deploy", model("first"))
    instance_id = send("start", name)["id"]
    until(lambda: engine.user_tasks(instance_id=instance_id))
    task_id = send("user_tasks", instance_id=instance_id)[0]["id"]
    send("claim_task", task_id, "ann")
    send("release_task", task_id)
    send("set_variables", instance_id, {"n": 1})
    send("suspend", instance_id)
    send("resume", instance_id)
    send("complete_task", task_id, {"n": 2})
    send("message", "go", instance_id=instance_id)
    send("signal", "bell")
    send("retry", engine.wait(instance_id, PATIENCE).incidents[0].id)
    send("retry_incidents", process=name)
    [token] = engine.wait(instance_id, PATIENCE).tokens
    send("move_token", instance_id, token.id, "bell")
    send("deploy", model("second"))
    send("migrate", instance_id)
    other = send("start", name)["id"]
    send("cancel", other)
    send("archive_process", name)
    send("unarchive_process", name)
    until(lambda: engine.instance(instance_id).tokens[0].state == "waiting_for_event")
    before = everything()
    for operation, args, kwargs, task_id in list(sent):
        send(operation, *args, task_id=task_id, **kwargs)
        assert everything() == before, operation
