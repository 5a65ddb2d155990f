"""`orvanta run` and `orvanta up`, with the broker and workers that they bring."""

import contextlib
import json
import os
import pty
import re
import shlex
import signal
import stat
import subprocess
from urllib.parse import urlsplit

import psutil
import pytest

from support.cluster import fetch
from support.models import call, flows, process, script, service, task, user
from support.programs import ROOT, require
from support.servers import Redis, free_port
from support.waiting import eventually

ORDER = ROOT / "examples" / "order" / "order.bpmn"
# Says that it runs, and then runs until it is told to end.
HELD = process(
    "held",
    script(
        "hold",
        "import os, time\ndef main(gate):\n    open(gate + '.reached', 'w').close()\n"
        "    while not os.path.exists(gate): time.sleep(0.02)\n    return {'passed': True}",
    ),
    flows("start > hold > end"),
)
EMPTY = process("empty", flows("start > end"))
APPROVAL = process("approval", user("approve"), flows("start > approve > end"))


@pytest.fixture(params=["redis", "files"])
def either_broker(request, terminal):
    if request.param == "redis":
        require("redis-server")
    else:
        terminal.hide_broker_servers()
    return request.param


def held(terminal, name, **environment):
    gate, model = terminal.folder / name, terminal.save("held.bpmn", HELD)
    command = terminal("run", model, "--var", f"gate={gate}", "--json", **environment)
    eventually(gate.with_suffix(".reached").exists, timeout=120)
    return command, gate


def supervisor(terminal):
    pids = {p.pid: p for p in terminal.processes() if "orvanta.stack.supervisor" in p.cmdline()}
    [found] = [p for p in pids.values() if p.ppid() not in pids]
    return found


def nothing_is_left(terminal):
    eventually(lambda: not terminal.processes(), timeout=60)


def up(terminal, **environment):
    command = terminal("up", "--flower-port", free_port(), **environment).says("orvanta.run")
    snippet = command.out.partition("From any Celery client:\n")[2]
    return command, snippet, re.search(r"Flower +(\S+)", command.out)[1]


def test_run_follows_the_example_to_its_end_and_leaves_nothing(terminal, either_broker):
    text = terminal("run", ORDER, "--var", "amount=640").ends().out
    assert re.search(r"(?s)charge +failed .*card_declined.*invoice +completed.*761\.6", text)
    nothing_is_left(terminal)
    url = json.loads((terminal.folder / ".orvanta" / "broker.json").read_text())["url"]
    assert url.startswith("redis" if either_broker == "redis" else "filesystem")


def test_on_a_terminal_run_draws_live_progress_and_restores_the_cursor(terminal):
    ours, theirs = pty.openpty()
    command = subprocess.Popen(
        [*terminal.program, "run", ORDER],
        cwd=terminal.folder,
        env=terminal.environment | {"TERM": "xterm", "COLUMNS": "120"},
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)
    drawn = b""
    with contextlib.suppress(OSError):  # Linux ends a terminal with an error
        while chunk := os.read(ours, 4096):
            drawn += chunk
    os.close(ours)
    assert command.wait() == 0
    assert drawn.rindex(b"\x1b[?25h") > drawn.index(b"\x1b[?25l")
    assert b"Leipzig" in drawn


def test_run_says_how_to_satisfy_a_wait_and_other_commands_find_its_stack(terminal):
    terminal.save("shop.py", "import orvanta\norvanta.handler('mail')(lambda: {'sent': True})")
    model = process("p", user("u"), service("s", "mail"), flows("start > u > s > end"))
    run = terminal("run", terminal.save("m.bpmn", model), "--json", ORVANTA_IMPORTS="shop")
    advice = re.search("In another terminal: orvanta (.+)", run.says("In another terminal").err)
    assert terminal(*shlex.split(advice[1])).ends().err == ""
    assert run.json()["result"] == {"sent": True}


def test_run_says_how_to_get_a_missing_language(terminal):
    terminal.hide_broker_servers()
    model = process("p", script("s", "def main = 1", "ruby"), flows("start > s > end"))
    run = terminal("run", terminal.save("m.bpmn", model)).says("Install ruby")
    assert "waits for a worker on the queue orvanta.ruby" in run.out


@pytest.mark.parametrize("ends_first", [0, 1], ids=["the starter", "the joiner"])
def test_two_runs_share_a_stack_and_both_finish_whichever_ends_first(terminal, ends_first):
    runs = [held(terminal, "a"), held(terminal, "b")]
    supervisor(terminal)
    for command, gate in runs[ends_first], runs[1 - ends_first]:
        gate.touch()
        assert command.json()["result"]["passed"]
    nothing_is_left(terminal)
    assert [job["status"] for job in terminal("jobs", "--json").json()] == ["completed"] * 2


def test_runs_that_start_together_in_an_empty_folder_all_finish(terminal, either_broker):
    runs = [terminal("run", ORDER, "--var", f"amount={n}", "--json") for n in (100, 200, 300)]
    assert [run.json()["result"]["total"] for run in runs] == [119, 238, 357]
    nothing_is_left(terminal)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda n: n.name)
def test_no_process_outlives_a_run_that_is_stopped_in_mid_job(terminal, number):
    run, _ = held(terminal, "gate")
    os.killpg(run.process.pid, number)
    run.ends(130 if number == signal.SIGINT else -number)
    nothing_is_left(terminal)
    assert "Traceback" not in run.err


def test_a_run_outlives_sigkill_of_the_stacks_owner(terminal):
    run, gate = held(terminal, "gate", ORVANTA_LEASE_SECONDS="3")
    owner = supervisor(terminal)
    family = owner.children(recursive=True)
    owner.kill()
    eventually(lambda: not set(family) & set(terminal.processes()), timeout=60)
    gate.touch()
    assert run.json()["result"]["passed"]
    nothing_is_left(terminal)


def test_run_refuses_an_invalid_model_and_leaves_nothing(terminal):
    model = terminal.save("m.bpmn", process("p", service("s"), flows("start > s > end")))
    run = terminal("run", model, "--json").ends(1)
    assert (run.out, run.err.startswith("error: m.bpmn:3:")) == ("", True)
    nothing_is_left(terminal)


def test_a_worker_that_cannot_start_is_reported(terminal):
    terminal.save("shop.py", "import sys\nassert 'celery.worker' not in sys.modules, 'no way'")
    run = terminal("run", ORDER, ORVANTA_IMPORTS="shop").ends(1)
    assert "the stack did not start" in run.err
    assert "no way" in run.err
    nothing_is_left(terminal)


def test_up_serves_its_snippet_and_flower_and_keeps_its_data(terminal, either_broker):
    command, snippet, flower = up(terminal)
    terminal("deploy", terminal.save("approval.bpmn", APPROVAL)).ends()
    assert "'id': 'approval'" in terminal.python(snippet).ends().out
    key = terminal("start", "approval", "--json").json()["id"]
    [task] = eventually(lambda: terminal("user-tasks", "--json").json(), timeout=90)
    eventually(lambda: "orvanta.pass:approval" in fetch(f"{flower}/metrics"), timeout=60)

    home = terminal.folder / ".orvanta"
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    processes = terminal.processes()
    listening = {
        socket.laddr.ip
        for found in processes
        for socket in found.net_connections()
        if socket.status == psutil.CONN_LISTEN
    }
    assert listening == {"127.0.0.1"}
    if either_broker == "redis":
        password = urlsplit(json.loads((home / "broker.json").read_text())["url"]).password
        logs = [log.read_text() for log in home.glob("*.log")]
        visible = [command.out, command.err, *logs, *(" ".join(p.cmdline()) for p in processes)]
        assert len(password) >= 32
        assert password not in "".join(visible)

    command.process.send_signal(signal.SIGTERM if either_broker == "redis" else signal.SIGINT)
    command.ends()
    nothing_is_left(terminal)
    assert "stack is stopped" in terminal("complete-task", task["id"]).ends().err
    later = terminal("start", "approval", "--json").json()["id"]

    command, _, _ = up(terminal)
    assert terminal("wait", key, "--json").json()["status"] == "completed"
    eventually(lambda: terminal("user-tasks", "--instance", later, "--json").json(), timeout=90)
    assert "'id': 'approval'" in terminal.python(snippet).ends().out
    command.process.kill()
    nothing_is_left(terminal)


def test_up_with_configured_urls_brings_only_workers_and_flower(terminal):
    with Redis() as broker:
        settings = {"ORVANTA_DATABASE_URL": "sqlite:///own.db", "ORVANTA_BROKER_URL": broker.url}
        command, snippet, flower = up(terminal, **settings)
        assert terminal("run", ORDER, "--json", **settings).json()["result"]["payment"] == "card"
        assert "'id': 'order'" in terminal.python(snippet).ends().out
        assert fetch(f"{flower}/healthcheck") == "OK"
        command.process.kill()
        nothing_is_left(terminal)
    assert not (terminal.folder / ".orvanta").exists()
    assert list(terminal.folder.glob("tmp/orvanta-*/client.json")) == []


def test_the_database_is_inside_a_folder_whose_name_means_something_in_a_url(terminal):
    terminal.hide_broker_servers()
    home = terminal.folder / "new%20shop?" / "home"
    terminal("run", terminal.save("empty.bpmn", EMPTY), ORVANTA_HOME=str(home)).ends()
    assert (home / "orvanta.db").exists()


def test_a_folder_that_users_share_is_not_made_private(terminal):
    shared = terminal.folder / "shared"
    shared.mkdir()
    shared.chmod(0o1777)
    command = terminal("run", terminal.save("empty.bpmn", EMPTY), ORVANTA_HOME=str(shared))
    assert "other users share that folder" in command.ends(1).err
    assert stat.S_IMODE(shared.stat().st_mode) == 0o1777


def test_run_on_configured_servers_says_how_to_start_the_first_worker(terminal):
    with Redis() as broker:
        urls = {"ORVANTA_DATABASE_URL": "sqlite:///own.db", "ORVANTA_BROKER_URL": broker.url}
        command = terminal("run", terminal.save("empty.bpmn", EMPTY), **urls)
        command.says("If no worker is running, start one: celery -A orvanta worker")


def test_run_ends_when_a_called_instance_has_an_incident(terminal):
    caller = process("p", call("c", "child"), flows("start > c"))
    child = process("child", task("t", outputs={"n": "missing"}), flows("start > t"))
    both = child.replace("\n<process", caller[caller.index("<process") : -14] + "<process")
    run = terminal("run", terminal.save("m.bpmn", both)).ends(1)
    assert 'input_transform_failed at "t"' in run.out
    assert "Called by" in run.out
