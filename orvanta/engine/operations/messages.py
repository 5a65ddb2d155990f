"""Messages and signals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import Raw

from orvanta import records
from orvanta.engine import ids, views
from orvanta.engine.instance import LiveInstance
from orvanta.engine.operations.arguments import Duration, Joinable, flag, joined, seconds
from orvanta.engine.operations.base import PAGE_SIZE, Operations, operation
from orvanta.engine.starts import new_instance, refusal_to_start
from orvanta.engine.transaction import MESSAGE_TTL_SECONDS, Transaction
from orvanta.errors import ConflictError, InvalidArgumentError, NotFoundError
from orvanta.kernel.state import MessageWait
from orvanta.kernel.triggers import Begin, Resume
from orvanta.records import Delivery
from orvanta.store import catalogue, mailbox, tables
from orvanta.values import check_name, encode_payload, optional_key


@dataclass(frozen=True)
class _Letter:
    name: str
    payload: Raw
    key: str | None
    ttl: float


def _duplicate(_: Transaction, first: Delivery) -> Delivery:
    return Delivery("duplicate", first.instance_ids)


class Messages(Operations):
    @operation
    def message(
        self,
        name: str,
        variables: Mapping[str, Any] | None = None,
        *,
        instance_id: str | None = None,
        correlation_key: str | None = None,
        idempotency_key: str | None = None,
        ttl: Duration | None = None,
        connection: "Joinable | None" = None,
    ) -> Delivery:
        """Deliver a message to one catch, start a process with it, or buffer it."""
        if instance_id is not None and correlation_key is not None:
            raise InvalidArgumentError(
                "give a message an instance_id or a correlation_key, not both"
            )
        if instance_id is not None:
            check_name(instance_id, "the instance id")
        letter = _Letter(
            check_name(name, "the message's name"),
            encode_payload(variables),
            optional_key(correlation_key, "the correlation key"),
            MESSAGE_TTL_SECONDS if ttl is None else seconds(ttl, "ttl"),
        )

        def work(transaction: Transaction) -> Delivery:
            if instance_id is not None:
                return _to_instance(transaction, letter, instance_id)
            if letter.key is not None:
                return _by_key(transaction, letter, letter.key)
            return _start(transaction, letter) or _refuse(transaction, letter)

        return self._once(
            ("message", name, instance_id or "", letter.key or ""),
            work,
            Delivery,
            key=idempotency_key,
            instance_id=instance_id,
            connection=joined(connection),
            repeated=_duplicate,
        )

    @operation
    def signal(
        self,
        name: str,
        variables: Mapping[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
    ) -> Delivery:
        """Reach every catch that waits for the signal now. A signal is never buffered."""
        payload, workspace = encode_payload(variables), self._caller.workspace
        check_name(name, "the signal's name")

        def post(transaction: Transaction) -> Delivery:
            # Inboxes make the broadcast atomic without locking any instance.
            catches = mailbox.take_signal_subscriptions(transaction.connection, workspace, name)
            for catch in catches:
                transaction.post(
                    catch.instance_id, workspace, Resume(catch.token, catch.number, payload)
                )
            return Delivery("delivered", sorted({catch.instance_id for catch in catches}))

        delivery = self._once(
            ("signal", name), post, Delivery, key=idempotency_key, repeated=_duplicate
        )
        if delivery.status == "delivered":
            self._core.run_passes(self._caller, delivery.instance_ids)
        return delivery

    @operation
    def buffered_messages(
        self,
        *,
        name: str | None = None,
        correlation_key: str | None = None,
        instance_id: str | None = None,
        expired: bool | None = None,
        after: str | None = None,
        page_size: int = PAGE_SIZE,
    ) -> records.Listing[records.BufferedMessage]:
        """The messages that no catch has consumed, oldest first."""
        table, now = tables.messages, self._core.timestamp()
        conditions = self._matching(table, name=name, key=correlation_key, instance_id=instance_id)
        if expired is not None:
            has_expired = table.c.expires_at <= now
            conditions.append(has_expired if flag(expired, "expired") else ~has_expired)
        return self._listing(
            table,
            conditions,
            lambda _, rows: [views.buffered_message(row, now) for row in rows],
            after,
            page_size,
        )


def _catch(instance: LiveInstance, letter: _Letter) -> Resume | None:
    """The instance's oldest catch for the message."""
    catches = [
        (token.wait_id, token.id)
        for token in instance.state.tokens.values()
        if isinstance(token.wait, MessageWait)
        and token.wait.name == letter.name
        and letter.key in (None, token.wait.key)
    ]
    if not catches:
        return None
    wait, token = min(catches)
    return Resume(token, wait, letter.payload)


def _to_instance(transaction: Transaction, letter: _Letter, instance_id: str) -> Delivery:
    instance = transaction.require(instance_id)
    if instance.state.ending:
        raise ConflictError(f"instance {instance_id} is {instance.status}, and takes no messages")
    if catch := _catch(instance, letter):
        transaction.advance(instance, catch)
        return Delivery("delivered", [instance_id])
    transaction.buffer(
        instance.workspace, letter.name, letter.payload, letter.ttl, instance_id=instance_id
    )
    if instance.news:
        transaction.advance(instance)
    return Delivery("buffered", [])


def _by_key(transaction: Transaction, letter: _Letter, key: str) -> Delivery:
    """A pass locks its instance and then the address, so a sender must never hold both.

    Each try therefore runs in a savepoint, whose rollback gives up its lock.
    """
    connection, workspace = transaction.connection, transaction.caller.workspace
    if transaction.is_joined and not mailbox.sees_later_commits(connection):
        raise InvalidArgumentError(
            "a message with a correlation key needs a READ COMMITTED transaction: "
            "an older snapshot could miss the catch that waits for it"
        )
    stale = None
    while True:
        waiting = mailbox.oldest_subscription(connection, workspace, letter.name, key)
        with connection.begin_nested() as attempt:
            if waiting is None:
                mailbox.lock_addresses(connection, workspace, [(letter.name, key)])
                if mailbox.oldest_subscription(connection, workspace, letter.name, key) is None:
                    if started := _start(transaction, letter):
                        return started
                    transaction.buffer(workspace, letter.name, letter.payload, letter.ttl, key=key)
                    return Delivery("buffered", [])
            else:
                for instance in transaction.claim([waiting.instance_id], wait=True):
                    if catch := _catch(instance, letter):
                        transaction.advance(instance, catch)
                        return Delivery("delivered", [instance.id])
            attempt.rollback()
        if waiting is not None and waiting == stale:
            mailbox.forget(connection, waiting)  # no token is behind this row
        stale = waiting


def _start(transaction: Transaction, letter: _Letter) -> Delivery | None:
    connection, started = transaction.connection, []
    for process in catalogue.processes_started_by(
        connection, transaction.caller.workspace, letter.name
    ):
        if refusal_to_start(process) is None:
            definition = transaction.core.definitions.load(connection, process.version_id)
            instance = new_instance(ids.new_id(), process, letter.key)
            start = definition.message_starts[letter.name]
            transaction.advance(instance, Begin((start,), {}, letter.payload))
            started.append(instance.id)
    return Delivery("started", started) if started else None


def _refuse(transaction: Transaction, letter: _Letter) -> Delivery:
    workspace = transaction.caller.workspace
    for process in catalogue.processes_started_by(transaction.connection, workspace, letter.name):
        if refusal := refusal_to_start(process):
            raise refusal
    raise NotFoundError(
        f'no process starts on the message "{letter.name}"; '
        "to reach a running instance, give an instance_id or a correlation_key"
    )
