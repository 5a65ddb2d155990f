"""Temporal's dev server, which is not how Temporal runs in production."""

import socket
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.systems.base import DOWNLOADS, System, Timed, find_program
from benchmarks.work import Work
from support.servers import free_port
from support.waiting import eventually

PACKAGE = "temporalio-cli=1.7.0"
SERVER_SETTINGS = [
    "frontend.enableServerVersionCheck=false",
    "system.enableActivityEagerExecution=true",
    "system.enableEagerWorkflowStart=true",
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
    "history.transferProcessorMaxPollRPS=10000",  # The default of 20 adds 50 ms to each step.
]


def fetch_server() -> Path:
    prefix = DOWNLOADS / PACKAGE.replace("=", "-")
    if not (program := prefix / "bin" / "temporal").exists():
        command = [find_program("micromamba", "mamba", "conda"), "create", "--yes", "--quiet"]
        command += ["--prefix", prefix, "--override-channels", "--channel", "conda-forge", PACKAGE]
        subprocess.run(command, stdout=sys.stderr, check=True)
    return program


class Temporal(System):
    title = "Temporal (dev server)"
    most_instances = 50

    def start(self) -> None:
        self.settings = (
            f"{PACKAGE.replace('=', ' ')} with the Python SDK {version('temporalio')}. The dev "
            "server keeps its state in SQLite in memory, so nothing reaches a disk. Ordinary "
            "activities, since local ones are not committed one by one; eager starts and "
            "activities; one queue partition; the limit on polling for transfers lifted; "
            "no workflow sandbox; no UI."
        )
        port = free_port()
        command = [fetch_server(), "server", "start-dev", "--headless", "--log-level", "error"]
        command += ["--disable-config-file", "--ip", "127.0.0.1", "--port", port]
        command += [f"--dynamic-config-value={setting}" for setting in SERVER_SETTINGS]
        self.spawn(*command, TEMPORAL_VERSION_CHECK_DISABLED="1")

        def is_listening() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(is_listening, timeout=60)
        program = [sys.executable, "-m", "benchmarks.systems.temporal_program"]
        self.worker = self.spawn(*program, f"127.0.0.1:{port}", talks=True, no_proxy="127.0.0.1")
        self.hear(self.worker)

    def run(self, work: Work, way: str) -> Timed:
        request = {"instances": work.instances, "steps": work.steps, "fan": work.is_parallel}
        return self.ask({self.worker: request})
