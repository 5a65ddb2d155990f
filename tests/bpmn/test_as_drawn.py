"""Models as modellers save them, and the warnings that they get."""

import pytest

import orvanta
from support.models import (
    boundary,
    element,
    exclusive,
    flow,
    flows,
    holding,
    inclusive,
    parallel,
    process,
    script,
    service,
    starts_on,
    task,
    terminate,
    user,
)


def codes(*parts):
    return [issue.code for issue in orvanta.validate(process("p", *parts))]


def role(name, text):
    expression = f"<formalExpression>{text}</formalExpression>"
    holder = element("resourceAssignmentExpression", None, expression)
    return element(name, None, holder.xml).xml


def test_resource_roles_assign_and_offer_a_user_task(box):
    roles = (
        role("humanPerformer", "${boss}")
        + role("potentialOwner", "user(ada), user(${pair}),\n group(${a ? 'x,y' : 'z'}), sales")
        + "<potentialOwner><resourceRef>r</resourceRef></potentialOwner>"
    )
    resource = '<resource id="r" name="Approvers"/>'
    look = holding(user("u", orvanta_candidateGroups="first", declares=[resource]), roles)
    box.run(look, flows("start > u"), boss="grace", pair=["b", "c"], a=True)
    [found] = box.user_tasks()
    assert (found.assignee, found.candidate_users) == ("grace", ["ada", "b", "c"])
    assert found.candidate_groups == ["first", "x", "y", "sales", "Approvers"]


def test_other_performers_only_describe_and_two_assignees_are_refused():
    assert codes(holding(task("x"), role("performer", "a robot")), flow("start", "x")) == []
    two = holding(user("x"), role("humanPerformer", "ada, grace"))
    assert codes(two, flow("start", "x")) == ["invalid_attribute"]


DATA = (
    element("dataObject", "DataObject_1"),
    element("dataObjectReference", "drawn", name="fee", dataObjectRef="DataObject_1"),
    element("dataStoreReference", "store", name="Ledger"),
)


def storing(target):
    output = '<ioSpecification><dataOutput id="o"/></ioSpecification>'
    arrow = f"<sourceRef>o</sourceRef><targetRef>{target}</targetRef>"
    return holding(service("w", "x"), output + element("dataOutputAssociation", None, arrow).xml)


def test_a_data_object_goes_by_the_label_of_its_reference(box):
    done = box.run(*DATA, storing("drawn"), flows("start > w"), stubs={"w": lambda: 5})
    assert done.result == {"fee": 5}


def test_an_arrow_to_a_data_store_may_describe_but_not_carry():
    arrow = "<dataOutputAssociation><targetRef>store</targetRef></dataOutputAssociation>"
    assert codes(*DATA, holding(service("w", "x"), arrow), flows("start > w")) == []
    assert codes(*DATA, storing("store"), flows("start > w")) == ["unsupported_element"]


POOLS = """<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL">
  <message id="m" name="order"/>
  <collaboration>
    <participant id="a" processRef="buyer"/><participant id="b" processRef="shop"/>
    <participant id="c" processRef="bank"/>
    <messageFlow sourceRef="ask" targetRef="asked" {on_flow}/>
    <messageFlow sourceRef="reply" targetRef="replied"/>
  </collaboration>
  <process id="buyer">
    <laneSet><lane id="l"><flowNodeRef>ask</flowNodeRef></lane></laneSet>
    <startEvent id="start"/><sendTask id="ask" {on_sender}/><receiveTask id="replied"/>
    <sequenceFlow sourceRef="start" targetRef="ask"/>
    <sequenceFlow sourceRef="ask" targetRef="replied"/>
  </process>
  <process id="shop">
    <startEvent id="asked"><messageEventDefinition {on_receiver}/></startEvent>
    <endEvent id="reply"><messageEventDefinition/></endEvent>
    <sequenceFlow sourceRef="asked" targetRef="reply"/>
  </process>
  <process id="bank"/>
</definitions>"""


@pytest.mark.parametrize("named", ["on_flow", "on_sender", "on_receiver", "nowhere"])
def test_message_flows_wire_pools_together(box, named):
    places = dict.fromkeys(("on_flow", "on_sender", "on_receiver"), "")
    deployment = box.deploy(POOLS.format_map(places | {named: 'messageRef="m"'}))
    assert [warning.element_ids for warning in deployment.warnings] == [["bank"]]
    box.start("buyer", business_key="k")
    assert [instance.status for instance in box.instances()] == ["completed"] * 2
    assert box.message("asked" if named == "nowhere" else "order").status == "started"


@pytest.mark.parametrize(
    ("name", "outputs", "expected"),
    [("taxes", None, ["unused_input"]), ("tax", None, []), ("taxes", {"n": "taxes"}, [])],
)
def test_an_input_that_nothing_reads_is_warned_of(name, outputs, expected):
    price = script("x", "def main(tax=0): return tax", inputs={name: "1"}, outputs=outputs)
    assert codes(price, flow("start", "x")) == expected


def choosing(*targets):
    return [flow("x", target, f"{target}_wanted") for target in targets]


FORKED = flows("start > a > j", "start > b > x")
LIKELY = {
    "a choice with a further choice on one branch": [
        exclusive("x"),
        choosing("a", "y"),
        exclusive("y"),
        flow("y", "b", "p"),
        flow("y", "c", "q"),
        flows("start > x", "a > j", "b > m", "c > m > j"),
    ],
    "an inclusive split": [
        inclusive("x"),
        choosing("a", "b"),
        flows("start > x", "a > j", "b > j"),
    ],
    "a branch that may end early": [exclusive("x"), choosing("j", "end"), FORKED],
    "a boundary that leaves a branch": [
        boundary("late", "b", "timer PT1H"),
        FORKED,
        flows("x > j", "late > end"),
    ],
    "a loop that the join itself feeds": [flows("start > j > a > j")],
    "alternative start events": [
        starts_on("a", "message a"),
        starts_on("b", "message b"),
        flows("a > j", "b > j"),
    ],
}
SOUND = {
    "a branch that repeats": [exclusive("x"), choosing("j", "b"), FORKED],
    "a branch that terminates": [exclusive("x"), choosing("j", "stop"), terminate("stop"), FORKED],
    "a boundary that rejoins": [
        boundary("late", "b", "timer PT1H"),
        FORKED,
        flows("x > j", "late > x"),
    ],
    "a loop around the whole": [
        exclusive("x"),
        choosing("f", "end"),
        flows("start > f > a > j > x", "f > b > j"),
    ],
}


@pytest.mark.parametrize("name", [*LIKELY, *SOUND])
def test_a_join_is_warned_of_just_when_it_can_be_left_waiting(name):
    assert codes(parallel("j"), *(LIKELY | SOUND)[name]) == ["likely_deadlock"] * (name in LIKELY)
