"""Go: the script is a package of a generated module."""

import json
import re
from pathlib import Path

import tree_sitter_go
from tree_sitter import Node

from orvanta_executors.contract import Parameter, Script, ScriptError, Signature
from orvanta_executors.toolchains import syntax
from orvanta_executors.toolchains.base import Launch, Toolchain, no_main
from orvanta_executors.workshop import Workshop, wrapper

_REQUIRE = re.compile(r"^\s*//\s*require +(\w\S*\.\S+)[ @]+(v\S+)\s*$", re.MULTILINE)


def _parse(script: Script) -> Node:
    return syntax.parse(tree_sitter_go.language(), script.text)


class Go(Toolchain):
    file_pattern = r"orvanta-script\.go"

    def read_signature(self, script: Script) -> Signature | None:
        root = _parse(script)
        for node in syntax.children(root):
            if node.type == "function_declaration" and syntax.field(node, "name") == "main":
                break
        else:
            if root.has_error:
                return None
            raise no_main("func main(amount int) (any, error)")
        if (parameters := node.child_by_field_name("parameters")) is None or parameters.has_error:
            return None
        found = []
        for group in syntax.children(parameters):
            if not (names := group.children_by_field_name("name")):
                raise ScriptError("each parameter of main needs a name", group.start_point[0] + 1)
            optional = syntax.field(group, "type")[0] == "*" or group.type.startswith("variadic")
            found += [Parameter(syntax.text(name), not optional) for name in names]
        return Signature(tuple(found))

    def prepare(self, script: Script, workshop: Workshop) -> Launch:
        go = workshop.program("go")
        signature = self.read_signature(script)
        names = json.dumps([p.name for p in signature.parameters] if signature else [])
        # Only outside package main may a function main have parameters.
        clauses = [n for n in syntax.children(_parse(script)) if n.type == "package_clause"]
        source = syntax.replace(script.text, [(node, "package inner") for node in clauses])
        files = {
            "main.go": wrapper("runner.go"),
            "inner/orvanta-script.go": source if clauses else f"package inner; {source}",
            "inner/export.go": "package inner\n\nvar OrvantaMain = main\n"
            f"var OrvantaParameters = []string{{{names[1:-1]}}}\n",
        }
        pins = [f"{module}@{version}" for module, version in _REQUIRE.findall(source)]

        def make(folder: Path) -> None:
            env = {"GOWORK": "off"}
            workshop.run(go, "mod", "init", "orvanta", cwd=folder, env=env)
            for step in [*(["get", pin] for pin in pins), ["mod", "tidy"]]:
                workshop.run(go, *step, cwd=folder, env=env, failure="DependencyError")
            workshop.run(go, "build", "-buildvcs=false", "-o", "runner", cwd=folder, env=env)
            if signature is None:
                raise ScriptError("cannot read the parameters of main")

        return Launch([workshop.build(go, files, make) / "runner"])


GO = Go()
