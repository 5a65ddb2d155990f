"""What the operations have in common."""

import hashlib
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar, get_args

import msgspec
from sqlalchemy import Connection, Table

from orvanta import records
from orvanta.engine import ids, views
from orvanta.engine.core import Caller, Core
from orvanta.engine.instance import to_text
from orvanta.engine.transaction import Transaction
from orvanta.errors import InvalidArgumentError, NotFoundError
from orvanta.kernel.triggers import Trigger
from orvanta.model import time
from orvanta.store import catalogue, listings, live, tables
from orvanta.store.sql import Row
from orvanta.values import as_key, check_name

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Duration = timedelta | float | str
Moment = datetime | str

PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000

OPERATIONS: list[str] = []
"""The names of the methods that every face offers."""


def operation(method: F) -> F:
    OPERATIONS.append(method.__name__)
    return method


def seconds(value: Duration, what: str) -> float:
    """A timedelta, a number of seconds or an ISO 8601 duration."""
    if isinstance(value, str):
        value = time.duration(value)
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e10:
        raise InvalidArgumentError(f"{what} must be a duration of zero or more, not {value!r}")
    return value


def timestamp(value: Moment) -> float:
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    return time.moment(value).timestamp()


def whole_number(value: object, what: str, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= most:
        raise InvalidArgumentError(f"{what} must be a whole number from 1 to {most}, not {value!r}")
    return value


def choice(value: str | None, choices: Any, what: str) -> str | None:
    """One of a `Literal`'s values, or None; a misspelt filter must not just match nothing."""
    if value is not None and value not in get_args(choices):
        raise InvalidArgumentError(
            f"{what} must be one of {', '.join(get_args(choices))}, not {value!r}"
        )
    return value


class Operations:
    _core: Core
    _caller: Caller

    def _once(
        self,
        request: tuple[str, ...],
        work: Callable[[Transaction], T],
        answer_type: Any,
        *,
        key: str | None = None,
        instance_id: str | None = None,
        connection: Connection | None = None,
        repeated: Callable[[Transaction, T], T] | None = None,
    ) -> T:
        """Run a command once for each key, which is by default the Celery task's id."""
        key = self._caller.task_id if key is None else as_key(key, "the idempotency key")
        if key is None:
            return self._core.transact(self._caller, work, connection)
        digest = hashlib.sha256(repr((*request, key)).encode()).hexdigest()[:32]
        receipt = {"workspace": self._caller.workspace, "digest": digest}

        def guarded(transaction: Transaction) -> T:
            row = receipt | {"instance_id": instance_id, "created_at": transaction.timestamp}
            earlier = live.earlier_answer(transaction.connection, row)
            if earlier is not None:
                answer: T = msgspec.json.decode(earlier, type=answer_type)
                return repeated(transaction, answer) if repeated else answer
            answer = work(transaction)
            transaction.writes.update(tables.receipts, receipt | {"answer": to_text(answer)})
            return answer

        return self._core.transact(self._caller, guarded, connection)

    def _command(
        self, instance_id: str, trigger: Trigger, what: str | None = None
    ) -> records.Instance:
        check_name(instance_id, "the instance id")
        self._once(
            (type(trigger).__name__, instance_id),
            lambda transaction: transaction.advance(
                transaction.require(instance_id, what), trigger
            ),
            None,
            instance_id=instance_id,
        )
        return self._instance(instance_id)

    def _read(self, work: Callable[[Connection], T], connection: Connection | None = None) -> T:
        return self._core.database.read(work) if connection is None else work(connection)

    def _instance(self, instance_id: str, connection: Connection | None = None) -> records.Instance:
        def read(connection: Connection) -> records.Instance:
            return views.instances(connection, [self._instance_row(connection, instance_id)])[0]

        return self._read(read, connection)

    def _instance_row(self, connection: Connection, instance_id: str) -> Row:
        for row in live.find(connection, [check_name(instance_id, "the instance id")]):
            if row.workspace == self._caller.workspace:
                return row
        raise NotFoundError(f"there is no instance {instance_id!r}")

    def _row(self, connection: Connection, table: Table, row_id: str, what: str) -> Row:
        instance_id, number = ids.parse_row_id(row_id, what)
        key = {"instance_id": instance_id, "number": number, "workspace": self._caller.workspace}
        row = listings.one(connection, table, key)
        if row is None:
            raise NotFoundError(f"there is no {what} {row_id!r}")
        return row

    def _process(self, connection: Connection, process: str) -> Row:
        workspace = self._caller.workspace
        for row in catalogue.list_processes(
            connection, workspace, check_name(process, "the process")
        ):
            return row
        raise NotFoundError(
            f'the process "{process}" is not deployed in the workspace "{workspace}"'
        )

    def _matching(self, table: Table, **filters: Any) -> list[listings.Condition]:
        given = {name: as_key(value, name) for name, value in filters.items() if value is not None}
        return listings.matching(table, workspace=self._caller.workspace, **given)

    def _listing(
        self,
        table: Table,
        conditions: Sequence[listings.Condition],
        view: Callable[[Connection, Sequence[Row]], list[T]],
        after: tuple[Any, ...] | None,
        size: int,
        *,
        newest_first: bool = False,
    ) -> records.Listing[T]:
        whole_number(size, "page_size", MAX_PAGE_SIZE)

        def read(connection: Connection) -> records.Listing[T]:
            rows = listings.page(
                connection, table, conditions, after, size, newest_first=newest_first
            )
            if len(rows) < size:
                return records.Listing(view(connection, rows), None)
            last = tuple(getattr(rows[-1], column.name) for column in table.primary_key)
            return records.Listing(
                view(connection, rows),
                lambda: self._listing(
                    table, conditions, view, last, size, newest_first=newest_first
                ),
            )

        return self._read(read)

    def _waits(
        self,
        table: Table,
        conditions: Sequence[listings.Condition],
        view: Callable[[Row], T],
        after: str | None,
        size: int,
    ) -> records.Listing[T]:
        """A listing of jobs, user tasks or incidents, oldest instance first."""
        cursor = None if after is None else ids.parse_row_id(after, "record to continue after:")
        return self._listing(table, conditions, lambda _, rows: [*map(view, rows)], cursor, size)
