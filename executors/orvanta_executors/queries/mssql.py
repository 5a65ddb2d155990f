"""SQL Server through mssql-python."""

from collections.abc import Mapping
from typing import Any

from orvanta_executors.deadline import Deadline
from orvanta_executors.queries import sql
from orvanta_executors.queries.connection import CONNECT_SECONDS, SqlConnection, Url, as_text
from orvanta_executors.queries.sql import Dialect, Statement


def connection_string(resource: str) -> str:
    """A URL in ODBC's form. A resource that is in that form already stays as it is."""
    if "://" not in resource.partition("=")[0]:
        return resource
    url = Url(resource, ("mssql", "sqlserver"), "mssql://user:password@host:1433/database")
    settings = {
        "Server": f"{url.host},{url.port}" if url.port else url.host,
        "Database": url.path,
        "UID": url.user,
        "PWD": url.password,
        **{key: value for key, value in url.options.items() if key.lower() != "driver"},
    }
    return ";".join(f"{k}={{{v.replace('}', '}}')}}}" for k, v in settings.items() if v)


class SqlServer(SqlConnection):
    dialect = Dialect(
        quoted=(sql.STRING, sql.QUOTED_NAME, r"\[(?:[^\]]|\]\])*\]"),
        positional=r"@[pP]\d+\b",
        nested_comments=True,
        batch=True,
    )
    pooled = False  # the driver has a pool of its own, which also resets each session

    def __init__(self, resource: str, deadline: Deadline) -> None:
        import mssql_python

        self.connection = mssql_python.connect(
            connection_string(resource), autocommit=False, timeout=CONNECT_SECONDS
        )
        self.connection.timeout = max(int(deadline.remaining()), 0) + 1
        self._cursor = self.connection.cursor()

    def execute(self, statement: Statement, values: Mapping[str, Any], *, last: bool) -> bytes:
        bound = [as_text(values[p.name]) for p in statement.uses]
        self._cursor.execute(statement.render(lambda _: "?"), *bound)
        return self.last_rows(self._cursor)

    def cancel(self) -> None:
        self._cursor.cancel()


DRIVER = SqlServer
