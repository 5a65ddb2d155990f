import subprocess

import pytest
from lxml import etree

import orvanta
from orvanta.testing import Sandbox
from support.programs import ROOT, require

ORDER = ROOT / "examples" / "order"


@pytest.mark.parametrize("name", ["order.bpmn", "order-full.bpmn"])
def test_an_example_has_no_warning_and_its_diagram_draws_everything(name):
    assert orvanta.validate(ORDER / name) == []
    model = etree.parse(ORDER / name)
    drawn = model.xpath("//*[local-name() = 'BPMNPlane']/*/@bpmnElement")
    assert sorted(drawn) == sorted(model.xpath("//*[local-name() = 'process']/*/@id"))


def test_a_large_order_waits_for_a_review():
    with Sandbox() as box:
        box.deploy(ORDER / "order.bpmn")
        order = box.start("order", {"amount": 9000})
        [task] = box.user_tasks(candidate_group="sales")
        box.complete_task(task.id)
        box.advance(seconds=1)
        assert box.instance(order.id).result["days_to_pay"] == 30


def test_make_demo_installs_the_package_and_runs_the_order():
    command = [require("make"), "--dry-run", "--always-make", "demo"]
    plan = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    assert plan.index("-m venv") < plan.index("pip install") < plan.index("orvanta run examples/")
