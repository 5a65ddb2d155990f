"""DuckDB, in memory or on the file that a resource names."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from orvanta_executors.deadline import Deadline
from orvanta_executors.queries import sql
from orvanta_executors.queries.connection import SqlConnection
from orvanta_executors.queries.sql import Dialect, Statement


class DuckDb(SqlConnection):
    dialect = Dialect(
        quoted=(f"[eE]{sql.ESCAPED_STRING}", sql.STRING, sql.QUOTED_NAME, sql.DOLLAR_STRING),
        sigil="$",
        nested_comments=True,
    )
    needs_resource = False
    # An open file locks out every other worker, and tables in memory must not reach the next job.
    pooled = False

    def __init__(self, resource: str, deadline: Deadline) -> None:
        import duckdb

        while True:
            try:
                self.connection = duckdb.connect(resource.removeprefix("duckdb:///") or ":memory:")
                break
            except duckdb.IOException as error:
                if "Could not set lock" not in str(error):
                    raise
                time.sleep(deadline.tick())
        self.connection.begin()

    def execute(self, statement: Statement, values: Mapping[str, Any], *, last: bool) -> bytes:
        text = statement.render(lambda p: f"(${p.name}::{p.type})" if p.type else f"${p.name}")
        self.connection.execute(text, {p.name: values[p.name] for p in statement.uses})
        return self.rows(self.connection) if last else b""

    def is_json(self, column: Sequence[Any]) -> bool:
        return str(column[1]) == "JSON"

    def cancel(self) -> None:
        self.connection.interrupt()


DRIVER = DuckDb
