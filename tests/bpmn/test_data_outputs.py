"""Data outputs that a result lacks, and those that end with their task."""

from orvanta.testing import Sandbox
from support.models import element, flows, process


def run(result, *, optional="", target="kept"):
    wiring = f"""<ioSpecification><dataOutput id="a" name="net"/><dataOutput id="b" name="tax"/>
        <outputSet>{optional}</outputSet></ioSpecification><property id="own" name="scratch"/>
        <dataOutputAssociation><sourceRef>b</sourceRef><targetRef>{target}</targetRef>
        </dataOutputAssociation>"""
    work = element("serviceTask", "work", wiring, orvanta_handler="work")
    with Sandbox() as box:
        box.deploy(process("p", element("dataObject", "kept"), work, flows("start > work > end")))
        box.stub("work", lambda: result)
        return box.start("p")


def test_a_required_output_that_the_result_lacks_is_an_incident():
    assert run({"net": 1, "tax": 2}).result == {"kept": 2}
    [incident] = run({"net": 1}).incidents
    assert incident.cause == "input_transform_failed"
    assert '"tax"' in incident.message


def test_an_optional_output_that_the_result_lacks_is_not_written():
    assert run({"net": 1}, optional="<optionalOutputRefs>b</optionalOutputRefs>").result == {}


def test_a_tasks_own_property_does_not_reach_the_scope_around_it():
    assert run({"net": 1, "tax": 2}, target="own").result == {}
