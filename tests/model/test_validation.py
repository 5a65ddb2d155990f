"""What is refused, what is reported, and that nothing inside a process is passed over."""

import pytest

import orvanta
from orvanta import DeploymentError
from orvanta.testing import Sandbox
from support.models import (
    Part,
    element,
    error_boundary,
    error_end,
    exclusive,
    flow,
    flows,
    message,
    message_start,
    parallel,
    process,
    script,
    service,
    sub,
    task,
    timer,
    user,
)


def found(*parts, files=None):
    """The issues of a process in which "x" follows the start, unless it cannot."""
    is_entered = not any(part.xml.startswith('<boundaryEvent id="x"') for part in parts)
    entry = flow("start", "x" if is_entered else "host")
    return orvanta.validate(process("p", *parts, entry), files)


def verdicts(issues):
    return [(issue.severity, issue.code, issue.element_ids[:1]) for issue in issues]


def errors(issues):
    return [(issue.code, issue.element_ids[0]) for issue in issues if issue.severity == "error"]


def declared(part, declaration):
    part.declarations = {declaration}
    return part


TRIGGERS = "message timer signal error escalation cancel compensate conditional link terminate"
AWAITED = {"message", "timer", "signal", "conditional"}
ACCEPTED_TRIGGERS = {
    "startEvent": {*AWAITED, "error", "escalation", "compensate"},
    "intermediateCatchEvent": {*AWAITED, "link"},
    "intermediateThrowEvent": {"message", "signal", "escalation", "compensate", "link"},
    "boundaryEvent": {*AWAITED, "error", "escalation", "compensate", "cancel"},
    "endEvent": {"message", "signal", "error", "escalation", "compensate", "cancel", "terminate"},
}


@pytest.mark.parametrize("position", ACCEPTED_TRIGGERS)
@pytest.mark.parametrize("trigger", TRIGGERS.split())
def test_an_event_is_refused_unless_its_trigger_is_supported_in_that_position(position, trigger):
    issues = found(element(position, "x", f"<{trigger}EventDefinition/>"))
    is_refused = ("unsupported_element", "x") in errors(issues)
    assert is_refused == (trigger not in ACCEPTED_TRIGGERS[position])


UNSUPPORTED = [
    element("intermediateCatchEvent", "x"),
    element("boundaryEvent", "x", attachedToRef="host"),
    element("endEvent", "x", "<errorEventDefinition/><terminateEventDefinition/>"),
    *(
        element(tag, "x", f"<{child}/>")
        for tag in ("userTask", "subProcess")
        for child in ("script", "madeUp")
    ),
    element("task", "x", "<ioSpecification><inputSet/><inputSet/></ioSpecification>"),
    element("transaction", "x", method="##Image"),
    element("subProcess", "x", '<task xmlns="" id="inner"/>'),
]


@pytest.mark.parametrize("part", UNSUPPORTED, ids=lambda part: part.xml[:70])
def test_what_cannot_be_executed_is_refused(part):
    assert errors(found(part)) == [("unsupported_element", "x")]


def catch(body):
    return element("intermediateCatchEvent", "x", body)


def timed(body):
    return catch(f"<timerEventDefinition>{body}</timerEventDefinition>")


def leaving(body="", **more):
    return [element("sequenceFlow", "f", body, sourceRef="x", targetRef="x", **more)]


ZEEBE = '<z:taskDefinition xmlns:z="http://camunda.org/schema/zeebe/1.0"/>'
MESSAGE = '<message id="message_m" name="m" xmlns:orvanta="urn:orvanta:bpmn" {}>{}</message>'
REFUSED = {
    "missing_id": [[task(None)]],
    "duplicate_id": [[task("x"), task("x")], [sub("x", task("start"))]],
    "invalid_flow": [
        [element("sequenceFlow", "f", sourceRef="x", targetRef="nowhere")],
        [sub("x", task("inner")), element("sequenceFlow", "f", sourceRef="x", targetRef="inner")],
        flows("x > end > x"),
        flows("x > start"),
    ],
    "invalid_default": [[task("x", default="start_x")]],
    "no_outgoing_flow": [[exclusive("x")]],
    "no_start_event": [[sub("x", flows("a > end"))], [sub("x", flows("a > b > a"))]],
    "several_start_events": [
        flows("other_start > x"),
        [message_start("a", "m"), message_start("b", "m")],
    ],
    "invalid_start_event": [[sub("x", message_start("a", "m"))]],
    "invalid_boundary": [
        [error_boundary("b", "nowhere")],
        [error_boundary("b", "start")],
        [sub("x", task("inner"), error_boundary("b", "x"))],
        [error_boundary("b", "x", cancelActivity="false")],
    ],
    "missing_reference": [
        [message("x", None)],
        [catch('<messageEventDefinition messageRef="nowhere"/>')],
        [element("endEvent", "x", '<errorEventDefinition errorRef="nowhere"/>')],
    ],
    "invalid_timer": [
        [timed("")],
        [timed("<timeDuration>PT1H</timeDuration><timeDate>2030-01-01</timeDate>")],
    ],
    "invalid_attribute": [
        *([timer("x", text)] for text in ("pause", "10", "PT", "P1H", "P99999999999Y", " ")),
        [timer("x", date="31/01/2030")],
        [user("x", orvanta_dueDate="tomorrow")],
        *([service("x", "h", orvanta_retries=text)] for text in ("-1", "many", "1.5", "9" * 5000)),
        *([service("x", "h", orvanta_timeout=text)] for text in ("30", "PT0S", "-PT1S", "P11Y")),
        [service("x", "h", orvanta_retryDelay="P7990Y")],
        [service("x", "")],
        [service("x", "h", extensions="<flowable:mapException/>")],
        [task("x", isForCompensation="maybe")],
        [message("x", "paid-${id}")],
        [error_end("x", "${code}")],
        [task("y" * 256)],
    ],
    "invalid_binding": [
        [service("x")],
        [script("x", " ")],
        [service("x", "h", orvanta_celeryTask="t")],
        [task("x", inputs={"a": ""})],
        [task("x", inputs={"a": "1"}, extensions='<orvanta:input name="a">2</orvanta:input>')],
    ],
    "invalid_expression": [
        *(
            [flow("x", "end", text)]
            for text in ("a >", "a > 1,000", "${bean.check()}", " ", "a.b = 1", "${a['b'] = 1}")
        ),
        [flow("x", "end", "items.some(item => item.kind = '{gift}')")],
        leaving('<conditionExpression language="feel">a</conditionExpression>'),
        [task("x", outputs={"a": "1 +"})],
        [timer("x", "${")],
        [message("x", "m", orvanta_correlationKey="")],
    ],
    "unknown_language": [[script("x", "1", "cobol")], [script("x", "1", None)]],
    "missing_script": [[service("x", orvanta_scriptPath="a.py")]],
    "invalid_script": [[script("x", "def main(:")], [script("x", "print(1)")]],
    "unknown_attribute": [
        [service("x", "h", orvanta_retires="1")],
        [service("x", "h", retries="1")],
        [service("x", "h", orvanta_queue="q")],
        [task("x", orvanta_resultVariable="r")],
        [task("x", extensions="<orvanta:inputs/>")],
        [parallel("x", inputs={"a": "1"})],
        [error_end("x", "E", outputs={"a": "1"})],
        [Part('<task id="x" xmlns:o="urn:orvanta" o:retries="1"/>', "x")],
        [declared(message("x", "m"), MESSAGE.format('orvanta:correlationkey="id"', ""))],
        leaving(conditionExpression="a"),
    ],
    "unsupported_extension": [
        [service("x", "h", flowable_class="org.shop.Charge")],
        [task("x", flowable_skipExpression="${true}")],
        [task("x", extensions="<activiti:executionListener/>")],
        [task("x", extensions="<camunda:inputOutput/>")],
        leaving("<extensionElements><flowable:executionListener/></extensionElements>"),
        [task("x", extensions=ZEEBE)],
        [
            declared(
                message("x", "m"),
                MESSAGE.format("", f"<extensionElements>{ZEEBE}</extensionElements>"),
            )
        ],
    ],
    "stray_text": [leaving("a > 1")],
}
REPORTED = {
    "dropped_attribute": [
        [user("x", flowable_formKey="form")],
        [task("x", flowable_triggerable="false")],
        [task("x", extensions="<camunda:properties/>")],
        [task("x", **{"async": "true"})],
        [task("x", extensions='<t:a xmlns:t="urn:tool"/><t:b xmlns:t="urn:tool"/>')],
    ],
    "dropped_condition": [
        [parallel("x"), flow("x", "end", "a")],
        [exclusive("x", default="x_end"), flow("x", "end", "a")],
    ],
    "unconditional_flow": [[exclusive("x"), flow("x", "a"), flow("x", "b", "b")]],
    "unreachable_element": [
        [task("alone")],
        [error_boundary("a", "x", "E"), error_boundary("b", "x", "E")],
    ],
    "undeclared_error": [
        [element("endEvent", "x", '<errorEventDefinition errorRef="E"/>', flowable_async="true")]
    ],
    "stray_text": [[element("task", "x", "note")]],
}


def cases(table):
    return [
        pytest.param(code, parts, id=f"{code}-{number}")
        for code, models in table.items()
        for number, parts in enumerate(models)
    ]


@pytest.mark.parametrize(("code", "parts"), cases(REFUSED))
def test_a_fault_is_refused_under_its_code(code, parts):
    assert [issue.code for issue in found(*parts) if issue.severity == "error"] == [code]


@pytest.mark.parametrize(("code", "parts"), cases(REPORTED))
def test_what_changes_no_outcome_is_a_warning(code, parts):
    assert [(issue.severity, issue.code) for issue in found(*parts)] == [("warning", code)]


@pytest.mark.parametrize(
    "condition",
    [
        "a.b == 1",
        "a.b >= 1",
        "s == 'a.b = 1'",
        "/a.b=1/.test(s)",
        "a.some(([b]) => b)",
        "${a.b eq 1}",
    ],
)
def test_an_equals_sign_that_assigns_nothing_is_accepted(condition):
    assert found(flow("x", "end", condition)) == []


def test_what_only_describes_a_process_is_accepted_without_a_word():
    descriptions = [
        "<documentation>About <b>it</b></documentation>",
        '<laneSet><lane id="l"><flowNodeRef>x</flowNodeRef></lane></laneSet>',
        '<textAnnotation id="n"><text>Note</text></textAnnotation>',
        '<association id="s" sourceRef="x" targetRef="n"/>',
        '<dataObject id="d" isCollection="false"/><dataObjectReference id="r" dataObjectRef="d"/>',
        '<dataStoreReference id="store"/><group id="g"/>',
    ]
    inside = (
        "<incoming>start_x</incoming><ioSpecification><inputSet/><outputSet/></ioSpecification>"
    )
    assert found(*map(Part, descriptions), element("userTask", "x", inside, name="Look")) == []


def test_a_misspelt_attribute_gets_a_suggestion():
    [issue] = found(service("x", "h", orvanta_retires="1"))
    assert "did you mean retries?" in issue.message


def test_every_problem_is_reported_at_once_by_file_line_and_element(tmp_path):
    xml = process(
        "p",
        element("callActivity", "call"),
        sub(
            "scope", service("charge", orvanta_scriptPath="scripts/charge.go", orvanta_retries="x")
        ),
        user("look", flowable_formKey="f"),
        flows("start > call > scope"),
        flow("scope", "look", "a >"),
    )
    (file := tmp_path / "order.bpmn").write_text(xml)
    with Sandbox() as box:
        with pytest.raises(DeploymentError) as refusal:
            box.deploy(file)
        assert box.processes() == []
    issues = refusal.value.issues
    assert issues == orvanta.validate(file)
    assert verdicts(issues) == [
        ("error", "missing_reference", ["call"]),
        ("error", "missing_script", ["charge"]),
        ("error", "invalid_attribute", ["charge"]),
        ("warning", "dropped_attribute", ["look"]),
        ("error", "invalid_expression", ["scope_look"]),
    ]
    for issue in issues:
        assert f'id="{issue.element_ids[0]}"' in xml.splitlines()[issue.line - 1]
        assert issue.message.startswith(f"order.bpmn:{issue.line}: ")
        assert f'"{issue.element_ids[0]}"' in issue.message
        assert (issue.message in str(refusal.value)) == (issue.severity == "error")
    assert str(tmp_path / "scripts") in issues[1].message


def test_an_unsupported_container_does_not_hide_the_problems_inside_it():
    inside = '<callActivity id="inner"/>'
    assert {
        name for _, name in errors(found(element("transaction", "x", inside, method="store")))
    } == {
        "x",
        "inner",
    }
