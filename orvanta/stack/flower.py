"""Flower, for as long as `orvanta up` runs."""

import sys
from pathlib import Path
from typing import Self

from orvanta.errors import ConfigurationError
from orvanta.stack.group import LOOPBACK, Group, free_port, is_listening

DEFAULT_PORT = 5555


class Flower:
    def __init__(self, port: int | None) -> None:
        """With no port given, Flower's usual one is used if it is free."""
        self.port = free_port(DEFAULT_PORT if port is None else port)
        if port and self.port != port:
            raise ConfigurationError(f"Flower cannot have port {port}; choose another")
        self.url = f"http://{LOOPBACK}:{self.port}"

    def start(self, log: Path) -> Self:
        command = [sys.executable, "-P", "-m", "celery", "--quiet", "-A", "orvanta", "flower"]
        command += [f"--address={LOOPBACK}", f"--port={self.port}", "--logging=error"]
        self._group = Group()
        with log.open("a") as output:
            self._group.spawn(command, stdout=output, stderr=output)
        return self

    def is_ready(self) -> bool:
        if not self._group.is_alive():
            raise ConfigurationError("Flower has ended")
        return is_listening(self.port)

    def close(self) -> None:
        self._group.close()
