"""What the one program runner needs to know about a language."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from orvanta_executors.contract import Script, ScriptError, Signature
from orvanta_executors.workshop import Workshop

INT64 = range(-(2**63), 2**63)


@dataclass(frozen=True)
class Launch:
    """The command that starts a script's wrapper."""

    command: Sequence[str | Path]
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Call:
    """How to call a loaded script: its signature, and the request for some arguments."""

    signature: Signature
    arrange: Callable[[Mapping[str, Any]], Any] = dict


class Toolchain:
    file_pattern: str
    """Matches the script's file name in messages, where the script's own name replaces it."""

    integers: range | None = None
    """The integers that the language holds exactly, if it would round the others in silence."""

    def read_signature(self, script: Script) -> Signature | None:
        """Read the signature without the runtime, or give None to leave it to reflection."""
        return None

    def prepare(self, script: Script, workshop: Workshop) -> Launch:
        """Install dependencies and compile, as far as the language needs it."""
        raise NotImplementedError

    def call(self, script: Script, loaded: dict[str, Any]) -> Call:
        """`loaded` is what the wrapper reported once it had loaded the script."""
        return Call(self.read_signature(script) or msgspec.convert(loaded, Signature))


def no_main(example: str) -> ScriptError:
    return ScriptError(f"the script has no function main; write one such as `{example}`")
