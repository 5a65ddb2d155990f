"""Oracle Database through python-oracledb, in its thin mode."""

import datetime
from collections.abc import Mapping
from typing import Any

from orvanta_executors.deadline import Deadline
from orvanta_executors.queries import sql
from orvanta_executors.queries.connection import SqlConnection, Url, as_text
from orvanta_executors.queries.sql import Declared, Dialect, Statement

_Q_STRING = r"""[nN]?[qQ]'(?:\[.*?\]|\{.*?\}|\(.*?\)|<.*?>|(?P<edge>\S).*?(?P=edge))'"""


class Oracle(SqlConnection):
    dialect = Dialect(
        quoted=(_Q_STRING, sql.STRING, sql.QUOTED_NAME),
        sigil=":",
        # As in SQL*Plus, PL/SQL goes on until a line that holds only a slash.
        open_block=r"(BEGIN|DECLARE|CREATE\s+(OR\s+REPLACE\s+)?((NON)?EDITIONABLE\s+)?"
        r"(PROCEDURE|FUNCTION|PACKAGE|TRIGGER|TYPE))\b|<<",
        terminator=r";|\n[ \t]*/[ \t]*(?=\n|\Z)",
    )

    def __init__(self, resource: str, deadline: Deadline) -> None:
        import oracledb

        url = Url(resource, ("oracle", "oracledb"), "oracle://user:password@host:1521/service")
        settings = {"host": url.host, "port": url.port or 1521, "service_name": url.path or None}
        self.connection = oracledb.connect(
            user=url.user, password=url.password, **settings | url.typed_options()
        )

    def execute(self, statement: Statement, values: Mapping[str, Any], *, last: bool) -> bytes:
        # Oracle refuses reserved words, such as date or user, as the names of binds.
        names = {p: f"p{number}" for number, p in enumerate(dict.fromkeys(statement.uses))}
        with self.connection.cursor() as cursor:
            cursor.execute(
                statement.render(lambda p: f":{names[p]}"),
                {name: _bind(p, values[p.name]) for p, name in names.items()},
                fetch_lobs=False,
                fetch_decimals=True,
            )
            return self.rows(cursor) if last else b""

    def ping(self) -> None:
        self.connection.ping()

    def cancel(self) -> None:
        self.connection.cancel()


def _bind(parameter: Declared, value: Any) -> Any:
    # Oracle would read text by the session's date format, which is not ISO 8601.
    if isinstance(value, str) and (parameter.type or "").lower().startswith(("date", "timestamp")):
        return datetime.datetime.fromisoformat(value)
    return as_text(value)


DRIVER = Oracle
