"""MySQL and MariaDB through PyMySQL."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from orvanta_executors.deadline import Deadline
from orvanta_executors.queries import sql
from orvanta_executors.queries.connection import CONNECT_SECONDS, SqlConnection, Url, as_text
from orvanta_executors.queries.sql import Dialect, Statement

_COM_RESET_CONNECTION = 0x1F
_JSON = 245


class MySql(SqlConnection):
    dialect = Dialect(
        quoted=(sql.ESCAPED_STRING, sql.ESCAPED_QUOTED, sql.BACKTICKS),
        positional=r"\?",
        sigil=":",
        line_comment=r"(?:--(?=\s)|#)[^\n]*",
        batch=True,
    )

    def __init__(self, resource: str, deadline: Deadline) -> None:
        import pymysql
        from pymysql.constants import CLIENT, FIELD_TYPE

        url = Url(resource, ("mysql", "mariadb"), "mysql://user:password@host:3306/database")
        self._database = url.path
        settings = {
            "host": url.host,
            "port": url.port or 3306,
            "user": url.user,
            "password": url.password.encode(),  # as text it would be read as Latin-1
            "database": url.path or None,
            "connect_timeout": CONNECT_SECONDS,
            **url.typed_options(),
        }
        self._connect = functools.partial(pymysql.connect, **settings)
        self.connection = self._connect(
            client_flag=CLIENT.MULTI_STATEMENTS,
            conv=pymysql.converters.conversions | {FIELD_TYPE.TIME: str},
        )

    def execute(self, statement: Statement, values: Mapping[str, Any], *, last: bool) -> bytes:
        text = statement.render(lambda _: "%s", lambda text: text.replace("%", "%%"))
        with self.connection.cursor() as cursor:
            cursor.execute(text, [as_text(values[p.name]) for p in statement.uses])
            return self.last_rows(cursor)

    def is_json(self, column: Sequence[Any]) -> bool:
        return bool(column[1] == _JSON)

    def reset(self) -> None:
        # PyMySQL has no public call for this command. If these go, the connection is not reused.
        self.connection._execute_command(_COM_RESET_CONNECTION, b"")
        self.connection._read_ok_packet()
        self.connection.set_character_set(self.connection.charset)
        self.connection.autocommit(False)
        if self._database:
            self.connection.select_db(self._database)

    def ping(self) -> None:
        self.connection.ping(reconnect=False)

    def cancel(self) -> None:
        with self._connect() as other:
            other.cursor().execute("KILL CONNECTION %s", [self.connection.thread_id()])


DRIVER = MySql
