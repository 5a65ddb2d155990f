"""The compose file is validated, and its commands are run without a Docker engine."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.command import Terminal
from support.programs import ROOT, require
from support.servers import free_port
from support.waiting import eventually

ORVANTA_SERVICES = ("engine", "executor", "flower")


def configuration(**variables):
    command = [require("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    done = subprocess.run(command, cwd=ROOT, env=variables, check=True, capture_output=True)
    return json.loads(done.stdout.decode().replace("$$", "$"))["services"]


def test_services_have_health_checks_volumes_and_only_loopback_ports():
    services = configuration()
    assert services.keys() == {"postgres", "redis", *ORVANTA_SERVICES}
    assert all(service["healthcheck"]["test"] for service in services.values())
    assert {p["host_ip"] for s in services.values() for p in s.get("ports", ())} == {"127.0.0.1"}
    assert [services[name]["volumes"][0]["type"] for name in ("postgres", "redis")] == [
        "volume"
    ] * 2
    for name in ORVANTA_SERVICES:
        assert {d["condition"] for d in services[name]["depends_on"].values()} == {
            "service_healthy"
        }


def test_the_image_is_not_root_takes_runtimes_and_copies_only_what_its_context_holds():
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert int(re.findall(r"^USER (\S+)", dockerfile, re.M)[-1]) > 0
    arguments = configuration(RUNTIMES="bun go-nocgo")["executor"]["build"]["args"]
    assert arguments["RUNTIMES"] == "bun go-nocgo"
    assert arguments.keys() == set(re.findall(r"^ARG (\w+)", dockerfile, re.M))
    copied = " ".join(re.findall(r"^COPY (?!--from)(.+) \S+$", dockerfile, re.M)).split()
    assert set(copied) == set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / name).exists() for name in copied)


class Native:
    """Runs a service as written, but for the container's own addresses and paths."""

    def __init__(self, postgres, folder):
        self.services, self.folder, self.processes = configuration(), folder, []
        redis_port, flower_port = free_port(), free_port()
        self.swaps = {
            "postgresql://orvanta:orvanta@postgres:5432/orvanta": postgres.create_database(),
            "pg_isready": f"pg_isready --port={postgres.port}",
            "@redis:6379": f"@127.0.0.1:{redis_port}",
            "appendonly": f"bind 127.0.0.1\nport {redis_port}\nappendonly",
            "redis-cli": f"redis-cli -p {redis_port}",
            "0.0.0.0": "127.0.0.1",
            "5555": str(flower_port),
            "/data/": f"{folder}/",
        }

    def _swap(self, text):
        return re.sub("|".join(map(re.escape, self.swaps)), lambda m: self.swaps[m[0]], text)

    def settings(self, name):
        return {key: self._swap(value) for key, value in self.services[name]["environment"].items()}

    def _options(self, name):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        return {"cwd": self.folder, "env": os.environ | self.settings(name) | {"PATH": path}}

    def start(self, name):
        command = [*map(self._swap, self.services[name]["command"])]
        self.processes.append(
            subprocess.Popen(command, start_new_session=True, **self._options(name))
        )

    def is_healthy(self, name):
        _, check = self.services[name]["healthcheck"]["test"]
        return subprocess.run(self._swap(check), shell=True, **self._options(name)).returncode == 0

    def close(self):
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.mark.timeout(400)
def test_the_services_become_healthy_and_run_the_example(postgres, tmp_path):
    require("redis-server")
    with contextlib.closing(Native(postgres, tmp_path)) as native, Terminal(tmp_path) as terminal:
        assert native.is_healthy("postgres")
        assert not native.is_healthy("redis")
        assert not native.is_healthy("flower")
        native.start("redis")
        eventually(lambda: native.is_healthy("redis"))
        native.start("engine")
        eventually(lambda: native.is_healthy("engine"), timeout=120)
        assert not native.is_healthy("executor")
        native.start("executor")
        native.start("flower")
        eventually(lambda: native.is_healthy("flower") and native.is_healthy("executor"), 120)

        settings = native.settings("engine")
        order = terminal("run", ROOT / "examples/order/order.bpmn", "--json", **settings).json()
        assert order["result"]["total"] == 142.8
        jobs = terminal("jobs", "--json", **settings).json()
        assert {job["worker"].partition("@")[0] for job in jobs} == {"executor"}
