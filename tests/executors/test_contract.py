"""What every program language promises. Each has one script, which acts as its arguments say."""

import re
import time
from pathlib import Path

import pytest

from orvanta_executors import LANGUAGES, Runners, Script
from support.languages import processes_in

SCRIPTS = Path(__file__).with_name("scripts")
PROGRAMS = [name for name, language in LANGUAGES.items() if not language.is_query]
JAVASCRIPT = ("bun", "bunnative", "deno", "nativets", "mongodb")


class Subject:
    def __init__(self, language, runners):
        self.language, self.runners = language, runners
        self.resource = "mongo" if language == "mongodb" else None
        extension = ".ts" if language in JAVASCRIPT else LANGUAGES[language].extensions[0]
        source = (SCRIPTS / f"contract{extension}").read_text(encoding="utf-8")
        self.script = Script(language, source, f"scripts/contract{extension}")
        self.crash_line = source[: source.index("CRASH")].count("\n") + 1

    def run(self, action, value=("nothing",), *, script=None, timeout=60, **more):
        arguments = {"action": action, "value": value, **more}
        script = script or self.script
        return self.runners.run(script, arguments, timeout=timeout, resource=self.resource)

    def echo(self, value):
        outcome = self.run("echo", value)
        assert outcome.failure is None
        return outcome.result

    def points_at(self, line, text):
        return re.search(rf"{re.escape(self.script.name)}\W{{1,3}}(line )?{line}\b", text)


@pytest.fixture(scope="module", params=PROGRAMS)
def subject(request, backends):
    with Runners(resources={"mongo": backends.resource(request.param)}) as runners:
        yield Subject(request.param, runners)


pytestmark = pytest.mark.timeout(600)  # a first build may have to download its dependencies


def test_the_signature_names_the_parameters_and_tells_which_are_required(subject):
    signature = subject.runners.signature(subject.script, resource=subject.resource)
    required = {parameter.name: parameter.required for parameter in signature.parameters}
    if subject.language == "ansible":
        assert signature.takes_rest
    else:
        assert list(required) == ["action", "value", "first", "second"]
        assert (required["action"], required["first"], required["second"]) == (True, False, False)


def test_an_omitted_argument_takes_its_default_even_before_a_given_one(subject):
    assert subject.run("defaults").result == ["one", "two"]
    assert subject.run("defaults", second="2").result == ["one", "2"]


def test_nested_values_and_awkward_text_come_back_unchanged(subject):
    texts = ["Zoë 日本 🎉", "'\"\\`", "a\nb\r\n\tc\u2028", "$(id) ${x} {{ 6 * 7 }} %s", "", "007"]
    value = [
        {"order": {"lines": [{"sku": "a", "n": 2}, {"sku": "b", "n": None}], "paid": False}},
        [[], [1], ["x"], [[1, 2], [3]], [True, None, -1.5, 0.1, 1 / 3, 1e-7]],
        {'clé "x"': texts, "when": "2024-05-01T10:00:00+02:00", "null": "null", "n": "NaN"},
    ]
    assert subject.echo(value) == value


def test_a_64_bit_integer_is_exact_or_clearly_refused(subject):
    value = [2**63 - 1, -(2**63), 2**53 + 1]
    outcome = subject.run("echo", value)
    if subject.language == "rlang":
        assert f'"value" has {2**53 + 1}' in outcome.failure.message
    else:
        assert outcome.result == value


def test_an_integer_past_64_bits_is_never_rounded(subject):
    outcome = subject.run("echo", [10**25 + 1])
    assert outcome.result == [10**25 + 1] or "cannot hold exactly" in outcome.failure.message


def test_a_megabyte_goes_in_and_comes_out(subject):
    value = ["é" + "x" * 2**20]
    assert subject.echo(value) == value


def test_printing_goes_to_the_log_of_that_job_alone(subject):
    outcome = subject.run("print", ["real"])
    assert outcome.result == ["real"]
    assert "forged" in outcome.log
    assert "to stderr" in outcome.log
    assert "forged" not in subject.run("echo").log


def test_a_crash_points_at_the_scripts_own_line(subject):
    failure = subject.run("crash").failure
    assert "boom" in failure.message
    assert subject.points_at(subject.crash_line, failure.stack), failure.stack
    assert set(failure.envelope()["error"]) == {"name", "message", "stack"}


def test_a_business_error_carries_its_code_where_the_table_says_so(subject):
    outcome = subject.run("business", "no funds")
    code = outcome.failure and outcome.failure.code
    assert (code == "DECLINED") == (LANGUAGES[subject.language].no_business_error is None)
    if code:
        assert outcome.failure.message == "no funds"
        assert outcome.failure.envelope()["error"]["orvanta_error_code"] == "DECLINED"


def test_nan_is_refused_and_never_turned_into_null(subject):
    assert subject.run("nan").failure.name == "ResultError"


def test_an_exit_in_mid_job_fails_that_job_alone(subject):
    assert re.search(r'(status|"rc":) 3\b', subject.run("exit").failure.message)
    assert subject.echo([1, 2]) == [1, 2]


def test_a_syntax_error_names_its_line(subject):
    lines = subject.script.source.split("\n")
    lines[subject.crash_line - 1] = "    oops = (1 2) ;; = : :"
    broken = Script(subject.language, "\n".join(lines), subject.script.name)
    failure = subject.run("echo", script=broken).failure
    text = f"{failure.message}\n{failure.stack}"
    assert subject.points_at(subject.crash_line, text) or f"line {subject.crash_line}:" in text, (
        text
    )


def test_a_timeout_leaves_no_process_and_keeps_the_log(subject, scratch):
    subject.runners.close()  # so that the next runner works in the scratch folder
    assert subject.run("echo").failure is None
    assert processes_in(scratch)
    start = time.monotonic()
    subject.run("echo")
    long_enough_to_print = 1 + 2 * (time.monotonic() - start)
    outcome = subject.run("hang", timeout=long_enough_to_print)
    assert (outcome.timed_out, outcome.failure.name) == (True, "TimeoutError")
    assert "hanging" in outcome.log
    assert processes_in(scratch) == []
    assert list(scratch.iterdir()) == []
