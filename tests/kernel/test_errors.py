"""Modelled errors, failed jobs, retries and timeouts."""

import threading
from datetime import timedelta

import pytest

import orvanta
from orvanta import BusinessError
from support.boxes import START, Box, raising
from support.models import (
    error_boundary,
    error_end,
    flow,
    flows,
    parallel,
    script,
    service,
    sub,
    timer,
    user,
)


def catching(host, *codes, prefix="on"):
    return [error_boundary(f"{prefix}_{code}", host, code) for code in codes]


def caught(box):
    return [name for name in box.trace() if name.startswith(("on_", "outer_"))]


def failing(box, error, *codes, **more):
    """Run a task that always raises the error, until its retries are spent."""
    parts = service("a", "h", **more), catching("a", *codes), flows("start > a > end")
    box.run(*parts, stubs={"a": raising(error)})
    box.advance(days=30)


def attempts(box):
    return [(job.created_at - START).total_seconds() for job in box.jobs()]


def test_a_caught_error_tears_its_scope_down_and_is_never_an_incident(box):
    inside = flows("s_start > wait > join", "s_start > join", "s_start > pause", "s_start > go > e")
    parts = user("wait"), user("go"), parallel("join"), timer("pause", "PT1H"), error_end("e", "E")
    box.run(
        sub("scope", *parts, inside),
        catching("scope", "E"),
        flows("start > scope > normal", "on_E > handled"),
    )
    assert box.finish("go").status == "completed"
    assert box.trace()[-3:] == ["e", "on_E", "handled"]
    assert sorted(box.trace("cancelled")) == ["pause", "scope", "wait"]
    assert (box.user_tasks(), box.incidents(status=None)) == ([], [])


@pytest.mark.parametrize(
    ("inner", "outer", "expected"),
    [
        (["E"], ["E"], "on_E"),
        (["OTHER"], ["E"], "outer_E"),
        ([None], ["E"], "on_None"),
        ([None, "E"], [], "on_E"),
        (["e"], [None], "outer_None"),
    ],
)
@pytest.mark.parametrize("thrower", [error_end("a", "E"), service("a", "h")], ids=["end", "job"])
def test_an_error_goes_to_the_nearest_boundary_that_matches(box, thrower, inner, outer, expected):
    nested = sub("in", thrower, flow("i_start", "a"))
    scope = sub("out", nested, catching("in", *inner), flow("o_start", "in"))
    stubs = {"a": raising(BusinessError("E"))} if "serviceTask" in thrower.xml else {}
    box.run(scope, catching("out", *outer, prefix="outer"), flow("start", "out"), stubs=stubs)
    assert (box.current.status, caught(box)) == ("completed", [expected])


def test_an_error_interrupts_only_its_own_activation_of_a_sub_process(box):
    scope = sub("scope", user("go"), error_end("e", "E"), flows("s_start > go > e"))
    box.run(scope, catching("scope", "E"), flows("start > x > scope", "start > y > scope"))
    box.finish("go")
    assert (caught(box), box.places) == (["on_E"], ["go", "scope"])


def test_two_errors_from_one_scope_reach_its_boundary_once(box):
    scope = sub("scope", service("a", "h"), service("b", "h"), flows("s_start > a", "s_start > b"))
    stubs = dict.fromkeys("ab", raising(BusinessError("E")))
    box.run(scope, catching("scope", "E"), flow("start", "scope"), stubs=stubs)
    assert (box.current.status, caught(box), box.calls("b")) == ("completed", ["on_E"], [])


def test_tearing_a_scope_down_resolves_the_incidents_inside_it(box):
    parts = user("go"), error_end("e", "E"), error_end("stuck", "UNCAUGHT")
    scope = sub("scope", *parts, flows("s_start > go > e", "s_start > stuck"))
    assert box.run(scope, catching("scope", "E"), flow("start", "scope")).status == "incident"
    assert (box.finish("go").status, box.incidents()) == ("completed", [])


def test_an_uncaught_error_end_event_is_a_failed_activity(box):
    box.run(error_end("e", "E"), flow("start", "e"))
    assert (box.incident.cause, box.incident.element_id) == ("activity_failed", "e")
    assert box.incident.error["orvanta_error_code"] == "E"
    assert (box.trace(), box.trace("failed")) == (["start"], ["e"])


def test_a_boundary_writes_the_error_only_where_its_bindings_say(box):
    parts = service("a", "h"), flow("start", "a")
    stubs = {"a": raising(BusinessError("E", "no funds"))}
    assert box.run(*parts, error_boundary("b", "a"), stubs=stubs).result == {}
    error = {"code": "E", "name": "BusinessError", "message": "no funds"}
    bound = error_boundary("b", "a", orvanta_resultVariable="error", outputs={"c": "result.code"})
    assert box.run(*parts, bound).result == {"error": error, "c": "E"}


def test_an_asserted_code_wins_over_the_class_name_and_over_a_mapping(box):
    error = ValueError("no")
    error.orvanta_error_code = "E"
    failing(box, error, "ValueError", "MAPPED", "E", extensions=mapping("MAPPED"))
    assert (caught(box), attempts(box)) == (["on_E"], [0])


def test_an_uncaught_asserted_code_is_dead_lettered_at_the_first_failure(box):
    failing(box, BusinessError("E", "no"), "BusinessError", "OTHER", orvanta_retries="5")
    assert box.incident.cause == "activity_failed"
    assert box.incident.error.keys() == {"name", "message", "stack", "orvanta_error_code"}
    assert [job.status for job in box.jobs()] == ["dead_lettered"]


def test_a_numeric_code_matches_as_text(box):
    failing(box, BusinessError(404), "404")
    assert caught(box) == ["on_404"]


@pytest.mark.parametrize(("arguments", "text"), [((404,), "404"), (("E", KeyError("k")), "'k'")])
def test_a_business_error_prints_a_code_or_message_that_is_not_text(box, arguments, text):
    failing(box, BusinessError(*arguments))
    assert box.incidents()[0].error["message"] == text


def test_a_script_asserts_a_code(box):
    source = "import orvanta\ndef main(): orvanta.throw_business_error('E', 'no')"
    box.run(script("a", source), catching("a", "E"), flow("start", "a"))
    assert caught(box) == ["on_E"]


def test_a_crash_gets_two_more_attempts_and_is_then_dead_lettered(box):
    failing(box, KeyError("k"))
    assert attempts(box) == [0, 1, 3]
    assert [job.status for job in box.jobs()] == ["failed", "failed", "dead_lettered"]
    assert box.incident.error.keys() == {"name", "message", "stack"}
    assert (box.incident.cause, box.incident.error["name"]) == ("activity_failed", "KeyError")


@pytest.mark.parametrize(
    ("retries", "delay", "expected"),
    [
        (0, None, [0]),
        (3, "PT10S", [0, 10, 30, 70]),
        (2, "PT0S", [0, 0, 0]),
        (3, "PT20H", [0, 72_000, 158_400, 244_800]),
    ],
)
def test_the_retry_delay_doubles_up_to_a_day(box, retries, delay, expected):
    failing(box, KeyError(), orvanta_retries=retries, orvanta_retryDelay=delay)
    assert attempts(box) == expected


def test_retries_keep_their_times_when_the_clock_has_odd_microseconds():
    with Box(now=START + timedelta(microseconds=333_333)) as box:
        failing(box, KeyError(), orvanta_retries=4, orvanta_retryDelay="PT0.1S")
        assert attempts(box) == [0.333333, 0.433333, 0.633333, 1.033333, 1.833333]


def test_each_activation_has_a_retry_budget_of_its_own(box):
    def flaky(context: orvanta.Context):
        return {"n": context.variables["n"] + 1} if context.attempt == 3 else 1 / 0

    loop = flow("start", "a"), flow("a", "a", "n < 2"), flow("a", "end", "n == 2")
    box.run(service("a", "h"), *loop, stubs={"a": flaky}, n=0)
    box.advance(seconds=6)
    assert box.current.result == {"n": 2}


@pytest.mark.parametrize(
    ("codes", "expected"),
    [([None, "KeyError"], ["on_KeyError"]), (["OSError", None], ["on_None"]), (["OSError"], [])],
)
def test_a_crash_is_offered_by_class_name_then_to_a_catch_all_once_retries_are_spent(
    box, codes, expected
):
    failing(box, KeyError(), *codes)
    assert (caught(box), len(attempts(box))) == (expected, 3)
    assert box.current.status == ("completed" if expected else "incident")


def mapping(code, name="", children=False, vendor="flowable"):
    attributes = f'errorCode="{code}" includeChildExceptions="{str(children).lower()}"'
    return f"<{vendor}:mapException {attributes}>{name}</{vendor}:mapException>"


@pytest.mark.parametrize(
    ("mappings", "expected"),
    [
        (mapping("A", "KeyError"), "on_A"),
        (mapping("A", "builtins.KeyError", vendor="activiti"), "on_A"),
        (mapping("A", "LookupError", children=True) + mapping("B", "KeyError"), "on_A"),
        (mapping("A", "LookupError") + mapping("B"), "on_B"),
        (mapping("B") + mapping("A", "KeyError"), "on_A"),
    ],
)
def test_a_mapped_exception_is_a_business_error_and_is_not_retried(box, mappings, expected):
    failing(box, KeyError(), "A", "B", "KeyError", extensions=mappings)
    assert (caught(box), attempts(box)) == ([expected], [0])


def test_an_uncaught_mapped_code_is_named_by_its_incident(box):
    failing(box, KeyError(), extensions=mapping("NO_STOCK"))
    assert "NO_STOCK" in box.incident.message
    assert attempts(box) == [0]


@pytest.mark.parametrize(
    ("mappings", "expected"), [("", ["on_None"]), (mapping("E"), ["on_E"])], ids=["bare", "mapped"]
)
def test_a_shell_failure_reaches_a_catch_all_or_the_code_that_the_model_gives(
    box, mappings, expected
):
    shell = script("a", "exit 3", "bash", orvanta_retries=0, extensions=mappings)
    box.run(shell, catching("a", "E", None), flow("start", "a"))
    assert caught(box) == expected


def hang():
    for _ in range(6000):
        threading.Event().wait(0.01)


@pytest.mark.parametrize(("retries", "expected"), [(None, [0]), (1, [0, 1])])
def test_a_timeout_is_retried_only_when_the_model_asks(box, retries, expected):
    slow = service("a", "h", orvanta_timeout="PT0.05S", orvanta_retries=retries)
    box.run(slow, flow("start", "a"), stubs={"a": hang})
    box.advance(minutes=1)
    assert (box.incident.error["name"], attempts(box)) == ("TimeoutError", expected)


def test_a_scripts_timeout_can_be_caught_by_its_name(box):
    slow = script("a", "def main():\n    while True: pass", orvanta_timeout="PT0.2S")
    box.run(slow, catching("a", "TimeoutError"), flow("start", "a"))
    assert caught(box) == ["on_TimeoutError"]


@pytest.mark.parametrize(("retries", "expected"), [(None, [0]), (1, [0, 1])])
def test_a_celery_task_is_retried_only_when_the_model_asks(box, retries, expected):
    foreign = service("a", orvanta_celeryTask="shop.charge", orvanta_retries=retries)
    box.run(foreign, flow("start", "a"), stubs={"a": raising(KeyError())})
    box.advance(minutes=1)
    assert attempts(box) == expected


def test_the_longest_timeout_is_usable(box):
    patient = script("a", "def main(): return 1", orvanta_timeout="P10Y")
    assert box.run(patient, flow("start", "a")).result == {"a": 1}
