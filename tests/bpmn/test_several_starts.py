"""Processes that need several triggers: parallel multiple start events and parallel gateways."""

from itertools import permutations

import pytest

import orvanta
from support.boxes import Box
from support.models import catch, element, flows, parallel, process, receive, starts_on

TRIGGERS = {
    "message m": lambda box: box.message("m", {"m": 1}, correlation_key="k"),
    "signal s": lambda box: box.signal("s", {"s": 1}),
    "timer PT1H": lambda box: box.advance(hours=1),
    "conditional c > 0": lambda box: box.evaluate_conditions({"c": 1}),
}


@pytest.fixture
def box(database_url):
    with Box(database_url=database_url) as sandbox:
        yield sandbox


def needing(*triggers):
    return process("p", starts_on("on", *triggers, parallelMultiple="true"), flows("on > work"))


@pytest.mark.parametrize("order", list(permutations(TRIGGERS))[::5])
def test_the_last_of_its_triggers_starts_the_process_with_every_payload(box, order):
    box.deploy(needing(*TRIGGERS))
    for trigger in order:
        assert box.instances() == []
        TRIGGERS[trigger](box)
    [instance] = box.instances()
    assert (instance.result, instance.business_key) == ({"m": 1, "s": 1, "c": 1}, "k")
    assert box.buffered_messages() == []


def test_messages_are_paired_by_key_and_each_is_used_once(box):
    box.deploy(needing("message a", "message b"))
    sent = [("a", "x"), ("b", "y"), ("a", None), ("a", "y"), ("b", None), ("b", "y"), ("b", "x")]
    deliveries = [box.message(name, {name: key}, correlation_key=key) for name, key in sent]
    assert [at for at, found in enumerate(deliveries) if found.status == "started"] == [3, 4, 6]
    results = [box.instance(key).result for found in deliveries for key in found.instance_ids]
    assert results == [{"a": key, "b": key} for key in ("y", None, "x")]


def test_an_expired_message_starts_nothing_and_a_repeated_signal_counts_once(box):
    box.deploy(needing("message m", "signal s"))
    box.message("m", ttl=60)
    box.advance(days=2)
    box.signal("s", {"n": 1})
    box.signal("s", {"n": 2})
    box.advance(days=2)
    assert [box.message("m").status for _ in range(2)] == ["started", "buffered"]
    assert [instance.result for instance in box.instances()] == [{"n": 2}]


def test_a_conditional_start_that_lacks_a_variable_does_not_stop_the_others(box):
    box.deploy(process("both", starts_on("on", "conditional a > 0 && b > 0")))
    box.deploy(process("one", starts_on("on", "conditional a > 0")))
    box.evaluate_conditions({"a": 1})
    assert [instance.process for instance in box.instances()] == ["one"]


def gateway(second=None, instantiate="true"):
    return process(
        "p",
        element("eventBasedGateway", "all", instantiate=instantiate, eventGatewayType="Parallel"),
        receive("a", "a"),
        second or catch("b", "message b"),
        parallel("join"),
        flows("all > a > join > end", "all > b > join"),
    )


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize("key", ["k", None])
def test_a_parallel_gateway_starts_on_the_first_message_and_awaits_the_rest(box, order, key):
    assert box.deploy(gateway()).warnings == []
    [other] = box.message(order[0], correlation_key="other").instance_ids
    first, second = (box.message(name, {name: 1}, correlation_key=key) for name in order)
    assert (first.status, second.status) == ("started", "delivered")
    [box.id] = first.instance_ids
    assert (box.current.result, box.trace()) == ({"a": 1, "b": 1}, [*order, "join", "end"])
    assert box.instance(other).status == "running"


@pytest.mark.parametrize(
    ("model", "code"),
    [
        (gateway(catch("b", "timer PT1H")), "invalid_start_event"),
        (gateway(instantiate="false"), "unsupported_element"),
    ],
)
def test_a_parallel_gateway_that_the_standard_forbids_is_refused(model, code):
    assert code in [issue.code for issue in orvanta.validate(model)]
