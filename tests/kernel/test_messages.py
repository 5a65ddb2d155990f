"""Messages, signals and user tasks."""

from datetime import timedelta

import pytest

import orvanta
from orvanta import ConflictError, NotFoundError
from support.boxes import START, Box
from support.models import (
    element,
    error_boundary,
    error_end,
    flow,
    flows,
    message,
    message_start,
    process,
    receive,
    service,
    signal,
    sub,
    user,
)


@pytest.fixture
def stored_box(database_url):
    with Box(database_url=database_url) as box:
        yield box


def send(box, **options):
    return box.message("m", options.pop("variables", None), **options).status


@pytest.mark.parametrize("catch", [message, receive])
def test_a_message_reaches_an_instance_by_id_and_its_keys_become_variables(box, catch):
    box.run(catch("c", "m"), flows("start > c > end"))
    delivery = box.message("m", {"paid": True}, instance_id=box.id)
    assert (delivery.status, delivery.instance_ids) == ("delivered", [box.id])
    assert box.current.result == {"paid": True}


def test_a_receive_task_with_no_message_waits_for_its_own_id(box):
    box.run(element("receiveTask", "m"), flow("start", "m"))
    assert (send(box, instance_id=box.id), box.current.result) == ("delivered", {})


def test_bindings_decide_where_a_messages_payload_goes(box):
    catch = message("c", "m", orvanta_resultVariable="all", outputs={"twice": "result.n * 2"})
    box.run(catch, flow("start", "c"))
    send(box, variables={"n": 2}, instance_id=box.id)
    assert box.current.result == {"all": {"n": 2}, "twice": 4}


def test_the_business_key_is_the_default_correlation_key(stored_box):
    box = stored_box
    other = box.run(message("c", "m"), flow("start", "c"), business_key="a")
    box.run(message("c", "m"), flow("start", "c"), business_key="b")
    assert box.message("m", correlation_key="b").instance_ids == [box.id]
    assert box.instance(other.id).status == "running"


@pytest.mark.parametrize(
    ("value", "key"), [(42, "42"), ("42", 42), (42.0, 42), (True, "true"), (2**63 + 1, 2**63 + 1)]
)
def test_a_correlation_key_is_compared_as_text(box, value, key):
    catch = message("c", "m", orvanta_correlationKey="order.id")
    box.run(catch, flow("start", "c"), business_key="unused", order={"id": value})
    assert send(box, correlation_key="unused") == "buffered"
    assert send(box, correlation_key=key) == "delivered"


@pytest.mark.parametrize("value", [None, {}, "", "a\0"])
def test_a_correlation_key_that_is_no_text_is_an_incident(box, value):
    box.run(message("c", "m", orvanta_correlationKey="id"), flow("start", "c"), id=value)
    assert box.incident.cause == "input_transform_failed"


def test_one_message_satisfies_one_catch_the_oldest(stored_box):
    box = stored_box
    waiting = [box.run(message("c", "m"), flow("start", "c"), business_key="k").id for _ in "ab"]
    assert [box.message("m", correlation_key="k").instance_ids for _ in "abc"] == [
        waiting[:1],
        waiting[1:],
        [],
    ]


@pytest.mark.parametrize("by", ["instance_id", "correlation_key"])
def test_buffered_messages_are_consumed_once_oldest_first(stored_box, by):
    box = stored_box
    catch = message("c", "m", outputs={"seen": "[...seen, result.n]"})
    box.run(user("go"), catch, flows("start > go > c > c"), business_key="k", seen=[])
    address = {by: box.id if by == "instance_id" else "k"}
    assert [send(box, variables={"n": n}, **address) for n in (1, 2, 3)] == ["buffered"] * 3
    assert (box.finish("go").variables, box.buffered_messages()) == ({"seen": [1, 2, 3]}, [])


@pytest.mark.parametrize(("ttl", "life"), [(None, 86_400), (60, 60), ("PT2M", 120)])
def test_a_buffered_message_expires_and_can_then_be_listed(box, ttl, life):
    parts = message("c", "m"), flow("start", "c")
    for key in "ab":
        send(box, correlation_key=key, ttl=ttl)
    box.advance(seconds=life - 1)
    assert box.run(*parts, business_key="a").status == "completed"
    box.advance(seconds=1)
    assert box.run(*parts, business_key="b").status == "running"
    assert [found.correlation_key for found in box.buffered_messages(expired=True)] == ["b"]


def test_a_message_that_is_sent_twice_with_one_idempotency_key_satisfies_one_catch(stored_box):
    box = stored_box
    box.run(message("c", "m"), flows("start > c > c"), business_key="k")
    sent = [send(box, correlation_key="k", idempotency_key="once") for _ in "ab"]
    assert (sent, box.trace().count("c")) == (["delivered", "duplicate"], 1)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_reply_from_inside_the_task_before_its_catch_is_consumed(box, is_async):
    def ask(context: orvanta.Context):
        box.message("m", {"reply": 1}, instance_id=context.instance_id)

    async def ask_later(context: orvanta.Context):
        ask(context)

    parts = service("ask", "h"), message("c", "m"), flows("start > ask > c")
    assert box.run(*parts, stubs={"ask": ask_later if is_async else ask}).result == {"reply": 1}


def test_a_keyed_message_tries_a_catch_then_a_start_event_then_the_buffer(box):
    assert send(box, correlation_key="early") == "buffered"
    box.deploy(process("p", message_start("s", "m"), message("c", "m"), flow("s", "c")))
    first = box.message("m", {"n": 1}, correlation_key="k")
    second = box.message("m", {"o": 2}, correlation_key="k")
    assert (first.status, second.status) == ("started", "delivered")
    instance = box.instance(*second.instance_ids)
    assert (instance.business_key, instance.result) == ("k", {"n": 1, "o": 2})


def test_a_message_with_no_address_can_only_start_a_process(box):
    box.run(message("c", "m"), flow("start", "c"))
    with pytest.raises(NotFoundError):
        send(box)
    box.deploy(process("q", message_start("s", "m"), flow("s", "end")))
    assert (send(box), box.current.status) == ("started", "running")


def test_each_start_event_starts_only_its_own_branch(box):
    starts = message_start("s1", "m"), message_start("s2", "n")
    box.run(*starts, flows("start > plain", "s1 > one", "s2 > two"))
    assert box.trace() == ["start", "plain"]
    [box.id] = box.message("n").instance_ids
    assert box.trace() == ["s2", "two"]


def test_only_the_latest_version_starts_on_a_message(box):
    for name in "mn":
        box.deploy(process("p", message_start("s", name), flow("s", "end")))
    assert send(box, correlation_key="k") == "buffered"


def test_a_catch_that_was_torn_down_takes_no_message(box):
    inside = user("go"), message("c", "m"), error_end("e", "E")
    scope = sub("s", *inside, flows("s_start > c", "s_start > go > e"))
    box.run(
        scope, error_boundary("b", "s"), user("w"), flows("start > s", "b > w"), business_key="k"
    )
    box.finish("go")
    assert send(box, correlation_key="k") == "buffered"


def test_a_finished_instance_refuses_a_message(box):
    box.run(flows("start > end"))
    with pytest.raises(ConflictError):
        send(box, instance_id=box.id)


def test_a_signal_reaches_every_catch_that_waits_and_is_never_buffered(stored_box):
    box = stored_box
    parts = signal("a", "s"), signal("b", "s"), flows("start > a > a", "start > b")
    box.signal("s")
    ids = sorted(box.run(*parts).id for _ in range(60))
    assert box.trace() == ["start"]
    assert box.signal("s", {"n": 1}, idempotency_key="once").instance_ids == ids
    assert box.signal("s", {"n": 2}, idempotency_key="once").status == "duplicate"
    assert [instance.variables for instance in box.instances()] == [{"n": 1}] * 60
    assert sorted(box.trace()) == ["a", "b", "start"]


def test_a_signal_reaches_ten_thousand_catches(box):
    names = [f"c{number}" for number in range(50)]
    catches = [signal(name, "s") for name in names]
    box.deploy(process("p", catches, [flow("start", name) for name in names]))
    for _ in range(200):
        box.start("p")
    assert len(box.signal("s").instance_ids) == len(box.instances(status="completed")) == 200


def test_a_user_task_takes_literal_and_computed_assignments(box):
    review = user(
        "a",
        name="Review",
        orvanta_assignee="owner",
        orvanta_candidateUsers="ann, ${owner}",
        flowable_candidateGroups="${groups}",
        orvanta_dueDate="P2D",
        inputs={"shown": "owner.length"},
    )
    box.run(review, flow("start", "a"), owner="bob", groups=["sales", "legal"])
    [found] = box.user_tasks()
    assert (found.element_id, found.name, found.assignee) == ("a", "Review", "owner")
    assert (found.candidate_users, found.candidate_groups) == (["ann", "bob"], ["sales", "legal"])
    assert (found.due_date, found.inputs) == (START + timedelta(days=2), {"shown": 3})


def test_a_user_task_is_completed_once_and_its_keys_become_variables(box):
    box.run(user("a"), flow("start", "a"))
    [found] = box.user_tasks()
    assert box.complete_task(found.id, {"ok": True}).result == {"ok": True}
    with pytest.raises(ConflictError):
        box.complete_task(found.id)


@pytest.mark.parametrize("name", ["assignee", "candidateUsers", "candidateGroups", "dueDate"])
def test_an_assignment_of_the_wrong_type_is_an_incident(box, name):
    box.run(user("a", **{f"orvanta_{name}": "${who}"}), flow("start", "a"), who={"id": 1})
    assert (box.incident.cause, box.user_tasks()) == ("input_transform_failed", [])
