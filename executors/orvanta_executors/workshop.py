"""Where a toolchain prepares a script: a private folder, and a build cache that workers share."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from orvanta_executors.contract import JobFailed
from orvanta_executors.deadline import Deadline
from orvanta_executors.environment import find_program, script_environment
from orvanta_executors.process import WRAPPERS, Process


def default_cache() -> Path:
    if chosen := os.environ.get("ORVANTA_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "orvanta"


def wrapper(name: str) -> str:
    return (WRAPPERS / name).read_text(encoding="utf-8")


def stamps(paths: Iterable[Path]) -> str:
    """Text that changes when one of these files does, to make a build depend on them."""
    return "".join(f"{path} {path.stat().st_mtime_ns}\n" for path in paths)


def _write(folder: Path, name: str, text: str) -> Path:
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


class Workshop:
    def __init__(self, folder: Path, cache: Path, deadline: Deadline) -> None:
        self.folder = folder
        self.cache = cache
        self._deadline = deadline

    def write(self, name: str, text: str) -> Path:
        """Write a file that lasts as long as the runner."""
        return _write(self.folder, name, text)

    def program(self, name: str, package: str | None = None) -> str:
        if found := find_program(name):
            return found
        message = f"this script needs {name}, which is not on the worker's PATH"
        hint = f"conda install -c conda-forge {package or name}"
        raise JobFailed.named("RuntimeMissingError", f"{message} ({hint})")

    def run(
        self,
        *command: str | Path,
        cwd: Path,
        env: Mapping[str, str] | None = None,
        failure: str = "CompileError",
    ) -> str:
        """Run a build tool, and give what it printed."""
        process = Process(
            command, cwd=cwd, env={**script_environment(building=True), **(env or {})}
        )
        try:
            while process.exchange(b"", self._deadline) is not None:
                pass
        finally:
            status = process.kill()
        output = process.take_log().strip()
        if status:
            message = output or f"{Path(command[0]).name} exited with status {status}"
            raise JobFailed.named(failure, message, output)
        return output

    def build(
        self, tool: str | Path, files: Mapping[str, str], make: Callable[[Path], object]
    ) -> Path:
        """Give a cached folder that holds `files` and whatever `make` built from them.

        Each distinct content is built once for each installation of the tool. The build happens in
        place, as some tools record their paths, and a marker written last tells that it is whole.
        """
        recipe = Path(make.__code__.co_filename).read_bytes()  # so that our own upgrades rebuild
        identity = repr((stamps([Path(tool), Path(tool).resolve()]), recipe, sorted(files.items())))
        digest = hashlib.sha256(identity.encode()).hexdigest()[:32]
        folder = self.cache / "builds" / f"{Path(tool).name}-{digest}"
        marker = folder / ".built"
        if marker.exists():
            return folder
        self.cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.parent.mkdir(exist_ok=True)
        with folder.with_name(f"{folder.name}.lock").open("w") as lock:
            while not _try_lock(lock.fileno()):
                time.sleep(self._deadline.tick())
            try:
                if not marker.exists():
                    shutil.rmtree(folder, ignore_errors=True)
                    folder.mkdir()
                    for name, text in files.items():
                        _write(folder, name, text)
                    make(folder)
                    marker.touch()
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # closing is not enough if a thread has forked
        return folder


def _try_lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
