"""Checks on the arguments of operations. Each error names the argument."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, TypeAlias, get_args

from sqlalchemy import Connection

from orvanta.errors import InvalidArgumentError
from orvanta.model import time

if TYPE_CHECKING:
    from sqlalchemy.orm import Session, scoped_session

Duration = timedelta | float | str
Moment = date | str
Joinable: TypeAlias = "Connection | Session | scoped_session[Any]"
Progress = Callable[[int, int], object]
"""Told how many are done, and how many there are."""


@contextmanager
def _about(what: str) -> Iterator[None]:
    try:
        yield
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{what}: {error}") from None


def seconds(value: Duration, what: str) -> float:
    """A timedelta, a number of seconds or an ISO 8601 duration."""
    if isinstance(value, str):
        with _about(what):
            value = time.duration(value)
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e10:
        raise InvalidArgumentError(f"{what} must be a duration of zero or more, not {value!r}")
    return value


def timestamp(value: Moment, what: str) -> float:
    with _about(what):
        return time.moment(value.isoformat() if isinstance(value, date) else value).timestamp()


def whole_number(value: object, what: str, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= most:
        raise InvalidArgumentError(f"{what} must be a whole number from 1 to {most}, not {value!r}")
    return value


def flag(value: object, what: str) -> bool:
    """The text "false" is true to Python, and JSON clients do send it."""
    if not isinstance(value, bool):
        raise InvalidArgumentError(f"{what} must be true or false, not {value!r}")
    return value


def choice(value: str | None, choices: Any, what: str) -> str | None:
    """One of a `Literal`'s values, or None; a misspelt filter must not just match nothing."""
    if value is not None and value not in get_args(choices):
        raise InvalidArgumentError(
            f"{what} must be one of {', '.join(get_args(choices))}, not {value!r}"
        )
    return value


def reporter(progress: Progress | None) -> Progress:
    if progress is not None and not callable(progress):
        raise InvalidArgumentError(f"progress must be a function, not {type(progress).__name__}")
    return progress or (lambda *_: None)


def joined(given: "Joinable | None") -> Connection | None:
    """The connection of the caller's transaction, if there is one."""
    if given is None:
        return None
    from sqlalchemy.orm import Session, scoped_session  # slow to load, and seldom needed

    connection = given.connection() if isinstance(given, Session | scoped_session) else given
    if not isinstance(connection, Connection):
        raise InvalidArgumentError(
            f"connection must be a SQLAlchemy Connection or Session, not {type(given).__name__}"
        )
    if connection.closed:
        raise InvalidArgumentError("the connection is closed")
    if not connection.in_transaction():
        connection.begin()
    if _commits_each_statement(connection):
        raise InvalidArgumentError(
            "the connection is in AUTOCOMMIT mode, so it has no transaction to join"
        )
    return connection


def _commits_each_statement(connection: Connection) -> bool:
    driver: Any = connection.connection.driver_connection
    if connection.dialect.name == "sqlite":
        return driver.isolation_level is None and not driver.in_transaction
    return getattr(driver, "autocommit", False) is True
