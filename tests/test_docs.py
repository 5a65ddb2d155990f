"""Runs the examples of each page from top to bottom, in a folder that holds `examples/`.

- A block with `title="path"` is saved as that file.
- The `python` blocks of a page run in one interpreter.
- In an `sh` block, each line that starts with `orvanta ` must succeed.
- A page with `<!-- workers -->` gets a database, a broker and a worker, which starts once the
  files above the first example are saved. It may hold settings: `<!-- workers imports=shop -->`.
- A block that follows `<!-- not run: reason -->` is left out.
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.cluster import Cluster
from support.programs import ROOT
from support.servers import Redis

BLOCK = re.compile(r'(<!-- not run: .+ -->\n+)?^```(\w+)(?: title="(.+)")?\n((?s:.*?))^```', re.M)


def steps(page):
    """Each step is a file's name and text, or None and Python code."""
    for skipped, language, title, text in BLOCK.findall(page.read_text()):
        if title:
            yield title, text
        elif language == "python" and not skipped:
            yield None, text
        elif language == "sh" and not skipped:
            for line in text.replace("\\\n", "").splitlines():
                if line.startswith("orvanta "):
                    yield None, f"__import__('subprocess').run({line!r}, shell=True, check=True)"


PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
    if any(title is None for title, _ in steps(page))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_of_a_page_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    program, saved_first = [], True
    for title, text in steps(page):
        if title is None:
            program.append(text)
            saved_first = False
        elif saved_first:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(text)
        else:
            program.append(f"__import__('pathlib').Path({title!r}).write_text({text!r})")
    (tmp_path / "page_examples.py").write_text("\n".join(program))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with contextlib.ExitStack() as stack:
        if marker := re.search(r"<!-- workers(.*?) -->", page.read_text()):
            settings = dict(pair.split("=") for pair in marker[1].split())
            broker = stack.enter_context(Redis())
            cluster = Cluster(f"sqlite:///{tmp_path}/docs.db", broker.url, tmp_path, **settings)
            stack.enter_context(cluster).worker("docs")
            environment |= cluster.environment
        command = [sys.executable, "page_examples.py"]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=150)
