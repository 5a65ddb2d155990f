"""Rust: the script is a module of a generated crate."""

import re
import shutil
import textwrap
import tomllib
from pathlib import Path

import tree_sitter_rust
from tree_sitter import Node

from orvanta_executors.contract import Parameter, Script, ScriptError, Signature
from orvanta_executors.toolchains import syntax
from orvanta_executors.toolchains.base import Launch, Toolchain, no_main
from orvanta_executors.workshop import Workshop, wrapper

_CARGO_BLOCK = re.compile(r"^\s*//! *```cargo *\n((?: *//!.*\n)*?) *//! *```", re.MULTILINE)
_PACKAGE = """\
[package]
name = "runner"
version = "0.0.0"
edition = "2021"
[workspace]
[profile.release]
debug = "line-tables-only"
overflow-checks = true
"""
_CRATES = {
    "anyhow": 'version = "1"',
    "serde": 'version = "1"\nfeatures = ["derive"]',
    "serde_json": 'version = "1"\nfeatures = ["float_roundtrip", "preserve_order"]',
}
_TOKIO = {"tokio": 'version = "1"\nfeatures = ["full"]'}


def _main(script: Script) -> Node | None:
    root = syntax.parse(tree_sitter_rust.language(), script.text)
    for node in syntax.children(root):
        if node.type == "function_item" and syntax.field(node, "name") == "main":
            return node
    if root.has_error:
        return None
    raise no_main("fn main(amount: i64) -> anyhow::Result<i64>")


def _parameters(main: Node) -> list[Node]:
    nodes = syntax.children(main.child_by_field_name("parameters"))
    return [node for node in nodes if node.type == "parameter"]


def _name(parameter: Node) -> str:
    name = syntax.field(parameter, "pattern").removeprefix("r#")
    if not name.isidentifier():
        raise ScriptError("each parameter of main needs a plain name", parameter.start_point[0] + 1)
    return name


def _is_a(name: str, node: Node, field: str) -> bool:
    """Whether a type is the named generic, under any path."""
    return syntax.field(node, field).partition("<")[0].strip().endswith(name)


def _is_async(main: Node) -> bool:
    return any(c.type == "function_modifiers" and "async" in syntax.text(c) for c in main.children)


def _source(script: Script, main: Node | None) -> str:
    """The script, followed by the one function that may call its private main."""
    if main is None:  # the compiler has a better account of what is wrong
        return (
            f"{script.text}\npub fn orvanta_call(_: &::serde_json::Value) -> crate::Reply "
            '{ compile_error!("cannot read the parameters of main") }\n'
        )
    arguments = []
    for parameter in _parameters(main):
        kind = syntax.field(parameter, "type").replace(" ", "")
        value = f'crate::argument(given, "{_name(parameter)}")?'
        if kind.startswith("&["):
            value = f'&crate::argument::<Vec<_>>(given, "{_name(parameter)}")?'
        elif kind.startswith("&") and kind != "&str":
            value = f'&crate::argument::<{kind[1:]}>(given, "{_name(parameter)}")?'
        arguments.append(value)
    call = f"main({', '.join(arguments)})"
    if _is_async(main):
        call = f"::tokio::runtime::Runtime::new().map_err(crate::failed)?.block_on({call})"
    if _is_a("Result", main, "return_type"):
        call += ".map_err(crate::failed)?"
    # #[tokio::main] allows no parameters, and the runtime above does its work.
    before = main.prev_named_sibling
    attributes = [before] if before and syntax.text(before) == "#[tokio::main]" else []
    return (
        f"{syntax.replace(script.text, [(node, '') for node in attributes])}\n"
        "pub fn orvanta_call(given: &::serde_json::Value) -> crate::Reply "
        f"{{ crate::returned({call}) }}\n"
    )


def _manifest(script: Script, crates: dict[str, str]) -> str:
    match = _CARGO_BLOCK.search(script.text)
    block = textwrap.dedent(re.sub(r"(?m)^ *//!", "", match[1])) if match else ""
    try:
        declared = tomllib.loads(block).get("dependencies", {})
    except tomllib.TOMLDecodeError as error:
        raise ScriptError(f"the cargo block is not TOML: {error}") from None
    # Under a target that always matches, our features add to those that the script asks for.
    ours = "".join(
        f"[target.'cfg(all())'.dependencies.{name}]\n{entry}\n"
        for name, entry in crates.items()
        if name in _CRATES or name not in declared
    )
    return f"{_PACKAGE}{block}\n{ours}"


class Rust(Toolchain):
    file_pattern = r"orvanta-script\.rs"
    integers = range(-(2**63), 2**64)

    def read_signature(self, script: Script) -> Signature | None:
        if (main := _main(script)) is None:
            return None
        found = _parameters(main)
        return Signature(tuple(Parameter(_name(p), not _is_a("Option", p, "type")) for p in found))

    def prepare(self, script: Script, workshop: Workshop) -> Launch:
        cargo = workshop.program("cargo")
        main = _main(script)
        manifest = _manifest(script, _CRATES | _TOKIO if main and _is_async(main) else _CRATES)
        files = {
            "Cargo.toml": manifest,
            "src/main.rs": wrapper("runner.rs"),
            "src/orvanta-script.rs": _source(script, main),
        }

        def make(folder: Path) -> None:
            # Scripts share one target folder, so each dependency is compiled once. Each needs a
            # name of its own there.
            name, target = folder.name, workshop.cache / "cargo"
            (folder / "Cargo.toml").write_text(manifest.replace('"runner"', f'"{name}"', 1))
            workshop.run(cargo, "fetch", "--quiet", cwd=folder, failure="DependencyError")
            options = ["--release", "--quiet", "--message-format=short", f"--target-dir={target}"]
            workshop.run(cargo, "build", *options, cwd=folder)
            shutil.copy(target / "release" / name, folder / "runner")

        runner = workshop.build(cargo, files, make) / "runner"
        return Launch([runner], {"RUST_LIB_BACKTRACE": "1"})


RUST = Rust()
