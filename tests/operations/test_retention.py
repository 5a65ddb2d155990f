"""Pruning."""

from datetime import timedelta

import pytest
from sqlalchemy import Engine, event

from support.models import flows, message, parallel, process, script, timer, user

SMALL = process("small", flows("start > end"))


def rich(box):
    """A live instance with rows in as many tables as can be."""
    parts = (
        user("check", orvanta_candidateUsers="ann,bob"),
        timer("pause", "P900D"),
        message("paid", "paid"),
        script("work", "def main(): return 1 / 0", orvanta_retries=0),
    )
    chains = [f"split > {part.id}" for part in parts]
    box.deploy(process("order", parallel("split"), *parts, flows("start > split", *chains)))
    box.stub("work", lambda: 1 / 0)
    large = dict.fromkeys("ab", "x" * 5000)
    order = box.start("order", large, idempotency_key=len(box.instances()))
    box.message("unheard", instance_id=order.id, ttl="P900D", idempotency_key="m")
    for _ in range(4):
        box.retry_incidents(instance_id=order.id)
    return order.id


@pytest.fixture
def commits():
    """How many rows each transaction deleted."""
    sizes, pending = [], {}

    def count(connection, cursor, statement, *_):
        if statement.startswith("DELETE"):
            pending[connection] = pending.get(connection, 0) + cursor.rowcount

    hooks = {"after_cursor_execute": count, "commit": lambda c: sizes.append(pending.pop(c, 0))}
    for name, hook in hooks.items():
        event.listen(Engine, name, hook)
    yield sizes
    for name, hook in hooks.items():
        event.remove(Engine, name, hook)


def test_nothing_is_pruned_unless_asked(box):
    box.deploy(SMALL)
    box.start("small")
    box.advance(days=5000)
    assert box.prune(0, dry_run=True) == 1
    assert len(box.instances()) == 1


def test_age_counts_from_the_end_of_an_instance(box):
    early, late = rich(box), rich(box)
    box.deploy(SMALL)
    small = box.start("small").id
    box.cancel(early)
    box.advance(days=10)
    box.cancel(late)
    box.advance(days=1)
    assert box.prune("P12D") == 0
    assert box.prune(timedelta(days=5), process="order") == 1
    assert {instance.id for instance in box.instances()} == {late, small}
    assert box.prune(5 * 86400) == 1
    assert [instance.id for instance in box.instances()] == [late]


def test_instances_larger_than_a_batch_leave_no_orphan_and_live_ones_are_untouched(
    box, stored, commits
):
    box.deploy(SMALL)
    box.suspend(rich(box))
    rich(box)
    before = stored()
    for _ in range(2):
        box.cancel(rich(box))
    for n in range(9):
        box.start("small")
        box.message("unheard", correlation_key="k", idempotency_key=n)
    box.advance(days=30)
    commits.clear()
    seen = []
    assert box.prune("P7D", batch_size=4, progress=lambda *n: seen.append(n)) == 11
    assert stored() == before
    assert max(commits) == 4
    assert seen[-1] == (11, 11)


def test_listings_work_between_any_two_batches_of_a_prune(box, monkeypatch):
    for _ in range(2):
        box.cancel(rich(box))
    database, counts = box._core.database, []
    write = database.write

    def write_and_list(work):
        result = write(work)
        counts.append(len([instance.variables["a"] for instance in box.instances()]))
        return result

    monkeypatch.setattr(database, "write", write_and_list)
    assert box.prune(0, batch_size=1) == 2
    assert {2, 1, 0} == set(counts)


def test_a_prune_does_not_let_a_recent_message_through_twice(box):
    box.message("paid", correlation_key="k", idempotency_key="hook-1")
    box.advance(minutes=5)
    box.prune(0)
    assert box.message("paid", correlation_key="k", idempotency_key="hook-1").status == "duplicate"
    assert len(box.buffered_messages()) == 1
