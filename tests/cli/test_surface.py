"""What needs no database: the set of commands, parsing, settings and refusals."""

import inspect
import re
import subprocess
import sys
from typing import get_args

import pytest
import typer

from orvanta import Engine, records
from orvanta.cli import app, options
from orvanta.engine import OPERATIONS
from orvanta.engine.operations import base
from orvanta.kernel import state
from orvanta.settings import Settings
from orvanta_executors import LANGUAGES
from support.models import element, flows, process, user
from support.programs import ROOT
from support.servers import free_port

COMMANDS = typer.main.get_command(app).commands
SPELT_OTHERWISE = {"source": "model", "variables": "var"}
PYTHON_ONLY = {"self", "connection", "progress", "files"}


@pytest.mark.parametrize("name", [*OPERATIONS, "wait"])
def test_each_operation_is_a_command_with_all_of_its_arguments(name):
    offered = {parameter.name for parameter in COMMANDS[name.replace("_", "-")].params}
    wanted = inspect.signature(getattr(Engine, name)).parameters.keys() - PYTHON_ONLY
    assert {SPELT_OTHERWISE.get(w, w) for w in wanted} | {"json", "workspace", "actor"} <= offered


def test_the_choices_of_options_are_the_engines():
    assert options.PAGE_SIZE == base.PAGE_SIZE
    for ours, theirs in (
        (options.LiveStatus, state.LiveStatus),
        (options.InstanceStatus, state.Status),
        (options.Cause, state.Cause),
        (options.JobStatus, records.JobStatus),
    ):
        assert set(get_args(ours)) == set(get_args(theirs))


def test_the_manual_names_every_command_and_setting():
    page = (ROOT / "docs" / "cli.md").read_text()
    assert [name for name in COMMANDS if not re.search(f"`{name}[ `]", page)] == []
    page = (ROOT / "docs" / "settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`ORVANTA_{name.upper()}`" not in page] == []


def test_help_loads_neither_the_engine_nor_celery():
    command = [sys.executable, "-X", "importtime", "-m", "orvanta", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "complete-task" in done.stdout
    assert loaded & {"typer", "sqlalchemy", "celery", "pydantic", "lxml"} == {"typer"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("120", 120),
        ("-1.50", -1.5),
        ("true", True),
        ("null", None),
        ('"120"', "120"),
        ('{"a": [1, "é"]}', {"a": [1, "é"]}),
        ("12345678901234567890", 12345678901234567890),
        *(
            (same, same)
            for same in (
                *("007", "NaN", "Infinity", "-Infinity", "[NaN]", "1e999", "1e-999", "True", ""),
                *("+49123", "1_000", "a=b", "0.12345678901234567890123", "{broken", "9" * 5000),
            )
        ),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_variable_is_json_only_where_that_is_exact(text, expected):
    found = options.variables([f"x={text}"], None)["x"]
    assert (found, type(found)) == (expected, type(expected))


@pytest.mark.parametrize(
    "arguments",
    [
        "no-such-command",
        "start",
        "start p --var amount",
        "start p --var =1",
        "start p --vars missing.json",
        "start p --vars list.json",
        "start p --vars broken.json",
        "start p --var x=" + "[" * 100_000,
        "instances --status finished",
        "instances --limit 0",
        "retry",
        "retry abc-1 --process p",
        "migrate",
        "migrate abc --process p",
        "set-variables abc",
        "prune",
    ],
    ids=lambda arguments: arguments[:40],
)
def test_wrong_usage_exits_with_2(offline, arguments):
    offline.save("list.json", "[1]")
    offline.save("broken.json", "{")
    output = offline(*arguments.split(), status=2)
    assert (output.out, "Usage" in output.err) == ("", True)


def test_with_no_settings_a_command_refuses_and_creates_nothing(offline, tmp_path):
    assert "orvanta up" in offline("start", "order", status=1).err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("database", "broker", "cause"),
    [
        ("postgresql://u:hunter2@127.0.0.1:{port}/db", "redis://127.0.0.1:{port}", "cannot use"),
        ("mysql://u:hunter2@127.0.0.1/db", "redis://127.0.0.1:{port}", "PostgreSQL or SQLite"),
        ("u:hunter2@127.0.0.1", "redis://127.0.0.1:{port}", "database URL"),
        ("sqlite:///a.db", "redis://:hunter2/x@127.0.0.1:{port}", "ORVANTA_BROKER_URL"),
        ("sqlite:///a.db", "hunter2", "ORVANTA_BROKER_URL"),
        ("sqlite:///a.db", "reddis://:hunter2@127.0.0.1:{port}", "ORVANTA_BROKER_URL"),
        ("", "redis://:hunter2@127.0.0.1:{port}", "ORVANTA_DATABASE_URL"),
    ],
)
def test_a_bad_setting_is_one_line_with_no_password(offline, monkeypatch, database, broker, cause):
    monkeypatch.setenv("ORVANTA_DATABASE_URL", database.format(port=free_port()))
    monkeypatch.setenv("ORVANTA_BROKER_URL", broker.format(port=free_port()))
    [line] = offline("processes", status=1).err.splitlines()
    assert cause in line
    assert "hunter2" not in line


def test_validate_reports_every_file_and_fails_on_any_error(offline):
    good = offline.save("good.bpmn", process("p", flows("start > end")))
    bad = offline.save("bad.bpmn", process("p", element("oddTask", "t"), flows("start > t > end")))
    assert offline("validate", good).out == "good.bpmn is valid\n"
    assert offline.json("validate", good) == []
    lines = offline("validate", bad, "absent.bpmn", good, status=1).out.splitlines()
    assert lines[0].startswith("error: bad.bpmn:3:")
    assert lines[-2].startswith("error: absent.bpmn")
    assert lines[-1] == "good.bpmn is valid"
    assert offline.json("validate", bad, status=1)[0]["code"] == "unsupported_element"


def test_validate_from_says_whether_instances_could_migrate(offline):
    old = offline.save("old.bpmn", process("p", user("a"), flows("start > a > end")))
    new = offline.save("new.bpmn", process("p", user("b"), flows("start > b > end")))
    assert "can migrate" in offline("validate", old, "--from", old).out
    issues = offline.json("validate", new, "--from", old, status=1)
    assert ("element_removed", ["a"]) in [(i["code"], i["element_ids"]) for i in issues]


def test_validate_knows_the_elements_of_orvanta_imports(terminal):
    rule = element("task", "t", orvanta_element="rule")
    model = terminal.save("m.bpmn", process("p", rule, flows("start > t > end")))
    terminal.save(
        "plugin.py",
        "import orvanta\nfrom orvanta.kernel.elements import BUILT_IN\n"
        "orvanta.extend(elements={'rule': BUILT_IN['task']})",
    )
    terminal("validate", model).ends(1)
    terminal("validate", model, ORVANTA_IMPORTS="plugin").ends(0)


def test_run_makes_no_stack_for_a_mistyped_path(offline, tmp_path):
    output = offline("run", "absent.bpmn", "--json", status=1)
    assert (output.out, "absent.bpmn" in output.err) == ("", True)
    assert list(tmp_path.iterdir()) == []


def test_languages_says_what_runs_here_and_how_to_get_the_rest(offline, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    found = {row["name"]: row for row in offline.json("languages")}
    assert found.keys() == LANGUAGES.keys()
    assert (found["python3"]["available"], found["ruby"]["available"]) == (True, False)
    assert re.search(r"^ruby +missing +yes +conda install .*ruby$", offline("languages").out, re.M)
