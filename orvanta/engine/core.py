"""What all operations share: the database, the extensions, and the way a transaction is run."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from sqlalchemy import Connection

from orvanta.engine import errands, views
from orvanta.engine.defaults import NoRules, SystemClock
from orvanta.engine.definitions import Definitions
from orvanta.engine.held import Keeper
from orvanta.engine.instance import LiveInstance
from orvanta.engine.transaction import Outbox, Transaction
from orvanta.errors import OrvantaError
from orvanta.expression import JavaScript
from orvanta.kernel.changes import IncidentReport
from orvanta.kernel.context import Services
from orvanta.kernel.elements import element_table
from orvanta.kernel.failures import describe
from orvanta.kernel.triggers import Trigger
from orvanta.outbox import Answer, Dispatcher, JobMessage, PassMessage
from orvanta.registry import Extensions
from orvanta.store import tables
from orvanta.store.database import Database, is_outage
from orvanta.store.writes import Writes
from orvanta_executors import Failure, Runners

T = TypeVar("T")

logger = logging.getLogger("orvanta")

BATCH = 50
"""How many instances one transaction advances."""


@dataclass(frozen=True, slots=True)
class Caller:
    """On whose behalf, and from which Celery task, an operation runs."""

    workspace: str
    actor: str
    runs_passes: bool = False
    """Workers move tokens themselves. Clients record what happened, and queue a pass."""
    task_id: str | None = None
    root_id: str | None = None
    is_pass: bool = False
    """Whether the task is itself the pass, rather than its cause."""
    keeper: Keeper | None = None
    senders: dict[str, None] | None = None
    """While it runs errands: the instances whose errands it has still to run."""

    def keeping(self, keeper: Keeper | None) -> "Caller":
        return replace(self, keeper=keeper)


class Core:
    def __init__(
        self, database_url: str, lease_seconds: float, dispatcher: Dispatcher, parts: Extensions
    ) -> None:
        self.database = Database(database_url, lease_seconds)
        self.lease_seconds = lease_seconds
        self.dispatcher = dispatcher
        self.definitions = Definitions()
        self.listeners = parts.listeners
        self.services = Services(
            elements=element_table(parts.elements),
            expression_engine=parts.expression_engine or JavaScript(),
            logger=logger,
            clock=parts.clock or SystemClock(),
            dispatcher=dispatcher,
            script_engine=parts.script_engine or Runners(),
            rule_engine=parts.rule_engine or NoRules(),
        )

    def close(self) -> None:
        self.services.script_engine.close()
        self.dispatcher.close()
        self.database.close()

    def timestamp(self) -> float:
        return self.services.clock.now().timestamp()

    def transact(
        self, caller: Caller, work: Callable[[Transaction], T], joined: Connection | None = None
    ) -> T:
        """Commit `work`, then publish what it owes.

        If the pass of a single instance fails, the work is done again without moving a token,
        so that the failure is stored as an incident and the news that caused it is kept.
        """
        fault: IncidentReport | None = None
        tried: list[Transaction] = []

        def attempt(connection: Connection) -> T:
            transaction = Transaction(self, caller, connection, is_joined=bool(joined), fault=fault)
            tried.append(transaction)
            result = work(transaction)
            transaction.flush()
            return result

        if joined is not None:
            return self.database.join(joined, attempt)
        try:
            result = self.database.write(attempt)
        except Exception as error:
            is_fault = not (isinstance(error, OrvantaError) or is_outage(error))
            if not (is_fault and caller.runs_passes and tried and len(tried[-1].advanced) == 1):
                raise
            logger.exception("a pass of instance %s failed", *tried[-1].advanced)
            failure = Failure.from_exception(error)
            fault = IncidentReport(describe(failure), failure)
            result = self.database.write(attempt)
        self._committed(caller, tried[-1].outbox)
        return result

    def transact_unlocked(self, caller: Caller, work: Callable[[Transaction], None]) -> set[str]:
        """Commit `work` on instances held in memory, for those that nobody else has touched.

        Gives their ids. Whatever goes wrong, the others can still be served the locked way.
        """
        transaction = Transaction(self, caller, None)
        try:
            work(transaction)
            done = self.database.commit_unchanged(transaction.writes, transaction.revisions)
        except Exception as error:
            logger.info("a group commit failed, so each outcome is recorded again: %r", error)
            return set()
        outbox = transaction.outbox
        self._committed(caller, outbox if done == transaction.advanced else outbox.only(done))
        return done

    def _committed(self, caller: Caller, outbox: Outbox) -> None:
        if caller.keeper is not None:
            caller.keeper.take(outbox.kept, [saved.instance for saved in outbox.saved])
        self.publish(outbox)
        if outbox.senders:
            errands.run(self, caller, outbox.senders)

    def run_passes(
        self,
        caller: Caller,
        ids: Collection[str],
        *,
        wait: bool = False,
        triggers: Mapping[str, Sequence[Trigger]] | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> int:
        """Advance each instance that has something to do, and tell how many could be claimed."""

        def advance_all(transaction: Transaction, batch: Collection[str]) -> int:
            claimed: list[LiveInstance] = transaction.claim(batch, wait=wait)
            for instance in claimed:
                due = triggers[instance.id] if triggers else ()
                if due or instance.news or instance.state.wants_pass:
                    transaction.advance(instance, *due)
            return len(claimed)

        def run(batch: list[str]) -> int:
            try:
                return self.transact(caller, lambda transaction: advance_all(transaction, batch))
            except Exception as error:
                if is_outage(error) or len(ids) == 1:
                    raise
                if len(batch) > 1:
                    return sum(run([instance_id]) for instance_id in batch)
                logger.exception("instance %s cannot be advanced", batch[0])
                return 0

        ordered, claimed = list(ids), 0
        for at in range(0, len(ordered), BATCH):
            claimed += run(ordered[at : at + BATCH])
            if progress is not None:
                progress(min(at + BATCH, len(ordered)), len(ordered))
        return claimed

    def publish(self, outbox: Outbox) -> None:
        """Nothing here can undo the commit, and housekeeping repeats whatever is lost."""
        dispatcher = self.dispatcher
        self._announce(outbox)
        if outbox.passes:
            with _logged("report passes"):
                dispatcher.report(outbox.passes)
        if outbox.answers:
            with _logged("answer a caller"):
                self.deliver(outbox.answers)
        for _, task_id in outbox.revocations:
            with _logged("revoke a task"):
                dispatcher.revoke(task_id)
        if outbox.messages:
            self.send(outbox.messages)

    def send(self, messages: Sequence[PassMessage | JobMessage]) -> None:
        with _logged("publish"):
            self.dispatcher.send(messages, self.database.id)

    def deliver(self, answers: Sequence[tuple[str, Answer]]) -> None:
        delivered = Writes()
        told = self.dispatcher.answer([answer for _, answer in answers])
        for instance_id, answer in answers:
            if answer.task_id in told:
                row = {"instance_id": instance_id, "task_id": answer.task_id, "send_at": None}
                delivered.update(tables.waiters, row)
        self.database.single(delivered.flush)

    def _announce(self, outbox: Outbox) -> None:
        for saved in outbox.saved:
            if saved.status != saved.old_status:
                change = (
                    saved.instance.id,
                    saved.instance.process,
                    saved.old_status or "created",
                    saved.status,
                )
                logger.info("instance %s of %s: %s -> %s", *change)
            for listener in self.listeners:
                for entry in saved.history:
                    with _logged("tell a history listener"):
                        listener(views.event(saved.instance.id, saved.at, entry))


@contextmanager
def _logged(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("could not %s: %s: %s", action, type(error).__name__, error)
