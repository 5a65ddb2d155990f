"""Starting instances, and looking at them."""

import time
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection

from orvanta import records
from orvanta.engine import ids, views, waiters
from orvanta.engine.instance import Waiter
from orvanta.engine.operations.base import (
    PAGE_SIZE,
    Duration,
    Moment,
    Operations,
    choice,
    operation,
    seconds,
    timestamp,
    whole_number,
)
from orvanta.engine.operations.starting import new_instance, refusal_to_start
from orvanta.engine.transaction import Transaction
from orvanta.errors import ConflictError, WaitTimeoutError
from orvanta.kernel.state import Status
from orvanta.kernel.triggers import Begin
from orvanta.store import catalogue, listings, live, tables
from orvanta.values import check_name, decode, encode_variables, optional_key

MAX_POLL_SECONDS = 0.1


class Instances(Operations):
    @operation
    def start(
        self,
        process: str,
        variables: Mapping[str, Any] | None = None,
        *,
        business_key: str | None = None,
        idempotency_key: str | None = None,
        connection: Connection | None = None,
    ) -> records.Instance:
        """Start the latest version. A repeated idempotency key gives the first instance again."""
        started = self.start_for(
            None, process, variables, business_key, idempotency_key, connection
        )
        return self._instance(started, connection)

    def start_for(
        self,
        waiter: Waiter | None,
        process: str,
        variables: Mapping[str, Any] | None,
        business_key: str | None,
        idempotency_key: str | None,
        connection: Connection | None = None,
    ) -> str:
        """Start an instance and give its id. The waiter, if any, is answered when it ends."""
        check_name(process, "the process")
        values, key = encode_variables(variables), optional_key(business_key, "the business key")
        instance_id = ids.new_id()

        def create(transaction: Transaction) -> str:
            connection = transaction.connection
            row = catalogue.process_to_start(connection, self._caller.workspace, process)
            row = row or self._process(connection, process)
            if refusal := refusal_to_start(row):
                raise refusal
            starts = self._core.definitions.load(connection, row.version_id).body.starts
            if not starts:
                raise ConflictError(f'"{process}" has no plain start event; send it a message')
            instance = new_instance(instance_id, row, key)
            if waiter is not None:
                waiters.add(transaction, instance, waiter)
            transaction.advance(instance, Begin(starts, values))
            return instance_id

        def rejoin(transaction: Transaction, first_id: str) -> str:
            if waiter is not None:
                instance = transaction.require(first_id)
                waiters.add(transaction, instance, waiter)
                transaction.advance(instance)
            return first_id

        return self._once(
            ("start", process),
            create,
            str,
            key=idempotency_key,
            instance_id=instance_id,
            connection=connection,
            repeated=rejoin,
        )

    @operation
    def instance(self, instance_id: str) -> records.Instance:
        """One instance, with its variables, its tokens and its open incidents."""
        return self._instance(instance_id)

    @operation
    def instances(
        self,
        *,
        process: str | None = None,
        status: Status | None = None,
        version: int | None = None,
        business_key: str | None = None,
        started_after: Moment | None = None,
        started_before: Moment | None = None,
        after: str | None = None,
        page_size: int = PAGE_SIZE,
    ) -> records.Listing[records.Instance]:
        """The instances that match, newest first."""
        table, status_ = tables.instances, choice(status, Status, "status")
        conditions = self._matching(
            table, process=process, status=status_, business_key=business_key
        )
        if version is not None:
            conditions.append(table.c.version == whole_number(version, "version"))
        if started_after is not None:
            conditions.append(table.c.created_at >= timestamp(started_after))
        if started_before is not None:
            conditions.append(table.c.created_at < timestamp(started_before))
        cursor = None if after is None else (check_name(after, "after"),)
        return self._listing(
            table, conditions, views.instances, cursor, page_size, newest_first=True
        )

    def wait(self, instance_id: str, timeout: Duration | None = None) -> records.Instance:
        """The instance, once it is no longer running. Raises `WaitTimeoutError` after `timeout`."""
        workspace, pause = self._caller.workspace, 0.002
        deadline = time.monotonic() + (
            float("inf") if timeout is None else seconds(timeout, "timeout")
        )
        while (instance := self._instance(instance_id)).status == "running":
            if time.monotonic() >= deadline:
                waits = [f'"{t.element_id}" waits for {t.waiting_for}' for t in instance.tokens[:5]]
                raise WaitTimeoutError(
                    f"instance {instance_id} is still running: {'; '.join(waits)}"
                )
            while (left := deadline - time.monotonic()) > 0:
                time.sleep(min(left, pause := min(pause * 1.3, MAX_POLL_SECONDS)))
                if self._read(lambda c: live.status(c, workspace, instance_id)) != "running":
                    break
        return instance

    @operation
    def history(self, instance_id: str) -> list[records.Event]:
        """Everything that has happened to the instance, in order."""

        def read(connection: Connection) -> list[records.Event]:
            self._instance_row(connection, instance_id)
            passes = listings.history_of(connection, instance_id)
            return [
                views.event(instance_id, at, entry) for at, text in passes for entry in decode(text)
            ]

        return self._read(read)

    @operation
    def jobs(
        self,
        *,
        instance_id: str | None = None,
        process: str | None = None,
        element_id: str | None = None,
        queue: str | None = None,
        status: records.JobStatus | None = None,
        after: str | None = None,
        page_size: int = PAGE_SIZE,
    ) -> records.Listing[records.Job]:
        """The attempts at script and service tasks that match, with their logs."""
        conditions = self._matching(
            tables.jobs,
            instance_id=instance_id,
            process=process,
            element_id=element_id,
            queue=queue,
            status=choice(status, records.JobStatus, "status"),
        )
        return self._waits(tables.jobs, conditions, views.job, after, page_size)
