"""Operations that race each other, and the workers."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

from orvanta import ConflictError, NotFoundError
from support.models import flows, message, message_start, process, user
from support.waiting import eventually


def review(label="", id="order"):
    return process(id, user("check", name=label), flows("start > check > end"))


def at_once(*calls):
    """What each call gave, or the class of its refusal."""
    barrier = Barrier(len(calls))

    def run(call):
        barrier.wait()
        try:
            return call()
        except (ConflictError, NotFoundError) as refusal:
            return type(refusal)

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def test_20_identical_starts_at_once_and_one_after_the_end_make_one_instance(engine, cluster):
    engine.deploy(process("order", flows("start > end")))
    options = {"idempotency_key": "k", "workspace": engine.workspace}
    sent = [cluster.call("start", "order", **options) for _ in range(10)]
    ids = at_once(*[lambda: engine.start("order", idempotency_key="k").id] * 20)
    ids += [result.get(timeout=90)["id"] for result in sent]
    (instance,) = engine.instances()
    assert set(ids) == {instance.id}
    assert engine.wait(instance.id, 90) == engine.start("order", idempotency_key="k")


def test_20_copies_of_a_message_start_one_instance(engine):
    engine.deploy(process("hook", message_start("begin", "ping"), flows("begin > end")))
    sent = at_once(*[lambda: engine.message("ping", idempotency_key="k").status] * 20)
    assert Counter(sent) == {"started": 1, "duplicate": 19}
    assert len(engine.instances()) == 1


def test_of_several_people_one_claims_a_task_and_one_completes_it(engine):
    engine.deploy(review())
    order = engine.start("order")
    (task,) = eventually(engine.user_tasks)
    claims = at_once(*[partial(engine.claim_task, task.id, f"u{n}") for n in range(8)])
    assert [claim for claim in claims if claim is not ConflictError] == engine.user_tasks()
    answers = at_once(*[partial(engine.complete_task, task.id, {"by": n}) for n in range(8)])
    (winner,) = [n for n, answer in enumerate(answers) if answer is not ConflictError]
    assert engine.wait(order.id, 90).result == {"by": winner}


def test_a_deletion_and_a_start_never_both_succeed(engine):
    for n in range(30):
        name = f"p{n}"
        engine.deploy(review(id=name))
        started, deleted = at_once(
            partial(engine.start, name), partial(engine.delete_process, name)
        )
        assert (started is NotFoundError) == (deleted is None)
        assert len(engine.instances(process=name)) == (deleted is ConflictError)
    eventually(lambda: len(engine.user_tasks()) == len(engine.instances()))


def test_concurrent_deploys_number_their_versions_without_gap_or_repeat(engine):
    def deploy(label):
        return engine.deploy(review(label)).processes[0].version

    assert at_once(*[partial(deploy, "same")] * 8) == [1] * 8
    assert sorted(at_once(*[partial(deploy, str(n)) for n in range(8)])) == list(range(2, 10))
    assert engine.start("order").version == 9


def test_concurrent_bulk_migrations_and_retries_act_on_each_instance_once(engine):
    def model(value):
        return process("p", user("check", inputs={"x": value}), flows("start > check"))

    engine.deploy(model("missing"))
    ids = [engine.start("p").id for _ in range(60)]
    eventually(lambda: len(engine.incidents()) == 60, timeout=90)
    engine.deploy(model("1"))
    reports = at_once(*[partial(engine.migrate_instances, "p")] * 3)
    assert sorted(id for report in reports for id in report.migrated) == ids
    at_once(*[engine.retry_incidents] * 3)
    eventually(lambda: len(engine.user_tasks()) == 60, timeout=90)
    for id in ids:
        events = Counter(event.event for event in engine.history(id))
        assert (events["migrated"], events["retried"]) == (1, 1)


def test_each_message_is_consumed_once_when_publishing_races_subscribing(engine):
    catches = [message(name, "reply", orvanta_resultVariable=name) for name in "abcde"]
    engine.deploy(process("order", *catches, flows("start > a > b > c > d > e > end")))

    def converse(first):
        for key in range(first, first + 10):
            order = engine.start("order", business_key=key)
            for n in range(5):
                by_key = {"correlation_key": key}
                engine.message(
                    "reply", {"n": n}, **by_key if key % 4 else {"instance_id": order.id}
                )

    at_once(*[partial(converse, first) for first in range(0, 40, 10)])
    eventually(lambda: not engine.instances(status="running"), timeout=90)
    expected = {name: {"n": n} for n, name in enumerate("abcde")}
    assert [instance.result for instance in engine.instances()] == [expected] * 40
    assert engine.buffered_messages() == []
