import json

import pytest

from orvanta_executors import Failure

pytestmark = pytest.mark.timeout(600)
IMPORTS = "import dataclasses, datetime as dt, uuid\nfrom decimal import Decimal\n"


def returning(run, expression):
    return run("python3", f"{IMPORTS}def main(): return {expression}")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("dt.date(2024, 2, 29)", "2024-02-29"),
        ("dt.datetime(2024, 1, 2, 3, 4, tzinfo=dt.UTC)", "2024-01-02T03:04:00+00:00"),
        ("dt.timedelta(minutes=-1.5)", "-PT90S"),
        ("uuid.UUID(int=1)", "00000000-0000-0000-0000-000000000001"),
        ("[Decimal('19.90'), Decimal(2**70)]", [19.9, 2**70]),
        ("Decimal('0.12345678901234567890')", "0.12345678901234567890"),
        ("(b'\\x00\\xff', {1}, 'nul\\0')", ["AP8=", [1], "nul\0"]),
        ("dataclasses.make_dataclass('Line', ['sku'])('a')", {"sku": "a"}),
    ],
)
def test_results_become_json_without_loss(run, expression, expected):
    assert returning(run, expression).result == expected


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("Decimal('NaN')", "NaN is not a JSON number"),
        ("'\\ud800'", "surrogates"),
        ("object()", "type object has no JSON form"),
        ("(a := []).append(a) or a", "Circular"),
        ("'x' * 2**24", "larger than 16 MiB"),
        ("'x' * 2**26", "larger than 16 MiB"),
    ],
)
def test_a_result_that_cannot_be_kept_is_a_clear_failure(run, expression, words):
    failure = returning(run, expression).failure
    assert failure.name == "ResultError"
    assert words in failure.message


def test_main_may_be_async_and_take_positional_only_parameters(run):
    source = "import asyncio\nasync def main(a, b=2, /, *, c): return await asyncio.sleep(0, a+b+c)"
    assert run("python3", source, a=1, c=4).result == 7


def test_a_failure_lists_its_classes_and_shows_only_the_scripts_frames(run):
    failure = run("python3", "import json\ndef main():\n    json.loads('x')").failure
    assert failure.name == "JSONDecodeError"
    assert failure.classes[:2] == ("json.decoder.JSONDecodeError", "builtins.ValueError")
    assert failure.stack.splitlines()[1:3] == [
        '  File "job", line 3, in main',
        "    json.loads('x')",
    ]


def test_any_exception_can_carry_a_code(run):
    source = "def main():\n    e = KeyError('sku')\n    e.orvanta_error_code = 404\n    raise e"
    assert run("python3", source).failure.code == "404"


def test_sys_exit_is_a_failure_even_with_status_zero(run):
    assert "status 0" in run("python3", "import sys\ndef main(): sys.exit()").failure.message


def test_a_failures_text_is_always_storable(run):
    error = ValueError("\ud800\0" + "x" * 10**6)
    in_script = run("python3", "def main(): raise ValueError('\\ud800\\0' + 'x' * 10**6)").failure
    for failure in (Failure.from_exception(error), in_script):
        assert failure.message.startswith("?\ufffdxxx")
        assert len(json.dumps(failure.envelope(), ensure_ascii=False).encode()) < 30_000


def test_a_script_imports_what_the_worker_can(run, tmp_path, monkeypatch):
    (tmp_path / "shop_rates.py").write_text("VAT = 0.2")
    monkeypatch.syspath_prepend(tmp_path)
    source = "import msgspec, shop_rates\ndef main(): return shop_rates.VAT"
    assert run("python3", source).result == 0.2


def test_a_script_may_spawn_a_pool_of_processes(run):
    source = """
import multiprocessing
def double(n): return n * 2
def main():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.map(double, [1, 2])
"""
    assert run("python3", source).result == [2, 4]


def test_business_errors_work_in_an_environment_without_orvanta(run):
    source = """
# /// script
# requires-python = ">=3.11"
# ///
import importlib.util, orvanta
def main():
    assert not importlib.util.find_spec("orvanta_executors")
    try:
        orvanta.throw_business_error("FIRST", "no funds")
    except orvanta.BusinessError as error:
        raise orvanta.BusinessError(error.code + "_AGAIN", error.message)
"""
    failure = run("python3", source).failure
    assert (failure.name, failure.code, failure.message) == (
        "BusinessError",
        "FIRST_AGAIN",
        "no funds",
    )
