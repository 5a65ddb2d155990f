"""Deploying, listing, archiving and deleting processes."""

from collections.abc import Mapping

from sqlalchemy import Connection

from orvanta import records
from orvanta.engine import ids, mail, schedules
from orvanta.engine.instance import to_text
from orvanta.engine.operations.base import Operations, operation
from orvanta.engine.transaction import Transaction
from orvanta.errors import ConflictError, EntitlementError
from orvanta.model.definition import Definition
from orvanta.model.document import Source
from orvanta.model.reader import Model
from orvanta.store import catalogue
from orvanta.validation import deployable


class Processes(Operations):
    @operation
    def deploy(self, source: Source, files: Mapping[str, str] | None = None) -> records.Deployment:
        """Store a new version of each process in the model, unless nothing has changed."""
        model = deployable(source, files, self._core.services.elements)
        workspace = self._caller.workspace

        def work(transaction: Transaction) -> records.Deployment:
            if not catalogue.is_entitled(transaction.connection, workspace):
                raise EntitlementError(f'the workspace "{workspace}" is not entitled to deploy')
            catalogue.lock_processes(transaction.connection, workspace, model.definitions)
            stored = [self._store(transaction, model, d) for d in model.definitions.values()]
            return records.Deployment(stored, model.issues)

        return self._once(("deploy",), work, records.Deployment)

    def _store(
        self, transaction: Transaction, model: Model, definition: Definition
    ) -> records.DeployedProcess:
        connection, workspace = transaction.connection, self._caller.workspace
        latest = catalogue.find_version(connection, workspace, definition.id)
        if latest is not None and latest.digest == model.digest:
            return records.DeployedProcess(definition.id, latest.version)
        version_id, version = ids.new_id(), latest.version + 1 if latest else 1
        row = {
            "id": version_id,
            "workspace": workspace,
            "process": definition.id,
            "version": version,
            "digest": model.digest,
            "xml": model.xml.decode(),
            "scripts": to_text(model.scripts),
            "created_at": transaction.timestamp,
        }
        schedules.update(transaction, workspace, definition)
        catalogue.add_version(connection, row, definition.name, mail.start_triggers(definition))
        self._core.definitions.remember(version_id, definition)
        return records.DeployedProcess(definition.id, version)

    @operation
    def processes(self) -> list[records.Process]:
        """The workspace's processes, each with its latest version."""
        rows = self._read(lambda c: catalogue.list_processes(c, self._caller.workspace))
        return [records.Process(row.process, row.version, row.name, row.archived) for row in rows]

    @operation
    def archive_process(self, process: str) -> records.Process:
        """Stop new starts. Live instances go on."""
        return self._set_archived(process, True)

    @operation
    def unarchive_process(self, process: str) -> records.Process:
        """Allow new starts again."""
        return self._set_archived(process, False)

    def _set_archived(self, process: str, archived: bool) -> records.Process:
        def work(transaction: Transaction) -> records.Process:
            row = self._process(transaction.connection, process)
            catalogue.set_archived(transaction.connection, row.workspace, process, archived)
            return records.Process(process, row.version, row.name, archived)

        return self._once(("archive",), work, records.Process)

    @operation
    def delete_process(self, process: str) -> None:
        """Remove every version. Finished instances keep their records until they are pruned."""
        self._once(
            ("delete",), lambda transaction: self._delete(transaction.connection, process), None
        )

    def _delete(self, connection: Connection, process: str) -> None:
        workspace = self._process(connection, process).workspace
        catalogue.lock_processes(connection, workspace, [process])
        catalogue.delete_process(connection, workspace, process)
        counts = catalogue.live_counts(connection, workspace, process)
        if total := sum(sum(by_status.values()) for by_status in counts.values()):
            raise ConflictError(
                f'the process "{process}" has {total} live instance{"s" * (total > 1)}; '
                "archive it instead, or cancel them first"
            )
