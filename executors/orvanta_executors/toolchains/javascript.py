"""JavaScript and TypeScript on Bun and Deno."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tree_sitter import Node

from orvanta_executors.contract import Script, ScriptError, Signature
from orvanta_executors.toolchains import javascript_syntax, syntax
from orvanta_executors.toolchains.base import Call, Launch, Toolchain
from orvanta_executors.workshop import Workshop, wrapper

_MONGODB_DRIVER = "mongodb@6.20.0"
_PACKAGE = re.compile(
    r"(?:npm:)?(?P<name>(?:@[\w.-]+/)?\w[\w.-]*)(?P<version>@[^/]+)?(?P<path>/.*)?"
)

# These must never be looked for in the npm registry, where strangers hold some of the names.
_BUILT_IN = re.compile(
    r"""(node|bun):.* | (
    assert | async_hooks | buffer | bun | child_process | cluster | console | constants | crypto
    | dgram | diagnostics_channel | dns | domain | events | fs | http | http2 | https | inspector
    | module | net | os | path | perf_hooks | process | punycode | querystring | readline | repl
    | stream | string_decoder | sys | timers | tls | trace_events | tty | url | util | v8 | vm
    | wasi | worker_threads | zlib )(/.+)?""",
    re.VERBOSE,
)

# Reaches a main that is not exported. It goes last, so that lines keep their numbers.
_EXPORT = '\n;export const orvantaMain = typeof main === "function" ? main : undefined;\n'


@dataclass(frozen=True)
class JavaScript(Toolchain):
    fetch_only: bool = False
    provided: tuple[str, ...] = ()
    """Parameters that the wrapper fills."""

    file_pattern = r"orvanta-script\.c?[jt]s"

    def read_signature(self, script: Script) -> Signature | None:
        layout = javascript_syntax.layout_of_main(script.text)
        return layout.signature(self.provided) if layout else None

    def call(self, script: Script, loaded: dict[str, Any]) -> Call:
        layout = javascript_syntax.layout_of_main(script.text)
        layout = layout or javascript_syntax.layout_of_function(loaded["source"])
        if layout is None:
            raise ScriptError("cannot tell the parameters of main; declare it as a function")
        return Call(layout.signature(self.provided), layout.arranger())

    def files(self, script: Script, source: str) -> tuple[str, dict[str, str]]:
        """The script's file name, and all the files of its runner."""
        if javascript_syntax.is_commonjs(source):
            name = "orvanta-script.cjs"
        else:
            is_plain = script.name.lower().endswith((".js", ".mjs"))
            name, source = f"orvanta-script.{'js' if is_plain else 'ts'}", source + _EXPORT
        options = {"fetchOnly": self.fetch_only, "mongodb": "db" in self.provided}
        start = f'await serve(() => import("./{name}"), {json.dumps(options)});\n'
        return name, {
            name: source,
            "runner.mjs": wrapper("runner.mjs"),
            "start.mjs": f'import {{ serve }} from "./runner.mjs";\n{start}',
        }


def _imports(script: Script) -> tuple[list[Node], list[Node]]:
    """The specifiers of the runtime's own modules, and all the others."""
    found = javascript_syntax.imports(script.text)
    built_in = [node for node in found if _BUILT_IN.fullmatch(syntax.text(node))]
    return built_in, [node for node in found if node not in built_in]


def _in_place(files: dict[str, str], workshop: Workshop) -> Path:
    for name, text in files.items():
        workshop.write(name, text)
    return workshop.folder


class Bun(JavaScript):
    def prepare(self, script: Script, workshop: Workshop) -> Launch:
        bun = workshop.program("bun")
        built_in, others = _imports(script)
        if self.fetch_only and built_in:
            problem = f'cannot import "{syntax.text(built_in[0])}"; use bun'
            raise ScriptError(
                f"bunnative scripts are limited to fetch, and {problem}",
                built_in[0].start_point[0] + 1,
            )
        packages = {node: m for node in others if (m := _PACKAGE.fullmatch(syntax.text(node)))}
        # An installed package is imported by its bare name.
        bare = [(node, m["name"] + (m["path"] or "")) for node, m in packages.items()]
        name, files = self.files(script, syntax.replace(script.text, bare))
        wanted = {m["name"]: m["name"] for m in packages.values()}
        if "db" in self.provided:
            wanted["mongodb"] = _MONGODB_DRIVER
        wanted |= {m["name"]: m["name"] + m["version"] for m in packages.values() if m["version"]}

        def make(folder: Path) -> None:
            workshop.run(bun, "add", *wanted.values(), cwd=folder, failure="DependencyError")
            if self.fetch_only:
                options = ["--target=bun", "--sourcemap=inline", "--outfile=bundle.js"]
                workshop.run(bun, "build", name, *options, cwd=folder)
                (folder / "start.mjs").write_text(files["start.mjs"].replace(name, "bundle.js"))

        if wanted:
            manifest = json.dumps({"private": True, "orvanta": wanted})
            folder = workshop.build(bun, files | {"package.json": manifest}, make)
        else:
            folder = _in_place(files, workshop)
        return Launch([bun, "run", "--no-install", folder / "start.mjs"])


class Deno(JavaScript):
    def prepare(self, script: Script, workshop: Workshop) -> Launch:
        deno = workshop.program("deno")
        built_in, others = _imports(script)
        prefixed = [(node, "node:" + syntax.text(node).removeprefix("node:")) for node in built_in]
        prefixed += [
            (node, "npm:" + name.removeprefix("npm:"))
            for node in others
            if _PACKAGE.fullmatch(name := syntax.text(node))
        ]
        _, files = self.files(script, syntax.replace(script.text, prefixed))
        options = ["--quiet", "--no-config", "--node-modules-dir=none"]

        def env(folder: Path) -> dict[str, str]:
            return {"DENO_DIR": str(folder / "modules"), "DENO_TLS_CA_STORE": "mozilla,system"}

        def make(folder: Path) -> None:
            command = [deno, "cache", *options, "start.mjs"]
            workshop.run(*command, cwd=folder, env=env(folder), failure="DependencyError")

        folder = workshop.build(deno, files, make) if others else _in_place(files, workshop)
        start = folder / "start.mjs"
        return Launch([deno, "run", *options, "--allow-all", "--no-prompt", start], env(folder))


BUN = Bun()
BUNNATIVE = Bun(fetch_only=True)
MONGODB = Bun(provided=("db",))
DENO = Deno()
NATIVETS = Deno(fetch_only=True)
