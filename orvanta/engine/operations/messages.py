"""Messages and signals."""

from collections.abc import Mapping
from typing import Any

from orvanta import records
from orvanta.engine import mail, views
from orvanta.engine.operations.arguments import Duration, Joinable, flag, joined, seconds
from orvanta.engine.operations.base import PAGE_SIZE, Operations, operation
from orvanta.engine.transaction import MESSAGE_TTL_SECONDS, Transaction
from orvanta.errors import InvalidArgumentError
from orvanta.records import Delivery
from orvanta.store import tables
from orvanta.values import check_name, encode_payload, encode_variables, optional_key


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
        letter = mail.Letter(
            self._caller.workspace,
            check_name(name, "the message's name"),
            encode_payload(variables),
            optional_key(correlation_key, "the correlation key"),
            MESSAGE_TTL_SECONDS if ttl is None else seconds(ttl, "ttl"),
        )

        def work(transaction: Transaction) -> Delivery:
            if instance_id is not None:
                return mail.to_instance(transaction, letter, instance_id)
            if letter.key is not None:
                return mail.by_key(transaction, letter, letter.key)
            return mail.start(transaction, letter) or mail.refuse(transaction, letter)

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
        """Reach every catch and start event that waits for the signal. It is never buffered."""
        check_name(name, "the signal's name")
        signal = mail.Letter(self._caller.workspace, name, encode_payload(variables), None)
        delivery = self._once(
            ("signal", name),
            lambda transaction: mail.broadcast(transaction, signal),
            Delivery,
            key=idempotency_key,
            repeated=_duplicate,
        )
        if delivery.status == "delivered":
            self._core.run_passes(self._caller, delivery.instance_ids)
        return delivery

    @operation
    def evaluate_conditions(
        self, variables: Mapping[str, Any] | None = None, *, idempotency_key: str | None = None
    ) -> Delivery:
        """Start each process that has a conditional start event which these variables satisfy."""
        values = encode_variables(variables)
        return self._once(
            ("conditions",),
            lambda transaction: mail.start_where_true(transaction, values),
            Delivery,
            key=idempotency_key,
            repeated=_duplicate,
        )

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
