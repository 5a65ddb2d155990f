"""What the benchmark commands share: options, progress, tables and the machine's description."""

import argparse
import json
import platform
import re
import subprocess
import sys
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import psutil

from benchmarks.systems.base import CORES


def some_of(names: Collection[str]) -> dict[str, Any]:
    """The keywords of an option that takes some of `names`, with commas between them."""

    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(names):
            raise argparse.ArgumentTypeError(f"{min(unknown)} is not one of {', '.join(names)}")
        return [name for name in names if name in text.split(",")]

    return {"type": parse, "default": list(names), "metavar": ",".join(names)}


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def machine() -> str:
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        names = re.findall(r"model name\s*: (.+)", cpuinfo.read_text())
    else:
        names = [_output("sysctl", "-n", "machdep.cpu.brand_string")]
    postgres, redis = (
        re.search(r"\d+\.[\d.]+", _output(program, "--version"))[0]
        for program in ("postgres", "redis-server")
    )
    return (
        f"{CORES} cores of {names[0] if names else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}, PostgreSQL {postgres} (fsync on), Redis {redis}"
    )


def _output(*command: str) -> str:
    return subprocess.check_output(command, text=True).strip()


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def save(path: Path, results: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(results, indent=2) + "\n")
