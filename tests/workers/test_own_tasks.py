"""A user's unmodified Celery task, on that user's own worker, which does not import Orvanta."""

import json

import pytest
from celery import chain, chord

from support.models import element, error_boundary, service
from workers.kit import SHORT_LEASE, lines, outcome, staged, until

ROUTED = {
    "task_routes": {"shop.*": {"queue": "warehouse"}},
    "task_serializer": "pickle",
    "accept_content": ["pickle"],
    "result_accept_content": ["json"],
}


def call(name, inputs=None, **more):
    return element("serviceTask", "a", orvanta_celeryTask=name, inputs=inputs, **more)


def alone(stage, task, *more, **variables):
    return stage.run(stage.deploy(task, "start > a > end", *more), **variables)


def held(stage, loses_links=False, **more):
    inputs = {"folder": "folder", "holds": '["a"]', "loses_links": json.dumps(loses_links)}
    return alone(stage, call("shop.step", inputs, **more))


def set_up(stage, *arguments):
    stage.worker("shop", *arguments, app="shop", wait=False)
    stage.workers(one="orvanta")
    stage.await_ready("shop")
    return stage


@pytest.fixture(scope="module")
def stage(postgres, tmp_path_factory):
    """The user's app shares Orvanta's broker and result backend, and Orvanta never loads it."""
    folder = tmp_path_factory.mktemp("own")
    with staged(postgres, folder, lease_seconds=SHORT_LEASE) as stage:
        yield set_up(stage, "-Q", "celery,images")


@pytest.fixture(scope="module")
def routed(postgres, tmp_path_factory):
    """Orvanta loads the user's app, which has its own routes and serializer."""
    with staged(postgres, tmp_path_factory.mktemp("routed"), celery_app="shop:app") as stage:
        stage.environment["SHOP_SETTINGS"] = json.dumps(ROUTED)
        stage.environment["C_FORCE_ROOT"] = "true"  # or Celery refuses pickle in a container
        yield set_up(stage, "-Q", "warehouse")


def test_the_task_gets_its_bindings_as_keywords_and_its_result_is_stored(stage):
    run = alone(
        stage, call("shop.describe", {"cents": "total * 100"}, orvanta_queue="images"), total=2
    )
    seen = outcome(run.caller)["a"]
    assert (seen["args"], seen["kwargs"], seen["queue"]) == ([], {"cents": 200}, "images")
    assert (seen["root_id"], seen["knows_orvanta"]) == (run.caller.id, False)


@pytest.mark.parametrize("name", ["shop.reserve", "shop.reserve_quietly"])
def test_a_failure_reaches_the_boundary_of_its_class_name(stage, name):
    run = alone(stage, call(name), error_boundary("out", "a", "OutOfStock"), "out > out_end")
    run.ends()
    assert (run.completions("out_end"), len(run.jobs())) == (1, 1)


def test_an_uncaught_failure_is_an_incident_with_the_tasks_own_traceback(stage):
    run = alone(stage, call("shop.reserve"))
    error = run.ends("incident").incidents[0].error
    assert (error["name"], error["message"]) == ("OutOfStock", "only 0 of tea")
    assert "shop.py" in error["stack"]
    assert len(run.jobs()) == 1


def test_a_failed_task_is_sent_again_only_if_the_model_asks(stage):
    run = alone(stage, call("shop.reserve", orvanta_retries=2, orvanta_retryDelay="PT0.05S"))
    run.ends("incident")
    assert len({job.task_id for job in run.jobs()}) == 3


def test_the_tasks_own_retries_are_one_attempt(stage):
    run = alone(stage, call("shop.third_time"))
    assert outcome(run.caller)["a"] == 2
    assert len(run.jobs()) == 1


def test_a_task_that_the_users_worker_does_not_know_is_an_incident(stage):
    [incident] = alone(stage, call("shop.absent")).ends("incident").incidents
    assert "shop.absent" in incident.message


def test_a_slow_task_is_never_resent_and_a_lost_link_is_made_good_from_the_backend(stage):
    run = held(stage, loses_links=True)
    pid = run.reaches("a")
    stage.pause(SHORT_LEASE * 2)
    assert "Celery task" in run.waits_at("a").waiting_for
    run.release("a")
    assert outcome(run.caller)["a"] == {"a": pid}
    assert len(run.marks()) == 1


def test_a_timeout_is_an_incident_and_the_late_result_is_dropped(stage):
    run = held(stage, orvanta_timeout="PT1S")
    assert run.ends("incident").incidents[0].error["name"] == "TimeoutError"
    run.release("a")
    outcome(stage.client.AsyncResult(run.jobs()[0].task_id))
    alone(stage, call("shop.third_time")).ends()
    assert "a" not in run.ends("incident").variables


def test_cancelling_the_instance_keeps_its_queued_task_from_starting(stage):
    run = held(stage, orvanta_queue="later")
    until(lambda: [job for job in run.jobs() if job.status == "forwarded"])
    task_id = run.jobs()[0].task_id
    stage.engine.cancel(run.id)
    until(lambda: task_id in stage.log("shop"))
    stage.client.control.add_consumer("later", destination=["shop@test"])
    until(lambda: "Discarding revoked task" in stage.log("shop"))
    assert not run.marks()


def test_the_users_app_decides_the_route_and_the_serializer(routed):
    seen = outcome(alone(routed, call("shop.describe")).caller)["a"]
    assert seen["queue"] == "warehouse"  # and its worker accepts nothing but pickle


def test_bindings_that_do_not_fit_the_task_are_an_incident_that_names_it(routed):
    [incident] = alone(routed, call("shop.add", {"z": "1"})).ends("incident").incidents
    assert "shop.add" in incident.message


def test_an_exception_that_cannot_be_rebuilt_keeps_its_name(routed):
    error = alone(routed, call("shop.reserve")).ends("incident").incidents[0].error
    assert (error["name"], error["message"]) == ("OutOfStock", "only 0 of tea")


def test_whatever_follows_a_run_takes_the_users_routes(routed, tmp_path):
    name, signature = routed.deploy("start > end"), routed.client.signature
    first = routed.prepare(name).signature
    flow = chain(first(), signature("orvanta.run", (name,)), signature("shop.describe"))
    assert outcome(flow.delay())["queue"] == "warehouse"
    flow = chord([first(), first()], signature("shop.describe"))
    assert outcome(flow.delay())["queue"] == "warehouse"
    failing = routed.prepare(routed.deploy(call("shop.reserve"), "start > a > end")).signature()
    old_style = signature("shop.note", kwargs={"path": str(tmp_path / "old")})
    new_style = signature("shop.on_error", kwargs={"path": str(tmp_path / "new")})
    caller = failing.apply_async(link_error=[old_style, new_style])
    assert until(lambda: lines(tmp_path / "old"))[0]["args"] == [caller.id]
    assert "OutOfStock" in until(lambda: lines(tmp_path / "new"))[0]["error"]


def test_a_link_that_cannot_take_the_result_fails_its_chain_instead_of_hanging(routed):
    first = routed.prepare(routed.deploy("start > end")).signature()
    result = chain(first, routed.client.signature("shop.add")).delay()
    until(result.failed)
    assert "add()" in str(result.result)


@pytest.mark.parametrize("backend", ["", "rpc://"], ids=["none", "rpc"])
def test_without_a_shared_result_backend_outcomes_return_by_links(tmp_path, backend):
    with staged(None, tmp_path, celery_app="shop:app") as stage:
        stage.environment["SHOP_BACKEND"] = backend
        set_up(stage)
        assert outcome(alone(stage, call("shop.add", {"x": "1", "y": "2"})).caller)["a"] == 3
        [incident] = alone(stage, call("shop.reserve")).ends("incident").incidents
        assert incident.cause == "activity_failed"
        assert "result backend" in incident.message


def test_on_another_broker_outcomes_return_by_the_backend_and_leave_nothing_there(tmp_path):
    with staged(None, tmp_path, celery_app="shop:app") as stage:
        theirs = stage.broker_url.removesuffix("/0") + "/10"
        stage.environment |= {"SHOP_BROKER": theirs, "SHOP_BACKEND": theirs}
        set_up(stage)
        good = alone(stage, call("shop.add", {"x": "1", "y": "2"}))
        bad = alone(stage, call("shop.reserve"))
        assert outcome(good.caller)["a"] == 3
        assert bad.ends("incident").incidents[0].error["name"] == "OutOfStock"
        stage.redis.select(10)
        assert not stage.redis.exists("orvanta")


def test_a_result_that_orvanta_cannot_read_stops_neither_links_nor_timeouts(tmp_path):
    with staged(None, tmp_path) as stage:
        pickled = {"result_serializer": "pickle", "result_accept_content": ["pickle"]}
        stage.environment["SHOP_SETTINGS"] = json.dumps(pickled)
        set_up(stage)
        bad = alone(stage, call("shop.reserve"))
        lost = held(stage, loses_links=True, orvanta_timeout="PT3S")
        lost.release("a")
        assert bad.ends("incident").incidents[0].cause == "activity_failed"
        assert lost.ends("incident").incidents[0].error["name"] == "TimeoutError"


@pytest.mark.parametrize("settings", [{"celery_app": "shop:app"}, {}], ids=["named", "imported"])
def test_a_shared_task_that_a_handler_sends_takes_the_users_broker_and_routes(tmp_path, settings):
    with staged(None, tmp_path, **settings) as stage:
        stage.environment |= {
            "ORVANTA_IMPORTS": "shop_handlers",
            "SHOP_BROKER": stage.broker_url.removesuffix("/0") + "/10",
            "SHOP_SETTINGS": json.dumps({"task_routes": ROUTED["task_routes"]}),
        }
        stage.workers(1, one=None)
        steps = service("a", "send"), service("b", "send_async")
        assert outcome(stage.run(stage.deploy(*steps, "start > a > b > end")).caller)
        assert not stage.redis.exists("celery")
        stage.redis.select(10)
        assert stage.redis.llen("warehouse") == 2
