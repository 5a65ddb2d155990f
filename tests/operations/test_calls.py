"""Call activities and start events: what joins instances, on both databases."""

from datetime import UTC, datetime, timedelta
from threading import Thread
from zoneinfo import ZoneInfo

import pytest

from orvanta.engine import errands
from orvanta.kernel.calls import MAX_CALL_DEPTH
from orvanta.store import tables
from orvanta.testing import Sandbox
from support.models import (
    boundary,
    call,
    each,
    element,
    end_with,
    flow,
    flows,
    process,
    receive,
    script,
    starts_on,
    task,
    throw,
    user,
)
from support.waiting import eventually


def deploy(box, name, step, *more):
    box.deploy(process(name, step, *more, flow("start", step.id)))


def statuses(box):
    return {instance.process: instance.status for instance in box.instances()}


def test_a_call_maps_variables_both_ways_and_is_pinned_when_it_is_made(box, stored):
    deploy(box, "child", task("t"))
    deploy(
        box,
        "parent",
        user("u"),
        call("c", "child", inputs={"n": "a"}, outputs={"b": "result.m"}),
        flow("u", "c"),
    )
    parent = box.start("parent", {"a": 2}, business_key="k")
    deploy(box, "child", task("t", outputs={"m": "n * 2"}))
    box.set_entitlement(False)
    assert box.complete_task(box.user_tasks()[0].id).result == {"a": 2, "b": 4}
    [child] = box.instances(process="child")
    assert (child.parent_id, child.version, child.business_key) == (parent.id, 2, "k")
    assert child.result == {"n": 2, "m": 4}
    assert not {"errands", "inbox"} & stored().keys()


def test_cancelling_cascades_down_every_call(box):
    deploy(box, "leaf", user("u"))
    deploy(box, "middle", each(call("c", "leaf"), 3))
    deploy(box, "top", call("c", "middle"))
    top = box.start("top")
    assert (len(box.user_tasks()), "called instance" in top.tokens[0].waiting_for) == (3, True)
    box.cancel(top.id)
    assert [instance.status for instance in box.instances()] == ["cancelled"] * 5


def test_a_call_that_cannot_start_or_is_cancelled_is_an_incident_that_can_be_retried(box):
    deploy(box, "parent", call("c", "child"))
    [incident] = box.start("parent").incidents
    assert "not deployed" in incident.message
    deploy(box, "child", user("u"))
    box.retry(incident.id)
    box.cancel(box.instances(process="child")[0].id)
    box.retry(box.incidents()[0].id)
    box.complete_task(box.user_tasks()[0].id)
    assert statuses(box)["parent"] == "completed"


def test_an_error_crosses_calls_to_the_catch_and_otherwise_stays_where_it_can_be_retried(box):
    deploy(box, "leaf", end_with("fail", "error E"))
    deploy(box, "middle", call("c", "leaf"))
    deploy(box, "top", call("c", "middle"))
    top = box.start("top")
    assert statuses(box) == {"top": "running", "middle": "running", "leaf": "incident"}
    deploy(
        box,
        "top",
        call("c", "middle"),
        boundary("b", "c", "error E", outputs={"code": "result.code"}),
    )
    box.migrate(top.id)
    box.retry(box.incidents()[0].id)
    assert statuses(box) == {"top": "completed", "middle": "cancelled", "leaf": "cancelled"}
    assert box.instance(top.id).result == {"code": "E"}


@pytest.mark.parametrize("interrupts", [True, False])
def test_an_escalation_crosses_a_call(box, interrupts):
    deploy(
        box,
        "child",
        throw("up", "escalation E"),
        task("after", outputs={"n": "1"}),
        flow("up", "after"),
    )
    deploy(
        box, "parent", call("c", "child"), boundary("b", "c", "escalation E", interrupts=interrupts)
    )
    parent = box.start("parent")
    trace = [event.element_id for event in box.history(parent.id) if event.event == "completed"]
    assert trace == ["start", "b"] + ["c"] * (not interrupts)
    assert parent.result == ({} if interrupts else {"c": {"n": 1}})
    assert box.instances(process="child")[0].status == ("cancelled" if interrupts else "completed")


def test_a_process_that_calls_itself_ends_in_an_incident_and_can_be_cancelled(box):
    deploy(box, "p", call("c", "p"))
    top = box.start("p")
    [incident] = box.incidents()
    assert (incident.cause, len(box.instances())) == ("engine_error", MAX_CALL_DEPTH + 1)
    box.cancel(top.id)
    assert {instance.status for instance in box.instances()} == {"cancelled"}


def test_an_errand_outlives_the_process_that_should_have_run_it(box, monkeypatch):
    deploy(box, "child", user("u"))
    deploy(box, "parent", call("c", "child"))
    for action in lambda: box.start("parent"), lambda: box.complete_task(box.user_tasks()[0].id):
        with monkeypatch.context() as patch:
            patch.setattr(errands, "run", lambda *_: {})
            action()
        box._housekeeper.repair_stranded()
        assert (statuses(box)["parent"], box.prune(0, dry_run=True)) == ("running", 0)
        box.advance(seconds=0)
        box._housekeeper.repair_stranded()
    assert (set(statuses(box).values()), box.incidents(status=None)) == ({"completed"}, [])


def test_the_audit_calls_again_if_the_called_instance_has_vanished(box, sql):
    deploy(box, "child", user("u"))
    deploy(box, "parent", call("c", "child"), boundary("b", "c", "conditional false"))
    box.start("parent")
    with sql.begin() as connection:
        connection.execute(tables.instances.delete().filter_by(process="child"))
    box._housekeeper.repair_stranded()
    assert [incident.element_id for incident in box.incidents(status="resolved")] == ["c"]
    assert statuses(box) == {"parent": "running", "child": "running"}


def scheduled(cycle, *more, **attributes):
    timer = element("timeCycle", None, cycle, **attributes).xml
    start = element(
        "startEvent",
        "on",
        f"<timerEventDefinition>{timer}</timerEventDefinition>",
        outputs={"at": "orvanta.scheduledAt"},
    )
    return process("p", start, *more)


def due_times(box):
    return sorted(datetime.fromisoformat(instance.variables["at"]) for instance in box.instances())


@pytest.mark.parametrize("first", [datetime(2030, 3, 29), datetime(2030, 10, 25)])
def test_a_daily_schedule_fires_once_on_each_local_day_across_daylight_saving(first):
    berlin = ZoneInfo("Europe/Berlin")
    with Sandbox(now=first.replace(tzinfo=berlin)) as box:
        box.deploy(scheduled("30 2 * * *", orvanta_timezone="Europe/Berlin"))
        box.advance(days=5)
        local = [due.astimezone(berlin) for due in due_times(box)]
    assert [due.date() for due in local] == [first.date() + timedelta(n) for n in range(5)]
    assert {f"{due:%H:%M}" for due in (local[0], local[-1])} == {"02:30"}


def test_after_downtime_and_a_redeployment_a_cycle_catches_up_once_on_its_grid(box):
    box.deploy(scheduled("R/PT5M"))
    box._clock.time += timedelta(minutes=32)
    box.deploy(scheduled("R/PT5M", flow("on", "new")))
    box.advance(minutes=9)
    assert [due.minute for due in due_times(box)] == [5, 35, 40]


def test_a_schedule_passes_over_overlaps_archiving_and_lost_entitlement(box):
    box.deploy(scheduled("0 * * * *", user("u"), flow("on", "u"), orvanta_overlap="skip"))
    box.advance(hours=3)
    box.complete_task(box.user_tasks()[0].id)
    box.archive_process("p")
    box.advance(hours=1)
    box.unarchive_process("p")
    box.set_entitlement(False)
    box.advance(hours=1)
    box.set_entitlement(True)
    box.advance(hours=1)
    assert [due.hour for due in due_times(box)] == [1, 6]


def test_several_housekeepers_make_one_instance_for_each_due_time(box, shared_url):
    box.deploy(scheduled("R20/PT1M"))

    def keep_house():
        with Sandbox(database_url=shared_url, now=box.now) as other:
            other.advance(hours=1)

    threads = [Thread(target=keep_house) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    minutes = [due.minute for due in due_times(box)]
    assert minutes == sorted(set(minutes))
    assert (minutes[0], box._next_timer()) == (1, None)


def test_conditions_signals_and_instantiating_tasks_start_processes_unless_archived(box):
    box.deploy(process("hot", starts_on("on", "conditional degrees > 30")))
    box.deploy(process("either", starts_on("on", "signal s", "message other")))
    box.deploy(process("asked", receive("r", "m", instantiate="true"), flows("r > after")))
    assert box.evaluate_conditions({"degrees": 20}).instance_ids == []
    assert box.evaluate_conditions({"unrelated": 1}).instance_ids == []
    box.evaluate_conditions({"degrees": 31})
    assert box.signal("s", {"a": 1}).status == box.message("m", {"b": 2}).status == "started"
    assert [i.result for i in box.instances()] == [{"b": 2}, {"a": 1}, {"degrees": 31}]
    box.archive_process("hot"), box.archive_process("either")
    assert (
        box.evaluate_conditions({"degrees": 31}).instance_ids == box.signal("s").instance_ids == []
    )


def test_on_workers_a_schedule_calls_many_processes_and_gathers_their_results(engine):
    deploy(
        engine,
        "child",
        each(
            script("s", "def main(n, loopCounter): return n + loopCounter"),
            2,
            outputCollection="sums",
        ),
    )
    calls = each(
        call("c", "child", inputs={"n": "loopCounter"}),
        30,
        outputCollection="out",
        outputElement="result.sums",
    )
    now = datetime.now(UTC).isoformat()
    engine.deploy(process("p", starts_on("on", f"timer {now}"), calls, flow("on", "c")))
    eventually(lambda: engine.instances(process="p"), timeout=90)
    [parent] = engine.instances(process="p")
    assert engine.wait(parent.id, 150).result == {"out": [[n, n + 1] for n in range(30)]}
    assert engine.incidents(status=None) == []
