"""The `orvanta` command as a user runs it: a process of its own, in a folder of its own."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import psutil

from support.waiting import eventually


class Running:
    def __init__(self, command, folder, environment):
        name = uuid.uuid4().hex
        self._out, self._err = folder / f"{name}.out", folder / f"{name}.err"
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    @property
    def out(self):
        return self._out.read_text()

    @property
    def err(self):
        return self._err.read_text()

    def says(self, text):
        def has_said():
            has_ended = self.process.poll() is not None
            said = text in self.out + self.err
            assert said or not has_ended, self.out + self.err
            return said

        eventually(has_said, timeout=120)
        return self

    def ends(self, status=0):
        assert self.process.wait(timeout=150) == status, self.out + self.err
        return self

    def json(self):
        return json.loads(self.ends().out)


class Terminal:
    """Knows every process that its commands leave, by a mark that they inherit."""

    def __init__(self, folder, program=None):
        self.folder = Path(folder)
        self.program = [program] if program else [sys.executable, "-m", "orvanta"]
        # Scripts get only an allow-list of variables, and this one is on it.
        self._mark = str(self.folder / "tmp")
        Path(self._mark).mkdir()
        self.environment = os.environ | {"TMPDIR": self._mark}

    def hide_broker_servers(self):
        """Leave on the PATH only what a bare machine has."""
        programs = self.folder / "bin"
        programs.mkdir()
        for name in ("bash", "cksum", "cut", "sleep"):
            (programs / name).symlink_to(shutil.which(name))
        self.environment["PATH"] = str(programs)

    def save(self, name, text):
        (self.folder / name).write_text(text)
        return name

    def __call__(self, *arguments, **environment):
        command = [*self.program, *map(str, arguments)]
        return Running(command, self.folder, self.environment | environment)

    def python(self, code):
        return Running([sys.executable, "-c", code], self.folder, self.environment)

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("TMPDIR", "").startswith(self._mark):
                    found.append(process)
        return found

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        for log in self.folder.glob(".orvanta/stack.log"):
            print(log.read_text())  # pytest shows this on failure
