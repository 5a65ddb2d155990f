"""Languages whose wrapper loads the script as it is, and reads its signature by reflection."""

import re
from dataclasses import dataclass

from orvanta_executors.contract import Script
from orvanta_executors.process import WRAPPERS
from orvanta_executors.toolchains.base import INT64, Launch, Toolchain
from orvanta_executors.workshop import Workshop


@dataclass
class Interpreted(Toolchain):
    extension: str
    command: tuple[str, ...]
    integers: range | None = None

    def __post_init__(self) -> None:
        self.file_pattern = re.escape(f"orvanta-script{self.extension}")

    def source(self, script: Script) -> str:
        return script.text

    def prepare(self, script: Script, workshop: Workshop) -> Launch:
        program, *options = self.command
        path = workshop.write(f"orvanta-script{self.extension}", self.source(script))
        return Launch(
            [workshop.program(program), *options, WRAPPERS / f"runner{self.extension}", path]
        )


class Php(Interpreted):
    def source(self, script: Script) -> str:
        # The tag may be left out. It goes first, as `declare` demands, and no line moves.
        match = re.match(r"(?:#!.*)?(\s*)<\?php\b", script.text)
        return "<?php " + (match[1] + script.text[match.end() :] if match else script.text)


PHP = Php(".php", ("php", "-d", "display_errors=stderr", "-d", "log_errors=0"), INT64)
RUBY = Interpreted(".rb", ("ruby", "--encoding=UTF-8"))
R = Interpreted(".r", ("Rscript", "--no-init-file"), range(-(2**53), 2**53 + 1))
POWERSHELL = Interpreted(".ps1", ("pwsh", "-NoProfile", "-NonInteractive", "-File"))
