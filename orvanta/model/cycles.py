"""Repeating timers: ISO 8601 cycles, and cron in a named time zone."""

import re
from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import isodate
from cronsim import CronSim, CronSimError

from orvanta.errors import InvalidArgumentError
from orvanta.model import time

MOST_TURNS = 2**48
SHORTEST = timedelta(milliseconds=1)
_INSTANT = timedelta(microseconds=1)


def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InvalidArgumentError(f"{name!r} is not a time zone such as Europe/Berlin") from None


def first_due(form: str, text: object, zone_name: str, now: datetime) -> datetime | None:
    """When a timer that is set now fires first; None for a cycle that is over."""
    if form == "timeDuration":
        start = now if "T" in str(text).upper() else now.astimezone(zone(zone_name))
        return time.after(start, text).astimezone(UTC)
    if form == "timeDate":
        return time.moment(text, zone(zone_name))
    is_iso = isinstance(text, str) and "/" in text and text.strip().upper().startswith("R")
    return next_due(text, zone_name, now, now - _INSTANT if is_iso else now)


def next_due(text: object, zone_name: str, origin: datetime, past: datetime) -> datetime | None:
    """The first turn after `past`, on the grid of a cycle that was set at `origin`."""
    cycle = text.strip().upper() if isinstance(text, str) else ""
    if match := re.fullmatch(r"R([0-9]{0,12}|-1)/([^/]+)(?:/([^/]+))?", cycle):
        turns = MOST_TURNS if match[1] in ("", "-1") else int(match[1])
        return _next_turn(turns, match[2], match[3], zone(zone_name), origin, past)
    fields = cycle.replace("?", "*").split()
    if fields[6:] == ["*"]:  # Quartz's year
        del fields[6]
    if len(fields) == 6 and re.search(r"(?<![#/])[0-9]", fields[5]):
        # Quartz counts Sunday as 1, and other six-field dialects count Monday as 1.
        raise InvalidArgumentError(f"{text!r} has six fields, so its weekdays need names, as MON")
    try:
        found = CronSim(" ".join(fields), past.astimezone(zone(zone_name)))
        # In the hour that a zone repeats, the next time on the clock may have passed already.
        return next((due for turn in found if (due := turn.astimezone(UTC)) > past), None)
    except (CronSimError, ValueError, OverflowError) as error:
        raise InvalidArgumentError(
            f"{text!r} is neither an ISO 8601 cycle such as R3/PT10M nor cron ({error})"
        ) from None


def _next_turn(
    turns: int, first: str, second: str | None, local: ZoneInfo, origin: datetime, past: datetime
) -> datetime | None:
    start, end, skipped = origin, time.LAST, 1
    if first.startswith("P"):
        period = first
        end = end if second is None else time.moment(second, local)
    else:
        period, start, skipped = second or "", time.moment(first, local), 0
    if time.duration(period) < SHORTEST:
        raise InvalidArgumentError(f"a cycle's period must be a millisecond or more, not {period}")
    step = isodate.parse_duration(period)
    # Whole days and months keep the time on the local clock; hours and minutes just elapse.
    start = start.astimezone(UTC if "T" in period else local)

    def turn(number: int) -> datetime:
        try:
            due: datetime = start + step * (number + skipped)
            return due.astimezone(UTC)
        except (OverflowError, ValueError):
            return datetime.max.replace(tzinfo=UTC)

    number = bisect_right(range(turns), past, key=turn)
    return turn(number) if number < turns and turn(number) <= end else None
