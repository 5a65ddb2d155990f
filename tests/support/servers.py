"""Private PostgreSQL and Redis servers on free loopback ports."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from support.programs import AS_ROOT, require
from support.waiting import eventually

# Reads the id of each process that a server starts. Its input ends when the owner dies, even by
# SIGKILL, which no Python clean-up survives. It then stops the last process and removes the folder.
WATCHDOG = """
while read -r line; do pid=$line; done
if [ -n "$pid" ] && kill -INT "$pid"; then
    for _ in 1 2 3 4 5; do sleep 1; kill -0 "$pid" || break; done
    kill -KILL "$pid"
fi
rm -rf "$1"
"""
# A process reports itself before it becomes the server, so it is never unwatched.
REPORT_AND_RUN = 'echo $$ >&0; exec "$@" </dev/null'


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """`with` starts and closes it. In between, stop, start and restart keep the port and data."""

    def __init__(self, user=None):
        self.port = free_port()
        self.process = None
        # Another user may be unable to enter the folder that TMPDIR names.
        self.folder = Path(tempfile.mkdtemp(prefix="orvanta-test-", dir="/tmp" if user else None))
        self.log = self.folder / "server.log"
        self._identity = {}
        if user:
            account = pwd.getpwnam(user)
            os.chown(self.folder, account.pw_uid, account.pw_gid)
            self._identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", WATCHDOG, "watchdog", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception):
        self.close()

    def start(self):
        """Return once the server accepts connections."""
        if not self.process or self.process.poll() is not None:
            self._launch(self._command())
        eventually(self._is_ready, timeout=60)

    def stop(self):
        if self.process:
            self.process.send_signal(signal.SIGINT)  # Both servers drop their clients and save.
            try:
                self.process.wait(timeout=60)
            finally:
                self.process.kill()
                self.process = None
                self._watchdog.stdin.write(b"\n")  # The id may now go to a stranger.

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        """Stop for good, and remove the data."""
        self.stop()
        self._watchdog.kill()
        self._watchdog.communicate()
        shutil.rmtree(self.folder)

    def _command(self):
        raise NotImplementedError

    def _launch(self, command):
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", REPORT_AND_RUN, "server", *command],
                stdin=self._watchdog.stdin,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=os.environ | {"LC_ALL": "C"},
                start_new_session=True,
                **self._identity,
            )

    def _is_ready(self):
        if self.process.poll() is not None:
            raise self._failure()
        # The log tells this server from a stranger on the same port, which a connection cannot.
        return b"ready to accept connections" in self.log.read_bytes().lower()

    def _failure(self):
        log = self.log.read_text(errors="replace")
        return RuntimeError(f"{type(self).__name__} did not start:\n{log}")


class Postgres(Server):
    def __init__(self, *, fsync=True):
        self._programs = Path(require("postgres")).resolve().parent
        self._fsync = "on" if fsync else "off"
        super().__init__(user="nobody" if AS_ROOT else None)  # PostgreSQL refuses to run as root.

    def start(self):
        if not (self.folder / "data").exists():
            options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync"]
            self._launch([self._programs / "initdb", *options, "data"])
            if self.process.wait():
                raise self._failure()
        super().start()

    def create_database(self):
        """Return the URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self._execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _command(self):
        return [
            self._programs / "postgres",
            "-Ddata",
            "--listen_addresses=127.0.0.1",
            f"--port={self.port}",
            "--unix_socket_directories=",
            "--max_connections=300",
            f"--fsync={self._fsync}",
        ]

    def _execute(self, statement):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _url(self, database):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"


class Redis(Server):
    def __init__(self):
        self._program = require("redis-server")
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def _command(self):
        # With a save point set, however far off, Redis saves when it stops.
        return [self._program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "86400 1"]
