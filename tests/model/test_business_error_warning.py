"""The warning for a boundary that waits for a code which the task's language cannot carry."""

import pytest

import orvanta
from orvanta.testing import Sandbox
from orvanta_executors import LANGUAGES
from support.models import error_boundary, flow, flows, process, script, service, sub

CAN = dict.fromkeys(
    ["bun", "bunnative", "deno", "mongodb", "nativets"], "export function main() {}"
) | {
    "csharp": "class Script { public static int Main() => 1; }",
    "dart": "main() => 1;",
    "go": "package inner\nfunc main() (any, error) { return 1, nil }",
    "groovy": "def main() { 1 }",
    "java": "public class Main { public static int main() { return 1; } }",
    "kotlin": "fun main() = 1",
    "php": "<?php function main() { return 1; }",
    "powershell": "1",
    "python3": "def main(): pass",
    "rlang": "main <- function() 1",
    "ruby": "def main = 1",
    "rust": "fn main() -> i64 { 1 }",
}
QUERIES = ["postgresql", "mysql", "mssql", "bigquery", "snowflake", "oracledb", "duckdb"]
CANNOT = {
    "bash": ("exit 1", "exit status"),
    "ansible": ("- hosts: localhost\n  tasks: []", "play"),
    "nu": ("def main [] { 1 }", "Nushell"),
    "graphql": ("{ orders }", "query"),
} | dict.fromkeys(QUERIES, ("select 1", "query"))


def model(source="exit 1", language="bash", code="NO_STOCK", **more):
    parts = script("pick", source, language, **more), error_boundary("short", "pick", code)
    return process("p", *parts, flow("start", "pick"))


def test_every_language_is_in_one_of_the_two_groups():
    assert (len(CAN), len(CANNOT), {*CAN, *CANNOT}) == (17, 11, set(LANGUAGES))


@pytest.mark.parametrize("language", CAN)
def test_a_language_that_can_carry_a_code_gets_no_warning(language):
    assert orvanta.validate(model(CAN[language], language)) == []


@pytest.mark.parametrize("language", CANNOT)
def test_the_warning_names_the_task_the_boundary_the_code_and_the_reason(language):
    source, reason = CANNOT[language]
    [issue] = orvanta.validate(model(source, language))
    assert (issue.severity, issue.code) == ("warning", "business_error_unsupported")
    assert issue.element_ids == ["pick", "short"]
    for word in '"pick"', '"short"', '"NO_STOCK"', language, reason:
        assert word in issue.message


def test_deploy_gives_the_same_warning_every_time_and_still_deploys():
    with Sandbox() as box:
        for _ in range(2):
            assert box.deploy(model()).warnings == orvanta.validate(model()) != []
        assert [found.id for found in box.processes()] == ["p"]


def test_boundaries_on_enclosing_sub_processes_count_and_those_beside_the_task_do_not():
    inner = sub("inner", service("pick", orvanta_scriptPath="pick.sh"), flow("i_start", "pick"))
    outer = sub("outer", inner, error_boundary("near", "inner", "A"), flow("o_start", "inner"))
    boundaries = error_boundary("far", "outer", "B"), error_boundary("beside", "next", "C")
    xml = process("p", outer, *boundaries, flows("start > outer > next"))
    issues = orvanta.validate(xml, {"pick.sh": "exit 1"})
    assert [issue.element_ids for issue in issues] == [["pick", "near"], ["pick", "far"]]


def test_a_catch_all_boundary_gets_no_warning():
    assert orvanta.validate(model(code=None)) == []


@pytest.mark.parametrize("vendor", ["flowable", "activiti", "camunda"])
@pytest.mark.parametrize(("name", "count"), [("", 0), ("OSError", 1)])
def test_only_a_catch_all_mapping_clears_the_warning(vendor, name, count):
    mapping = f'<{vendor}:mapException errorCode="NO_STOCK">{name}</{vendor}:mapException>'
    assert len(orvanta.validate(model(extensions=mapping))) == count
