"""Where the tests find servers and runtimes, and what happens when one is missing."""

import os
import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
AS_ROOT = os.geteuid() == 0


def tools_prefix():
    """The folder that scripts/provision.py installs into."""
    if chosen := os.environ.get("TEST_TOOLS_PREFIX"):
        return Path(chosen).expanduser().absolute()
    # Root runs PostgreSQL as another user, who cannot read root's home folder.
    cache = "/var/cache" if AS_ROOT else os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(cache).expanduser() / "orvanta" / "tools"


def extend_path():
    """Let this process and its children find the tools. The machine's own programs come first."""
    debian_postgres = sorted(Path("/usr/lib/postgresql").glob("[1-9][0-9]/bin"), reverse=True)
    folders = [*os.get_exec_path(), *map(str, debian_postgres), str(tools_prefix() / "bin")]
    os.environ["PATH"] = os.pathsep.join(dict.fromkeys(folders))


def require(program):
    """Return the program's path, or skip the test in the program's name."""
    return shutil.which(program) or skip_without(program)


def skip_without(name):
    """Skip the test, or the module being imported, for want of a server or runtime."""
    pytest.skip(_skip_reason(name), allow_module_level=True)


def is_excused(reason):
    """Whether a skip is for want of a server that docs/testing.md lists as unobtainable."""
    page = (ROOT / "docs" / "testing.md").read_text(encoding="utf-8")
    section = page.split("\n## Unobtainable servers\n")[1].split("\n## ")[0]
    names = re.findall(r"^- `(.+?)`", section, re.MULTILINE)
    return reason in map(_skip_reason, names)


def _skip_reason(name):
    return f"{name} is not available (see docs/testing.md)"
