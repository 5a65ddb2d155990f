"""Dart, compiled to a kernel file, in which mirrors still work."""

import os
import re
from pathlib import Path

from orvanta_executors.contract import JobFailed, Script
from orvanta_executors.toolchains.base import INT64, Launch, Toolchain
from orvanta_executors.workshop import Workshop, stamps, wrapper

_FILE = "orvanta-script.dart"
_MAIN_REFUSED = re.compile(rf"{re.escape(_FILE)}:(\d+):\d+: Error: .*'main' method")


class Dart(Toolchain):
    file_pattern = re.escape(_FILE)
    integers = INT64

    def prepare(self, script: Script, workshop: Workshop) -> Launch:
        dart = workshop.program("dart")
        own = os.environ.get("ORVANTA_DART_PACKAGES")
        packages = [Path(own).absolute()] if own else []
        files = {
            _FILE: script.text,
            "runner.dart": wrapper("runner.dart"),
            "packages.txt": stamps(packages),
        }
        command = [dart, "--suppress-analytics", "compile", "kernel", "--output=runner.dill"]
        command += [*(f"--packages={path}" for path in packages), "runner.dart"]

        def make(folder: Path) -> None:
            try:
                workshop.run(*command, cwd=folder)
            except JobFailed as failed:
                # Dart restricts the parameters of a function called main, so it gets another name.
                if not (refusal := _MAIN_REFUSED.search(failed.fields["message"])):
                    raise
                lines, at = script.text.split("\n"), int(refusal[1]) - 1
                lines[at] = re.sub(r"\bmain\b", "main$", lines[at], count=1)
                (folder / _FILE).write_text("\n".join(lines), encoding="utf-8")
                workshop.run(*command, cwd=folder)

        return Launch([dart, workshop.build(dart, files, make) / "runner.dill"])


DART = Dart()
