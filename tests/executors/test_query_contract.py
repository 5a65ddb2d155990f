"""What every SQL language promises."""

import threading
import uuid
from dataclasses import dataclass

import pytest

from orvanta_executors import Runners, Script
from support.waiting import eventually


@dataclass
class Sql:
    """How a dialect spells what the tests need."""

    marker: str
    declaration: str
    slow: str
    binary: str
    big: str = "BIGINT"
    text: str = "VARCHAR(100)"
    date: str = "CAST('2024-02-29' AS DATE)"
    dual: str = ""


COUNT_FOR_HOURS = "SELECT sum(hash(i)) FROM range(10000000000000) AS t(i)"
DIALECTS = {
    "postgresql": Sql("${n}", "${n} {name}", "SELECT pg_sleep(600)", "bytea"),
    "mysql": Sql("?", "? {name}", "SELECT SLEEP(600)", "blob"),
    "duckdb": Sql("${name}", "${name}", COUNT_FOR_HOURS, "blob"),
    "snowflake": Sql("?", "? {name}", "", "binary"),
    "bigquery": Sql("@{name}", "@{name}", COUNT_FOR_HOURS, "bytes"),
    "mssql": Sql("@P{n}", "@P{n} {name}", "WAITFOR DELAY '00:10'", "varbinary"),
    "oracledb": Sql(
        ":{name}",
        ":{name}",
        "BEGIN DBMS_SESSION.SLEEP(600); END;",
        "raw",
        big="NUMBER(19)",
        date="DATE '2024-02-29'",
        dual=" FROM dual",
    ),
}


class Database:
    def __init__(self, language, runners):
        self.language, self.runners, self.sql = language, runners, DIALECTS[language]

    def script(self, text, *declared):
        """Each of `declared` is a name and what follows it. `{name}` in the text is its marker."""
        names = [entry.partition(" ") for entry in declared]
        spellings = [{"n": n, "name": name} for n, (name, _, _) in enumerate(names, start=1)]
        header = "".join(
            f"-- {self.sql.declaration.format(**spelling)} {rest}\n"
            for spelling, (_, _, rest) in zip(spellings, names, strict=True)
        )
        markers = {spelling["name"]: self.sql.marker.format(**spelling) for spelling in spellings}
        return Script(self.language, header + text.format(**markers, sql=self.sql), "query.sql")

    def run(self, text, *declared, timeout=60, stop=None, **arguments):
        script = self.script(text, *declared)
        return self.runners.run(script, arguments, timeout=timeout, resource="DB", stop=stop)

    def rows(self, text, *declared, **arguments):
        outcome = self.run(text, *declared, **arguments)
        assert outcome.failure is None
        return [{key.lower(): value for key, value in row.items()} for row in outcome.result]


@pytest.fixture(scope="module", params=DIALECTS)
def db(request, backends, tmp_path_factory):
    url = backends.resource(request.param) or str(tmp_path_factory.mktemp("duck") / "shop.db")
    with Runners(resources={"db": url}) as runners:
        yield Database(request.param, runners)


def only(*languages):
    return pytest.mark.parametrize("db", languages, indirect=True, scope="module")


def all_but(language):
    return only(*(name for name in DIALECTS if name != language))


@pytest.fixture
def table(db):
    name = f"t{uuid.uuid4().hex[:20]}"
    db.rows(f"CREATE TABLE {name} (n {{sql.big}}, note {{sql.text}})")
    yield name
    db.rows(f"DROP TABLE {name}")


def test_comments_declare_the_parameters_and_their_defaults(db):
    query = ("SELECT {a} AS a, {b} AS b, {c} AS c{sql.dual}", "a", "b = 7", "c = 'it''s'")
    signature = db.runners.signature(db.script(*query))
    assert [(p.name, p.required) for p in signature.parameters] == [
        ("a", True),
        ("b", False),
        ("c", False),
    ]
    assert db.rows(*query, a=1) == [{"a": 1, "b": 7, "c": "it's"}]
    assert db.rows(*query, a=1, c="x") == [{"a": 1, "b": 7, "c": "x"}]
    assert '"a" has no value' in db.run(*query).failure.message


def test_awkward_text_is_bound_and_stays_text(db):
    text = "Zoë 日本 🎉 '); DROP TABLE x; -- \\' \" ? $1 :a %s\n"
    assert db.rows("SELECT {a} AS a{sql.dual}", "a", a=text) == [{"a": text}]


def test_what_looks_like_a_placeholder_in_a_string_or_comment_is_left_alone(db):
    literal = f"{db.sql.marker.format(n=1, name='a')} ? :a 100% %s; --"
    rows = db.rows(
        f"SELECT /* ?; $2 ' */ '{literal}' AS s, {{a}} AS a{{sql.dual}};\n-- end", "a", a=1
    )
    assert rows == [{"s": literal, "a": 1}]


def test_a_megabyte_goes_in_and_comes_out(db):
    text = "x" * (4000 if db.language == "oracledb" else 2**20)  # more would need a LOB
    assert db.rows("SELECT {a} AS a{sql.dual}", "a", a=text) == [{"a": text}]


def test_the_result_is_the_last_statements_rows_and_work_is_committed(db, table):
    insert = f"INSERT INTO {table} VALUES ({{n}}, {{note}}); SELECT n, note FROM {table}"
    expected = [{"n": 2**63 - 1, "note": None}]
    assert db.rows(insert, "n", "note", n=2**63 - 1, note=None) == expected
    assert db.rows(f"SELECT n, note FROM {table}") == expected
    assert db.rows(f"SELECT n FROM {table} WHERE n < 0") == []


def test_decimals_dates_and_bytes_lose_nothing(db):
    long = "12345678901234567890.123456789"
    (row,) = db.rows(
        f"SELECT CAST('19.90' AS DECIMAL(9,2)) AS price, CAST('{long}' AS DECIMAL(38,9)) AS wide, "
        "{sql.date} AS due, {data} AS data{sql.dual}",
        f"data ({db.sql.binary})",
        data="AP8Q",
    )
    assert row.pop("due").removesuffix("T00:00:00") == "2024-02-29"
    assert row == {"price": 19.9, "wide": long, "data": "AP8Q"}


@all_but("bigquery")  # where a script opens its own transaction
def test_a_failure_rolls_the_whole_script_back(db, table):
    failure = db.run(f"INSERT INTO {table} VALUES (1, 'a');\nSELECT * FROM absent").failure
    assert failure is not None
    assert db.rows(f"SELECT n FROM {table}") == []


def test_an_error_is_an_ordinary_envelope_that_names_the_script(db):
    failure = db.run("SELEC oops").failure
    assert set(failure.envelope()["error"]) == {"name", "message", "stack"}
    assert failure.stack == "query.sql:1"
    assert db.rows("SELECT 1 AS a{sql.dual}") == [{"a": 1}]


@only("postgresql", "mysql", "duckdb", "mssql", "oracledb")
def test_a_result_that_would_lose_a_column_is_refused_and_rolled_back(db, table):
    insert = f"INSERT INTO {table} VALUES (1, 'a'); SELECT 1 AS a, 2 AS a{{sql.dual}}"
    assert "two columns named" in db.run(insert).failure.message
    assert db.rows(f"SELECT n FROM {table}") == []


def query_threads():
    return [thread for thread in threading.enumerate() if thread.name == "orvanta-query"]


@all_but("snowflake")  # whose emulator cannot cancel
@pytest.mark.parametrize("ending", ["TimeoutError", "CancelledError"])
def test_a_timeout_or_a_stop_cancels_the_query_and_commits_nothing(db, table, ending):
    stop = threading.Event()
    if ending == "CancelledError":
        threading.Timer(0.5, stop.set).start()
    insert = "" if db.language == "bigquery" else f"INSERT INTO {table} VALUES (1, 'a');"
    outcome = db.run(
        insert + "{sql.slow}", timeout=0.5 if ending == "TimeoutError" else 60, stop=stop
    )
    assert (outcome.failure.name, outcome.timed_out) == (ending, ending == "TimeoutError")
    eventually(lambda: not query_threads())
    assert db.rows(f"SELECT n FROM {table}") == []


SESSION = {"postgresql": "SELECT pg_backend_pid() AS id", "mysql": "SELECT CONNECTION_ID() AS id"}


@only(*SESSION)
def test_jobs_share_a_connection_but_not_its_temporary_tables(db):
    script = f"CREATE TEMPORARY TABLE scratch (n INT); {SESSION[db.language]}"
    assert db.rows(script) == db.rows(script)


@only(*SESSION)
def test_a_pooled_connection_that_the_server_dropped_is_replaced(db, backends):
    (before,) = db.rows(SESSION[db.language])
    kill = "KILL {}" if db.language == "mysql" else "SELECT pg_terminate_backend({}, 5000)"
    with Runners(resources={"db": backends.resource(db.language)}) as other:
        Database(db.language, other).rows(kill.format(before["id"]))
    assert db.rows(SESSION[db.language]) != [before]


@only("postgresql", "mysql", "duckdb")
def test_nested_values_go_through_a_json_column(db):
    value = {"lines": [{"sku": "é", "n": 2**63 - 1}], "paid": None}
    assert db.rows("SELECT CAST({a} AS JSON) AS a", "a (json)", a=value) == [{"a": value}]
