"""Moving instances to newer versions, and seeing which could move."""

from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import Connection

from orvanta import records
from orvanta.engine.core import BATCH
from orvanta.engine.instance import LiveInstance
from orvanta.engine.operations.arguments import Progress, choice, flag, reporter, whole_number
from orvanta.engine.operations.base import Operations, operation
from orvanta.engine.transaction import Transaction
from orvanta.errors import ConflictError, MigrationError, NotFoundError
from orvanta.kernel.commands import Migrated, join_kinds
from orvanta.kernel.state import LIVE, LiveStatus
from orvanta.model.migration import MigrationReason, compare
from orvanta.store import catalogue, listings, tables
from orvanta.store.sql import Row
from orvanta.values import check_name


class Versions(Operations):
    @operation
    def migrate(
        self, instance_id: str, version: int | None = None, *, dry_run: bool = False
    ) -> records.Instance:
        """Pin a live instance to a newer version, by default the latest, or change nothing."""
        check_name(instance_id, "the instance id")

        def checked_target(connection: Connection, instance: LiveInstance) -> Row:
            if instance.state.ending:
                raise ConflictError(
                    f"instance {instance_id} is {instance.status}, and cannot migrate"
                )
            target = self._version(connection, instance.process, version)
            versions = f"version {instance.version} to {target.version}"
            refusal = f"instance {instance_id} cannot move from {versions}"
            if target.version <= instance.version:
                raise MigrationError(f"{refusal}: only a newer version can be the target")
            if reasons := self._reasons(connection, instance.version_id, target.id):
                raise MigrationError("\n  ".join([f"{refusal}:", *map(str, reasons)]), reasons)
            return target

        def work(transaction: Transaction) -> None:
            instance = transaction.require(instance_id)
            self._repin(transaction, instance, checked_target(transaction.connection, instance))

        if flag(dry_run, "dry_run"):
            self._read(
                lambda c: checked_target(
                    c, LiveInstance.from_row(self._instance_row(c, instance_id))
                )
            )
        else:
            self._once(("migrate", instance_id), work, None, instance_id=instance_id)
        return self._instance(instance_id)

    @operation
    def migrate_instances(
        self,
        process: str,
        version: int | None = None,
        *,
        from_version: int | None = None,
        status: LiveStatus | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> records.MigrationReport:
        """Migrate every live instance on an older version that can move, and report the rest."""
        check_name(process, "the process")
        flag(dry_run, "dry_run")
        table, report = tables.instances, reporter(progress)
        conditions = self._matching(
            table, process=process, status=choice(status, LiveStatus, "status")
        )
        if from_version is not None:
            conditions.append(table.c.version == whole_number(from_version, "from_version"))
        target = self._read(lambda connection: self._version(connection, process, version))
        conditions += [table.c.status.in_(LIVE), table.c.version < target.version]
        rows = self._read(lambda c: listings.keys(c, table, conditions, "version", "version_id"))
        pinned = {row.version_id for row in rows}
        verdicts = self._read(lambda c: {key: self._reasons(c, key, target.id) for key in pinned})
        migrated: list[str] = []
        refused = defaultdict(list)
        for at in range(0, len(rows), BATCH):
            batch = rows[at : at + BATCH]
            pins = {
                row.instance_id: row.version_id for row in batch if not verdicts[row.version_id]
            }
            migrated += list(pins) if dry_run else self._repin_all(pins, target)
            for row in batch:
                if verdicts[row.version_id]:
                    refused[row.version, row.version_id].append(row.instance_id)
            report(at + len(batch), len(rows))
        refusals = [
            records.RefusedMigration(n, ids, verdicts[key])
            for (n, key), ids in sorted(refused.items())
        ]
        return records.MigrationReport(process, target.version, dry_run, migrated, refusals)

    @operation
    def rollup(self, process: str | None = None) -> list[records.VersionRollup]:
        """For each version with live instances: how many, and whether they can migrate."""

        def read(connection: Connection) -> list[records.VersionRollup]:
            workspace = self._caller.workspace
            if process is not None:
                self._process(connection, process)
            latest = {
                p.process: p for p in catalogue.list_processes(connection, workspace, process)
            }
            live = catalogue.live_counts(connection, workspace, process)
            return [
                self._rollup(connection, latest[name], version, counts)
                for (name, version), counts in live.items()
            ]

        return self._read(read)

    def _rollup(
        self, connection: Connection, latest: Row, version: int, counts: Mapping[str, int]
    ) -> records.VersionRollup:
        reasons = []
        if is_old := version < latest.version:
            pinned = self._version(connection, latest.process, version)
            reasons = self._reasons(connection, pinned.id, latest.version_id)
        return records.VersionRollup(
            process=latest.process,
            version=version,
            latest_version=latest.version,
            instances=sum(counts.values()),
            incidents=counts.get("incident", 0),
            suspended=counts.get("suspended", 0),
            migratable=is_old and not reasons,
            reasons=reasons,
        )

    def _version(self, connection: Connection, process: str, version: int | None) -> Row:
        number = None if version is None else whole_number(version, "version")
        found = catalogue.find_version(connection, self._caller.workspace, process, number)
        if found is None:
            latest = self._process(connection, process).version
            raise NotFoundError(f'"{process}" has no version {version}; its latest is {latest}')
        return found

    def _reasons(self, connection: Connection, old_id: str, new_id: str) -> list[MigrationReason]:
        old, new = (self._core.definitions.load(connection, key) for key in (old_id, new_id))
        return compare(old, new, join_kinds(self._core.services.elements))

    def _repin(self, transaction: Transaction, instance: LiveInstance, target: Row) -> None:
        migrated = Migrated(self._caller.actor, instance.version, target.version)
        instance.version, instance.version_id = target.version, target.id
        transaction.advance(instance, migrated)

    def _repin_all(self, pins: dict[str, str], target: Row) -> list[str]:
        """Instances that have ended, or been migrated, since they were listed are left alone."""

        def work(transaction: Transaction) -> list[str]:
            moved = []
            for instance in transaction.claim(pins, wait=True):
                if not instance.state.ending and instance.version_id == pins[instance.id]:
                    self._repin(transaction, instance, target)
                    moved.append(instance.id)
                elif instance.news:
                    transaction.advance(instance)
            return moved

        return self._core.transact(self._caller, work) if pins else []
