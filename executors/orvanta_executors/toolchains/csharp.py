"""C#, built by the SDK's compiler directly: no MSBuild and no NuGet, so it is quick and offline."""

import json
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from orvanta_executors.contract import JobFailed, Script
from orvanta_executors.toolchains.base import Launch, Toolchain
from orvanta_executors.workshop import Workshop, stamps, wrapper


def _newest(paths: Iterable[Path]) -> Path:
    found = max(paths, key=lambda p: list(map(int, re.findall(r"\d+", p.name))), default=None)
    if found is None:
        raise JobFailed.named(
            "RuntimeMissingError", "csharp needs the .NET SDK, not only a runtime"
        )
    return found


class CSharp(Toolchain):
    file_pattern = r"orvanta-script\.cs"

    def prepare(self, script: Script, workshop: Workshop) -> Launch:
        dotnet = workshop.program("dotnet")
        own = os.environ.get("ORVANTA_DOTNET_LIBS")
        libraries = sorted(Path(own).absolute().glob("*.dll")) if own else []
        files = {
            "orvanta-script.cs": script.text,
            "Runner.cs": wrapper("Runner.cs"),
            "libraries.txt": stamps(libraries),
        }

        def make(folder: Path) -> None:
            listed = workshop.run(dotnet, "--list-sdks", cwd=folder)
            sdk = _newest(Path(at, sdk) for sdk, at in re.findall(r"(\S+) \[(.+)\]", listed))
            pack = _newest(sdk.parents[1].glob("packs/Microsoft.NETCore.App.Ref/*"))
            references = [f"-r:{dll}" for dll in (*pack.glob("ref/*/*.dll"), *libraries)]
            options = ["-nologo", "-warn:0", "-debug:embedded", "-nullable:annotations"]
            options += ["-main:Orvanta.Runner", "-out:runner.dll", "orvanta-script.cs", "Runner.cs"]
            workshop.run(dotnet, sdk / "Roslyn/bincore/csc.dll", *options, *references, cwd=folder)
            framework = {
                "name": "Microsoft.NETCore.App",
                "version": f"{pack.name.split('.')[0]}.0.0",
            }
            config = {"runtimeOptions": {"framework": framework}}
            (folder / "runner.runtimeconfig.json").write_text(json.dumps(config))
            for library in libraries:
                shutil.copy(library, folder)

        return Launch([dotnet, workshop.build(dotnet, files, make) / "runner.dll"])


CSHARP = CSharp()
