"""One database transaction: it claims instances, runs their passes and gathers what they owe."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Raw, structs
from sqlalchemy import Connection, exc

from orvanta.engine import waiters
from orvanta.engine.effects import Effects
from orvanta.engine.held import Held
from orvanta.engine.ids import new_id
from orvanta.engine.instance import LiveInstance, News, decode_news, to_text
from orvanta.errors import DatabaseUnavailableError, NotFoundError
from orvanta.kernel.advance import advance
from orvanta.kernel.changes import Changes, HistoryEntry, IncidentReport
from orvanta.kernel.context import PassContext
from orvanta.kernel.state import LIVE, MessageWait, Status, Untold
from orvanta.kernel.triggers import Fault, Resume, Trigger
from orvanta.model.definition import Definition
from orvanta.outbox import Answer, JobMessage, PassMessage, PassReport
from orvanta.store import live, mailbox, tables
from orvanta.store.writes import Writes

if TYPE_CHECKING:
    from orvanta.engine.core import Caller, Core

T = TypeVar("T")

STEPS_PER_PASS = 2000
SECONDS_PER_TRANSACTION = 0.2
PASS_GRACE_SECONDS = 0.5
"""How long a queued pass is left to the workers before housekeeping runs it."""
MESSAGE_TTL_SECONDS = 24 * 3600


class LockNeededError(Exception):
    """The pass does something that is safe only while its instance is locked."""


@dataclass(slots=True)
class Saved:
    instance: LiveInstance
    old_status: Status | None
    status: Status
    at: float
    history: list[HistoryEntry]


@dataclass(slots=True)
class Outbox:
    messages: list[PassMessage | JobMessage] = field(default_factory=list)
    passes: list[PassReport] = field(default_factory=list)
    answers: list[tuple[str, Answer]] = field(default_factory=list)
    revocations: list[tuple[str, str]] = field(default_factory=list)
    """Answers and revocations each follow the id of their instance."""
    saved: list[Saved] = field(default_factory=list)
    kept: list[Held] = field(default_factory=list)
    kept_load: float = 0.0
    senders: list[str] = field(default_factory=list)
    """The instances that have new errands."""

    def only(self, ids: Collection[str]) -> Outbox:
        """What is owed for these instances alone."""
        return Outbox(
            [message for message in self.messages if message.lineage.instance_id in ids],
            [report for report in self.passes if report.lineage.instance_id in ids],
            [pair for pair in self.answers if pair[0] in ids],
            [pair for pair in self.revocations if pair[0] in ids],
            [saved for saved in self.saved if saved.instance.id in ids],
            [job for job in self.kept if job.row.instance_id in ids],
            senders=[sender for sender in self.senders if sender in ids],
        )


class Budget:
    """Bounds a pass by steps and a transaction by time, so that no lock is held for long."""

    def __init__(self, steps: int, deadline: float) -> None:
        self.steps, self.deadline = steps, deadline
        self.spent = 0

    def __call__(self) -> bool:
        if self.spent >= self.steps or (self.spent and time.monotonic() > self.deadline):
            return False
        self.spent += 1
        return True


class Transaction:
    def __init__(
        self,
        core: Core,
        caller: Caller,
        connection: Connection | None,
        *,
        is_joined: bool = False,
        fault: IncidentReport | None = None,
    ) -> None:
        """With no connection, instances come from memory, and are written only if unchanged."""
        self.core = core
        self.caller = caller
        self._connection = connection
        self.is_joined = is_joined
        """Whether the caller commits, so that nothing can be published from here."""
        self.revisions: dict[str, int] = {}
        """With no connection, the revision that each advanced instance had."""
        self.began = time.monotonic()
        self.fault = fault
        """Why the last try at this transaction failed."""
        self.now = core.services.clock.now().astimezone(UTC)
        self.timestamp = self.now.timestamp()
        self.writes = Writes()
        self.outbox = Outbox()
        self.advanced: set[str] = set()
        self._deadline: float | None = None

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            raise LockNeededError
        return self._connection

    def look_up(self, query: Callable[[Connection], T]) -> T:
        """Read what cannot change unless the instance's revision does."""
        if self._connection is None:
            return self.core.database.glance(query)
        return query(self._connection)

    def definition(self, instance: LiveInstance) -> Definition:
        definitions, pin = self.core.definitions, instance.version_id
        return definitions.cached(pin) or self.look_up(lambda c: definitions.load(c, pin))

    def flush(self) -> None:
        self.writes.flush(self.connection)

    def claim(self, ids: Collection[str], *, wait: bool) -> list[LiveInstance]:
        """Lock instances and take their inboxes. One that has news must then be advanced."""
        rows = live.lock(self.connection, ids, wait=wait)
        claimed = {row.instance_id: LiveInstance.from_row(row) for row in rows}
        if claimed:
            for row in live.take_inbox(self.connection, claimed):
                claimed[row.instance_id].news.append(decode_news(row.trigger))
        return list(claimed.values())

    def require(self, instance_id: str, what: str | None = None) -> LiveInstance:
        """Claim one instance of the caller's workspace."""
        for instance in self.claim([instance_id], wait=True):
            if instance.workspace == self.caller.workspace:
                return instance
        raise NotFoundError(f"there is no {what or f'instance {instance_id!r}'}")

    def post(
        self, instance_id: str, workspace: str, news: News, *, may_repeat: bool = False
    ) -> None:
        """Leave news in the inbox of an instance that is not claimed here."""
        # A standing wait can get any number of news, so its id cannot be the row's key.
        number = -secrets.randbits(62) if may_repeat else news.wait
        row = {"instance_id": instance_id, "number": number, "workspace": workspace}
        self.writes.insert(
            tables.inbox, row | {"trigger": to_text(news), "pass_at": PASS_GRACE_SECONDS}
        )

    def advance(self, instance: LiveInstance, *triggers: Trigger) -> None:
        """Run one pass. Outside a worker, apply the triggers and queue a pass for the rest."""
        if self._connection is not None:
            return self._advance(instance, triggers)
        revision = instance.revision
        # An instance that is left out of the revisions has none of its rows written.
        with suppress(LockNeededError):
            self._advance(instance, triggers)
            self.revisions[instance.id] = revision
        return None

    def _advance(self, instance: LiveInstance, triggers: Sequence[Trigger]) -> None:
        began = time.monotonic()
        self._deadline = self._deadline or began + SECONDS_PER_TRANSACTION
        self.advanced.add(instance.id)
        may_step = self.caller.runs_passes and not self.is_joined and self.fault is None
        budget = Budget(STEPS_PER_PASS if may_step else 0, self._deadline)
        due: Sequence[Trigger] = [*instance.news, *triggers]
        if self.fault is not None:
            due = [*due, Fault(self.fault)]
        instance.news = []
        context, changes = self._context(instance), Changes()
        looked_up: set[int] = set()
        while True:
            advance(instance.state, due, context, budget, changes)
            due = self._buffered_messages(instance, changes, looked_up)
            if not due:
                break
        self._save(instance, changes, time.monotonic() - began if budget.spent else None)

    def _context(self, instance: LiveInstance) -> PassContext:
        def load_value(number: int) -> Raw:
            try:
                found = self.look_up(lambda c: live.large_values(c, [(instance.id, number)]))
            except exc.DBAPIError as error:
                raise DatabaseUnavailableError(
                    f"a variable could not be read: {error.orig}"
                ) from error
            return Raw(found[instance.id, number].encode())

        return PassContext(
            instance.id,
            instance.business_key,
            self.now,
            self.core.services,
            partial(self.definition, instance),
            load_value,
            new_id,
        )

    def buffer(self, workspace: str, name: str, payload: Raw, ttl: float, **address: Any) -> None:
        mailbox.buffer(
            self.connection,
            workspace=workspace,
            name=name,
            payload=bytes(payload).decode(),
            created_at=self.timestamp,
            expires_at=self.timestamp + ttl,
            **address,
        )

    def _buffered_messages(
        self, instance: LiveInstance, changes: Changes, looked_up: set[int]
    ) -> list[Resume]:
        """Give each new message catch the oldest buffered message that is meant for it."""
        catches = [
            (number, opened.token, opened.wait)
            for number, opened in changes.opened.items()
            if type(opened.wait) is MessageWait and number not in looked_up
        ]
        if not (catches or changes.messages):
            return []
        while changes.messages:
            name, payload = changes.messages.pop(0)
            ttl = MESSAGE_TTL_SECONDS
            self.buffer(instance.workspace, name, payload, ttl, instance_id=instance.id)
        addresses = [(wait.name, wait.key) for *_, wait in catches if wait.key is not None]
        mailbox.lock_addresses(self.connection, instance.workspace, addresses)
        # The catches of one scope may be rivals, so among them the oldest message goes first.
        rivals: dict[int, list[tuple[int, int, MessageWait]]] = {}
        for catch in catches:
            rivals.setdefault(instance.state.tokens[catch[1]].scope, []).append(catch)
        for group in rivals.values():
            offers = []
            for number, token, wait in group:
                address = instance.workspace, wait.name, wait.key, instance.id
                if oldest := mailbox.oldest_buffered(self.connection, *address, self.timestamp):
                    offers.append((oldest, number, token))
                else:
                    looked_up.add(number)
            for oldest, number, token in sorted(offers):
                if found := mailbox.take_buffered(self.connection, oldest):
                    # One at a time: this message may cancel the other catches.
                    return [Resume(token, number, Raw(found.payload.encode()), key=found.key)]
        return []

    def _save(self, instance: LiveInstance, changes: Changes, seconds: float | None) -> None:
        caller, state, outbox = self.caller, instance.state, self.outbox
        old_status, status = instance.status, state.status
        instance.status = status
        instance.revision += 1
        if status != old_status:
            at = 0 if old_status is None and status in LIVE else len(changes.history)
            changes.history.insert(at, (None, "status", {"status": status}))
        if self.is_joined:
            state.untold.append(Untold(old_status, status, self.timestamp, changes.history))
        elif state.untold:
            outbox.saved += [Saved(instance, *structs.astuple(untold)) for untold in state.untold]
            state.untold = []
        cause, instance.cause = instance.cause or caller.task_id, None
        own_task = caller.task_id if caller.is_pass else None
        pass_id = own_task or f"{instance.id}-p{instance.revision}"
        if instance.root_task_id is None:
            instance.root_task_id = caller.root_id or (None if seconds is None else pass_id)
        Effects(self, instance, pass_id).write(changes)
        waiters.answer_due(self, instance)
        row = {
            "instance_id": instance.id,
            "version": instance.version,
            "version_id": instance.version_id,
            "status": status,
            "revision": instance.revision,
            "tries": 0,
            "has_waiters": instance.waiters != [],
            "root_task_id": instance.root_task_id,
            "pass_at": None,
            "state": to_text(state),
        }
        if state.ending and old_status in (None, *LIVE):
            row["ended_at"] = self.timestamp
        if state.wants_pass:
            row["pass_at"] = 0.0 if self.is_joined else PASS_GRACE_SECONDS
            parent = cause if seconds is None else pass_id
            outbox.messages.append(PassMessage(instance.lineage(parent)))
        if old_status is None:
            row.update(
                workspace=instance.workspace,
                process=instance.process,
                business_key=instance.business_key,
                created_at=self.timestamp,
            )
            if state.parent is not None:
                row.update(parent_id=state.parent.instance_id, parent_wait=state.parent.wait)
            self.writes.insert(tables.instances, row)
        else:
            self.writes.update(tables.instances, row)
        if seconds is not None and own_task is None:
            outbox.passes.append(PassReport(instance.lineage(cause), pass_id, status, seconds))
        outbox.saved.append(Saved(instance, old_status, status, self.timestamp, changes.history))
