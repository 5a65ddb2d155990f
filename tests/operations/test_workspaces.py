"""Workspaces are kept apart in every operation."""

import pytest

from orvanta import NotFoundError
from orvanta.engine import OPERATIONS
from support.models import (
    flows,
    message,
    message_start,
    parallel,
    process,
    script,
    signal,
    starts_on,
    user,
)


def model(label):
    parts = (
        user("check", name=label, orvanta_candidateGroups="ops"),
        message("paid", "paid"),
        signal("go", "go"),
        script("work", "def main(): return 1 / 0", orvanta_retries=0),
    )
    chains = [f"split > {part.id}" for part in parts]
    begin = message_start("begin", "ping"), flows("start > first > split", "begin > first", *chains)
    return process("order", parallel("split"), *parts, *begin)


def test_no_operation_sees_or_changes_another_workspace(box, stored):
    box.deploy(model("1"))
    box.stub("work", lambda: 1 / 0)
    box.cancel(box.start("order").id)
    order = box.start("order", business_key="k", idempotency_key="once")
    box.message("early", correlation_key="k", ttl=0)
    box.deploy(model("2"))
    id, task, incident = order.id, box.user_tasks()[0].id, order.incidents[0].id
    box.advance(days=9)
    other, before = box.acting(workspace="other"), stored()

    unknown = {
        **dict.fromkeys(("instance", "history", "cancel", "suspend", "resume", "migrate"), (id,)),
        **dict.fromkeys(("complete_task", "release_task"), (task,)),
        **dict.fromkeys(("retry", "skip"), (incident,)),
        **dict.fromkeys(("archive_process", "unarchive_process", "delete_process"), ("order",)),
        **dict.fromkeys(("start", "migrate_instances", "rollup"), ("order",)),
        "set_variables": (id, {"a": 1}),
        "move_token": (id, order.tokens[0].id, "check"),
        "claim_task": (task, "ann"),
        "message": ("ping",),
    }
    for name, arguments in unknown.items():
        with pytest.raises(NotFoundError):
            getattr(other, name)(*arguments)
    for attempt in (
        lambda: other.wait(id),
        lambda: other.message("paid", instance_id=id),
        lambda: other.migrate(id, dry_run=True),
        lambda: other.retry_incidents(instance_id=id),
    ):
        with pytest.raises(NotFoundError):
            attempt()
    by_instance = ["incidents", "jobs", "user_tasks", "buffered_messages"]
    empty = [*by_instance, "instances", "processes", "rollup", "retry_incidents"]
    assert all(getattr(other, name)() == [] for name in empty)
    assert all(getattr(other, name)(instance_id=id) == [] for name in by_instance)
    assert other.user_tasks(candidate_group="ops") == other.signal("go").instance_ids == []
    assert other.prune(0) == 0
    assert stored() == before

    assert other.deploy(model("1")).processes[0].version == 1
    assert other.message("paid", correlation_key="k").status == "buffered"
    assert other.start("order", idempotency_key="once").id != id
    assert other.set_entitlement(False) in other.workspaces()
    assert box.instance(id) == order
    box.deploy(process("hot", starts_on("on", "conditional true")))
    assert box.acting(workspace="third").evaluate_conditions().instance_ids == []
    tried = {
        "evaluate_conditions",
        *unknown,
        *empty,
        "signal",
        "prune",
        "deploy",
        "set_entitlement",
        "workspaces",
    }
    assert set(OPERATIONS) <= tried


def test_a_catch_takes_no_message_that_another_workspace_buffered(box):
    box.acting(workspace="other").message("paid", correlation_key="k")
    box.deploy(process("order", message("paid", "paid"), flows("start > paid")))
    assert box.start("order", business_key="k").status == "running"


def test_live_instances_elsewhere_do_not_hold_up_a_deletion(box):
    other = box.acting(workspace="other")
    for engine in (box, other):
        engine.deploy(process("order", user("check"), flows("start > check")))
    other.start("order")
    box.delete_process("order")
    assert other.complete_task(other.user_tasks()[0].id).status == "completed"
