"""Entitlement and retention."""

from functools import partial

from sqlalchemy import Connection

from orvanta import records
from orvanta.engine.operations.arguments import (
    Duration,
    Progress,
    flag,
    reporter,
    seconds,
    whole_number,
)
from orvanta.engine.operations.base import Operations, operation
from orvanta.store import catalogue, retention, tables

ROWS_PER_TRANSACTION = 5000
INSTANCES_PER_TRANSACTION = 200
MIN_RECEIPT_SECONDS = 24 * 3600
"""A sender may still repeat a recent message, however soon instances are pruned."""


class Workspaces(Operations):
    @operation
    def workspaces(self) -> list[records.Workspace]:
        """Every workspace that has a process or a stated entitlement."""

        def read(connection: Connection) -> list[records.Workspace]:
            names = sorted({self._caller.workspace, *catalogue.workspace_names(connection)})
            return [records.Workspace(n, catalogue.is_entitled(connection, n)) for n in names]

        return self._read(read)

    @operation
    def set_entitlement(self, entitled: bool) -> records.Workspace:
        """Allow or refuse this workspace's deploys and new starts. Live instances always go on."""
        flag(entitled, "entitled")
        name = self._caller.workspace
        self._once(
            ("entitle",), lambda t: catalogue.set_entitled(t.connection, name, entitled), None
        )
        return records.Workspace(name, entitled)

    @operation
    def prune(
        self,
        older_than: Duration,
        *,
        process: str | None = None,
        dry_run: bool = False,
        batch_size: int = ROWS_PER_TRANSACTION,
        progress: Progress | None = None,
    ) -> int:
        """Delete the instances that ended at least this long ago, and give their number."""
        database, workspace, now = (
            self._core.database,
            self._caller.workspace,
            self._core.timestamp(),
        )
        cutoff = now - seconds(older_than, "older_than")
        limit, report = whole_number(batch_size, "batch_size"), reporter(progress)
        old = self._matching(tables.instances, process=process) + retention.finished_before(cutoff)
        total = database.read(lambda connection: retention.count(connection, old))
        if flag(dry_run, "dry_run"):
            return total
        done, after = 0, ""
        next_ids = partial(retention.next_ids, conditions=old, limit=INSTANCES_PER_TRANSACTION)
        while batch := database.read(partial(next_ids, after=after)):
            while not database.write(partial(retention.delete_instances, ids=batch, limit=limit)):
                pass
            done, after = done + len(batch), batch[-1]
            report(done, max(done, total))
        received_by = min(cutoff, now - MIN_RECEIPT_SECONDS)
        while process is None and not database.write(
            lambda c: retention.delete_expired(c, workspace, cutoff, received_by, limit)
        ):
            pass
        return done
