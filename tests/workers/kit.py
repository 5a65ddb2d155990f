"""A cluster whose tasks can be watched, held and released through files."""

import contextlib
import json
import os
import signal
import uuid
from pathlib import Path

import psutil
import pytest
import redis

from support import models
from support.cluster import Cluster
from support.servers import Redis
from support.waiting import eventually

APPS = Path(__file__).parent / "apps"
PATIENCE = 90
"""Seconds. Far above any lease here, and far below the broker's visibility timeout."""
SHORT_LEASE = 2

by_default = pytest.mark.parametrize("shortcuts", ["true"], ids=["shortcuts"], indirect=True)
"""For a slow test of something that the shortcuts do not change: it runs one way, not both."""


def script(id, **more):
    return models.script(id, (APPS / "step.py").read_text(), inputs={"step": repr(id)}, **more)


def handler(id, name="step", **more):
    return models.service(id, name, inputs={"step": repr(id)}, **more)


def until(condition):
    __tracebackhide__ = True
    return eventually(condition, timeout=PATIENCE)


def lines(path):
    """The complete JSON lines of a file that others append to."""
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Run:
    """One instance, found by its business key, and the folder that its steps report to."""

    def __init__(self, stage, process, variables):
        self.stage, self.process, self.key = stage, process, uuid.uuid4().hex
        self.folder = stage.folder / "runs" / self.key
        self.folder.mkdir(parents=True)
        variables = {"folder": str(self.folder), **variables}
        self.arguments = {"process": process, "variables": variables, "business_key": self.key}
        self.caller = None

    def signature(self, **more):
        return self.stage.client.signature(
            "orvanta.run", (), self.arguments | more, queue="orvanta"
        )

    def instance(self):
        return until(lambda: self.stage.engine.instances(business_key=self.key))[0]

    @property
    def id(self):
        return self.instance().id

    def jobs(self):
        return list(self.stage.engine.jobs(instance_id=self.id))

    def marks(self, step=None):
        return [mark for mark in lines(self.folder / "marks") if step in (None, mark["step"])]

    def contexts(self):
        return lines(self.folder / "contexts")

    def reaches(self, step, times=1):
        """Wait until the step has begun so many times, and give the process that runs it."""
        return until(lambda: self.marks(step)[times - 1 :])[0]["pid"]

    def waits_at(self, element_id):
        def token():
            waiting = [token for token in self.instance().tokens if token.state != "active"]
            return next((token for token in waiting if token.element_id == element_id), None)

        return until(token)

    def release(self, step):
        (self.folder / f"{step}.open").touch()

    def ends(self, status="completed"):
        instance = self.stage.engine.wait(self.id, timeout=PATIENCE)
        assert instance.status == status, instance
        return instance

    def completions(self, element_id):
        events = self.stage.engine.history(self.id)
        return sum((e.element_id, e.event) == (element_id, "completed") for e in events)


class Stage(Cluster):
    def __init__(self, database_url, broker_url, folder, **settings):
        super().__init__(database_url, broker_url, folder, imports="probes", **settings)
        inherited = str(APPS), os.environ.get("PYTHONPATH")
        self.environment["PYTHONPATH"] = os.pathsep.join(filter(None, inherited))
        self.environment["SHOP_BROKER"] = self.environment["SHOP_BACKEND"] = broker_url

    def workers(self, concurrency=2, **queues):
        """Start workers side by side. Each keyword is a name; None takes the default queues."""
        for name, served in queues.items():
            arguments = ("-Q", served) if served else ()
            self.worker(name, *arguments, concurrency=concurrency, wait=False)
        self.await_ready(*queues)

    def deploy(self, *parts):
        """Deploy a process under a new id. A part that is text is a chain of flows."""
        name = f"p{uuid.uuid4().hex[:12]}"
        parts = [models.flows(part) if isinstance(part, str) else part for part in parts]
        self.engine.deploy(models.process(name, *parts))
        return name

    def prepare(self, process, **variables):
        return Run(self, process, variables)

    def run(self, process, **variables):
        """Start an instance from the bare client."""
        run = self.prepare(process, **variables)
        run.caller = run.signature().delay()
        return run

    def start(self, process, **variables):
        """Start an instance through the database, which needs neither a broker nor a slot."""
        run = self.prepare(process, **variables)
        self.engine.start(**run.arguments)
        return run

    def pause(self, seconds):
        """Wait for a timer, which also shows that housekeeping has run for that long."""
        self.start(self.deploy(models.timer("t", f"PT{seconds}S"), "start > t > end")).ends()

    def worker_of(self, pid):
        """The name of the worker that the process belongs to."""
        ancestors = {parent.pid for parent in psutil.Process(pid).parents()}
        return next(name for name, process in self.processes.items() if process.pid in ancestors)

    def kill_child_running(self, pid):
        """SIGKILL the pool process that is, or has started, this process."""
        main = self.processes[self.worker_of(pid)].pid
        family = [psutil.Process(pid), *psutil.Process(pid).parents()]
        os.kill(next(member.pid for member in family if member.ppid() == main), signal.SIGKILL)


@contextlib.contextmanager
def staged(postgres, folder, *, password=None, **settings):
    """A stage with a broker of its own, on a new database: PostgreSQL's, or else SQLite."""
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(Redis())
        database_url, broker_url = f"sqlite:///{folder / 'orvanta.db'}", broker.url
        if postgres is not None:
            database_url = postgres.create_database()
            stack.callback(postgres.drop_database, database_url)
        if password is not None:
            redis.Redis.from_url(broker_url).config_set("requirepass", password)
            broker_url = broker_url.replace("//", f"//:{password}@")
            database_url = database_url.replace("postgres@", f"postgres:{password}@")
        stage = stack.enter_context(Stage(database_url, broker_url, folder, **settings))
        stage.broker = broker
        yield stage


def outcome(result):
    """What a Celery client gets: the value, or the exception."""
    return result.get(timeout=PATIENCE, propagate=False)
