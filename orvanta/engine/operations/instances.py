"""Starting instances, and looking at them."""

import time
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection

from orvanta import records
from orvanta.engine import views
from orvanta.engine.operations.arguments import (
    Duration,
    Joinable,
    Moment,
    choice,
    joined,
    seconds,
    timestamp,
    whole_number,
)
from orvanta.engine.operations.base import PAGE_SIZE, Operations, operation
from orvanta.engine.starts import Start, start_all
from orvanta.errors import WaitTimeoutError
from orvanta.kernel.state import Status
from orvanta.store import listings, live, tables
from orvanta.values import decode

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
        connection: "Joinable | None" = None,
    ) -> records.Instance:
        """Start the latest version. A repeated idempotency key gives the first instance again."""
        connection = joined(connection)
        request = Start.checked(
            self._caller.workspace, process, variables, business_key, idempotency_key
        )
        [started] = self._core.transact(self._caller, lambda t: start_all(t, [request]), connection)
        return self._instance(started, connection)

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
            conditions.append(table.c.created_at >= timestamp(started_after, "started_after"))
        if started_before is not None:
            conditions.append(table.c.created_at < timestamp(started_before, "started_before"))
        return self._listing(
            table, conditions, views.instances, after, page_size, newest_first=True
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
