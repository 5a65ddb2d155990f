"""JavaScript and TypeScript on Bun and Deno."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orvanta_executors.contract import JobFailed, Script, ScriptError, Signature
from orvanta_executors.toolchains import javascript_syntax, syntax
from orvanta_executors.toolchains.base import Call, Launch, Toolchain
from orvanta_executors.workshop import Workshop, wrapper

_MONGODB_DRIVER = "mongodb@6.20.0"
_PACKAGE = re.compile(
    r"(?:npm:)?(?P<name>(?:@[\w.-]+/)?\w[\w.-]*)(?P<version>@[^/]+)?(?P<path>/.*)?"
)

# Reaches a main that is not exported. It goes last, so that lines keep their numbers.
_EXPORT = '\n;export const orvantaMain = typeof main === "function" ? main : undefined;\n'


@dataclass(frozen=True)
class JavaScript(Toolchain):
    fetch_only: bool = False
    provided: tuple[str, ...] = ()
    """Parameters that the wrapper fills."""

    file_pattern = r"orvanta-script\.[jt]s"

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
        name = f"orvanta-script.{'js' if script.name.lower().endswith(('.js', '.mjs')) else 'ts'}"
        options = {"fetchOnly": self.fetch_only, "mongodb": "db" in self.provided}
        start = f'await serve(() => import("./{name}"), {json.dumps(options)});\n'
        return name, {
            name: source + _EXPORT,
            "runner.mjs": wrapper("runner.mjs"),
            "start.mjs": f'import {{ serve }} from "./runner.mjs";\n{start}',
        }


def _in_place(files: dict[str, str], workshop: Workshop) -> Path:
    for name, text in files.items():
        workshop.write(name, text)
    return workshop.folder


class Bun(JavaScript):
    def prepare(self, script: Script, workshop: Workshop) -> Launch:
        bun = workshop.program("bun")
        imports = javascript_syntax.imports(script.text)
        packages = {node: m for node in imports if (m := _PACKAGE.fullmatch(syntax.text(node)))}
        # An installed package is imported by its bare name.
        bare = [(node, m["name"] + (m["path"] or "")) for node, m in packages.items()]
        name, files = self.files(script, syntax.replace(script.text, bare))
        wanted = {m["name"]: m["name"] for m in packages.values()}
        if "db" in self.provided:
            wanted["mongodb"] = _MONGODB_DRIVER
        wanted |= {m["name"]: m["name"] + m["version"] for m in packages.values() if m["version"]}

        def make(folder: Path) -> None:
            listing = 'require("node:module").builtinModules.join(" ")'
            builtin = set(workshop.run(bun, "--print", listing, cwd=folder).split())
            builtin -= {"ws", "undici"}  # Bun lists its stand-ins for these two packages
            if self.fetch_only:
                _refuse_system_imports(list(map(syntax.text, imports)), builtin)
            if needed := sorted(set(wanted.values()) - builtin):
                workshop.run(bun, "add", *needed, cwd=folder, failure="DependencyError")
            if self.fetch_only:
                options = ["--target=bun", "--sourcemap=inline", "--outfile=bundle.js"]
                workshop.run(bun, "build", name, *options, cwd=folder)
                (folder / "start.mjs").write_text(files["start.mjs"].replace(name, "bundle.js"))

        if wanted or (self.fetch_only and imports):
            manifest = json.dumps({"private": True, "orvanta": wanted})
            folder = workshop.build(bun, files | {"package.json": manifest}, make)
        else:
            folder = _in_place(files, workshop)
        return Launch([bun, "run", "--no-install", folder / "start.mjs"])


def _refuse_system_imports(imports: list[str], builtin: set[str]) -> None:
    for name in imports:
        if name.startswith(("node:", "bun:")) or name in builtin:
            message = f'bunnative scripts are limited to fetch, and cannot import "{name}"; use bun'
            raise JobFailed.named("CompileError", message)


class Deno(JavaScript):
    def prepare(self, script: Script, workshop: Workshop) -> Launch:
        deno = workshop.program("deno")
        imports = javascript_syntax.imports(script.text)
        prefixed = [
            (node, "npm:" + name.removeprefix("npm:"))
            for node in imports
            if _PACKAGE.fullmatch(name := syntax.text(node))
        ]
        _, files = self.files(script, syntax.replace(script.text, prefixed))
        options = ["--quiet", "--no-config", "--node-modules-dir=none"]

        def make(folder: Path) -> None:
            env = {"DENO_DIR": str(folder / "modules"), "DENO_TLS_CA_STORE": "mozilla,system"}
            command = [deno, "cache", *options, "start.mjs"]
            workshop.run(*command, cwd=folder, env=env, failure="DependencyError")

        if all(syntax.text(node).startswith("node:") for node in imports):
            folder = _in_place(files, workshop)
        else:
            folder = workshop.build(deno, files, make)
        return Launch(
            [deno, "run", *options, "--allow-all", "--no-prompt", folder / "start.mjs"],
            {"DENO_DIR": str(folder / "modules"), "DENO_TLS_CA_STORE": "mozilla,system"},
        )


BUN = Bun()
BUNNATIVE = Bun(fetch_only=True)
MONGODB = Bun(provided=("db",))
DENO = Deno()
NATIVETS = Deno(fetch_only=True)
