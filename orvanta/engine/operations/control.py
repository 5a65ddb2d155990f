"""An operator's hold on a live instance."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from orvanta import records
from orvanta.engine import ids, views
from orvanta.engine.housekeeping import resend
from orvanta.engine.operations.arguments import Progress, choice, reporter, whole_number
from orvanta.engine.operations.base import PAGE_SIZE, Operations, operation
from orvanta.engine.transaction import Transaction
from orvanta.kernel import commands
from orvanta.kernel.state import Cause
from orvanta.store import leases, listings, tables
from orvanta.values import check_name, encode, encode_variables


class Control(Operations):
    @operation
    def incidents(
        self,
        *,
        instance_id: str | None = None,
        process: str | None = None,
        element_id: str | None = None,
        cause: Cause | None = None,
        status: records.IncidentStatus | None = "open",
        after: str | None = None,
        page_size: int = PAGE_SIZE,
    ) -> records.Listing[records.Incident]:
        """The incidents that match; by default the open ones."""
        conditions = self._incident_filter(instance_id, process, element_id, cause, status)
        return self._waits(tables.incidents, conditions, views.incident, after, page_size)

    def _incident_filter(
        self,
        instance_id: str | None,
        process: str | None,
        element_id: str | None,
        cause: str | None,
        status: str | None,
    ) -> list[listings.Condition]:
        return self._matching(
            tables.incidents,
            instance_id=instance_id,
            process=process,
            element_id=element_id,
            cause=choice(cause, Cause, "cause"),
            status=choice(status, records.IncidentStatus, "status"),
        )

    @operation
    def retry(self, incident_id: str) -> records.Instance:
        """Run the step that failed again, and nothing before it."""
        row = self._read(lambda c: self._row(c, tables.incidents, incident_id, "incident"))
        return self._command(
            row.instance_id, commands.Retry(self._caller.actor, row.token, row.number)
        )

    @operation
    def retry_incidents(
        self,
        *,
        instance_id: str | None = None,
        process: str | None = None,
        element_id: str | None = None,
        cause: Cause | None = None,
        progress: Progress | None = None,
    ) -> list[str]:
        """Retry every incident that matches and is open now, and give their ids."""
        conditions = self._incident_filter(instance_id, process, element_id, cause, "open")
        report = reporter(progress)

        def find(transaction: Transaction) -> list[tuple[str, int, int]]:
            if process is not None:
                self._process(transaction.connection, process)
            if instance_id is not None:
                self._instance_row(transaction.connection, instance_id)
            rows = listings.keys(transaction.connection, tables.incidents, conditions, "token")
            return [(row.instance_id, row.number, row.token) for row in rows]

        # The receipt fixes the set, so a redelivery cannot retry the failures of these retries.
        found = self._once(("retry_incidents",), find, list[tuple[str, int, int]])
        retries = defaultdict(list)
        for key, number, token in found:
            retries[key].append(commands.RetryIfOpen(self._caller.actor, token, number))
        self._core.run_passes(self._caller, retries, wait=True, triggers=retries, progress=report)
        return [ids.row_id(key, number) for key, number, _ in found]

    @operation
    def skip(self, incident_id: str, result: Any = None) -> records.Instance:
        """Go on as if the failed task had returned `result`."""
        row = self._read(lambda c: self._row(c, tables.incidents, incident_id, "incident"))
        skip = commands.Skip(
            self._caller.actor, row.token, row.number, encode(result, "the result")
        )
        return self._command(row.instance_id, skip)

    @operation
    def set_variables(
        self, instance_id: str, variables: Mapping[str, Any], *, token_id: int | None = None
    ) -> records.Instance:
        """Write variables as the given token would; by default, as each token in incident would."""
        token = None if token_id is None else whole_number(token_id, "token_id", 2**62)
        command = commands.SetVariables(self._caller.actor, encode_variables(variables), token)
        return self._command(instance_id, command)

    @operation
    def move_token(self, instance_id: str, token_id: int, element_id: str) -> records.Instance:
        """Stop what the token is doing, and restart it at another element of its scope."""
        token, element = (
            whole_number(token_id, "token_id", 2**62),
            check_name(element_id, "element_id"),
        )
        return self._command(instance_id, commands.MoveToken(self._caller.actor, token, element))

    @operation
    def cancel(self, instance_id: str) -> records.Instance:
        """End the instance, and stop its running scripts and handlers."""
        return self._command(instance_id, commands.Cancel(self._caller.actor))

    @operation
    def suspend(self, instance_id: str) -> records.Instance:
        """Hold every token where it is. Running jobs finish, and their outcomes are kept."""
        return self._command(instance_id, commands.SetSuspended(self._caller.actor, True))

    @operation
    def resume(self, instance_id: str) -> records.Instance:
        """Let a suspended instance go on."""
        check_name(instance_id, "the instance id")

        def work(transaction: Transaction) -> None:
            instance = transaction.require(instance_id)
            # Workers dropped the messages of these jobs while the instance was suspended.
            held = (
                leases.ready_of(transaction.connection, instance_id)
                if instance.state.suspended
                else ()
            )
            for job in held:
                resend(transaction, job)
            transaction.advance(instance, commands.SetSuspended(self._caller.actor, False))

        self._once(("resume", instance_id), work, None, instance_id=instance_id)
        return self._instance(instance_id)
