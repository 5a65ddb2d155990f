"""The parameters and imports of a JavaScript or TypeScript module."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import tree_sitter_typescript
from tree_sitter import Node

from orvanta_executors.contract import Parameter, ScriptError, Signature
from orvanta_executors.toolchains import syntax
from orvanta_executors.toolchains.base import no_main

_FUNCTIONS = ("function_declaration", "function_expression", "arrow_function")


@dataclass(frozen=True)
class Layout:
    """What each position of a function takes: one named value, or an object to destructure."""

    slots: tuple[Parameter | Signature, ...]

    def signature(self, provided: tuple[str, ...]) -> Signature:
        groups = [s if isinstance(s, Signature) else Signature((s,)) for s in self.slots]
        return Signature(
            tuple(p for group in groups for p in group.parameters if p.name not in provided),
            takes_rest=any(group.takes_rest for group in groups),
        )

    def arranger(self) -> Callable[[Mapping[str, Any]], Any]:
        """Make requests that let the wrapper place each argument, and leave gaps undefined."""
        names = [slot.name if isinstance(slot, Parameter) else None for slot in self.slots]
        return lambda arguments: [names, dict(arguments)]


def _parse(source: str) -> Node:
    return syntax.parse(tree_sitter_typescript.language_typescript(), source)


def _declarations(root: Node) -> Iterator[Node]:
    for statement in syntax.children(root):
        node = statement.child_by_field_name("declaration") or statement
        if node.type in ("lexical_declaration", "variable_declaration"):
            yield from syntax.children(node)
        elif node.type != "function_signature":  # an overload, which the real one follows
            yield node


def layout_of_main(source: str) -> Layout | None:
    """Give None where only the running module can tell."""
    root = _parse(source)
    for node in _declarations(root):
        if syntax.field(node, "name") == "main":
            return _layout(node.child_by_field_name("value") or node)
    if root.has_error or any(
        node.type.endswith(("identifier", "identifier_pattern")) and node.text == b"main"
        for node in syntax.walk(root)
    ):
        return None
    raise no_main("export function main(amount) { ... }")


def layout_of_function(source: str) -> Layout | None:
    """Read the text that `Function.prototype.toString` gives."""
    nodes = syntax.walk(_parse(f"({source})"))
    return next((_layout(node) for node in nodes if node.type in _FUNCTIONS), None)


def _layout(function: Node) -> Layout | None:
    if function.type not in _FUNCTIONS:
        return None
    if single := function.child_by_field_name("parameter"):
        return Layout((Parameter(syntax.text(single), True),))
    parameters = function.child_by_field_name("parameters")
    if parameters is None or parameters.has_error:
        return None
    slots: list[Parameter | Signature] = []
    for node in syntax.children(parameters):
        pattern = node.child_by_field_name("pattern")
        required = node.type == "required_parameter" and not node.child_by_field_name("value")
        if pattern is None or pattern.type in ("this", "rest_pattern"):
            continue
        if pattern.type == "array_pattern":
            message = "main cannot destructure an array, since its parameters are filled by name"
            raise ScriptError(message, pattern.start_point[0] + 1)
        if pattern.type == "object_pattern":
            slots.append(_destructured(pattern, node, required))
        else:
            slots.append(Parameter(syntax.text(pattern), required))
    return Layout(tuple(slots))


def _destructured(pattern: Node, parameter: Node, required: bool) -> Signature:
    annotation = parameter.child_by_field_name("type")
    inline = syntax.children(annotation)
    optional = {
        syntax.field(member, "name")
        for member in syntax.children(inline[0] if inline else None)
        if any(child.type == "?" for child in member.children)
    }
    # A named type may mark members as optional, out of sight.
    required = required and (not inline or inline[0].type == "object_type")
    found = []
    for member in syntax.children(pattern):
        if member.type != "rest_pattern":
            key = member.child_by_field_name("key") or member.child_by_field_name("left") or member
            value = member.child_by_field_name("value") or member
            name = syntax.text(key).strip("\"'")
            has_default = value.type.endswith("assignment_pattern")
            found.append(Parameter(name, required and not has_default and name not in optional))
    return Signature(tuple(found), takes_rest=len(found) < len(syntax.children(pattern)))


def is_commonjs(source: str) -> bool:
    """Whether the module assigns its exports, as in `module.exports = { main }`."""
    statements = syntax.children(_parse(source))
    return not any(s.type in ("import_statement", "export_statement") for s in statements) and any(
        syntax.text(s).startswith(("module.exports", "exports.")) for s in statements
    )


def imports(source: str) -> list[Node]:
    """The specifier of each import, `import()` and `require()`, without its quotes."""
    found = []
    for node in syntax.walk(_parse(source)):
        literal = None
        if node.type in ("import_statement", "export_statement"):
            types_only = any(child.type == "type" for child in node.children)
            literal = None if types_only else node.child_by_field_name("source")
        elif node.type == "call_expression":
            callee = node.child_by_field_name("function")
            if callee and callee.type in ("import", "identifier"):
                arguments = syntax.children(node.child_by_field_name("arguments"))
                if arguments and syntax.text(callee) in ("import", "require"):
                    literal = arguments[0]
        if literal and literal.type == "string" and literal.named_child_count == 1:
            found.append(literal.named_children[0])
    return found
