"""The turns of repeating timers."""

from datetime import UTC, datetime

import pytest

from orvanta import InvalidArgumentError
from orvanta.model.cycles import first_due, next_due

SET_AT = datetime(2030, 3, 29, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("cycle", "expected"),
    [
        ("R2/PT1H", ["03-29 13:00", "03-29 14:00"]),
        ("R0/PT1H", []),
        ("R/PT1H/2030-03-29T14:30:00Z", ["03-29 13:00", "03-29 14:00"]),
        ("R3/2030-03-29T11:00:00Z/PT1H", ["03-29 12:00", "03-29 13:00"]),
        ("R/2030-03-30T09:00:00/P1D", ["03-30 08:00", "03-31 07:00", "04-01 07:00"]),
        ("R/2030-01-31T00:00:00Z/P1M", ["03-31 00:00", "04-29 23:00", "05-30 23:00"]),
        ("0 0/30 * ? * FRI", ["03-29 12:30", "03-29 13:00", "03-29 13:30"]),
    ],
)
def test_a_cycle_has_these_first_turns_in_berlin(cycle, expected):
    turns, due = [], first_due("timeCycle", cycle, "Europe/Berlin", SET_AT)
    while due and len(turns) < 3:
        turns.append(f"{due:%m-%d %H:%M}")
        due = next_due(cycle, "Europe/Berlin", SET_AT, due)
    assert turns == expected


@pytest.mark.parametrize("cycle", ["", "R/", "R/soon", "R/-PT1H", "R3/2030-01-01", "61 * * * *", 5])
def test_anything_else_is_refused(cycle):
    with pytest.raises(InvalidArgumentError):
        first_due("timeCycle", cycle, "UTC", SET_AT)
