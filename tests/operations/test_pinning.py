"""Pinning, archiving, deleting and entitlement."""

import pytest

from orvanta import ConflictError, EntitlementError, NotFoundError
from support.models import flows, message, message_start, process, script, service, timer, user


def saying(word):
    say = script("say", f"def main(): return {{'said': {word!r}}}")
    return process("order", user("check"), say, flows("start > check > say > end"))


def finish(box, instance):
    return box.complete_task(box.user_tasks(instance_id=instance.id)[0].id)


WEBHOOK = process("hook", message_start("begin", "ping"), user("check"), flows("begin > check"))


def test_an_instance_finishes_on_its_own_version_and_new_starts_take_the_latest(box):
    box.deploy(saying("one"))
    old = box.start("order")
    assert box.deploy(saying("two")).processes[0].version == 2
    new = box.start("order")
    ended = [finish(box, instance) for instance in (new, old)]
    assert [(i.version, i.result) for i in ended] == [(2, {"said": "two"}), (1, {"said": "one"})]


def test_a_script_file_is_part_of_the_version(box, tmp_path):
    model, source = tmp_path / "order.bpmn", tmp_path / "say.py"
    say = service("say", orvanta_scriptPath="say.py")
    model.write_text(process("order", user("check"), say, flows("start > check > say")))
    started = []
    for word in ("one", "two"):
        source.write_text(f"def main(): return {word!r}")
        box.deploy(model)
        started.append(box.start("order"))
    source.unlink()
    assert [finish(box, i).result for i in started] == [{"say": "one"}, {"say": "two"}]


def test_only_content_equal_to_the_latest_version_makes_no_new_one(box):
    versions = [box.deploy(saying(w)).processes[0].version for w in ("a", "a", "b", "a")]
    assert versions == [1, 1, 2, 3]


@pytest.mark.parametrize("status", ["running", "suspended", "incident"])
def test_deleting_a_process_with_a_live_instance_is_refused(box, stored, status):
    box.deploy(saying("one"))
    box.stub("say", lambda: 1 / 0)
    instance = box.start("order")
    if status == "suspended":
        box.suspend(instance.id)
    elif status == "incident":
        finish(box, instance)
        box.advance(minutes=1)
    box.deploy(saying("two"))
    assert box.instance(instance.id).status == status
    before = stored()
    with pytest.raises(ConflictError, match="1 live instance; archive it"):
        box.delete_process("order")
    assert stored() == before


def test_a_deleted_process_takes_no_starts_and_its_finished_instances_stay_readable(box):
    box.deploy(WEBHOOK)
    (ended,) = box.message("ping").instance_ids
    box.cancel(ended)
    box.delete_process("hook")
    assert box.processes() == []
    assert box.instance(ended).status == "cancelled"
    assert box.history(ended)
    for attempt in (lambda: box.start("hook"), lambda: box.message("ping")):
        with pytest.raises(NotFoundError):
            attempt()


def test_a_process_deployed_after_its_deletion_runs_the_new_model(box):
    box.deploy(saying("one"))
    finish(box, box.start("order"))
    box.delete_process("order")
    box.deploy(saying("two"))
    assert finish(box, box.start("order")).result == {"said": "two"}


def test_archiving_stops_new_starts_only_and_can_be_undone(box):
    box.deploy(saying("one"))
    stays, moves = box.start("order"), box.start("order")
    assert box.archive_process("order").archived
    box.deploy(saying("two"))
    assert [p.archived for p in box.processes()] == [True]
    with pytest.raises(ConflictError, match="archived"):
        box.start("order")
    box.migrate(moves.id)
    assert [finish(box, i).result["said"] for i in (stays, moves)] == ["one", "two"]
    assert not box.unarchive_process("order").archived
    assert box.start("order").version == 2


@pytest.mark.parametrize(
    ("bar", "allow", "error"),
    [
        (lambda b: b.archive_process("hook"), lambda b: b.unarchive_process("hook"), ConflictError),
        (lambda b: b.set_entitlement(False), lambda b: b.set_entitlement(True), EntitlementError),
    ],
    ids=["archived", "not entitled"],
)
def test_a_message_start_event_obeys(box, bar, allow, error):
    box.deploy(WEBHOOK)
    bar(box)
    with pytest.raises(error):
        box.message("ping", idempotency_key="k")
    # A key may be meant for a running instance that has yet to reach its catch.
    assert box.message("ping", correlation_key="a").status == "buffered"
    assert box.instances() == []
    allow(box)
    assert box.message("ping", idempotency_key="k").status == "started"


def test_a_message_starts_the_latest_version_and_only_while_that_listens(box):
    box.deploy(WEBHOOK)
    box.deploy(WEBHOOK.replace('name="ping"', 'name="pong"'))
    with pytest.raises(NotFoundError, match='no process starts on the message "ping"'):
        box.message("ping")
    assert box.instance(*box.message("pong").instance_ids).version == 2


def test_a_workspace_without_entitlement_is_refused_deploys_and_starts(box, stored):
    assert [(w.name, w.entitled) for w in box.workspaces()] == [("default", True)]
    box.deploy(saying("one"))
    assert not box.set_entitlement(False).entitled
    before = stored()
    for model in (saying("two"), WEBHOOK):
        with pytest.raises(EntitlementError, match='"default"'):
            box.deploy(model)
    with pytest.raises(EntitlementError):
        box.start("order")
    assert stored() == before
    other = box.acting(workspace="other")
    other.deploy(saying("one"))
    assert other.start("order").status == "running"
    assert [w.entitled for w in box.workspaces()] == [False, True]


def test_running_instances_finish_after_their_workspace_loses_its_entitlement(box):
    parts = user("check"), timer("pause", "PT1H"), message("paid", "paid")
    work = script("work", "def main(n): return 6 // n", orvanta_retries=0)
    box.deploy(process("order", *parts, work, flows("start > check > pause > paid > work > end")))
    order = box.start("order", {"n": 0}, business_key="o-1", idempotency_key="once")
    box.set_entitlement(False)
    assert box.start("order", idempotency_key="once").id == order.id
    finish(box, order)
    box.advance(hours=1)
    assert box.message("paid", correlation_key="o-1").status == "delivered"
    box.set_variables(order.id, {"n": 2})
    assert box.retry(box.incidents()[0].id).result == {"n": 2, "work": 3}
