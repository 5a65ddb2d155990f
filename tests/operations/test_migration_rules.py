"""Which pairs of versions an instance may migrate between."""

import pytest

import orvanta
from orvanta import MigrationError
from support.models import (
    error_boundary,
    exclusive,
    flow,
    flows,
    inclusive,
    message,
    parallel,
    process,
    receive,
    script,
    signal,
    sub,
    user,
)


def order(*chains, without=(), **changed):
    """The first version, but for the given elements and flows."""
    parts = {
        "check": user("check"),
        "route": exclusive("route", default="route_small_end"),
        "route_split": flow("route", "split", "amount > 10"),
        "split": parallel("split"),
        "price": script("price", "def main(): return 1"),
        "pack": user("pack"),
        "join": parallel("join"),
        "paid": message("paid", "paid"),
        "failed": error_boundary("failed", "price"),
    }
    first = "start > check > route > small_end", "split > price > join > paid > end"
    for part in flows(*first, "split > pack > join", "failed > failed_end", *chains):
        parts[part.id] = part
    return process("order", *[p for key, p in (parts | changed).items() if key not in without])


def declaring(name, model):
    return model.replace("<process", f'<message id="kept" name="{name}"/><process')


def migrated(box, new, amount=20):
    box.deploy(order())
    instance = box.start("order", {"amount": amount})
    box.deploy(new)
    assert box.migrate(instance.id).version == 2
    while tasks := box.user_tasks():
        box.complete_task(tasks[0].id)
    if box.instance(instance.id).status == "running":
        box.message("paid", instance_id=instance.id)
    assert box.instance(instance.id).status == "completed"
    return box.instance(instance.id).result, {e.element_id for e in box.history(instance.id)}


def test_a_fixed_script_is_accepted(box):
    result, _ = migrated(box, order(price=script("price", "def main(): return 2")))
    assert result["price"] == 2


def test_a_tightened_condition_is_accepted(box):
    _, visited = migrated(box, order(route_split=flow("route", "split", "amount > 100")))
    assert "small_end" in visited
    assert "split" not in visited


def test_a_new_branch_off_a_gateway_is_accepted(box):
    new = order("refund > refund_end", extra=flow("route", "refund", "amount < 0"))
    _, visited = migrated(box, new, amount=-5)
    assert "refund_end" in visited


def test_new_retry_settings_labels_and_messages_are_accepted(box):
    price = script("price", "def main(): return 1", name="Price it", orvanta_retries=7)
    migrated(box, declaring("other", order(price=price)))


RENAMED = {
    "pack": user("wrap"),
    "split_pack": flow("split", "wrap", id="split_pack"),
    "pack_join": flow("wrap", "join", id="pack_join"),
}
NESTED = {
    "pack": sub("box", user("pack"), flows("inner_start > pack > inner_end")),
    "split_pack": flow("split", "box", id="split_pack"),
    "pack_join": flow("box", "join", id="pack_join"),
}
REPOINTED = {("connection_removed", "split_pack"), ("connection_removed", "pack_join")}
REFUSALS = {
    "a deleted task": (
        order("start > route", without=("check", "start_check", "check_route")),
        {
            ("element_removed", "check"),
            ("connection_removed", "start_check"),
            ("connection_removed", "check_route"),
        },
    ),
    "a renamed element": (order(**RENAMED), {("element_removed", "pack"), *REPOINTED}),
    "a task moved into a new sub-process": (
        order(**NESTED),
        {("element_moved", "pack"), *REPOINTED},
    ),
    "a third branch into a parallel join": (
        order("split > label > join"),
        {("incoming_connections_changed", "join")},
    ),
    "a branch taken out of a join": (
        order("pack > pack_end", without=("pack_join",)),
        {("incoming_connections_changed", "join"), ("connection_removed", "pack_join")},
    ),
    "a split that becomes a join too": (
        order("check > split"),
        {("incoming_connections_changed", "split")},
    ),
    "a catch rebound to another message": (
        declaring("paid", order(paid=message("paid", "settled"))),
        {("message_binding_changed", "paid")},
    ),
    "a message that is no longer defined": (
        order(paid=message("paid", "settled")),
        {("message_binding_changed", "paid"), ("message_not_correlatable", "paid")},
    ),
    "a script task that became a user task": (
        order(price=user("price")),
        {("element_kind_changed", "price")},
    ),
    "a message catch that became a signal catch": (
        declaring("paid", order(paid=signal("paid", "paid"))),
        {("element_kind_changed", "paid")},
    ),
    "a parallel join that became inclusive": (
        order(join=inclusive("join")),
        {("element_kind_changed", "join")},
    ),
    "a renamed flow": (
        order(check_route=flow("check", "route", id="onwards")),
        {("connection_removed", "check_route")},
    ),
    "a boundary event on another host": (
        order(failed=error_boundary("failed", "pack")),
        {("boundary_host_changed", "failed")},
    ),
    "eight faults at once": (
        order(
            "split > label > join",
            without=("failed_failed_end",),
            check=script("check", "def main(): pass"),
            paid=message("paid", "settled"),
            failed=error_boundary("failed", "check"),
            **NESTED,
        ),
        {
            ("element_removed", "failed_end"),
            ("element_kind_changed", "check"),
            ("element_moved", "pack"),
            ("connection_removed", "failed_failed_end"),
            *REPOINTED,
            ("message_not_correlatable", "paid"),
            ("message_binding_changed", "paid"),
            ("incoming_connections_changed", "join"),
            ("boundary_host_changed", "failed"),
        },
    ),
}


def pairs(reasons):
    return {(reason.code, reason.element_id) for reason in reasons}


@pytest.mark.parametrize(("new", "expected"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_gives_every_reason_and_changes_nothing(box, stored, new, expected):
    box.deploy(order())
    instance = box.start("order", {"amount": 20})
    box.deploy(new)
    before = stored()
    for dry_run in (True, False):
        with pytest.raises(MigrationError) as refusal:
            box.migrate(instance.id, dry_run=dry_run)
        assert pairs(refusal.value.reasons) == expected
        assert all(f'{code}: "{key}"' in str(refusal.value) for code, key in expected)
    report = box.migrate_instances("order")
    assert report.migrated == []
    assert [(r.instance_ids, pairs(r.reasons)) for r in report.refused] == [
        ([instance.id], expected)
    ]
    assert [(line.migratable, pairs(line.reasons)) for line in box.rollup()] == [(False, expected)]
    assert pairs(orvanta.check_migration(order(), new)) == expected
    assert stored() == before


def test_another_process_id_is_a_change_of_identity():
    renamed = order().replace('<process id="order"', '<process id="purchase"')
    reasons = orvanta.check_migration(order(), renamed)
    assert pairs(reasons) == {("process_identity_changed", "order")}


@pytest.mark.parametrize("catch", [receive, signal])
def test_a_receive_task_or_signal_catch_cannot_be_rebound_either(catch):
    old, new = (process("p", catch("wait", name), flows("start > wait")) for name in "ab")
    assert ("message_binding_changed", "wait") in pairs(orvanta.check_migration(old, new))


def test_a_merge_that_waits_for_nothing_may_gain_a_flow():
    assert orvanta.check_migration(order(), order("failed > route")) == []
