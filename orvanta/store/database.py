"""Connections and transactions."""

import os
import random
import sqlite3
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from sqlalchemy import URL, Connection, Engine, QueuePool, create_engine, event, exc, make_url

from orvanta.errors import ConfigurationError, DatabaseUnavailableError
from orvanta.store import schema
from orvanta.store.writes import Writes

if TYPE_CHECKING:
    from orvanta.store.express import Express

T = TypeVar("T")
Kind = Literal["glance", "read", "write", "single"]

MAX_TRIES = 8
SQLITE_LOCK_SECONDS = 60

_databases: weakref.WeakSet["Database"] = weakref.WeakSet()


def _forget_inherited_connections() -> None:
    for database in _databases:
        database.engine.dispose(close=False)
        database._expresses = []


os.register_at_fork(after_in_child=_forget_inherited_connections)


def _parse(text: str) -> URL:
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        # The text is left out because it may hold a password.
        raise ConfigurationError("the database URL is not of the form scheme://…") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite":
        return url.set(drivername="sqlite")
    raise ConfigurationError(f"the database must be PostgreSQL or SQLite, not {url.drivername}")


def _postgresql_engine(url: URL, lease_seconds: float) -> Engine:
    from orvanta.store.express import Replanner  # psycopg is slow to load, and SQLite needs none

    defaults = {"connect_timeout": 10, "client_encoding": "utf8", "application_name": "orvanta"}
    engine = create_engine(
        url,
        hide_parameters=True,
        isolation_level="AUTOCOMMIT",  # `_begin` opens transactions, not the driver
        connect_args={name: value for name, value in defaults.items() if name not in url.query},
    )

    @event.listens_for(engine, "checkout")
    def replan(_: Any, record: Any, __: Any) -> None:
        record.info["replanner"].before_use()

    @event.listens_for(engine, "connect")
    def configure(connection: Any, record: Any) -> None:
        record.info["replanner"] = Replanner(connection)
        # A frozen worker must not keep an instance locked. And every query here has an index:
        # a scan planned while a table was small would stay cached after the table has grown.
        connection.execute(
            f"SET idle_in_transaction_session_timeout = {int(max(lease_seconds, 10) * 1000)};"
            "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;"
            "SET jit = off"
        )

    return engine


def _sqlite_engine(url: URL) -> Engine:
    in_memory = url.database in (None, "", ":memory:")
    engine = create_engine(
        url,
        hide_parameters=True,
        poolclass=QueuePool,
        connect_args={"timeout": SQLITE_LOCK_SECONDS, "check_same_thread": False},
        # A database in memory lives in its one connection, which threads take in turn.
        **({"pool_size": 1, "max_overflow": 0} if in_memory else {}),
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.isolation_level = None  # `_begin` opens transactions, not the driver
        deadline = time.monotonic() + SQLITE_LOCK_SECONDS
        while True:
            try:
                connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
                return
            except sqlite3.OperationalError as error:
                # A file's first switch to WAL does not wait for a writer, whatever the timeout.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    return engine


def _begin(connection: Connection, kind: Kind) -> None:
    if kind == "glance":
        return
    if connection.dialect.name == "sqlite":
        # The driver would open no transaction for a SELECT, and take the write lock too late.
        driver: Any = connection.connection.driver_connection
        if not driver.in_transaction:
            connection.exec_driver_sql("BEGIN" if kind == "read" else "BEGIN IMMEDIATE")
    elif kind != "single":
        level = "REPEATABLE READ" if kind == "read" else "READ COMMITTED"
        connection.exec_driver_sql(f"BEGIN ISOLATION LEVEL {level}")


class Database:
    def __init__(self, url: str, lease_seconds: float) -> None:
        parsed = _parse(url)
        self.name = parsed.set(query={}).render_as_string(hide_password=True)
        self.is_sqlite = parsed.drivername == "sqlite"
        self.engine = (
            _sqlite_engine(parsed) if self.is_sqlite else _postgresql_engine(parsed, lease_seconds)
        )
        self._expresses: list[Express] = []
        _databases.add(self)

    @cached_property
    def id(self) -> str:
        """The database's identity. Reading it creates the tables, or checks their version."""
        return self._run(schema.identify, "read") or self._run(schema.create, "write")

    def upgrade(self) -> str:
        """Bring the tables up to date, and give their version."""
        return self._run(schema.upgrade, "write")

    def glance(self, work: Callable[[Connection], T]) -> T:
        """For one query, which needs no transaction."""
        _ = self.id
        return self._run(work, "glance")

    def read(self, work: Callable[[Connection], T]) -> T:
        """Run `work` on one consistent view."""
        _ = self.id
        return self._run(work, "read")

    def write(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in a transaction; again, if it met a deadlock or a dead connection."""
        _ = self.id
        return self._run(work, "write")

    def single(self, work: Callable[[Connection], T]) -> T:
        """For work that writes with one statement at most, which spares two round trips."""
        _ = self.id
        return self._run(work, "single")

    def commit_unchanged(self, writes: Writes, revisions: Mapping[str, int]) -> set[str]:
        """Commit the rows of the instances that are still at these revisions, and give their ids.

        It is never repeated, and on PostgreSQL its errors are the driver's.
        """
        if not revisions:
            return set()
        if self.is_sqlite:
            return self._run(lambda c: writes.flush_unchanged(c, revisions), "write")
        try:
            express = self._expresses.pop()
        except IndexError:
            express = self._new_express()
        try:
            unchanged = express.commit_unchanged(writes.take(), revisions)
        except BaseException:
            express.connection.close()
            raise
        self._expresses.append(express)
        return unchanged

    def _new_express(self) -> "Express":
        from orvanta.store.express import Express

        pooled = self.engine.raw_connection()
        connection: Any = pooled.driver_connection
        pooled.detach()
        return Express(connection)

    def join(self, connection: Connection, work: Callable[[Connection], T]) -> T:
        """Run `work` inside the caller's transaction, which a refusal leaves as it was."""
        with self._translated():
            _begin(connection, "single")
            with connection.begin_nested():
                if self._is_same_file(connection):
                    # The caller holds SQLite's write lock, so only it could create the tables.
                    schema.create(connection)
                elif self.id != schema.identify(connection):
                    raise ConfigurationError(f"the connection does not lead to {self.name}")
                return work(connection)

    def close(self) -> None:
        while self._expresses:
            self._expresses.pop().connection.close()
        self.engine.dispose()

    def _is_same_file(self, connection: Connection) -> bool:
        paths = [engine.url.database or "" for engine in (self.engine, connection.engine)]
        are_files = self.is_sqlite and all(map(os.path.isfile, paths))
        return are_files and Path(paths[0]).samefile(paths[1])

    def _run(self, work: Callable[[Connection], T], kind: Kind) -> T:
        tries = 0
        with self._translated():
            while True:
                tries += 1
                with self.engine.connect() as connection:
                    try:
                        _begin(connection, kind)
                        result = work(connection)
                    except exc.DBAPIError as error:
                        lost_race = str(getattr(error.orig, "sqlstate", "")).startswith("40")
                        if tries == MAX_TRIES or not (lost_race or error.connection_invalidated):
                            raise
                    else:
                        # A failed commit may have taken effect, so it is never repeated here.
                        connection.commit()
                        return result
                time.sleep(random.uniform(0, 0.01 * tries))

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (exc.DBAPIError, exc.TimeoutError) as error:
            if not is_outage(error):
                raise
            reason = " ".join(str(getattr(error, "orig", error)).split())
            raise DatabaseUnavailableError(f"cannot use {self.name}: {reason}") from error


def is_outage(error: BaseException) -> bool:
    """Whether the fault is the database's, and may pass, rather than the statement's."""
    if isinstance(error, exc.DBAPIError) and error.connection_invalidated:
        return True
    transient = exc.OperationalError | exc.InterfaceError | exc.TimeoutError
    return isinstance(error, transient | DatabaseUnavailableError)
