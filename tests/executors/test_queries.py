"""Resources, and what is particular to one query language."""

import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from orvanta_executors import Runners, Script, ScriptError, read_signature
from orvanta_executors.queries.mssql import connection_string
from orvanta_executors.queries.oracledb import Oracle
from orvanta_executors.queries.sql import parse
from support.languages import require_language
from support.servers import free_port


def query(language, resource, source, timeout=30, **arguments):
    require_language(language)
    with Runners(resources={"db": resource}) as runners:
        return runners.run(
            Script(language, source, "job"), arguments, timeout=timeout, resource="db"
        )


@pytest.fixture
def on(backends):
    return lambda language, *a, **k: query(language, backends.resource(language), *a, **k)


READ_RESOURCE = Script(
    "python3", "import os\ndef main(): return os.environ['ORVANTA_RESOURCE_MY_API']", "job"
)


def test_a_resource_comes_from_the_workers_environment(runners, monkeypatch):
    missing = runners.run(READ_RESOURCE, {}, timeout=30, resource="my-api").failure
    assert "set ORVANTA_RESOURCE_MY_API" in missing.message
    for value in ("first", "rotated"):
        monkeypatch.setenv("ORVANTA_RESOURCE_MY_API", value)
        assert runners.run(READ_RESOURCE, {}, timeout=30, resource="my-api").result == value


def test_given_resources_hide_those_of_the_environment(monkeypatch):
    monkeypatch.setenv("ORVANTA_RESOURCE_MY_API", "live")
    with Runners(resources={}) as runners:
        outcome = runners.run(READ_RESOURCE, {}, timeout=30, resource="my-api")
    assert outcome.failure.name == "ResourceError"


@pytest.mark.parametrize(
    ("resource", "shown"),
    [
        ("hunter22", "hunter22"),
        ("mysql://shop:hunter%3222@db/shop", "hunter222"),
        ("host=db password='hunter22 x'", "hunter22 x"),
        ("https://api/graphql?api_key=hunter22", "hunter22"),
        ('{"url": "https://api", "headers": {"X-Shop": "Bearer hunter22"}}', "hunter22"),
    ],
)
def test_a_secret_appears_in_no_log_or_failure(resource, shown):
    source = "def main(shown):\n    print('it is', shown)\n    raise ValueError(shown)"
    outcome = query("python3", resource, source, shown=shown)
    assert (outcome.log, outcome.failure.message) == ("it is ***\n", "***")
    assert "hunter" not in repr(outcome)


@pytest.mark.parametrize(
    ("language", "url", "driver"),
    [
        ("postgresql", "postgresql+psycopg://shop:hunter22@{}/shop", "psycopg"),
        ("mysql", "mysql://shop:hunter22@{}/shop", "pymysql"),
        ("mssql", "mssql://shop:hunter22@{}/shop?ConnectRetryCount=0", "mssql_python"),
        ("oracledb", "oracle://shop:hunter22@{}/shop", "oracledb"),
        ("graphql", "http://shop:hunter22@{}/graphql", "httpx"),
    ],
)
def test_a_server_that_is_down_gives_the_drivers_error_without_the_password(language, url, driver):
    source = "{ a }" if language == "graphql" else "SELECT 1"
    outcome = query(language, url.format(f"127.0.0.1:{free_port()}"), source, timeout=60)
    assert outcome.failure.classes[0].startswith(driver), outcome.failure
    assert "hunter22" not in repr(outcome)


def test_a_resource_of_another_kind_is_refused():
    assert "postgresql://" in query("postgresql", "mysql://a:b@db/c", "SELECT 1").failure.message


def test_bigquery_looks_for_no_credentials_unless_told_to():
    assert "?credentials=" in query("bigquery", "bigquery://shop", "SELECT 1").failure.message


def test_postgresql_types_its_parameters_as_it_would_literals(on):
    source = """
-- $1 n
-- $2 rate
-- $3 ids
-- $4 doc
-- $5 day (date)
-- $6 absent (int) = null
CREATE FUNCTION pg_temp.twice(n int) RETURNS int LANGUAGE sql BEGIN ATOMIC SELECT n * 2; END;
DO $$ BEGIN PERFORM 1; END $$;
SELECT pg_temp.twice($1 * $1) AS n, round($2, 1) AS rate, 2 = ANY($3) AS found,
    $4 ->> 'a' AS a, $5 + 1 AS day, $6 IS NULL AS absent"""
    outcome = on(
        "postgresql", source, n=200, rate=0.25, ids=[1, 2], doc={"a": "b"}, day="2024-02-28"
    )
    assert outcome.result == [
        {"n": 80000, "rate": 0.3, "found": True, "a": "b", "day": "2024-02-29", "absent": True}
    ]


def test_postgresql_values_that_python_would_change_are_kept(on):
    source = """SELECT '1 month'::interval AS i, int4range(1, 3) AS r, '::1'::inet AS ip,
        '[0.12345678901234567890]'::jsonb AS j, ARRAY[md5('')::uuid] AS u"""
    (row,) = on("postgresql", source).result
    assert row == {
        "i": "1 mon",
        "r": "[1,3)",
        "ip": "::1",
        "j": ["0.12345678901234567890"],
        "u": ["d41d8cd9-8f00-b204-e980-0998ecf8427e"],
    }


def test_a_failure_points_at_its_statement_and_lists_the_drivers_classes(on):
    failure = on("postgresql", "SELECT 1;\n\n-- next\nSELECT 1 / 0").failure
    assert (failure.name, failure.stack) == ("DivisionByZero", "job:4")
    assert "psycopg.DataError" in failure.classes


def test_too_many_rows_are_refused(on):
    failure = on("postgresql", "SELECT repeat('x', 1000000) FROM generate_series(1, 20)").failure
    assert "larger than 16 MiB" in failure.message


def test_mysql_takes_named_parameters(on):
    source = "-- :n\nSELECT :n + :n AS n, CAST('26:00:00' AS TIME) AS t"
    assert on("mysql", source, n=2).result == [{"n": 4, "t": "26:00:00"}]


def test_several_workers_can_use_one_duckdb_file(tmp_path):
    path = str(tmp_path / "shop.duckdb")
    query("duckdb", path, "CREATE TABLE t (n INT)")
    insert = Script("duckdb", "INSERT INTO t VALUES (1)", "job")
    code = (
        f"from orvanta_executors import *\nrunners = Runners(resources={{'db': {path!r}}})\n"
        f"for _ in range(5): assert runners.run({insert!r}, {{}}, timeout=60, resource='db').result"
    )
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        list(pool.map(exec, [code, code], [{}, {}]))
    assert query("duckdb", path, "SELECT count(*) AS n FROM t").result == [{"n": 10}]


def test_a_sql_server_url_becomes_a_connection_string_with_its_password_quoted():
    assert connection_string("mssql://sa:a%3Bb%7D@db:1433/shop?Encrypt=no") == (
        "Server={db,1433};Database={shop};UID={sa};PWD={a;b}}};Encrypt={no}"
    )


def test_an_oracle_block_goes_on_until_a_slash():
    source = "DELETE FROM t;\nBEGIN a; b(4\n/ 2); END;\n/\nSELECT 1 FROM dual;"
    statements = [s.render(str) for s in parse(source, Oracle.dialect).statements]
    assert statements == ["DELETE FROM t", "BEGIN a; b(4\n/ 2); END;", "SELECT 1 FROM dual"]


def test_a_graphql_querys_variables_are_its_parameters(on):
    source = 'query ($value: Any!, $sku: String = "abc") { echo(value: $value) stock(sku: $sku) }'
    value = {"text": 'é "🎉"\n' + "x" * 2**20, "n": [2**63 - 1, None]}
    assert on("graphql", source, timeout=float("inf"), value=value).result == {
        "echo": value,
        "stock": 3,
    }
    parameters = read_signature(Script("graphql", source, "job")).parameters
    assert [(p.name, p.required) for p in parameters] == [("value", True), ("sku", False)]


def test_any_graphql_error_fails_the_job_even_beside_data(on):
    failure = on("graphql", '{\n  stock(sku: "a")\n  boom\n}').failure
    assert (failure.name, failure.message, failure.stack) == ("GraphQLError", "boom", "job:3:3")


def test_a_graphql_syntax_error_is_found_at_deploy_time():
    require_language("graphql")
    with pytest.raises(ScriptError) as refusal:
        read_signature(Script("graphql", "{\n  a(\n}", "job"))
    assert refusal.value.line == 3


def test_a_slow_graphql_server_times_out(on):
    assert on("graphql", "{ slow }", timeout=0.3).timed_out


def test_a_graphql_server_that_repeats_a_bad_token_does_not_leak_it(backends):
    resource = json.loads(backends.resource("graphql")) | {"headers": {"Authorization": "hunter22"}}
    failure = query("graphql", json.dumps(resource), "{ boom }").failure
    assert failure.message == 'the server answered 401: {"message": "*** is not valid"}'
