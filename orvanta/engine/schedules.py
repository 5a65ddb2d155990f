"""Timer start events. Each timer is a row, which outlives redeployment while it is unchanged."""

from datetime import datetime
from typing import Any

import msgspec

from orvanta.engine import ids, views
from orvanta.engine.core import logger
from orvanta.engine.definitions import UnreadableVersionError
from orvanta.engine.gathering import gather
from orvanta.engine.instance import to_text
from orvanta.engine.starts import new_instance, refusal_to_start
from orvanta.engine.transaction import Transaction
from orvanta.kernel.state import LIVE, NO_RESULT
from orvanta.kernel.triggers import Begin
from orvanta.model import cycles
from orvanta.model.definition import Definition, Timer
from orvanta.store import catalogue, live, tables
from orvanta.store.sql import Row

_decode_timer = msgspec.json.Decoder(tuple[str, str, str]).decode


def _timers(definition: Definition) -> dict[tuple[str, str], Timer]:
    return {
        (entry.id, to_text([timer.form, timer.value, timer.zone])): timer
        for entry in definition.entries
        for timer in entry.triggers
        if isinstance(timer, Timer)
    }


def _key(row: Row) -> dict[str, Any]:
    return {column.name: row._mapping[column] for column in tables.schedules.primary_key}


def _stamp(due: datetime | None) -> float | None:
    return None if due is None else due.timestamp()


def update(transaction: Transaction, workspace: str, definition: Definition) -> None:
    """Make the rows those of a new version."""
    wanted = _timers(definition)
    for row in catalogue.schedules_of(transaction.connection, workspace, definition.id):
        if wanted.pop((row.element_id, row.timer), None) is None:
            transaction.writes.delete(tables.schedules, _key(row))
    for (element, text), timer in wanted.items():
        due = cycles.first_due(timer.form, timer.value, timer.zone, transaction.now)
        key = {
            "workspace": workspace,
            "process": definition.id,
            "element_id": element,
            "timer": text,
        }
        times = {"origin": transaction.timestamp, "due": _stamp(due)}
        transaction.writes.insert(tables.schedules, key | times)


def fire_next(transaction: Transaction) -> bool:
    """Start one instance for the earliest due time, however many turns have been missed since."""
    connection = transaction.connection
    row = catalogue.take_due_schedule(connection, transaction.timestamp)
    if row is None:
        return False
    form, text, zone = _decode_timer(row.timer)
    due, last = None, row.last_started
    if form == "timeCycle":
        due = cycles.next_due(text, zone, views.moment(row.origin), transaction.now)
    process = catalogue.process_to_start(connection, row.workspace, row.process)
    if process is not None and refusal_to_start(process) is None:
        try:
            last = _start(transaction, row, process) or last
        except UnreadableVersionError as error:  # it must not hold up the other schedules
            logger.error('the schedule of "%s" has missed a turn: %s', row.process, error)
    transaction.writes.update(
        tables.schedules, _key(row) | {"due": _stamp(due), "last_started": last}
    )
    return True


def _start(transaction: Transaction, row: Row, process: Row) -> str | None:
    connection = transaction.connection
    definition = transaction.core.definitions.load(connection, process.version_id)
    entry, timer = definition.nodes[row.element_id], _timers(definition)[row.element_id, row.timer]
    last = row.last_started if timer.skips_overlap else None
    if last is not None and live.status(connection, row.workspace, last) in LIVE:
        return None
    if (found := gather(transaction, process, entry, timer, NO_RESULT)) is None:
        return None
    payload, key = found
    instance = new_instance(ids.new_id(), process, key)
    instance.state.scheduled_at = row.due
    transaction.advance(instance, Begin.at(entry, {}, payload))
    return instance.id
