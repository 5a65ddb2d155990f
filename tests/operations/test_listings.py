"""Filters and pages."""

import json
from datetime import timedelta

import pytest

from orvanta.records import to_json
from support.models import exclusive, flow, flows, process, script, user


def model(id, label=""):
    work = script("work", "def main(n):\n print('n is', n)\n return 6 // n", orvanta_retries=0)
    parts = work, exclusive("route"), flow("route", "check", "n > 0"), user("check", name=label)
    return process(id, *parts, flows("start > work > route", "check > end"))


@pytest.fixture
def named(box):
    """One instance of each sort, started an hour apart."""
    box.deploy(model("order"))
    box.deploy(model("refund"))
    ids = {}
    for name, process_id, n in (
        ("waiting", "order", 1),
        ("failed", "order", 0),
        ("lost", "refund", -1),
        ("done", "refund", 1),
        ("newer", "order", 1),
    ):
        if name == "newer":
            box.deploy(model("order", "2"))
        ids[name] = box.start(process_id, {"n": n}, business_key=name).id
        box.advance(hours=1)
    box.complete_task(box.user_tasks(instance_id=ids["done"])[0].id)
    return ids


def test_instances_are_filtered_and_come_newest_first(box, named):
    def keys(**filters):
        return " ".join(instance.business_key for instance in box.instances(**filters))

    third = box.now - timedelta(hours=3)
    assert keys() == "newer done lost failed waiting"
    assert keys(process="refund") == "done lost"
    assert keys(status="incident") == "lost failed"
    assert keys(process="order", status="running") == "newer waiting"
    assert keys(process="order", version=1) == "failed waiting"
    assert keys(business_key="lost") == "lost"
    assert keys(started_after=third) == "newer done lost"
    assert keys(started_before=third.isoformat()) == "failed waiting"
    assert keys(started_before=box.now.date()) == ""
    assert keys(business_key="%") == keys(process="' OR 1=1 --") == ""
    assert list(box.instances()) == [box.instance(id) for id in reversed(named.values())]


def test_incidents_jobs_and_tasks_are_filtered(box, named):
    def keys(listing):
        return " ".join(box.instance(record.instance_id).business_key for record in listing)

    box.retry(box.incidents(instance_id=named["failed"])[0].id)
    assert keys(box.incidents()) == "failed lost"
    assert keys(box.incidents(status=None)) == "failed failed lost"
    assert keys(box.incidents(status="resolved")) == "failed"
    assert keys(box.incidents(process="refund")) == "lost"
    assert keys(box.incidents(element_id="work")) == "failed"
    assert keys(box.incidents(cause="no_outgoing_path")) == "lost"
    assert keys(box.jobs(process="refund")) == "lost done"
    assert keys(box.jobs(status="dead_lettered")) == "failed failed"
    assert keys(box.jobs(status="completed", process="order")) == "waiting newer"
    assert len(box.jobs(queue="orvanta.python3", element_id="work")) == 6
    assert box.jobs(queue="orvanta.go") == box.jobs(element_id="check") == []
    assert keys(box.user_tasks()) == "waiting newer"
    assert keys(box.user_tasks(status="completed")) == "done"
    assert keys(box.user_tasks(status=None, process="refund", element_id="check")) == "done"
    job = box.jobs(instance_id=named["failed"])[0]
    assert (job.attempt, job.log, job.error["name"]) == (1, "n is 0\n", "ZeroDivisionError")


@pytest.mark.parametrize(
    "name", ["instances", "incidents", "jobs", "user_tasks", "buffered_messages"]
)
def test_pages_of_any_size_give_each_record_once_in_python_and_json(box, name):
    box.deploy(model("order"))
    box.stub("work", lambda n: 6 // n)
    for n in (0, 1, 0, 1):
        order = box.start("order", {"n": n})
        box.message("unheard", instance_id=order.id)
        for _ in range(5):  # takes the numbers of one instance's rows past 9
            order = box.move_token(order.id, order.tokens[0].id, "work")
    listing = getattr(box, name)
    filters = {} if name in ("instances", "buffered_messages") else {"status": None}
    whole = listing(**filters).page
    assert len(whole) >= 4
    for size in (1, 3, len(whole)):
        paged = listing(page_size=size, **filters)
        assert paged.page == whole[:size]
        assert paged.next_after == (whole[size - 1].id if size < len(whole) else None)
        assert (list(paged), len(paged), paged[-1]) == (whole, len(whole), whole[-1])
        ids, after = [], None
        while page := json.loads(
            json.dumps(to_json(listing(after=after, page_size=size, **filters)))
        ):
            ids += [record["id"] for record in page]
            after = ids[-1]
        assert ids == [record.id for record in whole]


def test_acting_on_records_while_iterating_skips_none(box):
    box.deploy(process("order", user("check"), flows("start > check")))
    for _ in range(5):
        box.start("order")
    for instance in box.instances(status="running", page_size=2):
        box.cancel(instance.id)
    assert len(box.instances(status="cancelled")) == 5
