"""Connections and transactions."""

import os
import random
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, QueuePool, create_engine, event, exc, make_url

from orvanta.errors import ConfigurationError, DatabaseUnavailableError, InvalidArgumentError
from orvanta.store import schema

T = TypeVar("T")

MAX_TRIES = 8
SQLITE_LOCK_SECONDS = 60

_databases: weakref.WeakSet["Database"] = weakref.WeakSet()


def _forget_inherited_connections() -> None:
    for database in _databases:
        database.engine.dispose(close=False)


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
    defaults = {"connect_timeout": 10, "client_encoding": "utf8", "application_name": "orvanta"}
    engine = create_engine(
        url,
        hide_parameters=True,
        isolation_level="READ COMMITTED",
        connect_args={name: value for name, value in defaults.items() if name not in url.query},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # A frozen worker must not keep an instance locked. And every query here has an index:
        # a scan planned while a table was small would stay cached after the table has grown.
        connection.execute(
            f"SET idle_in_transaction_session_timeout = {int(max(lease_seconds, 10) * 1000)};"
            "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;"
            "SET jit = off"
        )
        connection.commit()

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
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")

    return engine


def _begin(connection: Connection, *, writes: bool) -> None:
    """SQLite's driver opens no transaction for a SELECT, and takes its write lock too late."""
    if connection.dialect.name == "sqlite":
        driver: Any = connection.connection.driver_connection
        if not driver.in_transaction:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
    elif not writes:
        connection.execution_options(isolation_level="REPEATABLE READ")


class Database:
    def __init__(self, url: str, lease_seconds: float) -> None:
        parsed = _parse(url)
        self.name = parsed.set(query={}).render_as_string(hide_password=True)
        self.is_sqlite = parsed.drivername == "sqlite"
        self.engine = (
            _sqlite_engine(parsed) if self.is_sqlite else _postgresql_engine(parsed, lease_seconds)
        )
        _databases.add(self)

    @cached_property
    def id(self) -> str:
        """The database's identity. Reading it creates the tables, or checks their version."""
        return self._run(schema.identify, writes=False) or self._run(schema.create, writes=True)

    def upgrade(self) -> str:
        """Bring the tables up to date, and give their version."""
        return self._run(schema.upgrade, writes=True)

    def read(self, work: Callable[[Connection], T]) -> T:
        """Run `work` on one consistent view."""
        _ = self.id
        return self._run(work, writes=False)

    def write(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in a transaction; again, if it met a deadlock or a dead connection."""
        _ = self.id
        return self._run(work, writes=True)

    def join(self, connection: Connection, work: Callable[[Connection], T]) -> T:
        """Run `work` inside the caller's transaction, which a refusal leaves as it was."""
        if not isinstance(connection, Connection):
            found = type(connection).__name__
            raise InvalidArgumentError(
                f"connection must be a SQLAlchemy Connection (session.connection()), not {found}"
            )
        with self._translated():
            _begin(connection, writes=True)
            with connection.begin_nested():
                # On SQLite the caller holds the write lock, so only it could create the tables.
                own = self._run(schema.identify, writes=False) if self.is_sqlite else self.id
                theirs = schema.identify(connection)
                if own is None and theirs is None and self._is_same_file(connection):
                    schema.create(connection)
                elif own != theirs and not self._is_same_file(connection):
                    raise ConfigurationError(f"the connection does not lead to {self.name}")
                return work(connection)

    def close(self) -> None:
        self.engine.dispose()

    def _is_same_file(self, connection: Connection) -> bool:
        paths = [engine.url.database or "" for engine in (self.engine, connection.engine)]
        return self.is_sqlite and os.path.realpath(paths[0]) == os.path.realpath(paths[1])

    def _run(self, work: Callable[[Connection], T], *, writes: bool) -> T:
        tries = 0
        with self._translated():
            while True:
                tries += 1
                with self.engine.connect() as connection:
                    try:
                        _begin(connection, writes=writes)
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
