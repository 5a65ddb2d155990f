"""What a call gives back, and whom an incident in a called instance reaches."""

import pytest

from orvanta.errors import IncidentError
from support.cluster import Cluster
from support.models import call, each, end_with, flows, looping, process, script, task
from support.servers import Redis
from support.waiting import eventually


def test_calls_with_no_mappings_do_not_pile_up_each_others_results(box):
    box.deploy(process("child", task("t", outputs={"m": "n + 1"}), flows("start > t")))
    names = [f"c{n}" for n in range(30)]
    done = box.run([call(c, "child") for c in names], flows(" > ".join(["start", *names])), n=1)
    assert done.result == {"n": 1} | {name: {"n": 1, "m": 2} for name in names}


def test_a_call_in_a_loop_sees_its_last_result_and_does_not_nest_it(box):
    count = task("t", outputs={"n": "loopCounter ? c.n + 1 : 1"})
    box.deploy(process("child", count, flows("start > t")))
    done = box.run(looping(call("c", "child"), loopMaximum=5), flows("start > c"))
    assert done.result == {"c": {"loopCounter": 4, "n": 5}}


def test_each_call_of_a_multi_instance_gives_its_item_back_but_not_the_collection(box):
    box.deploy(process("child", task("t", outputs={"m": "item * 2"}), flows("start > t")))
    calls = each(
        call("c", "child"), collection="items", elementVariable="item", outputCollection="out"
    )
    out = box.run(calls, flows("start > c"), items=[1, 2]).result["out"]
    assert [(r["item"], r["m"], "items" in r) for r in out] == [(1, 2, False), (2, 4, False)]


def test_a_recursion_gives_its_results_back_up(box):
    deeper = call("c", "p", inputs={"n": "n - 1"}, outputs={"product": "(n + 1) * result.product"})
    steps = task("base", outputs={"product": "1"}), each(deeper, "n > 0 ? 1 : 0")
    assert box.run(*steps, flows("start > base > c"), n=4).result == {"n": 4, "product": 24}


def test_on_workers_an_incident_two_calls_down_fails_the_run_task(postgres, tmp_path):
    with Redis() as broker, Cluster(postgres.create_database(), broker.url, tmp_path) as cluster:
        cluster.worker("worker")
        engine = cluster.engine
        divide = script("divide", "def main(n): return {'q': 6 // n}", orvanta_retries=0)
        engine.deploy(process("leaf", divide, flows("start > divide")))
        leaves = call("c", "leaf", inputs={"n": "loopCounter"})
        leaves = each(leaves, 3, outputCollection="out", outputElement="result.q")
        engine.deploy(process("middle", leaves, flows("start > c")))
        top = call("c", "middle", outputs={"out": "result.out"})
        engine.deploy(process("top", top, end_with("end"), flows("start > c > end")))
        patient = cluster.call("run", "top", on_incident="wait")
        with pytest.raises(IncidentError, match=r'"top" waits for .*"leaf".*"divide" \(activity_f'):
            cluster.call("run", "top").get(timeout=90)
        eventually(lambda: len(engine.incidents()) == 2, timeout=90)
        for incident in engine.incidents():
            engine.skip(incident.id, {"q": 0})
        assert patient.get(timeout=90) == {"out": [0, 6, 3]}
