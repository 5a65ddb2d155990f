"""Python: the worker's interpreter, or an environment built by uv from a PEP 723 block."""

import ast
import re
import sys
import tomllib
import warnings
from pathlib import Path
from typing import Any

from orvanta_executors.contract import Parameter, Script, ScriptError, Signature
from orvanta_executors.process import WRAPPERS
from orvanta_executors.toolchains.base import Launch, Toolchain, no_main
from orvanta_executors.workshop import Workshop

_METADATA = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n)+)# ///[ \t]*$", re.MULTILINE)


def _metadata(source: str) -> tuple[str, dict[str, Any]]:
    """The script's PEP 723 block, as written and as data."""
    if not (match := _METADATA.search(source)):
        return "", {}
    try:
        return match[0], tomllib.loads(re.sub(r"(?m)^# ?", "", match[1]))
    except tomllib.TOMLDecodeError as error:
        line = source.count("\n", 0, match.start()) + 1
        raise ScriptError(f"the `/// script` block is not TOML: {error}", line) from None


def _signature(arguments: ast.arguments) -> Signature:
    positional = [*arguments.posonlyargs, *arguments.args]
    required = len(positional) - len(arguments.defaults)
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return Signature(
        (
            *(Parameter(a.arg, index < required) for index, a in enumerate(positional)),
            *(Parameter(a.arg, default is None) for a, default in keywords),
        ),
        takes_rest=arguments.kwarg is not None,
    )


def _mentions_main(statement: ast.stmt) -> bool:
    """Whether a statement might bind the name."""
    return any(
        getattr(node, "name", None) in ("main", "*")
        or getattr(node, "asname", None) == "main"
        or (isinstance(node, ast.Name) and node.id == "main" and isinstance(node.ctx, ast.Store))
        for node in ast.walk(statement)
    )


class Python(Toolchain):
    file_pattern = r"orvanta-script\.py"

    def read_signature(self, script: Script) -> Signature | None:
        source = script.dedented
        _, metadata = _metadata(source)
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source)
                compile(tree, script.name, "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            if "requires-python" in metadata:
                return None  # it may be written for a later Python than this one
            message = getattr(error, "msg", None) or str(error) or "nested too deeply"
            raise ScriptError(f"syntax error: {message}", getattr(error, "lineno", None)) from None
        for statement in reversed(tree.body):
            if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
                if statement.name == "main":
                    return _signature(statement.args)
            elif isinstance(statement, ast.ClassDef) and statement.name != "main":
                continue
            elif _mentions_main(statement):
                return None
        raise no_main("def main(amount): ...")

    def prepare(self, script: Script, workshop: Workshop) -> Launch:
        mode = "known" if self.read_signature(script) else "reflect"
        block, metadata = _metadata(script.dedented)
        if metadata.get("dependencies") or "requires-python" in metadata:
            python, import_path = str(_environment(block, metadata, workshop)), []
        else:
            python, import_path = sys.executable, [Path(entry).absolute() for entry in sys.path]
        path = workshop.write("orvanta-script.py", script.dedented)
        # A process that multiprocessing spawns finds the script's functions by importing it.
        import_path.append(workshop.write("importable/script.py", script.dedented).parent)
        serve = WRAPPERS / "python" / "orvanta_script.py"
        return Launch([python, "-u", "-X", "utf8", serve, path, mode, *import_path])


def _environment(block: str, metadata: dict[str, Any], workshop: Workshop) -> Path:
    """The interpreter of an environment that all scripts with this block share."""
    from packaging.specifiers import SpecifierSet

    uv = workshop.program("uv")
    wanted = metadata.get("requires-python", "")
    ours = ".".join(map(str, sys.version_info[:3])) in SpecifierSet(wanted)

    def make(folder: Path) -> None:
        steps: list[list[str]] = [["venv", "--python", sys.executable if ours else wanted, "env"]]
        if metadata.get("dependencies"):
            steps.append(["pip", "install", "--python", "env", "--requirements", "block.py"])
        for step in steps:
            workshop.run(uv, "--quiet", *step, cwd=folder, failure="DependencyError")

    return workshop.build(sys.executable, {"block.py": block + "\n"}, make) / "env/bin/python"


PYTHON = Python()
