"""A value makes the round trip exactly or is refused clearly, alike on both databases."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from sqlalchemy import create_engine, text

from orvanta import InvalidArgumentError
from orvanta.values import MAX_VALUE_BYTES, MAX_VALUE_DEPTH
from support.boxes import Box
from support.models import flow, flows, message, script, service, sub, task, user


@pytest.fixture
def box(database_url):
    with Box(database_url=database_url) as sandbox:
        yield sandbox


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


EXACT = {
    "nul": "a\0b",
    "text": "é\u2028😀'\"\\u0000%s :x ${y}\r\n",
    "above_double": 2**53 + 1,
    "above_64_bits": -(2**64) - 1,
    "huge": 10**40,
    "small": 5e-324,
    "large": 1.5e300,
    "keys": {"\0": 1, "": 2, "__proto__": {"a": 3}},
    "long": "é\0" * 5000,
    "deep": nested(MAX_VALUE_DEPTH - 2),
    "empty": [None, "", {}, [], 0, False],
}
CONVERTED = [
    (date(2030, 1, 2), "2030-01-02"),
    (datetime(2030, 1, 2, 3, tzinfo=UTC), "2030-01-02T03:00:00+00:00"),
    (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    (Decimal("19.99"), 19.99),
    (Decimal("12345678901234567891"), 12345678901234567891),
    (Decimal("0.12345678901234567891"), "0.12345678901234567891"),
    ((1, 2), [1, 2]),
]
REFUSED = {
    "float('nan')": "JSON",
    "[float('inf')]": "JSON",
    "'\\ud800'": "surrogate",
    "object()": "object",
    "__import__('decimal').Decimal('NaN')": "NaN",
    f"'x' * {MAX_VALUE_BYTES}": "limit|larger",
    f"__import__('json').loads('{nested(MAX_VALUE_DEPTH + 1)}')": "nested",
    "10 ** 5000": "digits|range",
}


def test_odd_values_pass_exactly_through_scripts_handlers_expressions_messages_and_tasks(box):
    box.run(
        script("s", "def main(v): return {'from_script': v}"),
        service("h", "h"),
        task("e", outputs={"from_expression": "v"}),
        user("u", inputs={"v": "v"}),
        message("c", "m"),
        flows("start > s > h > e > u > c"),
        stubs={"h": lambda v: {"from_handler": v}},
        v=EXACT,
    )
    box.message("m", {"from_message": EXACT}, instance_id=box.id)
    assert box.user_tasks()[0].inputs == {"v": EXACT}
    result = box.finish("u", from_person=EXACT).result
    assert {json.dumps(value) for value in result.values()} == {json.dumps(EXACT)}
    assert len(result) == 6


def test_dates_uuids_and_decimals_become_the_same_json_on_every_face(box):
    given, expected = map(list, zip(*CONVERTED, strict=True))
    imports = "import datetime\nfrom decimal import Decimal\nfrom uuid import UUID"
    source = f"{imports}\ndef main(): return {given!r}"
    parts = script("s", source), service("h", "h"), flows("start > s > h")
    assert box.run(*parts, stubs={"h": lambda: given}, v=given).result == dict.fromkeys(
        "vsh", expected
    )


def test_a_value_with_no_json_form_is_refused_before_anything_is_stored(box):
    box.run(user("u"), flow("start", "u"))
    [open_task] = box.user_tasks()
    for source, why in REFUSED.items():
        for call in (
            lambda v: box.start("p", v),
            lambda v: box.set_variables(box.id, v),
            lambda v: box.message("m", v, instance_id=box.id),
            lambda v: box.complete_task(open_task.id, v),
        ):
            with pytest.raises(InvalidArgumentError, match=f'"v".*({why})'):
                call({"v": eval(source)})
    assert ([i.variables for i in box.instances()], box.buffered_messages()) == ([{}], [])


@pytest.mark.parametrize("face", ["script", "handler"])
def test_a_result_with_no_json_form_is_an_incident_that_says_why(box, face):
    source = "def main(source): return eval(source)"
    stubs = {"a": lambda source: eval(source)} if face == "handler" else {}
    for value, why in REFUSED.items():
        box.run(
            script("a", source, orvanta_retries=0), flow("start", "a"), stubs=stubs, source=value
        )
        assert box.incident.cause == "activity_failed", value
        assert any(word in box.incident.message for word in why.split("|")), box.incident.message
        assert list(box.current.variables) == ["source"]


def test_a_name_that_no_database_can_index_is_refused(box):
    box.run(service("a", "h"), flow("start", "a"), stubs={"a": lambda: {"fine": 1, "a\0": 2}})
    assert ("NUL" in box.incident.message, box.current.variables) == (True, {})
    for name in "", "a\0", "\ud800", "x" * 256, 1:
        with pytest.raises(InvalidArgumentError, match="name"):
            box.start("p", {name: 1})


def test_odd_text_in_a_failure_is_stored(box):
    def fail():
        raise ValueError("a\0b\ud800" + "x" * 10**6)

    thrower = task("b", inputs={"x": "(() => { throw 'a\\0b\\ud800' })()"})
    parts = service("a", "h", orvanta_retries=0), thrower, flows("start > a", "start > b")
    incidents = box.run(*parts, stubs={"a": fail}).incidents
    assert sorted(i.cause for i in incidents) == ["activity_failed", "input_transform_failed"]
    assert all(len(incident.message) < 10_000 for incident in incidents)


def test_a_value_at_the_size_limit_is_kept(box):
    value = "x" * (MAX_VALUE_BYTES - 2)
    assert box.run(task("a", outputs={"n": "v.length"}), flow("start", "a"), v=value).result == {
        "v": value,
        "n": len(value),
    }


def test_large_values_stay_out_of_the_live_state_and_leave_no_row_behind(box, database_url):
    grow = service("grow", "h", outputs={"v": "result", "local": "result"})
    scope = sub("s", grow, flow("s_start", "grow"), inputs={"local": "v"})
    stubs = {"grow": lambda local: local + "y"}
    box.run(scope, user("u"), flows("start > s > u > s"), stubs=stubs, v="x" * 50_000)
    box.finish("u")
    assert box.finish("u").variables == {"v": "x" * 50_000 + "yyy"}
    engine = create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.connect() as connection:
        assert connection.scalar(text("SELECT count(*) FROM orvanta_values")) == 1
        assert connection.scalar(text("SELECT length(state) FROM orvanta_instances")) < 1000
    engine.dispose()
