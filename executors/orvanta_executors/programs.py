"""The runner of every program language: one warm process that serves one script."""

import json
import os
import re
import shutil
import signal
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from orvanta_executors.contract import JobFailed, Script, Signature, decode_result
from orvanta_executors.deadline import Deadline
from orvanta_executors.environment import script_environment
from orvanta_executors.process import Process
from orvanta_executors.resources import Resource, variable_for
from orvanta_executors.toolchains.base import Call, Toolchain
from orvanta_executors.workshop import Workshop

BUILD_SECONDS = 30 * 60
START_SECONDS = 120
_LONG_NUMBER = re.compile(rb"\d{16}")


class Runner:
    """Used by one thread at a time. `reusable` tells whether it can take another job."""

    def __init__(self, script: Script, resource: Resource | None, toolchain: Toolchain) -> None:
        self.script, self.resource = script, resource
        self.reusable = False
        self._toolchain = toolchain
        self._process: Process | None = None
        self._folder: Path | None = None
        self._call = Call(Signature())
        self._work = ""
        self._lasting: set[str] = set()

    @property
    def signature(self) -> Signature:
        return self._call.signature

    def start(self, cache: Path, timeout: float, stop: threading.Event | None) -> Deadline:
        """Build and load the script. The job's time runs from when its own code first does."""
        self._folder = folder = Path(tempfile.mkdtemp(prefix="orvanta-")).resolve()
        (work := folder / "work").mkdir()
        workshop = Workshop(folder, cache, Deadline(BUILD_SECONDS, stop, "the build"))
        launch = self._toolchain.prepare(self.script, workshop)
        env = script_environment() | dict(launch.env)
        if self.resource:
            names = ("ORVANTA_RESOURCE", variable_for(self.resource.name))
            env |= dict.fromkeys(names, self.resource.value)
        self._process = Process(launch.command, cwd=work, env=env, scratch=folder)
        self._ask(b"", Deadline(START_SECONDS, stop, "starting the runtime"))
        deadline = Deadline(timeout, stop, "the script")
        self._call = self._toolchain.call(self.script, json.loads(self._ask(b"", deadline)))
        self._work = str(work)
        self._lasting = set(os.listdir(work))  # noqa: PTH208
        self.reusable = True
        return deadline

    def run(self, arguments: Mapping[str, Any], deadline: Deadline) -> Any:
        self._call.signature.check(arguments)
        request = self._encode(arguments)
        deadline.tick()
        try:
            return decode_result(self._ask(request, deadline))
        finally:
            self.reusable = self.reusable and self._sweep()

    def _encode(self, arguments: Mapping[str, Any]) -> bytes:
        try:
            request = msgspec.json.encode(self._call.arrange(arguments))
        except (TypeError, ValueError, RecursionError) as error:
            raise JobFailed.named("ArgumentError", f"the arguments are not JSON: {error}") from None
        if (integers := self._toolchain.integers) and _LONG_NUMBER.search(request):
            for name, value in arguments.items():
                if (number := _outside(integers, value)) is not None:
                    problem = f"{number}, which {self.script.language} cannot hold exactly"
                    raise JobFailed.named(
                        "ArgumentError", f'"{name}" has {problem}; pass it as text'
                    )
        return request + b"\n"

    def _ask(self, request: bytes, deadline: Deadline) -> bytearray:
        assert self._process
        was_reusable, self.reusable = self.reusable, False
        line = self._process.exchange(request, deadline)
        if line is None:
            raise _exit_failure(self._process.kill(), self._process.peek_log())
        self.reusable = was_reusable
        kind, _, body = line.partition(b" ")
        if kind == b"error":
            # Unlike msgspec, this parser lets a message with broken characters through.
            raise JobFailed(json.loads(body.decode(errors="replace")))
        return body

    def _sweep(self) -> bool:
        """Remove the files that a job left. Those made while the script loaded stay."""
        try:
            for name in os.listdir(self._work):  # noqa: PTH208
                if name not in self._lasting:
                    path = Path(self._work, name)
                    is_folder = path.is_dir() and not path.is_symlink()
                    shutil.rmtree(path) if is_folder else path.unlink()
        except OSError:
            return False
        return True

    def is_ready(self) -> bool:
        """False if it has died, or if work that an earlier job left behind is printing."""
        return self._process is not None and self._process.is_quiet()

    def take_log(self) -> str:
        return self._process.take_log() if self._process else ""

    def rename(self, text: str, name: str) -> str:
        """Show the script under its own name, not that of the file that it ran from."""
        pattern = self._toolchain.file_pattern
        if not text or not re.search(pattern, text):
            return text
        path = rf"""(?<![\w./-])(?:file://)?(?:[\w.~@%+-]{{0,255}}/){{0,32}}(?:{pattern})"""
        return re.sub(path, lambda _: name, text)

    def interrupt(self) -> None:
        if self._process:
            self._process.interrupt()

    def close(self) -> None:
        self.reusable = False
        if self._process:
            self._process.kill()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)


def _exit_failure(status: int, log: str) -> JobFailed:
    how = f"exited with status {status}"
    if status - 128 in signal.valid_signals():
        how += f" ({signal.strsignal(status - 128)})"
    return JobFailed.named("ExitError", f"the script {how} instead of returning", log)


def _outside(integers: range, value: Any) -> int | None:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list | tuple):
            pending.extend(item.values() if isinstance(item, dict) else item)
        elif isinstance(item, int) and item not in integers:
            return item
    return None
