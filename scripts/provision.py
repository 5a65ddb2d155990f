"""Install the missing programs of environment.yml from conda-forge.

Run by `make test` and `make runtimes`, with the names of groups as arguments.
"""

import os
import re
import shutil
import subprocess
import sys

from orvanta_executors.environment import find_program
from support.programs import ROOT, extend_path, tools_prefix

INSTALLERS = ("micromamba", "mamba", "conda")
EMULATOR = ["fakesnow[server]==0.12.1", "--with", "snowflake-connector-python<5"]
ENTRY = re.compile(r"- (?P<package>\S+) +# (?P<group>core|runtimes): (?P<program>\S+)")


def missing_packages(groups: list[str]) -> list[str]:
    missing = []
    lines = (ROOT / "environment.yml").read_text(encoding="utf-8").splitlines()
    for number, line in enumerate(map(str.strip, lines), start=1):
        if not line.startswith("-"):
            continue
        entry = ENTRY.fullmatch(line)
        if not entry:
            sys.exit(f"environment.yml:{number}: expected `- PACKAGE  # core|runtimes: PROGRAM`")
        if entry["group"] in groups and not find_program(entry["program"]):
            missing.append(entry["package"])
    return missing


def install(installer: str, packages: list[str]) -> bool:
    prefix = tools_prefix()
    print(f"Installing {', '.join(packages)} into {prefix}", flush=True)
    # This file makes a folder an environment. `create` would too, but may wipe what is there.
    history = prefix / "conda-meta" / "history"
    history.parent.mkdir(parents=True, exist_ok=True)
    history.touch()
    command = [installer, "install", "--yes", "--quiet", "--prefix", str(prefix)]
    command += ["--override-channels", "--channel", "conda-forge", *packages]
    return subprocess.run(command).returncode == 0


def install_python_parts() -> None:
    """Install the drivers of the query languages, Ansible, and the Snowflake emulator."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    python = ["--python", sys.executable]
    subprocess.run([*uv, "pip", "install", *python, "--editable", f"{ROOT}[languages]"], check=True)
    if not find_program("fakesnow"):
        # It pins packages that we use too, so it gets an environment of its own.
        places = {"UV_TOOL_DIR": tools_prefix() / "uv", "UV_TOOL_BIN_DIR": tools_prefix() / "bin"}
        command = [*uv, "tool", "install", *python, *EMULATOR]
        subprocess.run(command, env=os.environ | places, check=True)


def main(groups: list[str]) -> None:
    extend_path()
    if "runtimes" in groups:
        install_python_parts()
    packages = missing_packages(groups)
    if not packages:
        return
    installer = next(filter(None, map(shutil.which, INSTALLERS)), None)
    if not installer:
        sys.exit(f"Cannot install {', '.join(packages)}: found none of {', '.join(INSTALLERS)}.")
    os.umask(0o022)  # PostgreSQL may run as another user.
    if not install(installer, packages) and len(packages) > 1:
        # A package that this platform lacks must not keep the others out.
        for package in packages:
            install(installer, [package])
    if packages := missing_packages(groups):
        sys.exit(f"Could not install {', '.join(packages)}.")


if __name__ == "__main__":
    main(sys.argv[1:])
