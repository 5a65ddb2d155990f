import subprocess
import sys
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock
from zoneinfo import ZoneInfo

import pytest

from orvanta import (
    ConfigurationError,
    Engine,
    InvalidArgumentError,
    NotFoundError,
    WaitTimeoutError,
)
from orvanta.testing import Sandbox
from orvanta_executors import Language
from support.boxes import START, Box, raising
from support.models import flow, flows, process, script, service, timer, user


def test_a_sandbox_has_every_operation_of_the_engine():
    assert {name for name in dir(Engine) if not name.startswith("_")} <= set(dir(Sandbox))


def test_sandboxes_share_nothing(box):
    box.run(service("a", "h"), flow("start", "a"), stubs={"a": lambda: 1})
    with Box() as other:
        assert (other.processes(), other.instances()) == ([], [])
        assert other.run(service("a", "h"), flow("start", "a")).status == "incident"


def test_a_sandbox_ignores_the_environment_and_leaves_no_file(monkeypatch, tmp_path, postgres):
    url = postgres.create_database()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORVANTA_DATABASE_URL", f"sqlite:///{tmp_path}/real.db")
    monkeypatch.setenv("ORVANTA_WORKSPACE", "production")
    monkeypatch.setenv("ORVANTA_IMPORTS", "no_such_module")
    monkeypatch.setenv("ORVANTA_RESOURCE_DB", url)
    parts = script("a", "select 1 as n", "postgresql", orvanta_resource="db"), flow("start", "a")
    with Box() as without, Box(resources={"db": url}) as given:
        assert without.run(*parts).workspace == "default"
        assert "db" in without.incident.message
        assert given.run(*parts).result == {"a": [{"n": 1}]}
    assert list(tmp_path.iterdir()) == []


def test_a_sandbox_loads_no_celery():
    program = "import sys, orvanta.testing as t; t.Sandbox(); sys.exit('celery' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_sandbox_takes_no_dispatcher():
    with pytest.raises(ConfigurationError):
        Sandbox(dispatcher=object())


@pytest.mark.parametrize("now", [START, START.replace(tzinfo=None), "2030-01-31T10:00:00+01:00"])
def test_the_clock_starts_where_it_is_told_and_moves_only_by_advance(now):
    with Box(now=now) as box:
        assert box.run(flows("start > end")).ended_at == box.now == START
        box.advance(days=1, minutes=1)
        assert box.now == START + timedelta(days=1, minutes=1)


def test_the_clock_starts_at_the_present_by_default():
    before = datetime.now(UTC).replace(microsecond=0)
    with Sandbox() as box:
        assert before <= box.now <= datetime.now(UTC)


def test_advance_counts_real_hours_across_a_change_of_daylight_saving():
    with Box(now=datetime(2030, 3, 31, 1, tzinfo=ZoneInfo("Europe/Berlin"))) as box:
        box.run(timer("t", "PT2H"), flow("start", "t"))
        box.advance(hours=2)
        assert box.current.status == "completed"


def test_time_cannot_go_back(box):
    with pytest.raises(InvalidArgumentError):
        box.advance(seconds=-1)


def test_advance_fires_timers_and_retries_in_time_order_across_instances(box):
    times = []

    def note():
        times.append((box.now - START).total_seconds())
        raise KeyError

    parts = timer("t", "PT${n}S"), service("a", "h", orvanta_retryDelay="PT10S")
    for n in 25, 5:
        box.run(*parts, flows("start > t > a"), stubs={"a": note}, n=n)
    box.advance(seconds=54)
    assert times == [5, 15, 25, 35, 35]


def test_a_call_returns_only_once_async_boundaries_and_jobs_are_passed(box):
    part = script("a", "def main(): return 1", flowable_async="true", flowable_asyncLeave="true")
    assert box.run(part, flows("start > a > end")).result == {"a": 1}


def test_wait_never_blocks_and_says_what_the_instance_waits_for(box):
    box.run(user("approve"), flow("start", "approve"))
    with pytest.raises(WaitTimeoutError, match="approve"):
        box.wait(box.id)
    box.finish("approve")
    assert box.wait(box.id).status == "completed"


def test_a_stub_replaces_a_script_and_takes_the_parameters_that_it_names(box):
    parts = script("a", "def main(x): raise SystemExit"), flow("start", "a")
    assert box.run(*parts, stubs={"a": lambda y: {"z": y}}, x=1, y=2).result["z"] == 2


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        (script("a", "def main(x): pass"), {"x": 1}),
        (service("a", orvanta_celeryTask="t", inputs={"cents": "x * 100"}), {"cents": 100}),
        (service("a", "h"), {"x": 1, "y": 2}),
    ],
    ids=["script", "celeryTask", "handler"],
)
def test_a_stub_with_a_rest_parameter_gets_what_the_real_task_would(box, part, expected):
    box.run(part, flow("start", "a"), stubs={"a": lambda **given: None}, x=1, y=2)
    assert box.calls("a") == [expected]


def test_a_mock_can_be_a_stub(box):
    mock = Mock(return_value={"ok": True})
    box.run(script("a", "def main(x): pass"), flow("start", "a"), stubs={"a": mock}, x=1, y=2)
    mock.assert_called_once_with(x=1)
    assert box.current.result["ok"] is True


def test_stub_and_calls_refuse_an_element_that_is_unknown_or_calls_nothing(box):
    box.run(service("a", "h"), user("u"), flows("start > u > a"))
    for call in box.calls, lambda element: box.stub(element, dict):
        with pytest.raises(NotFoundError, match="typo"):
            call("typo")
        with pytest.raises(InvalidArgumentError, match="userTask"):
            call("u")
    with pytest.raises(InvalidArgumentError, match="function"):
        box.stub("a", {"receipt": 1})
    assert box.calls("a") == []


def test_calls_lists_the_arguments_of_real_scripts_and_is_safe_from_a_stubs_changes(box):
    parts = script("a", "def main(items): pass"), service("b", "h"), flows("start > a > b")
    box.run(*parts, stubs={"b": lambda items: items.clear()}, items=[1])
    assert box.calls("a") == box.calls("b") == [{"items": [1]}]


def test_a_celery_task_is_never_sent(box):
    box.run(service("a", orvanta_celeryTask="shop.charge"), flow("start", "a"))
    assert "stub" in box.incident.message
    box.stub("a", lambda: 1)
    assert box.retry(box.incident.id).result == {"a": 1}


def test_a_job_in_a_language_that_the_machine_lacks_waits_until_it_is_stubbed(box, monkeypatch):
    monkeypatch.setattr(Language, "available", lambda language: False)
    [token] = box.run(script("a", "echo 1", "bash"), flow("start", "a")).tokens
    assert (token.state, "orvanta.bash" in token.waiting_for) == ("waiting_for_job", True)
    box.stub("a", lambda: 1)
    assert box.current.result == {"a": 1}


def test_a_failed_assertion_in_a_stub_is_a_failed_job(box):
    parts = service("a", "h", orvanta_retries=0), flow("start", "a")
    box.run(*parts, stubs={"a": raising(AssertionError("wrong amount"))})
    assert "wrong amount" in box.incident.message


def test_another_workspace_of_a_sandbox_runs_too_and_sees_only_its_own(box):
    other = box.acting(workspace="other")
    other.deploy(process("q", service("a", "h"), timer("t", "PT1H"), flows("start > a > t")))
    other.stub("a", lambda: 1)
    started = other.start("q")
    box.advance(hours=1)
    assert (other.instance(started.id).result, box.instances()) == ({"a": 1}, [])
