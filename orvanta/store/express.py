"""Sends the one statement of a step straight through libpq.

The pool, the cursor and their result objects would cost as much as the statement itself.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from psycopg import Connection, errors, pq

from orvanta.store import statements
from orvanta.store.writes import Groups, documents, expected


class Replanner:
    """Makes a busy connection plan its statements afresh, a few times a second.

    PostgreSQL keeps a plan until the next ANALYZE. One that it made while a table was empty may
    use any index, and would make every step slower as the table fills.
    """

    USES, SECONDS = 64, 0.25

    def __init__(self, connection: Connection[Any]) -> None:
        self._connection, self._uses, self._since = connection, 0, time.monotonic()

    def before_use(self, rows: int = 4) -> None:
        self._uses += rows
        if self._uses >= self.USES and (now := time.monotonic()) - self._since > self.SECONDS:
            self._uses, self._since = 0, now
            # Inside DO, or the driver would also drop its prepared statements.
            with suppress(errors.Error):  # a dead connection is the next statement's to report
                self._connection.execute("DO $$ BEGIN DISCARD PLANS; END $$")


class Express:
    """A connection in autocommit that one thread uses at a time."""

    MOST_PREPARED = 256

    def __init__(self, connection: Connection[Any]) -> None:
        self.connection = connection
        self._replanner = Replanner(connection)
        self._prepared: dict[str, bytes] = {}

    def commit_unchanged(self, groups: Groups, revisions: Mapping[str, int]) -> set[str]:
        rows = [row for members in groups.values() for row in members]
        self._replanner.before_use(len(rows))
        ids = {row["instance_id"] for row in rows}
        values: list[Any]
        if len(rows) == len(groups) and len(ids) == 1:
            compiled = statements.for_one_row_each(tuple(groups))
            [values] = map(list, revisions.items())
            for row in rows:
                values += row.values()
        else:
            compiled = statements.for_documents(tuple(groups), "numeric_dollar", is_guarded=True)
            given = documents(groups) | expected(revisions)
            values = [given[name] for name in compiled.positiontup or ()]
        parameters: list[Any] = [None if value is None else str(value).encode() for value in values]
        result = self.connection.pgconn.exec_prepared(self._name(compiled.string), parameters)
        _check(result)
        return {(result.get_value(row, 0) or b"").decode() for row in range(result.ntuples)}

    def _name(self, statement: str) -> bytes:
        if (name := self._prepared.get(statement)) is None:
            libpq = self.connection.pgconn
            if len(self._prepared) == self.MOST_PREPARED:
                self.connection.execute("DEALLOCATE ALL")
                self._prepared.clear()
            name = b"orvanta_%d" % len(self._prepared)
            _check(libpq.prepare(name, statement.encode()))
            self._prepared[statement] = name
        return name


def _check(result: pq.abc.PGresult) -> None:
    if result.status not in (pq.ExecStatus.COMMAND_OK, pq.ExecStatus.TUPLES_OK):
        # The primary message alone, since the detail may quote a row's values.
        message = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or b"connection lost"
        raise errors.DatabaseError(message.decode(errors="replace"))
