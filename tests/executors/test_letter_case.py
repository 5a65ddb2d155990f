"""A parameter's letter case matters only where it does in the script's language."""

from orvanta.testing import Sandbox
from support.languages import require_language
from support.models import flows, process, script


def finished(language, source, variables, **more):
    require_language(language)
    with Sandbox() as box:
        box.deploy(process("p", script("t", source, language, **more), flows("start > t > end")))
        return box.start("p", variables)


def test_powershell_fills_parameters_in_any_letter_case():
    source = "param([Parameter(Mandatory)]$Amount, $Tax, $Unit, $Rest = 4)\n"
    source += '"$Amount $Tax $Unit $Rest"'
    variables = {"amount": 1, "TAX": 0, "Tax": 2, "Unit": 0}
    instance = finished("powershell", source, variables, inputs={"unit": "3"})
    assert instance.variables["t"] == "1 2 3 4"


def test_python_tells_letter_cases_apart():
    instance = finished("python3", "def main(Amount=0): return Amount", {"amount": 1})
    assert instance.variables["t"] == 0
