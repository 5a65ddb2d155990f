"""The per-node cycle and the runtime environment, as a custom element meets them."""

import logging
from datetime import timedelta
from types import SimpleNamespace

import pytest

import orvanta
from orvanta import BusinessError, ConfigurationError, DeploymentError, registry
from orvanta.extending import (
    ErrorEvent,
    MessageEvent,
    MessageWait,
    NodeDataConsumer,
    NodeDataProducer,
    NodeExecutor,
    Script,
    SignalWait,
    SynchronizingJoin,
    TimerWait,
    UserWait,
    compile_expression,
)
from support.boxes import START, Box
from support.models import (
    element,
    error_boundary,
    exclusive,
    flow,
    flows,
    message,
    process,
    sub,
    task,
    timer,
    user,
)


def onward(environment):
    return environment.node.outgoing


def doing(action):
    def execute(environment):
        action(environment)
        return onward(environment)

    return execute


def custom(tag="task", **more):
    return element(tag, "x", orvanta_element="mine", **more)


@pytest.fixture
def boxed():
    """Makes a Sandbox in which the kind "mine" has these phases."""
    boxes = []

    def make(execute=onward, extensions=None, **phases):
        mine = SimpleNamespace(execute=execute, **phases)
        boxes.append(Box(elements={"mine": mine}, **extensions or {}))
        return boxes[-1]

    yield make
    for box in boxes:
        box.close()


def test_a_node_loads_executes_and_uploads_on_one_frame_and_then_commits(boxed):
    seen = []

    def load_data(frame):
        frame.put_input("n", frame.get_data("n") + 1)
        seen.append(("load", frame.inputs, frame.outputs))

    def execute(environment):
        environment.put("out", environment.get_data("n") * 10)
        seen.append(("execute", environment.get_data("out")))
        return onward(environment)

    def upload_data(frame):
        frame.put("more", frame.evaluate(compile_expression("out + n")))
        seen.append(("upload", frame.inputs, frame.outputs))

    box = boxed(execute, load_data=load_data, upload_data=upload_data)
    assert box.run(custom(), flow("start", "x"), n=1).result == {"n": 1, "out": 20, "more": 22}
    assert seen == [
        ("load", {"n": 2}, {}),
        ("execute", 20),
        ("upload", {"n": 2}, {"out": 20, "more": 22}),
    ]


@pytest.mark.parametrize("failing", ["load_data", "execute", "upload_data"])
def test_a_node_that_fails_in_any_phase_commits_nothing(boxed, failing):
    broken = [failing]

    def phase(name):
        def run(data):
            data.put(name, True)
            data.get_data("list").append(1)
            if name == "execute":
                data.emit(MessageEvent("m"))
            if name in broken:
                raise RuntimeError("out of order")
            return onward(data)

        return run

    box = boxed(**{name: phase(name) for name in ("load_data", "execute", "upload_data")})
    box.run(custom(), message("catch", "m"), flows("start > catch", "start > x"), list=[])
    assert (box.current.variables, box.places) == ({"list": []}, ["catch", "x"])
    assert (box.incident.cause, box.incident.error["name"]) == ("engine_error", "RuntimeError")
    broken.clear()
    assert len(box.retry(box.incident.id).result) == 4


def test_a_frame_outlasts_a_wait_and_stays_private_until_the_commit(boxed):
    def execute(environment):
        environment.put("early", 1)
        return UserWait("Look", assignee="ann")

    box = boxed(execute, upload_data=lambda frame: frame.put("late", [frame.inputs, frame.result]))
    assert box.run(custom(inputs={"given": "2"}), flow("start", "x")).variables == {}
    assert box.finish("x", said=3).result == {"early": 1, "late": [{"given": 2}, {"said": 3}]}


def test_a_custom_element_has_the_standard_bindings_and_its_own_attributes(boxed):
    box = boxed(doing(lambda e: e.put("got", [e.get_data("a"), dict(e.node.attributes)])))
    part = custom(inputs={"a": "1 + 1"}, outputs={"b": "got[0] + 1"}, orvanta_colour="red")
    assert box.run(part, flow("start", "x")).result == {"got": [2, {"colour": "red"}], "b": 3}


def test_data_is_found_by_id_in_the_nearest_scope(boxed):
    box = boxed(doing(lambda e: e.put("found", [e.get_data_by_id(i) for i in ("d", "r", "top")])))
    data = (
        element("dataObject", "d", name="n"),
        element("dataObjectReference", "r", dataObjectRef="d"),
    )
    scope = sub("s", custom(), *data, flow("s_start", "x"), inputs={"n": "2"})
    box.run(scope, element("property", "top", name="m"), flow("start", "s"), n=1, m=3)
    assert box.current.result["found"] == [2, 2, 3]


@pytest.mark.parametrize("read", ["get_data", "get_data_by_id"])
def test_reading_data_that_does_not_exist_is_a_failed_input(boxed, read):
    box = boxed(doing(lambda environment: getattr(environment, read)("nothing")))
    box.run(custom(), flow("start", "x"))
    assert box.incident.cause == "input_transform_failed"
    assert '"nothing"' in box.incident.message


def test_the_environment_gives_the_instance_and_the_engines_parts(boxed, caplog):
    def look(environment):
        environment.logger.warning("from the element")
        script = Script("python3", "def main(n): return n + 1", "s")
        found = {
            "id": environment.instance_id,
            "key": environment.business_key,
            "times": [environment.now, environment.clock.now()],
            "backlog": environment.dispatcher.backlog("orvanta.python3"),
            "sum": environment.expression_engine.evaluate(compile_expression("a + 1"), {"a": b"1"}),
            "script": environment.script_engine.run(script, {"n": 2}, timeout=60).result,
            "rule": environment.rule_engine.decide("risk", {"n": 4}),
        }
        environment.put("found", found)

    rules = SimpleNamespace(decide=lambda decision, inputs: f"{decision} {inputs['n']}")
    box = boxed(doing(look), {"rule_engine": rules})
    assert box.run(custom(), flow("start", "x"), business_key="k").result["found"] == {
        "id": box.id,
        "key": "k",
        "times": [START.isoformat()] * 2,
        "backlog": 0,
        "sum": 2,
        "script": 3,
        "rule": "risk 4",
    }
    assert ("orvanta", logging.WARNING, "from the element") in caplog.record_tuples


def test_with_no_rule_engine_a_decision_is_an_incident(boxed):
    box = boxed(doing(lambda environment: environment.rule_engine.decide("risk", {})))
    box.run(custom(), flow("start", "x"))
    assert "needs a rule engine" in box.incident.message


def throw(environment):
    raise BusinessError(404)


@pytest.mark.parametrize("fail", [lambda e: e.emit(ErrorEvent(404)), throw], ids=["emit", "raise"])
def test_a_modelled_error_drops_the_frame_and_reaches_a_boundary(boxed, fail):
    box = boxed(doing(lambda environment: (environment.put("a", 1), fail(environment))))
    instance = box.run(custom(), error_boundary("b", "x", "404"), flows("start > x > normal"))
    assert (instance.result, box.trace()) == ({}, ["start", "b"])


@pytest.mark.parametrize("chains", [["start > catch", "start > x"], ["start > x > catch"]])
def test_an_emitted_message_reaches_a_catch_that_waits_now_or_later(boxed, chains):
    box = boxed(doing(lambda environment: environment.emit(MessageEvent("m", {"n": 1}))))
    assert box.run(custom(), message("catch", "m"), flows(*chains)).result == {"n": 1}


def test_terminate_commits_the_frame_and_ends_the_whole_instance(boxed):
    box = boxed(doing(lambda environment: (environment.put("a", 1), environment.terminate())))
    scope = sub("s", custom(), flows("s_start > x > never"))
    instance = box.run(scope, user("wait"), flows("start > wait", "start > s"))
    assert (instance.status, instance.result, instance.tokens) == ("terminated", {"a": 1}, [])
    assert "never" not in box.trace()


def test_the_token_follows_the_flows_that_execute_gives(boxed):
    box = boxed(lambda e: (flow for flow in e.node.outgoing if flow.target != "b"))
    box.run(custom("complexGateway"), flows("start > x > a", "x > b", "x > c"))
    assert box.trace() == ["start", "x", "a", "c"]


def test_a_custom_gateways_failed_condition_is_a_failed_condition(boxed):
    box = boxed(lambda e: [flow for flow in e.node.outgoing if e.test(flow.condition)])
    box.run(custom("complexGateway"), flow("start", "x"), flow("x", "a", "missing"))
    assert box.incident.cause == "gateway_condition_failed"


@pytest.mark.parametrize(
    "execute",
    [
        lambda e: None,
        lambda e: "x_end",
        lambda e: e.node.incoming,
        lambda e: TimerWait(e.now),
        lambda e: TimerWait(e.now.timestamp() * 1000),
        lambda e: MessageWait("m", 42),
        lambda e: e.terminate() or SignalWait("s"),
    ],
)
def test_an_element_that_breaks_its_contract_is_an_engine_error(boxed, execute):
    box = boxed(execute)
    box.run(custom(), flows("start > x > end"))
    assert (box.incident.cause, box.incident.element_id) == ("engine_error", "x")


def test_a_custom_element_can_wait_for_a_time(boxed):
    box = boxed(lambda environment: TimerWait(environment.now.timestamp() + 60))
    box.run(custom(), flow("start", "x"))
    box.advance(hours=1)
    assert box.current.ended_at == START + timedelta(minutes=1)


def test_a_custom_join_decides_when_it_is_complete(boxed):
    box = boxed(arrive=lambda join: len(join.arrived) == 2)
    chains = [f"start > {name} > x" for name in "abcd"]
    box.run(custom("complexGateway"), *map(user, "abcd"), flows(*chains, "x > end"))
    firings = []
    for name in "cadb":
        box.finish(name)
        firings.append(box.trace().count("x"))
    assert (firings, box.current.status) == ([0, 1, 1, 2], "completed")


def test_a_custom_join_that_raises_loses_no_token(boxed):
    divisor = [0]
    box = boxed(arrive=lambda join: len(join.arrived) / divisor[0] == 2)
    box.run(custom("complexGateway"), flows("start > a > x > end", "start > b > x"))
    assert {incident.cause for incident in box.current.incidents} == {"engine_error"}
    divisor[0] = 1
    box.retry_incidents()
    assert (box.current.status, box.trace().count("end")) == ("completed", 1)


def test_the_contracts_can_be_checked_at_run_time():
    join = SimpleNamespace(execute=onward, arrive=bool)
    contracts = NodeExecutor, SynchronizingJoin, NodeDataConsumer, NodeDataProducer
    assert [isinstance(join, contract) for contract in contracts] == [True, True, False, False]


def test_an_element_that_is_not_registered_is_refused_by_deploy_and_validate(box, monkeypatch):
    xml = process("p", custom(), flow("start", "x"))
    with pytest.raises(DeploymentError, match='custom element "mine"'):
        box.deploy(xml)
    monkeypatch.setattr(registry, "extensions", registry.extensions)
    orvanta.extend(elements={"mine": SimpleNamespace(execute=onward)})
    assert orvanta.validate(xml) == []
    with Box() as extended:
        assert extended.run(custom(), flow("start", "x")).status == "completed"


@pytest.mark.parametrize(
    "part",
    [custom("boundaryEvent", attachedToRef="a"), task("x", orvanta_element="scriptTask")],
    ids=["on a boundary", "under a name of BPMN"],
)
def test_a_custom_element_that_could_never_run_is_refused(boxed, part):
    with pytest.raises(DeploymentError, match='"x"'):
        boxed().run(part, flow("start", "a"))


@pytest.mark.parametrize("parts", [{"clok": None}, {"elements": {"mine": onward}}])
def test_a_wrong_extension_is_refused_at_once(parts):
    with pytest.raises(ConfigurationError, match=r"clok|mine"):
        orvanta.extend(**parts)


def test_a_custom_clock_decides_what_is_due_and_dates_the_history():
    clock = SimpleNamespace(time=START.replace(year=1999), now=lambda: clock.time)
    with Box(clock=clock) as box:
        box.run(timer("t", "P1D"), flow("start", "t"))
        box.advance(days=9)
        assert box.current.status == "running"
        clock.time += timedelta(days=1)
        box.advance()
        assert box.history(box.id)[-1].at == box.current.ended_at == clock.time


@pytest.mark.parametrize("answer", ["false", None, 0, [], True])
def test_only_a_boolean_from_a_custom_expression_engine_decides_a_condition(answer):
    with Box(expression_engine=SimpleNamespace(test=lambda *_: answer)) as box:
        box.run(exclusive("g", default="g_no"), flows("start > g > no"), flow("g", "yes", "a"))
        causes = [incident.cause for incident in box.current.incidents]
        assert causes == ([] if answer is True else ["gateway_condition_failed"])


def test_a_listener_hears_the_committed_history_and_cannot_stop_the_instance():
    heard = []
    with Box(listeners=[lambda event: 1 / 0, heard.append]) as box:
        assert box.run(flows("start > end")).status == "completed"
        assert heard == box.history(box.id)
