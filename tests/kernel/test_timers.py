from datetime import UTC, datetime, timedelta

import pytest

from support.boxes import START
from support.models import flows, timer, user


def due(box):
    [moment] = [token.due_at for token in box.current.tokens if token.due_at]
    return moment


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ({"duration": "PT90S"}, START + timedelta(seconds=90)),
        ({"duration": "\n  pt0.5s "}, START + timedelta(seconds=0.5)),
        ({"duration": "P2W"}, START + timedelta(days=14)),
        ({"duration": "P1M"}, datetime(2030, 2, 28, 9, tzinfo=UTC)),
        ({"duration": "${pause}"}, START + timedelta(hours=4)),
        ({"duration": "P${days}D"}, START + timedelta(days=3)),
        ({"date": "2030-06-01T12:00:00+02:00"}, datetime(2030, 6, 1, 10, tzinfo=UTC)),
        ({"date": "2030-06-01T12:00:00"}, datetime(2030, 6, 1, 12, tzinfo=UTC)),
        ({"date": "${day}"}, datetime(2031, 1, 1, tzinfo=UTC)),
    ],
    ids=str,
)
def test_a_timer_fires_at_its_due_time_and_not_before(box, written, expected):
    box.run(timer("t", **written), flows("start > t > end"), pause="PT4H", days=3, day="2031-01-01")
    assert due(box) == expected
    box.advance(seconds=(expected - START).total_seconds() - 0.001)
    assert box.current.status == "running"
    box.advance(milliseconds=1)
    assert box.current.ended_at == expected


@pytest.mark.parametrize("written", [{"duration": "PT0S"}, {"date": "2001-01-01T00:00:00Z"}])
def test_a_timer_that_is_already_due_needs_no_time_to_pass(box, written):
    assert box.run(timer("t", **written), flows("start > t > end")).status == "completed"


def test_the_last_date_that_python_has_can_stand_for_never(box):
    parts = timer("t", date="${never}"), user("u", orvanta_dueDate="${never}")
    box.run(*parts, flows("start > t", "start > u"), never=datetime.max)
    assert due(box).year == box.user_tasks()[0].due_date.year == 9999


def test_a_due_time_is_computed_once(box):
    box.run(timer("t", "${pause}"), user("a"), flows("start > t", "start > a"), pause="PT2H")
    box.advance(hours=1)
    box.finish("a", pause="PT9H")
    assert due(box) == START + timedelta(hours=2)
    box.advance(hours=1)
    assert box.current.status == "completed"


def test_each_activation_of_a_timer_counts_from_its_own_arrival(box):
    box.run(timer("t", "PT1H"), flows("start > t > tick > t"))
    box.advance(hours=3, minutes=30)
    assert (box.trace().count("tick"), due(box)) == (3, START + timedelta(hours=4))


@pytest.mark.parametrize("value", ["soon", 5, None, "PT", "P9999Y", {}])
def test_a_computed_duration_that_is_none_is_an_incident_until_it_is_fixed(box, value):
    box.run(timer("t", "${pause}"), flows("start > t"), pause=value)
    assert box.incident.cause == "input_transform_failed"
    assert "ISO 8601" in box.incident.message
    box.set_variables(box.id, {"pause": "PT1M"})
    box.retry(box.incident.id)
    assert due(box) == START + timedelta(minutes=1)
