"""Finds the receivers of messages and signals, whether a caller or a model sends them."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
from msgspec import Raw

from orvanta.engine import ids
from orvanta.engine.gathering import gather
from orvanta.engine.instance import LiveInstance
from orvanta.engine.starts import new_instance, refusal_to_start
from orvanta.engine.transaction import MESSAGE_TTL_SECONDS, Transaction
from orvanta.errors import ConflictError, InvalidArgumentError, NotFoundError
from orvanta.expression import ExpressionError
from orvanta.kernel.state import NO_RESULT, MessageWait
from orvanta.kernel.triggers import Begin, Resume
from orvanta.model.definition import Condition, Definition, Message, Node, Signal
from orvanta.records import Delivery
from orvanta.store import catalogue, mailbox
from orvanta.store.sql import Row


@dataclass(frozen=True)
class Letter:
    workspace: str
    name: str
    payload: Raw
    key: str | None
    ttl: float = MESSAGE_TTL_SECONDS
    may_start: bool = True


def start_triggers(definition: Definition) -> list[tuple[str, str]]:
    """The kind and name of each trigger that starts the process, but for its timers."""
    found = [("message", name) for name in definition.entries_for(Message)]
    found += [("signal", name) for name in definition.entries_for(Signal)]
    has_condition = any(isinstance(t, Condition) for n in definition.entries for t in n.triggers)
    return found + [("condition", "")] * has_condition


def _catch(instance: LiveInstance, letter: Letter, key: str | None) -> Resume | None:
    """The instance's oldest catch for the message, among those with this key if there is one."""
    catches = [
        (token.wait_id, token.id)
        for token in instance.state.tokens.values()
        if isinstance(token.wait, MessageWait)
        and token.wait.name == letter.name
        and key in (None, token.wait.key)
    ]
    if not catches:
        return None
    wait, token = min(catches)
    return Resume(token, wait, letter.payload, key=key)


def to_instance(transaction: Transaction, letter: Letter, instance_id: str) -> Delivery:
    instance = transaction.require(instance_id)
    if instance.state.ending:
        raise ConflictError(f"instance {instance_id} is {instance.status}, and takes no messages")
    if catch := _catch(instance, letter, None):
        transaction.advance(instance, catch)
        return Delivery("delivered", [instance_id])
    transaction.buffer(
        instance.workspace, letter.name, letter.payload, letter.ttl, instance_id=instance_id
    )
    if instance.news:
        transaction.advance(instance)
    return Delivery("buffered", [])


def by_key(
    transaction: Transaction, letter: Letter, key: str, *, is_a_guess: bool = False
) -> Delivery:
    """A pass locks its instance and then the address, so a sender must never hold both.

    Each try therefore runs in a savepoint, whose rollback gives up its lock. A key that is a
    guess is the thrower's business key, and the message may go to a lone catch with none.
    """
    connection, workspace = transaction.connection, letter.workspace
    if transaction.is_joined and not mailbox.sees_later_commits(connection):
        raise InvalidArgumentError(
            "a message with a correlation key needs a READ COMMITTED transaction: "
            "an older snapshot could miss the catch that waits for it"
        )
    stale = None
    while True:
        waiting = mailbox.oldest_subscription(connection, workspace, letter.name, key)
        if waiting is None and is_a_guess and (taken := unaddressed(transaction, letter)):
            return taken
        with connection.begin_nested() as attempt:
            if waiting is None:
                mailbox.lock_addresses(connection, workspace, [(letter.name, key)])
                if mailbox.oldest_subscription(connection, workspace, letter.name, key) is None:
                    if started := start(transaction, letter):
                        return started
                    transaction.buffer(workspace, letter.name, letter.payload, letter.ttl, key=key)
                    return Delivery("buffered", [])
            elif delivered := _offer(transaction, letter, waiting.instance_id, key):
                return delivered
            attempt.rollback()
        if waiting is not None and waiting == stale:
            mailbox.forget(connection, waiting)  # no token is behind this row
        stale = waiting


def _offer(
    transaction: Transaction, letter: Letter, instance_id: str, key: str | None
) -> Delivery | None:
    for instance in transaction.claim([instance_id], wait=True):
        if catch := _catch(instance, letter, key):
            transaction.advance(instance, catch)
            return Delivery("delivered", [instance.id])
    return None


def unaddressed(transaction: Transaction, letter: Letter) -> Delivery | None:
    """A message that a model throws with no key starts a process, or reaches a lone catch."""
    if started := start(transaction, letter):
        return started
    waiting = mailbox.two_subscriptions(transaction.connection, letter.workspace, letter.name)
    # Two keys that differ say that the catch waits for someone else's message.
    if len(waiting) == 1 and None in (letter.key, waiting[0].key):
        with transaction.connection.begin_nested() as attempt:
            if delivered := _offer(transaction, letter, waiting[0].instance_id, None):
                return delivered
            attempt.rollback()
    return None


def _startable(
    transaction: Transaction, workspace: str, kind: str, name: str
) -> Iterator[tuple[Row, Definition]]:
    connection = transaction.connection
    for process in catalogue.processes_started_by(connection, workspace, kind, name):
        if refusal_to_start(process) is None:
            yield process, transaction.core.definitions.load(connection, process.version_id)


def start(transaction: Transaction, letter: Letter) -> Delivery | None:
    return _start_on(transaction, Message, letter) if letter.may_start else None


def _start_on(
    transaction: Transaction, kind: type[Message | Signal], letter: Letter
) -> Delivery | None:
    """None if no process starts on it."""
    started, reached, is_taken = [], [], False
    name = letter.name
    for process, definition in _startable(
        transaction, letter.workspace, kind.__name__.lower(), name
    ):
        entry, is_taken = definition.nodes[definition.entries_for(kind)[name]], True
        trigger = next(t for t in entry.triggers if isinstance(t, kind) and t.name == name)
        if definition.companions(entry) and (taken := _follow(transaction, letter, process, entry)):
            reached += taken.instance_ids
        elif found := gather(
            transaction, process, entry, trigger, letter.payload, letter.key, letter.ttl
        ):
            started.append(_begin(transaction, process, Begin.at(entry, {}, found[0]), found[1]))
    if started or reached:
        return Delivery("started" if started else "delivered", started + reached)
    return Delivery("buffered", []) if is_taken else None


def _begin(transaction: Transaction, process: Row, begin: Begin, key: str | None) -> str:
    instance = new_instance(ids.new_id(), process, key)
    transaction.advance(instance, begin)
    return instance.id


def _follow(transaction: Transaction, letter: Letter, process: Row, entry: Node) -> Delivery | None:
    """With no key, a message for a parallel event gateway joins an instance that has none."""
    if letter.key is not None:
        return None
    connection, place = transaction.connection, {"process": process.process, "element_id": entry.id}
    mailbox.lock_addresses(connection, letter.workspace, [(process.process, "")])
    waiting = mailbox.oldest_subscription(connection, letter.workspace, letter.name, None, **place)
    return None if waiting is None else _offer(transaction, letter, waiting.instance_id, None)


def refuse(transaction: Transaction, letter: Letter) -> Delivery:
    connection = transaction.connection
    for process in catalogue.processes_started_by(
        connection, letter.workspace, "message", letter.name
    ):
        if refusal := refusal_to_start(process):
            raise refusal
    raise NotFoundError(
        f'no process starts on the message "{letter.name}"; '
        "to reach a running instance, give an instance_id or a correlation_key"
    )


def broadcast(transaction: Transaction, signal: Letter, sender: str | None = None) -> Delivery:
    """Inboxes make it atomic without locking any instance. The receivers then need a pass."""
    workspace = signal.workspace
    catches = mailbox.take_signal_subscriptions(
        transaction.connection, workspace, signal.name, sender
    )
    for catch in catches:
        news = Resume(catch.token, catch.number, signal.payload)
        may_repeat = catch.kind == mailbox.STANDING_SIGNAL
        transaction.post(catch.instance_id, workspace, news, may_repeat=may_repeat)
    reached = sorted({catch.instance_id for catch in catches})
    starts = _start_on(transaction, Signal, signal)
    started = starts.instance_ids if starts else []
    return Delivery("started" if started and not reached else "delivered", reached + started)


def start_where_true(transaction: Transaction, variables: dict[str, Raw]) -> Delivery:
    """Start an instance at each conditional start event whose condition the variables meet."""
    started = []
    for process, definition in _startable(
        transaction, transaction.caller.workspace, "condition", ""
    ):
        for entry in definition.entries:
            conditions = [t for t in entry.triggers if isinstance(t, Condition)]
            for met in (c for c in conditions if _holds(transaction, entry.id, c, variables)):
                payload = Raw(msgspec.json.encode(variables)) if entry.needs_all else NO_RESULT
                if found := gather(transaction, process, entry, met, payload):
                    begin = Begin.at(entry, variables, found[0])
                    started.append(_begin(transaction, process, begin, found[1]))
                    break
    return Delivery("started", started)


def _holds(
    transaction: Transaction, entry: str, condition: Condition, variables: dict[str, Raw]
) -> bool:
    """A condition that reads none of the variables is about something else."""
    expression = condition.expression
    given = {name: bytes(variables[name]) for name in expression.names & variables.keys()}
    if expression.names and not given:
        return False
    try:
        return transaction.core.services.expression_engine.test(expression, given)
    except ExpressionError as error:
        if error.is_unknown_variable:
            return False
        raise InvalidArgumentError(f'the condition of "{entry}" failed: {error}') from None
