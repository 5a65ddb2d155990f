"""Bash, Nushell and Ansible, which start a process for each job."""

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import tree_sitter_bash
from tree_sitter import Node

from orvanta_executors.contract import Parameter, Script, Signature
from orvanta_executors.process import WRAPPERS
from orvanta_executors.toolchains import syntax
from orvanta_executors.toolchains.base import INT64, Call, Launch, Toolchain
from orvanta_executors.workshop import Workshop

_MAX_POSITION = 255


class Command(Toolchain):
    program: str
    filename: str

    def __init__(self) -> None:
        self.file_pattern = re.escape(self.filename)

    def prepare(self, script: Script, workshop: Workshop) -> Launch:
        serve = WRAPPERS / "python" / "orvanta_command.py"
        path = workshop.write(self.filename, script.dedented)
        program = workshop.program(self.program)
        return Launch([sys.executable, "-S", serve, script.language, program, path])


def _assignments(node: Node) -> Iterator[Node]:
    """The assignments that read the script's own arguments, as other functions have their own."""
    for child in node.named_children:
        if child.type == "variable_assignment":
            yield child
        elif child.type != "function_definition" or syntax.field(child, "name") == "main":
            yield from _assignments(child)


def _positions(script: Script) -> dict[int, Parameter]:
    """The parameters that lines such as `a="$1"` and `b="${2:-x}"` name, by position."""
    found: dict[int, Parameter] = {}
    for assignment in _assignments(syntax.parse(tree_sitter_bash.language(), script.dedented)):
        value = assignment.child_by_field_name("value")
        if value and value.type == "string" and value.named_child_count == 1:
            value = value.named_children[0]
        if not value or value.type not in ("simple_expansion", "expansion"):
            continue
        _, number, *rest = map(syntax.text, value.children)
        operator = rest[0] if rest else "}"
        if (
            number.isdecimal()
            and 0 < int(number) <= _MAX_POSITION
            and operator in ("}", ":?", "?", ":-", "-")
        ):
            parameter = Parameter(syntax.field(assignment, "name"), "-" not in operator)
            found.setdefault(int(number), parameter)
    return dict(sorted(found.items()))


class Bash(Command):
    program = "bash"
    filename = "orvanta-script.sh"

    def read_signature(self, script: Script) -> Signature:
        return Signature(tuple(_positions(script).values()))

    def call(self, script: Script, loaded: dict[str, Any]) -> Call:
        names = {position: parameter.name for position, parameter in _positions(script).items()}

        def arrange(arguments: Mapping[str, Any]) -> list[Any]:
            given = {at: arguments[name] for at, name in names.items() if name in arguments}
            return [given.get(at) for at in range(1, max(given, default=0) + 1)]

        return Call(self.read_signature(script), arrange)


class Nu(Command):
    program = "nu"
    filename = "orvanta-script.nu"
    integers = INT64


class Ansible(Command):
    program = "ansible-playbook"
    filename = "orvanta-script.yml"

    def read_signature(self, script: Script) -> Signature:
        return Signature(takes_rest=True)


BASH = Bash()
NU = Nu()
ANSIBLE = Ansible()
