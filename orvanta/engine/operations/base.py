"""What the operations have in common."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection, Table

from orvanta import records
from orvanta.engine import ids, views
from orvanta.engine.core import Caller, Core
from orvanta.engine.instance import to_text
from orvanta.engine.operations.arguments import whole_number
from orvanta.engine.starts import not_deployed, receipt_digest
from orvanta.engine.transaction import Transaction
from orvanta.errors import InvalidArgumentError, NotFoundError
from orvanta.kernel.triggers import Trigger
from orvanta.store import catalogue, listings, live, tables
from orvanta.store.sql import Row
from orvanta.values import as_key, check_name

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000

OPERATIONS: list[str] = []
"""The names of the methods that every face offers."""


def operation(method: F) -> F:
    OPERATIONS.append(method.__name__)
    return method


_KEY_PARTS = {str: re.compile("[0-9a-f]{24}"), int: re.compile("[0-9]{1,18}")}


def _key_of(table: Table, record_id: object) -> tuple[Any, ...]:
    """A record's id is the parts of its key, joined by hyphens."""
    kinds = [column.type.python_type for column in table.primary_key]
    parts = record_id.split("-") if isinstance(record_id, str) else []
    pairs = list(zip(kinds, parts, strict=False))
    if len(parts) != len(kinds) or not all(_KEY_PARTS[k].fullmatch(part) for k, part in pairs):
        raise InvalidArgumentError(
            f"after must be the id of a record of this listing, not {record_id!r}"
        )
    return tuple(kind(part) for kind, part in pairs)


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
        digest = receipt_digest(*request, key)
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

    def _row_key(self, row_id: str, what: str) -> tuple[str, int]:
        return ids.parse_row_id(check_name(row_id, f"the {what} id"), what)

    def _row(self, connection: Connection, table: Table, row_id: str, what: str) -> Row:
        instance_id, number = self._row_key(row_id, what)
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
        raise not_deployed(workspace, process)

    def _matching(self, table: Table, **filters: Any) -> list[listings.Condition]:
        given = {name: as_key(value, name) for name, value in filters.items() if value is not None}
        return listings.matching(table, workspace=self._caller.workspace, **given)

    def _listing(
        self,
        table: Table,
        conditions: Sequence[listings.Condition],
        view: Callable[[Connection, Sequence[Row]], list[T]],
        after: str | None,
        size: int,
        *,
        newest_first: bool = False,
    ) -> records.Listing[T]:
        whole_number(size, "page_size", MAX_PAGE_SIZE)

        def fetch(after: str | None) -> records.Listing[T]:
            key = None if after is None else _key_of(table, after)

            def read(connection: Connection) -> records.Listing[T]:
                rows = listings.page(
                    connection, table, conditions, key, size + 1, newest_first=newest_first
                )
                last = None
                if len(rows) > size:
                    last = "-".join(str(rows[-2]._mapping[part]) for part in table.primary_key)
                return records.Listing(view(connection, rows[:size]), last, fetch)

            return self._read(read)

        return fetch(after)

    def _waits(
        self,
        table: Table,
        conditions: Sequence[listings.Condition],
        view: Callable[[Row], T],
        after: str | None,
        size: int,
    ) -> records.Listing[T]:
        """A listing of jobs, user tasks or incidents, oldest instance first."""
        return self._listing(table, conditions, lambda _, rows: [*map(view, rows)], after, size)
