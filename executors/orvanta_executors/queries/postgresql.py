"""PostgreSQL through psycopg."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from orvanta_executors.deadline import Deadline
from orvanta_executors.queries import sql
from orvanta_executors.queries.connection import CONNECT_SECONDS, SqlConnection, bad_resource
from orvanta_executors.queries.sql import Declared, Dialect, Statement

_TO_JSON = re.compile(r"\s*(::|as\s)\s*jsonb?\b(?!\[)", re.IGNORECASE)
# Python has no counterpart of these that loses nothing, so they stay in the server's words.
_AS_TEXT = ("interval", "inet", "cidr", "record")


class Postgres(SqlConnection):
    dialect = Dialect(
        quoted=(f"[eE]{sql.ESCAPED_STRING}", sql.STRING, sql.QUOTED_NAME, sql.DOLLAR_STRING),
        positional=r"\$\d+",
        nested_comments=True,
        open_block=r"CREATE\b.*\bBEGIN\s+ATOMIC\b(?!.*;\s*END$)",
    )

    def __init__(self, resource: str, deadline: Deadline) -> None:
        import psycopg
        from psycopg.conninfo import conninfo_to_dict
        from psycopg.types.json import set_json_loads
        from psycopg.types.string import TextLoader

        try:
            given = conninfo_to_dict(re.sub(r"^(postgres(?:ql)?)\+\w+", r"\1", resource.strip()))
        except psycopg.ProgrammingError:
            raise bad_resource("postgresql://user:password@host:5432/database") from None
        settings: dict[str, Any] = {"connect_timeout": CONNECT_SECONDS, **given}
        settings["client_encoding"] = "UTF8"
        self.connection = psycopg.connect(
            **settings,
            cursor_factory=psycopg.RawCursor,
            prepare_threshold=None,
        )
        set_json_loads(lambda text: json.loads(text, parse_float=Decimal), self.connection)
        for kind in self.connection.adapters.types:
            if kind.name in _AS_TEXT or kind.name.endswith("range"):
                self.connection.adapters.register_loader(kind.oid, TextLoader)

    def execute(self, statement: Statement, values: Mapping[str, Any], *, last: bool) -> bytes:
        numbers = {p: number for number, p in enumerate(dict.fromkeys(statement.uses), start=1)}
        text = statement.render(
            lambda p: f"(${numbers[p]}::{p.type})" if p.type else f"${numbers[p]}"
        )
        bound = [_bind(values[p.name], _is_json(p, statement)) for p in numbers]
        with self.connection.cursor() as cursor:
            cursor.execute(text, bound or None)
            return self.rows(cursor) if last else b""

    def _outside_transaction(self, command: str) -> None:
        self.connection.autocommit = True
        self.connection.execute(command)
        self.connection.autocommit = False

    def reset(self) -> None:
        self._outside_transaction("DISCARD ALL")

    def ping(self) -> None:
        self._outside_transaction("")

    def cancel(self) -> None:
        self.connection.cancel_safe(timeout=5)


def _is_json(parameter: Declared, statement: Statement) -> bool:
    following = zip(statement.parts, statement.parts[1:], strict=False)
    return (parameter.type or "").lower() in ("json", "jsonb") or any(
        part == parameter and isinstance(after, str) and _TO_JSON.match(after)
        for part, after in following
    )


def _bind(value: Any, is_json: bool) -> Any:
    """Give a value the type that it would have as a literal."""
    from psycopg.types.json import Jsonb
    from psycopg.types.numeric import Int4

    if isinstance(value, list) and not is_json:
        kinds = {float if type(item) is int else type(item) for item in value} - {type(None)}
        if len(kinds) <= 1 and not kinds & {dict, list}:
            fractions = any(isinstance(item, float) for item in value)
            return [Decimal(repr(i)) if fractions and i is not None else i for i in value]
    if isinstance(value, dict | list) or (is_json and isinstance(value, int | float)):
        return Jsonb(value)
    if isinstance(value, float):
        return Decimal(repr(value))
    # psycopg would choose smallint, in which 200 * 200 overflows.
    return Int4(value) if type(value) is int and abs(value) < 2**31 else value


DRIVER = Postgres
