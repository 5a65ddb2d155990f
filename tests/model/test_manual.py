"""The reference page lists exactly what the engine has."""

import ast
import re
from typing import get_args

from orvanta.kernel.elements import BUILT_IN
from orvanta.kernel.state import Cause
from orvanta.records import TokenState
from support.programs import ROOT


def rows(heading):
    """The names in the first column of the table that has this first heading."""
    page = (ROOT / "docs/elements.md").read_text()
    table = page[page.index(f"| {heading} |") :].partition("\n\n")[0]
    return set(re.findall(r"^\| `(\w+)` \|", table, re.M))


def test_the_page_has_a_row_for_each_kind_that_can_be_deployed():
    assert rows("Kind") == BUILT_IN.keys()


def test_the_page_has_a_row_for_each_cause_and_token_state():
    assert rows("Cause") == set(get_args(Cause))
    assert rows("Token's `state`") == set(get_args(TokenState))


def test_the_page_has_a_row_for_each_issue_code():
    position = {"refuse": 0, "warn": 0, "checked": 0, "report": 0, "UnreadableError": 1}
    codes = set()
    for file in (ROOT / "orvanta/model").glob("*.py"):
        for call in ast.walk(ast.parse(file.read_text())):
            name = ast.unparse(call.func).rpartition(".")[2] if isinstance(call, ast.Call) else None
            if name in position and isinstance(code := call.args[position[name]], ast.Constant):
                codes.add(code.value)
    assert rows("Code") == codes - {"error", "warning"}
