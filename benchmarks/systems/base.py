"""A system under test, and the processes that belong to it."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import psutil
import psycopg

from benchmarks.work import Work
from support.programs import ROOT, tools_prefix
from support.servers import Postgres, Redis

CORES = os.cpu_count() or 1
SETTLE_SECONDS = 0.5
TIMEOUT_SECONDS = 300
DOWNLOADS = tools_prefix().with_name("bench")

Timed = tuple[float, list[Any]]
"""The seconds from the first start to the last result, and each instance's result."""


def find_program(*names: str) -> str:
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    raise SystemExit(f"This peer needs {' or '.join(names)}. Leave it out with --only.")


class System:
    title: str
    settings: str
    works: Sequence[str] = ("throughput", "latency", "fanout")
    most_instances = sys.maxsize
    """A slow system runs fewer instances, which a rate allows."""
    warm_up_seconds = 0
    """For each kind of work; however short, each way runs twice."""

    def __init__(self, postgres: Postgres, redis: Redis) -> None:
        self.postgres, self.redis = postgres, redis
        self.database_url: str | None = None
        self.children: list[subprocess.Popen[str]] = []

    def start(self) -> None:
        raise NotImplementedError

    def ways(self, work: Work) -> Sequence[str]:
        """The configurations to try in the warm-up. The fastest is the one measured."""
        return [""]

    def run(self, work: Work, way: str) -> Timed:
        raise NotImplementedError

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self._log = stack.enter_context((self.folder / "output.log").open("a+"))
            stack.callback(self._kill)
            self.start()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def spawn(self, *command: object, talks: bool = False, **env: str) -> subprocess.Popen[str]:
        child = subprocess.Popen(
            list(map(str, command)),
            cwd=ROOT,
            env=os.environ | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if talks else self._log,
            stderr=self._log,
            text=True,
            start_new_session=True,
        )
        self.children.append(child)
        return child

    def ask(self, requests: dict[subprocess.Popen[str], dict[str, Any]]) -> Timed:
        """Give each program a line of JSON. They work side by side, and time themselves."""
        for child, request in requests.items():
            print(json.dumps(request), file=child.stdin, flush=True)
        answers = [self.hear(child) for child in requests]
        return max(seconds for seconds, _ in answers), [r for _, some in answers for r in some]

    def hear(self, child: subprocess.Popen[str]) -> Any:
        if not (line := child.stdout.readline()):
            raise RuntimeError(f"{self.title} ended early:\n{self.output()}")
        return json.loads(line)

    def output(self) -> str:
        return Path(self._log.name).read_text(errors="replace")[-4000:]

    def processes(self) -> Iterator[psutil.Process]:
        for child in self.children:
            if child.poll() is None:
                parent = psutil.Process(child.pid)
                yield parent
                yield from parent.children(recursive=True)

    def freeze(self) -> None:
        """Leave the machine to another system: no polling, and no vacuum still to come."""
        self._each(psutil.Process.suspend)
        if self.database_url:
            with psycopg.connect(self.database_url, autocommit=True) as connection:
                connection.execute("VACUUM ANALYZE")
                connection.execute("CHECKPOINT")

    @contextlib.contextmanager
    def running(self) -> Iterator[Self]:
        self._each(psutil.Process.resume)
        time.sleep(SETTLE_SECONDS if self.children else 0)
        try:
            yield self
        except Exception as error:
            error.add_note(f"The output of {self.title}:\n{self.output()}")
            raise
        self.freeze()

    def _kill(self) -> None:
        self._each(psutil.Process.kill)
        for child in self.children:
            child.wait()

    def _each(self, action: Any) -> None:
        for process in list(self.processes()):
            with contextlib.suppress(psutil.NoSuchProcess):
                action(process)
