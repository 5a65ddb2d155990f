import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import billiard
import pytest

from orvanta.expression import ExpressionError, JavaScript, compile_expression

FOREVER = "(() => { for (;;); })()"


@pytest.fixture
def engine():
    engine = JavaScript(seconds=0.3)
    yield engine
    engine.close()


def helpers(engine):
    return [helper.process.pid for helper in list(engine._pool._helpers)]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    "text",
    [
        FOREVER,
        "/(a+)+$/.test('a'.repeat(60) + 'b')",
        "Array.prototype.lastIndexOf.call({length: 2 ** 50}, 1)",
        "${'a'.repeat(60).matches('(a+)+b')}",
    ],
)
def test_the_time_limit_ends_any_loop_and_the_engine_goes_on(run, engine, text):
    with pytest.raises(ExpressionError, match=r"time limit of 0\.3 s"):
        run(text, engine=engine, condition=True)
    assert run("1 + 1", engine=engine) == 2


@pytest.mark.parametrize(
    "text", ["(() => { for (const a = []; ; ) a.push({}) })()", "${'ab'.repeat(9000000).trim()}"]
)
def test_the_memory_limit_holds_and_the_engine_goes_on(run, text):
    engine = JavaScript(seconds=20, megabytes=4)
    with pytest.raises(ExpressionError, match="memory limit of 4 MB"):
        run(text, engine=engine)
    assert run("${1 + 1}", engine=engine) == 2


def test_time_spent_waiting_for_a_processor_is_not_counted(run, engine):
    run("1", engine=engine)
    [pid] = helpers(engine)
    os.kill(pid, signal.SIGSTOP)
    threading.Timer(1, os.kill, [pid, signal.SIGCONT]).start()
    assert run("2", engine=engine) == 2
    assert helpers(engine) == [pid]


def test_a_helper_starts_on_first_use_and_ends_on_close(run, engine):
    assert helpers(engine) == []
    run("1", engine=engine)
    [pid] = helpers(engine)
    assert is_running(pid)
    engine.close()
    assert not is_running(pid)


def test_short_lived_engines_share_their_helpers(run):
    run("1")
    before = helpers(JavaScript())
    for _ in range(100):
        engine = JavaScript()
        run("1", engine=engine)
        engine.close()
    assert helpers(JavaScript()) == before


def test_a_helper_that_was_killed_while_idle_is_replaced(run, engine):
    run("1", engine=engine)
    os.kill(helpers(engine)[0], signal.SIGKILL)
    assert run("2", engine=engine) == 2


def test_an_interrupted_evaluation_does_not_answer_the_next(run, engine):
    def interrupt(*_):
        raise KeyboardInterrupt

    run("1", engine=engine)
    [pid] = helpers(engine)
    os.kill(pid, signal.SIGSTOP)
    previous = signal.signal(signal.SIGUSR1, interrupt)
    threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
    with pytest.raises(KeyboardInterrupt):
        run("'first'", engine=engine)
    signal.signal(signal.SIGUSR1, previous)
    assert not is_running(pid)
    assert run("'second'", engine=engine) == "second"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_helper_does_not_inherit_the_environment(run, engine, monkeypatch):
    monkeypatch.setenv("DATABASE_PASSWORD", "hunter2")
    run("1", engine=engine)
    environment = Path(f"/proc/{helpers(engine)[0]}/environ").read_bytes()
    assert b"TZ=UTC" in environment
    assert b"hunter2" not in environment


def test_threads_each_get_their_own_answer(run, engine):
    with ThreadPoolExecutor(12) as threads:
        answers = threads.map(lambda n: run(f"${{n + {n}}}", {"n": n}, engine=engine), range(600))
        assert list(answers) == [2 * n for n in range(600)]


def test_prefork_children_and_their_parent_each_get_their_own_answer(run, engine):
    def count(start):
        for n in range(start, start + 300):
            assert run("n", {"n": n}, engine=engine) == n

    count(0)
    before = helpers(engine)
    fork = billiard.get_context("fork")
    children = [fork.Process(target=count, args=[k * 1000], daemon=True) for k in (1, 2)]
    for child in children:
        child.start()
    count(0)
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]
    assert helpers(engine) == before


@pytest.mark.parametrize("then", ["input()", f"engine.evaluate(compile({FOREVER!r}), {{}})"])
def test_a_helper_dies_with_a_parent_that_is_killed(then):
    script = f"""
import os, threading
from orvanta.expression import JavaScript, compile_expression as compile
engine = JavaScript(seconds=100)
engine.evaluate(compile("1"), {{}})
print(*[helper.process.pid for helper in engine._pool._helpers], flush=True)
threading.Timer(0.3, os.kill, [os.getpid(), 9]).start()
{then}
"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdin=pipe, stdout=pipe) as parent:
        pid = int(parent.stdout.readline())
        assert parent.wait() == -signal.SIGKILL
    wait_until(lambda: not is_running(pid))


def test_compiling_starts_no_process_and_runs_nothing(monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    assert compile_expression(f"{FOREVER} + a").names == {"a"}
    assert compile_expression("${b.matches('(a+)+c')}").names == {"b"}
