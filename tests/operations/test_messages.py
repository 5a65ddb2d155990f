"""Messages, signals and idempotency keys."""

import pytest

from orvanta import ConflictError
from support.models import flows, message, message_start, process, signal, user

TWICE = process(
    "order",
    user("check"),
    message("first", "paid", orvanta_resultVariable="first"),
    message("second", "paid", orvanta_resultVariable="second"),
    flows("start > check > first > second > end"),
)


def release(box, instance):
    return box.complete_task(box.user_tasks(instance_id=instance.id)[0].id)


def test_buffered_messages_are_consumed_once_and_oldest_first(box):
    box.deploy(TWICE)
    order = box.start("order", business_key=42)
    for n, address in enumerate([{"correlation_key": "42"}, {"instance_id": order.id}] * 2):
        assert box.message("paid", {"n": n}, **address).status == "buffered"
    assert release(box, order).result == {"first": {"n": 0}, "second": {"n": 1}}
    assert [m.variables["n"] for m in box.buffered_messages()] == [2, 3]


def test_an_expired_message_is_listed_but_never_consumed(box):
    box.deploy(TWICE)
    order = box.start("order", business_key="k")
    box.message("paid", {"n": 0}, correlation_key="k")
    box.message("paid", {"n": 1}, correlation_key="k", ttl="P2D")
    box.advance(hours=24)
    assert [m.variables for m in box.buffered_messages(expired=False)] == [{"n": 1}]
    assert release(box, order).variables == {"first": {"n": 1}}
    assert [m.variables for m in box.buffered_messages(expired=True, name="paid")] == [{"n": 0}]


def test_a_message_sent_twice_with_one_key_satisfies_one_catch(box):
    box.deploy(TWICE)
    order = release(box, box.start("order", business_key="k"))
    sent = [box.message("paid", correlation_key="k", idempotency_key="hook-1") for _ in range(2)]
    assert [d.status for d in sent] == ["delivered", "duplicate"]
    assert [d.instance_ids for d in sent] == [[order.id]] * 2
    assert [token.element_id for token in box.instance(order.id).tokens] == ["second"]


def test_a_keyed_message_tries_a_waiting_catch_before_a_start_event(box):
    parts = message_start("begin", "item"), message("more", "item")
    box.deploy(process("basket", *parts, flows("begin > more > end")))
    sent = [box.message("item", {"n": n}, correlation_key="k") for n in range(3)]
    assert [d.status for d in sent] == ["started", "delivered", "started"]
    basket = box.instance(*sent[0].instance_ids)
    assert (basket.business_key, basket.result) == ("k", {"n": 1})


def test_a_message_reaches_only_the_catch_that_has_waited_longest(box):
    box.deploy(TWICE)
    older, newer = (box.start("order", business_key="k") for _ in range(2))
    release(box, newer)
    box.advance(seconds=1)
    release(box, older)
    assert box.message("paid", correlation_key="k").instance_ids == [newer.id]


def test_a_finished_instance_takes_no_message(box):
    box.deploy(TWICE)
    with pytest.raises(ConflictError, match="cancelled"):
        box.message("paid", instance_id=box.cancel(box.start("order").id).id)


def test_a_signal_reaches_every_waiting_catch_once_and_is_never_buffered(box):
    box.deploy(process("order", signal("a", "go"), signal("b", "go"), flows("start > a > b")))
    assert box.signal("go").instance_ids == []
    ids = [box.start("order").id for _ in range(51)]
    assert box.signal("go", {"n": 1}, idempotency_key="k").instance_ids == ids
    assert box.signal("go", idempotency_key="k").status == "duplicate"
    assert {(i.tokens[0].element_id, i.variables["n"]) for i in box.instances()} == {("b", 1)}
