import subprocess
import sys

import pytest

from orvanta_executors import LANGUAGES, Script, find_language, language_for_path

CARRY_A_CODE = """bun bunnative csharp dart deno go groovy java kotlin mongodb nativets php
    powershell python3 rlang ruby rust"""
CANNOT = "bash ansible nu postgresql mysql mssql bigquery snowflake oracledb duckdb graphql"


def test_seventeen_languages_carry_a_business_error_and_eleven_say_why_not():
    able = {name for name, language in LANGUAGES.items() if language.no_business_error is None}
    assert able == set(CARRY_A_CODE.split())
    assert set(LANGUAGES) - able == set(CANNOT.split())


def test_no_spelling_or_extension_is_claimed_twice():
    claims = [c for row in LANGUAGES.values() for c in (row.name, *row.aliases, *row.extensions)]
    assert len(claims) == len(set(claims))


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("Python", "python3"),
        (" JavaScript ", "bun"),
        ("ts", "bun"),
        ("text/javascript; charset=utf-8", "bun"),
        ("C#", "csharp"),
        ("R", "rlang"),
        ("cobol", None),
    ],
)
def test_common_spellings_are_understood(spelling, name):
    assert find_language(spelling) is LANGUAGES.get(name)


@pytest.mark.parametrize(
    ("path", "name"),
    [("a/Charge.GO", "go"), ("a.deno.ts", "deno"), ("deno.ts", "bun"), ("a.py/notes", None)],
)
def test_the_longest_extension_gives_the_language(path, name):
    assert language_for_path(path) is LANGUAGES.get(name)


def test_importing_the_package_loads_no_driver_and_no_grammar():
    code = "import sys, orvanta_executors; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "orvanta_executors" in loaded.split()
    assert not {"tree_sitter", "psycopg", "duckdb", "httpx", "orvanta"} & set(loaded.split())


def test_a_job_whose_runtime_is_missing_says_how_to_install_it(runners, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not LANGUAGES["ruby"].available()
    failure = runners.run(Script("ruby", "def main = 1", "job"), {}, timeout=5).failure
    assert LANGUAGES["ruby"].install_hint in failure.message
