"""Real Celery workers, and Flower, on the tests' own database and broker."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

from celery import Celery

import orvanta
from support.servers import free_port
from support.waiting import eventually


class Cluster:
    """Each process has its own group, and its output in `<folder>/<name>.log`."""

    def __init__(self, database_url, broker_url, folder, **settings):
        self.folder = Path(folder)
        self.database_url, self.broker_url = database_url, broker_url
        settings = {"database_url": database_url, "broker_url": broker_url, **settings}
        self.environment = {
            f"ORVANTA_{name.upper()}": str(value) for name, value in settings.items()
        }
        self.engine = orvanta.Engine(database_url=database_url, broker_url=broker_url)
        # A bare client: it knows nothing of Orvanta but the names of its tasks.
        self.client = Celery(broker=broker_url, backend=broker_url, set_as_current=False)
        self.processes = {}

    def spawn(self, name, *arguments, app="orvanta", **environment):
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-m", "celery", "-A", app, *arguments],
                cwd=self.folder,
                env=os.environ | self.environment | environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        return self.processes[name]

    def worker(self, name, *arguments, concurrency=2, wait=True, **options):
        quiet = ["--without-mingle", "--without-gossip", "-l", "info"]
        self.spawn(
            name,
            "worker",
            "-n",
            f"{name}@test",
            "-c",
            str(concurrency),
            *quiet,
            *arguments,
            **options,
        )
        if wait:
            self.await_ready(name)
        return self.processes[name]

    def await_ready(self, *names):
        def is_ready(name):
            assert self.processes[name].poll() is None, self.log(name)
            return f"{name}@test ready." in self.log(name)

        eventually(lambda: all(is_ready(name) for name in names), timeout=90)

    def flower(self):
        """Start Flower, and give a function that reads its API."""
        self.flower_url = f"http://127.0.0.1:{free_port()}"
        port = self.flower_url.rpartition(":")[2]
        self.spawn("flower", "flower", f"--port={port}", FLOWER_UNAUTHENTICATED_API="true")

        def api(path, data=None):
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(f"{self.flower_url}/api/{path}", data, timeout=20) as response:
                return json.load(response)

        def is_listening():
            with contextlib.suppress(OSError):
                api("tasks")
                return (
                    self.client.backend.client.execute_command("PUBSUB NUMPAT")
                    > len(self.processes) - 1
                )

        eventually(is_listening, timeout=90)
        return api

    def call(self, operation, *args, **kwargs):
        """Send `orvanta.<operation>` from the bare client, and give its AsyncResult."""
        return self.client.send_task(f"orvanta.{operation}", args, kwargs, queue="orvanta")

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def kill(self, name, signal_number=signal.SIGKILL):
        """Signal the process and all of its group."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.processes[name].pid, signal_number)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for name, process in self.processes.items():
            self.kill(name)
            process.wait()
            print(f"--- {name}\n{self.log(name)[-6000:]}")  # pytest shows this on failure
        self.client.close()
        self.engine.close()
