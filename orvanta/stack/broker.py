"""The embedded broker: a private Redis or Valkey where there is one, and otherwise files."""

import json
import secrets
import shutil
from pathlib import Path
from urllib.parse import urlsplit

from orvanta.settings import FILE_BROKER_URL, STACK_BROKER
from orvanta.stack.folder import write_private
from orvanta.stack.group import LOOPBACK, free_port

SERVERS = ("redis-server", "valkey-server")

# A client's command exists only in the broker until a worker takes it, so the queues are saved.
# The log of plain commands is the one format that every version of both servers reads.
_CONFIGURATION = """\
bind {host}
port {port}
requirepass {password}
loglevel warning
save ""
appendonly yes
aof-use-rdb-preamble no
"""


def find_server() -> str | None:
    return next(filter(None, map(shutil.which, SERVERS)), None)


def prepare(home: Path) -> list[str] | None:
    """Write down where the broker is, and give the command of its server, if it has one."""
    data, address = home / "broker", home / STACK_BROKER
    data.mkdir(exist_ok=True)
    if (program := find_server()) is None:
        _forget_listeners(data)
        options = dict.fromkeys(("data_folder_in", "data_folder_out", "control_folder"), str(data))
        write_private(address, json.dumps({"url": FILE_BROKER_URL, "transport_options": options}))
        return None
    # Keeping the address lets clients and users' own workers carry on after a restart.
    last = urlsplit(json.loads(address.read_text())["url"] if address.exists() else "")
    port, password = free_port(last.port or 0), last.password or secrets.token_hex(24)
    settings = data / "server.conf"
    write_private(settings, _CONFIGURATION.format(host=LOOPBACK, port=port, password=password))
    url = f"redis://:{password}@{LOOPBACK}:{port}/0"
    write_private(address, json.dumps({"url": url, "transport_options": {}}))
    return [program, str(settings), "--dir", str(data)]


def _forget_listeners(data: Path) -> None:
    """Events and control messages would pile up for ever for listeners that were killed."""
    for pattern in ("celeryev.exchange", "*.celeryev.*.msg", "*.pidbox.exchange", "*.pidbox.msg"):
        for file in data.glob(pattern):
            file.unlink(missing_ok=True)
