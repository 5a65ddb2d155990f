"""Entitlement and retention."""

from functools import partial

from sqlalchemy import Connection

from orvanta import records
from orvanta.engine.operations.base import Duration, Operations, operation, seconds, whole_number
from orvanta.engine.operations.control import Progress
from orvanta.errors import InvalidArgumentError
from orvanta.store import catalogue, retention
from orvanta.values import optional_key

ROWS_PER_TRANSACTION = 5000
INSTANCES_PER_TRANSACTION = 200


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
        if not isinstance(entitled, bool):
            raise InvalidArgumentError(f"entitled must be true or false, not {entitled!r}")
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
        database, workspace = self._core.database, self._caller.workspace
        cutoff = self._core.timestamp() - seconds(older_than, "older_than")
        limit, name = whole_number(batch_size, "batch_size"), optional_key(process, "the process")
        old = database.read(lambda c: retention.finished_before(c, workspace, name, cutoff))
        if dry_run:
            return len(old)
        for at in range(0, len(old), INSTANCES_PER_TRANSACTION):
            batch = old[at : at + INSTANCES_PER_TRANSACTION]
            while not database.write(partial(retention.delete_instances, ids=batch, limit=limit)):
                pass
            if progress is not None:
                progress(at + len(batch), len(old))
        while name is None and not database.write(
            lambda connection: retention.delete_expired(connection, workspace, cutoff, limit)
        ):
            pass
        return len(old)
