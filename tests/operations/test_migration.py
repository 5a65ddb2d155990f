"""What a migration does to instances, one or many, and the rollup."""

import pytest

import orvanta
from orvanta import ConflictError, MigrationError, NotFoundError
from support.models import (
    error_boundary,
    flow,
    flows,
    message,
    parallel,
    process,
    script,
    sub,
    timer,
    user,
)


def review(label, *more, id="order"):
    return process(id, user("check", name=label), *more, flows("start > check > end"))


INCOMPATIBLE = process("order", user("other"), flows("start > other > end"))


def test_only_a_newer_version_is_a_target(box):
    box.deploy(review("1"))
    box.deploy(review("2"))
    instance = box.start("order")
    for version in (None, 1, 2):
        with pytest.raises(MigrationError, match="only a newer version"):
            box.migrate(instance.id, version)
    box.deploy(review("3"))
    box.deploy(review("4"))
    with pytest.raises(NotFoundError, match="no version 5; its latest is 4"):
        box.migrate(instance.id, 5)
    assert box.migrate(instance.id, 3).version == 3
    assert box.acting(actor="ada").migrate(instance.id).version == 4
    last = box.history(instance.id)[-1]
    assert (last.event, last.actor) == ("migrated", "ada")
    assert last.detail == {"from_version": 3, "to_version": 4}


def test_a_finished_instance_cannot_migrate(box):
    box.deploy(review("1"))
    instance = box.cancel(box.start("order").id)
    box.deploy(review("2"))
    with pytest.raises(ConflictError, match="cancelled"):
        box.migrate(instance.id)


def test_a_dry_run_changes_nothing(box, stored):
    box.deploy(review("1"))
    instance = box.start("order")
    box.deploy(review("2"))
    before = stored()
    assert box.migrate(instance.id, dry_run=True) == instance
    report = box.migrate_instances("order", dry_run=True)
    assert (report.dry_run, report.migrated) == (True, [instance.id])
    assert stored() == before


def test_a_half_filled_join_an_incident_a_timer_and_a_catch_all_survive(box, stored):
    def model(source, duration):
        branches = [f"split > {name} > join" for name in ("quick", "work", "pause", "paid")]
        return process(
            "order",
            parallel("split"),
            parallel("join"),
            script("work", source, orvanta_retries=0),
            timer("pause", duration),
            message("paid", "paid"),
            flows("start > split", *branches, "join > end"),
        )

    box.deploy(model("def main(): return 1 / 0", "PT2H"))
    before = box.start("order", {"big": "x" * 5000}, business_key="o-1")
    assert (before.status, len(before.joins)) == ("incident", 1)
    box.advance(hours=1)
    box.deploy(model("def main(): return 1", "PT9H"))
    rows = stored()
    after = box.migrate(before.id)
    for field in ("tokens", "joins", "incidents", "variables", "status"):
        assert getattr(after, field) == getattr(before, field)
    for table in ("timers", "subscriptions"):
        assert stored()[table] == rows[table]
    box.retry(after.incidents[0].id)
    box.message("paid", correlation_key="o-1")
    box.advance(minutes=59)
    assert box.instance(before.id).status == "running"
    box.advance(minutes=1)
    assert box.instance(before.id).status == "completed"


def test_a_waiting_token_gains_the_boundary_event_that_the_new_version_adds(box):
    def model(*more):
        work = script("work", "def main(): pass")
        inner = sub("inner", user("check"), work, flows("inner_start > check > work"))
        return process("order", inner, *more, flows("start > inner > end"))

    box.deploy(model())
    box.stub("work", lambda: orvanta.throw_business_error("NO_STOCK"))
    instance = box.start("order")
    box.deploy(model(error_boundary("caught", "inner", "NO_STOCK"), flows("caught > sorry_end")))
    box.migrate(instance.id)
    assert box.complete_task(box.user_tasks()[0].id).status == "completed"
    assert "sorry_end" in {event.element_id for event in box.history(instance.id)}


def test_an_automatic_retry_that_is_pending_runs_the_new_script_at_its_old_time(box):
    def model(source):
        work = script("work", source, orvanta_retryDelay="PT1M")
        return process("order", work, flows("start > work"))

    box.deploy(model("def main(): return 1 / 0"))
    instance = box.start("order")
    box.deploy(model("def main(): return 'new'"))
    assert box.migrate(instance.id).tokens == instance.tokens
    box.advance(minutes=1)
    assert box.instance(instance.id).result == {"work": "new"}


def test_a_new_output_binding_can_read_an_input_of_a_task_that_already_waits(box):
    def model(**outputs):
        check = user("check", inputs={"cents": "amount * 100"}, outputs=outputs)
        return process("order", check, flows("start > check"))

    box.deploy(model())
    instance = box.start("order", {"amount": 2})
    box.deploy(model(total="cents + result.tip"))
    box.migrate(instance.id)
    done = box.complete_task(box.user_tasks()[0].id, {"tip": 5})
    assert done.result == {"amount": 2, "total": 205}


def test_a_task_is_inserted_by_closing_the_old_flow_and_adding_a_path_beside_it(box):
    box.deploy(review("1"))
    instance = box.start("order")
    closed, detour = flow("check", "end", "false"), flows("start > check > extra > end")
    box.deploy(process("order", user("check"), user("extra"), closed, detour))
    box.migrate(instance.id)
    assert [t.element_id for t in box.complete_task(box.user_tasks()[0].id).tokens] == ["extra"]


def test_a_token_moved_to_its_own_element_waits_as_the_new_version_says(box):
    box.deploy(review("old"))
    instance = box.start("order")
    box.deploy(review("new"))
    box.migrate(instance.id)
    assert [task.name for task in box.user_tasks()] == ["old"]
    box.move_token(instance.id, instance.tokens[0].id, "check")
    assert [task.name for task in box.user_tasks()] == ["new"]


def test_a_suspended_instance_migrates_and_stays_suspended(box):
    box.deploy(review("1"))
    instance = box.suspend(box.start("order").id)
    box.deploy(review("2"))
    moved = box.migrate(instance.id)
    assert (moved.version, moved.status) == (2, "suspended")


@pytest.mark.parametrize("dry_run", [True, False])
def test_many_instances_migrate_with_progress_and_the_rest_are_reported(box, dry_run):
    box.deploy(INCOMPATIBLE)
    stuck = [box.start("order").id for _ in range(2)]
    box.deploy(review("2"))
    finished = box.cancel(box.start("order").id)
    movable = [box.start("order").id for _ in range(51)]
    box.deploy(review("3"))
    box.start("order")
    seen = []
    report = box.migrate_instances("order", dry_run=dry_run, progress=lambda *n: seen.append(n))
    assert (report.version, report.migrated) == (3, movable)
    assert [(r.version, r.instance_ids) for r in report.refused] == [(1, stuck)]
    assert len(seen) > 1
    assert seen == sorted(seen)
    assert seen[-1] == (53, 53)
    assert len(box.instances(version=3)) == (1 if dry_run else 52)
    assert box.instance(finished.id).version == 2


def test_a_bulk_migration_can_be_narrowed_by_version_and_status(box):
    box.deploy(review("1"))
    first, held = box.start("order"), box.suspend(box.start("order").id)
    box.deploy(review("2"))
    second = box.start("order")
    box.deploy(review("3"))
    assert box.migrate_instances("order", 2, status="suspended").migrated == [held.id]
    assert box.migrate_instances("order", from_version=2).migrated == [held.id, second.id]
    assert box.instance(first.id).version == 1


def test_the_rollup_counts_the_live_instances_of_each_version(box):
    assert box.rollup() == []
    box.deploy(INCOMPATIBLE)
    box.start("order")
    box.deploy(review("2"))
    box.cancel(box.start("order").id)
    box.deploy(review("3"))
    box.start("order")
    box.suspend(box.start("order").id)
    box.deploy(review("4"))
    box.start("order")
    box.deploy(process("broken", user("u", orvanta_assignee="${nobody}"), flows("start > u")))
    box.start("broken")
    lines = [
        (r.process, r.version, r.latest_version, r.instances, r.incidents, r.suspended)
        for r in box.rollup()
    ]
    assert lines == [
        ("broken", 1, 1, 1, 1, 0),
        ("order", 1, 4, 1, 0, 0),
        ("order", 3, 4, 2, 0, 1),
        ("order", 4, 4, 1, 0, 0),
    ]
    verdicts = [(r.migratable, bool(r.reasons)) for r in box.rollup("order")]
    assert verdicts == [(False, True), (True, False), (False, False)]
