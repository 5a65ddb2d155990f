"""Real Celery workers, and Flower, on the tests' own database and broker."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import urllib.request
from functools import cached_property
from pathlib import Path

import psutil
import redis
from celery import Celery

import orvanta
from support.servers import free_port
from support.waiting import eventually


def fetch(url, data=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, data, timeout=60) as response:
        return response.read().decode()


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

    @cached_property
    def redis(self):
        return redis.Redis.from_url(self.broker_url, decode_responses=True)

    def spawn(self, name, *arguments, app="orvanta", **environment):
        """Run a `celery` command. An earlier process of that name is killed, and its log lost."""
        if name in self.processes:
            self.kill(name)
            self.processes[name].wait()
        (self.folder / f"{name}.log").write_bytes(b"")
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
        identity = ["-n", f"{name}@test", "-c", str(concurrency)]
        self.spawn(name, "worker", *identity, *quiet, *arguments, **options)
        if wait:
            self.await_ready(name)
        return self.processes[name]

    def await_ready(self, *names):
        def is_ready(name):
            assert self.processes[name].poll() is None, self.log(name)
            return f"{name}@test ready." in self.log(name)

        eventually(lambda: all(is_ready(name) for name in names), timeout=90)

    def flower(self, name="flower", **options):
        """Start Flower, and give a function that reads its API. `data=b""` makes it a POST."""
        port = free_port()
        self.flower_url = url = f"http://127.0.0.1:{port}"
        process = self.spawn(
            name, "flower", f"--port={port}", FLOWER_UNAUTHENTICATED_API="true", **options
        )

        def api(path, data=None):
            return json.loads(fetch(f"{url}/api/{path}", data))

        def is_receiving_events():
            assert process.poll() is None, self.log(name)
            sockets = psutil.Process(process.pid).net_connections()
            own = {f"{socket.laddr.ip}:{socket.laddr.port}" for socket in sockets}
            subscribers = {client["addr"] for client in self.redis.client_list("pubsub")}
            return own & subscribers and any(s.status == psutil.CONN_LISTEN for s in sockets)

        eventually(is_receiving_events, timeout=90)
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
        # Or Celery would look for the broker again, long after it is gone, to unsubscribe.
        self.client.backend.remove_pending_result = lambda result: result
        self.client.close()
        self.engine.close()
