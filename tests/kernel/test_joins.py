from itertools import permutations

import pytest

from orvanta import BusinessError
from support.boxes import raising
from support.models import (
    error_boundary,
    exclusive,
    flow,
    flows,
    inclusive,
    parallel,
    service,
    sub,
    task,
    user,
)

either_join = pytest.mark.parametrize("gateway", [parallel, inclusive])


def open_joins(box):
    return [join.arrived for join in box.current.joins]


@either_join
@pytest.mark.parametrize("order", list(permutations("abc")), ids="".join)
def test_a_join_fires_once_when_its_last_flow_arrives(box, gateway, order):
    branches = [f"split > {name} > join" for name in "abc"]
    box.run(
        *map(user, "abc"),
        gateway("split"),
        gateway("join"),
        flows("start > split", *branches, "join > end"),
    )
    for name in order:
        assert "join" not in box.trace()
        box.finish(name)
    assert (box.current.status, box.trace().count("end")) == ("completed", 1)


@either_join
def test_a_second_arrival_on_one_flow_opens_a_further_join(box, gateway):
    twice = flows("start > a1 > a > join > end", "start > a2 > a", "start > b1 > b > join")
    box.run(user("b1"), user("b2"), gateway("join"), twice, flows("start > b2 > b"))
    assert (open_joins(box), box.trace().count("join")) == ([["a_join"], ["a_join"]], 0)
    box.finish("b1")
    assert (open_joins(box), box.trace().count("join")) == ([["a_join"]], 1)
    assert (box.finish("b2").status, box.trace().count("join")) == ("completed", 2)


@either_join
def test_a_loop_through_a_join_fires_once_a_turn_and_never_early(box, gateway):
    box.run(
        *map(user, "ab"),
        gateway("split"),
        gateway("join"),
        task("count", outputs={"n": "n + 1"}),
        exclusive("again", default="again_end"),
        flows("start > top > split > a > join > count > again > end", "split > b > join"),
        flow("again", "top", "n < 3"),
        n=0,
    )
    for turn, (first, second) in enumerate(["ab", "ba", "ab"]):
        assert box.finish(first).variables["n"] == turn
        assert box.finish(second).variables["n"] == turn + 1
    assert box.current.status == "completed"


@either_join
def test_one_gateway_can_both_join_and_split(box, gateway):
    box.run(gateway("g"), flows("start > a > g > c", "start > b > g > d"))
    assert [box.trace().count(name) for name in "gcd"] == [1, 1, 1]


def test_a_join_with_a_hundred_branches_fires_once(box):
    names = [f"t{number}" for number in range(100)]
    branches = flows("join > end", *(f"start > {name} > join" for name in names))
    stubs = {name: lambda: 1 for name in names}
    box.run(*(service(name, "h") for name in names), parallel("join"), branches, stubs=stubs)
    assert (box.current.result, box.trace().count("end")) == (dict.fromkeys(names, 1), 1)


def test_an_inclusive_join_waits_only_for_the_branches_that_were_taken(box):
    box.run(
        *map(user, "abc"),
        inclusive("split"),
        inclusive("join"),
        [flow("split", name, f"wanted.includes('{name}')") for name in "abc"],
        flows("start > split", "a > join > end", "b > join", "c > join"),
        wanted=["a", "c"],
    )
    assert box.finish("a").status == "running"
    assert (box.finish("c").status, box.trace().count("join")) == ("completed", 1)


def test_an_inclusive_join_fires_when_the_other_branch_leaves_by_a_boundary(box):
    box.run(
        user("b"),
        service("fails", "h"),
        error_boundary("caught", "fails"),
        user("elsewhere"),
        inclusive("join"),
        flows("start > a > join > end", "start > b > fails > join", "caught > elsewhere"),
        stubs={"fails": raising(BusinessError("NO"))},
    )
    assert "join" not in box.trace()
    box.finish("b")
    assert (box.trace().count("join"), box.places) == (1, ["elsewhere"])


def test_an_inclusive_join_fires_when_the_other_branch_ends(box):
    box.run(
        user("b"),
        exclusive("g", default="g_other_end"),
        inclusive("join"),
        flows("start > a > join > end", "start > b > g > other_end"),
        flow("g", "join", "false"),
    )
    assert "join" not in box.trace()
    assert (box.finish("b").status, box.trace().count("join")) == ("completed", 1)


def test_an_inclusive_join_waits_for_a_task_that_reaches_it_only_by_its_boundary(box):
    box.run(
        user("b"),
        error_boundary("caught", "b"),
        inclusive("join"),
        flows("start > a > join > end", "start > b > other_end", "caught > join"),
    )
    assert "join" not in box.trace()
    assert (box.finish("b").status, box.trace().count("join")) == ("completed", 1)


def test_an_inclusive_join_waits_for_a_sub_process_and_for_a_token_in_incident(box):
    box.run(
        sub("scope", task("broken", inputs={"x": "y"}), flows("s_start > broken")),
        inclusive("join"),
        flows("start > a > join > end", "start > scope > join"),
    )
    assert "join" not in box.trace()
    box.set_variables(box.id, {"y": 1})
    assert (box.retry(box.incident.id).status, box.trace().count("join")) == ("completed", 1)


def test_an_inclusive_join_waits_for_tokens_held_by_an_earlier_join(box):
    box.run(
        user("c"),
        inclusive("inner"),
        inclusive("outer"),
        exclusive("g", default="g_other_end"),
        flows("start > a > outer > end", "start > b > inner > outer", "start > c > g > other_end"),
        flow("g", "inner", "false"),
    )
    assert (box.finish("c").status, box.trace().count("outer")) == ("completed", 1)


def test_an_inclusive_join_does_not_wait_for_a_token_that_could_also_reach_an_arrived_flow(box):
    box.run(
        user("later"),
        exclusive("g", default="g_a"),
        inclusive("join"),
        flows("start > a > join > end", "start > later > g > a"),
        flow("g", "join", "false"),
    )
    assert box.trace().count("join") == 1
    assert (box.finish("later").status, box.trace().count("join")) == ("completed", 2)


@either_join
def test_each_activation_of_a_sub_process_has_joins_of_its_own(box, gateway):
    inside = flows("s_start > a > join > s_end", "s_start > b > join")
    box.run(
        sub("scope", *map(user, "ab"), gateway("join"), inside),
        flows("start > x > scope", "start > y > scope"),
    )
    box.complete_task(box.user_tasks(element_id="a")[0].id)
    box.complete_task(box.user_tasks(element_id="b")[1].id)
    assert sorted(open_joins(box)) == [["a_join"], ["b_join"]]


def starving(name):
    return [
        exclusive(f"{name}_g", default=f"{name}_g_{name}_a"),
        parallel(name),
        *flows(f"{name}_g > {name}_a > {name}", f"{name}_b > {name}"),
        flow(f"{name}_g", f"{name}_b", "false"),
    ]


def test_a_join_starves_only_when_no_token_is_left_in_its_scope(box):
    assert box.run(starving("j"), user("w"), flows("start > j_g", "start > w")).status == "running"
    box.finish("w")
    assert (box.incident.cause, box.incident.element_id) == ("join_starved", "j")
    assert '"j_b_j"' in box.incident.message


def test_an_open_join_keeps_its_sub_process_from_draining(box):
    box.run(sub("scope", starving("j"), flow("s_start", "j_g")), flows("start > scope > after"))
    assert box.incident.cause == "join_starved"
    assert "after" not in box.trace()


@pytest.mark.parametrize("names", ["j", "jk"])
def test_retrying_a_starved_join_opens_an_incident_again(box, names):
    box.run(*map(starving, names), [flow("start", f"{name}_g") for name in names])
    first = box.current.incidents[0]
    incidents = box.retry(first.id).incidents
    assert sorted(incident.element_id for incident in incidents) == list(names)
    assert first.id not in [incident.id for incident in incidents]
