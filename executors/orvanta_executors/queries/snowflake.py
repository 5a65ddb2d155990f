"""Snowflake through its official connector."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from orvanta_executors.contract import Script
from orvanta_executors.deadline import Deadline
from orvanta_executors.queries import sql
from orvanta_executors.queries.connection import CONNECT_SECONDS, SqlConnection, Url, as_text
from orvanta_executors.queries.sql import Dialect, Statement

_SEMI_STRUCTURED = (5, 9, 10)  # VARIANT, OBJECT and ARRAY


class Snowflake(SqlConnection):
    dialect = Dialect(
        quoted=(sql.ESCAPED_STRING, sql.QUOTED_NAME, r"\$\$.*?\$\$"),
        positional=r"\?",
        line_comment=r"(?:--|(?<![:/])//)[^\n]*",
    )

    def __init__(self, resource: str, deadline: Deadline) -> None:
        # Otherwise the connector asks the metadata services of three clouds where it runs. From
        # version 5 on, only this variable stops it; before that, only the setting below.
        os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
        import snowflake.connector

        url = Url(resource, ("snowflake",), "snowflake://user:password@account/database/schema")
        database, _, schema = url.path.partition("/")
        settings = {
            "account": url.host,
            "user": url.user,
            "password": url.password or None,
            "database": database or None,
            "schema": schema or None,
            "login_timeout": CONNECT_SECONDS,
            "platform_detection_timeout_seconds": 0.0,
            "session_parameters": {"CLIENT_TELEMETRY_ENABLED": False},
            **url.typed_options(),
        }
        self.connection = snowflake.connector.connect(
            **settings, paramstyle="qmark", autocommit=False
        )

    def run(self, script: Script, arguments: Mapping[str, Any], deadline: Deadline) -> bytes:
        self.connection.cursor().execute("BEGIN")
        return super().run(script, arguments, deadline)

    def execute(self, statement: Statement, values: Mapping[str, Any], *, last: bool) -> bytes:
        with self.connection.cursor() as cursor:
            bound = [as_text(values[p.name]) for p in statement.uses]
            cursor.execute(statement.render(lambda _: "?"), bound or None)
            return self.rows(cursor) if last else b""

    def is_json(self, column: Sequence[Any]) -> bool:
        return column[1] in _SEMI_STRUCTURED

    def ping(self) -> None:
        if not self.connection.is_valid():
            raise ConnectionError("the session has expired")

    def cancel(self) -> None:
        with self.connection.cursor() as cursor:
            cursor.execute("SELECT SYSTEM$CANCEL_ALL_QUERIES(?)", [self.connection.session_id])


DRIVER = Snowflake
