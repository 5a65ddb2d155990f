"""ISO 8601 durations and dates, as models write them."""

from datetime import UTC, datetime, timedelta, tzinfo

import isodate

from orvanta.errors import InvalidArgumentError

LAST = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
"""People write `datetime.max` for never, but as a timestamp it rounds into the year 10000."""


def after(start: datetime, duration: object) -> datetime:
    """Add a duration, counting months and years on the calendar."""
    text = duration.strip().upper() if isinstance(duration, str) else ""
    try:
        if not any(character.isdigit() for character in text):
            raise ValueError(text)  # isodate reads a bare "PT" as zero
        end: datetime = start + isodate.parse_duration(text)
    except (ValueError, ArithmeticError):
        raise InvalidArgumentError(
            f"{duration!r} is not an ISO 8601 duration such as PT10M or P2D"
        ) from None
    return min(end, LAST)


def duration(text: str) -> timedelta:
    start = datetime(2001, 1, 1, tzinfo=UTC)
    return after(start, text) - start


def moment(text: object, zone: tzinfo = UTC) -> datetime:
    """Read a date and time; one with no zone is in `zone`."""
    try:
        parsed = datetime.fromisoformat(text.strip().upper() if isinstance(text, str) else "")
        return min((parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)).astimezone(UTC), LAST)
    except (ValueError, OverflowError):
        raise InvalidArgumentError(
            f"{text!r} is not an ISO 8601 date such as 2030-01-31T09:00:00Z"
        ) from None


def deadline(now: datetime, text: object) -> datetime:
    """Read a due date, which is either a date or a duration from now."""
    is_duration = isinstance(text, str) and text.strip().upper().startswith("P")
    return after(now, text) if is_duration else moment(text)
