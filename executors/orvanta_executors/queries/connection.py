"""What the one query runner needs from a database."""

import json
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, ClassVar
from urllib.parse import parse_qsl, unquote, urlsplit

from orvanta_executors.contract import (
    MAX_RESULT_BYTES,
    JobFailed,
    Script,
    Signature,
    result_too_large,
)
from orvanta_executors.deadline import Deadline
from orvanta_executors.queries.sql import Dialect, Statement, parse
from orvanta_executors.wrappers.python.orvanta_wire import encode

CONNECT_SECONDS = 30


class Connection:
    """A subclass imports its driver only in `__init__`: signatures are read without it."""

    needs_resource: ClassVar[bool] = True
    pooled: ClassVar[bool] = True
    line: int | None = None
    """Where the statement that is running starts in the script."""

    def __init__(self, resource: str, deadline: Deadline) -> None:
        raise NotImplementedError

    @classmethod
    def read_signature(cls, script: Script) -> Signature | None:
        raise NotImplementedError

    def run(self, script: Script, arguments: Mapping[str, Any], deadline: Deadline) -> bytes:
        """Give the result as JSON, without committing."""
        raise NotImplementedError

    def commit(self) -> None:
        pass

    def rollback(self) -> None:
        pass

    def reset(self) -> None:
        """Drop what a job has left in the session, before the next one gets it."""

    def ping(self) -> None:
        """Raise if the server has dropped this connection."""

    def cancel(self) -> None:
        """Stop the running query. Called from another thread."""

    def close(self) -> None:
        pass


class SqlConnection(Connection):
    """A connection of a DB-API driver."""

    dialect: ClassVar[Dialect]
    connection: Any

    @classmethod
    def read_signature(cls, script: Script) -> Signature:
        return parse(script.text, cls.dialect).signature

    def run(self, script: Script, arguments: Mapping[str, Any], deadline: Deadline) -> bytes:
        query = parse(script.text, self.dialect)
        values = query.values(arguments)
        result = b"[]"
        for statement in query.statements:
            deadline.tick()
            self.line = statement.line
            result = self.execute(statement, values, last=statement is query.statements[-1])
        return result

    def execute(self, statement: Statement, values: Mapping[str, Any], *, last: bool) -> bytes:
        """Run one statement. Only the last one's rows are wanted."""
        raise NotImplementedError

    def rows(self, cursor: Any) -> bytes:
        if not cursor.description:
            return b"[]"
        rows = (row for batch in iter(lambda: list(cursor.fetchmany(500)), []) for row in batch)
        names = [column[0] for column in cursor.description]
        is_json = [self.is_json(column) for column in cursor.description]
        return encode_rows(names, (list(map(_parsed, row, is_json)) for row in rows))

    def last_rows(self, cursor: Any) -> bytes:
        """The last rows that a batch gave. Going through all its results brings out any error."""
        result: bytes | JobFailed = b"[]"
        while True:
            try:
                result = self.rows(cursor) if cursor.description else result
            except JobFailed as unfit:
                result = unfit  # which matters only if these rows turn out to be the last
            if not cursor.nextset():
                break
        if isinstance(result, JobFailed):
            raise result
        return result

    def is_json(self, column: Sequence[Any]) -> bool:
        """Whether a described column holds JSON that the driver leaves as text."""
        return False

    def commit(self) -> None:
        self.connection.commit()

    def rollback(self) -> None:
        self.connection.rollback()

    def close(self) -> None:
        self.connection.close()


def _parsed(value: Any, is_json: bool) -> Any:
    return json.loads(value, parse_float=Decimal) if is_json and isinstance(value, str) else value


def encode_rows(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    if repeated := next((name for name in names if names.count(name) > 1), None):
        message = f'the result has two columns named "{repeated}"; rename one with AS'
        raise JobFailed.named("ResultError", message)
    encoded, size = [], 0
    for row in rows:
        try:
            encoded.append(encode(dict(zip(names, row, strict=True))))
        except (TypeError, ValueError) as error:
            message = f"row {len(encoded) + 1} of the result is not JSON: {error}"
            raise JobFailed.named("ResultError", message) from None
        if (size := size + len(encoded[-1])) > MAX_RESULT_BYTES:
            raise result_too_large()
    return b"[%b]" % b",".join(encoded)


def as_text(value: Any) -> Any:
    """Lists and objects go as JSON text to a driver that has no type for them."""
    return encode(value).decode() if isinstance(value, dict | list) else value


def bad_resource(expected: str) -> JobFailed:
    return JobFailed.named("ResourceError", f"the resource must look like {expected}")


class Url:
    """A resource such as `mysql://user:password@host:3306/shop?option=value`."""

    def __init__(self, text: str, schemes: tuple[str, ...], expected: str) -> None:
        try:
            parts = urlsplit(text.strip())
            self.port = parts.port
        except ValueError:
            raise bad_resource(f"{expected}, with special characters percent-encoded") from None
        # SQLAlchemy's form names a driver after a plus sign.
        if parts.scheme.partition("+")[0] not in schemes:
            raise bad_resource(expected)
        self.host = parts.hostname or ""
        self.user = unquote(parts.username or "")
        self.password = unquote(parts.password or "")
        self.path = unquote(parts.path.strip("/"))
        self.options = dict(parse_qsl(parts.query))

    def typed_options(self) -> dict[str, Any]:
        """The options as keywords for a driver, with numbers and truth values as such."""
        words = {"true": True, "false": False}
        return {
            key: int(text)
            if text.isdecimal() and "pass" not in key
            else words.get(text.lower(), text)
            for key, text in self.options.items()
        }
