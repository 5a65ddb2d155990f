"""The life of a runner: warmth, isolation between jobs, and how it ends."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from orvanta_executors import Runners, Script, ScriptError
from support.languages import processes_in
from support.waiting import eventually

PID = "import os\ndef main(): return os.getpid()"
# Each starts a descendant that leaves the process group, and says so once it has.
FAMILIES = {
    "python3": """
import pathlib, subprocess, time
def main(flag):
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    subprocess.run("sleep 600 &", shell=True)
    pathlib.Path(flag).touch()
    time.sleep(600)
""",
    "bash": 'flag="$1"\ntrap "" TERM\nset -m\nsleep 600 &\ntouch "$flag"\nsleep 600',
}


def python(source, name="job"):
    return Script("python3", source, name)


def pid(runners, name="job"):
    return runners.run(python(f"{PID}  # {name}"), {}, timeout=30).result


def test_a_script_keeps_its_process_and_shares_it_with_no_other(runners):
    assert pid(runners, "a") == pid(runners, "a") != pid(runners, "b")


def test_tasks_that_hold_one_text_share_a_runner_under_their_own_names(runners):
    source = "import os\ndef main(): raise ValueError(os.getpid())"
    a, b = (runners.run(python(source, name), {}, timeout=30).failure for name in "ab")
    assert a.message == b.message
    assert 'File "a"' in a.stack
    assert 'File "b"' in b.stack


def test_the_least_recently_used_runner_makes_room(scratch):
    with Runners(max_warm=2) as runners:
        a, b, _, _ = (pid(runners, name) for name in "abac")
        assert len(list(scratch.iterdir())) == 2
        assert pid(runners, "a") == a
        assert pid(runners, "b") != b
    assert processes_in(scratch) == []


def test_a_runner_that_died_while_idle_costs_no_job(runners, scratch):
    os.kill(first := pid(runners), signal.SIGKILL)
    eventually(lambda: not processes_in(scratch))
    assert pid(runners) not in (first, None)


def test_threads_that_run_one_script_each_get_their_own_answers(runners):
    script = python("def main(n):\n    print(n)\n    return n")
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda n: runners.run(script, {"n": n}, timeout=30), range(200)))
    assert [(o.result, o.log) for o in outcomes] == [(n, f"{n}\n") for n in range(200)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_uses_runners_of_its_own_and_spares_its_parents(runners):
    before = pid(runners)
    if (child := os.fork()) == 0:
        status = 1
        try:
            status = int(pid(runners) in (before, None))
            runners.close()
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert pid(runners) == before


@pytest.mark.parametrize("language", FAMILIES)
def test_a_stop_ends_the_script_with_all_its_descendants(runners, scratch, tmp_path, language):
    flag, stop = tmp_path / "started", threading.Event()
    script = Script(language, FAMILIES[language], "job")
    with ThreadPoolExecutor() as pool:
        job = pool.submit(runners.run, script, {"flag": str(flag)}, timeout=60, stop=stop)
        eventually(flag.exists)
        stop.set()
    assert (job.result().failure.name, job.result().timed_out) == ("CancelledError", False)
    assert processes_in(scratch) == []


WORKER = """
import os, sys, threading, time
from orvanta_executors import Runners, Script
language, source, flag = sys.argv[1:]
job = Script(language, source, "job"), {"flag": flag}
threading.Thread(target=lambda: Runners().run(*job, timeout=600)).start()
while not os.path.exists(flag):
    time.sleep(0.01)
if os.fork() == 0:  # a child that outlives the worker must not keep its scripts alive
    print("forked", flush=True)
    sys.stdin.read()
    os._exit(0)
"""


@pytest.mark.parametrize("language", FAMILIES)
def test_nothing_of_a_script_survives_sigkill_of_the_worker(scratch, tmp_path, language):
    command = [sys.executable, "-c", WORKER, language, FAMILIES[language], tmp_path / "started"]
    env, pipe = os.environ | {"TMPDIR": str(scratch)}, subprocess.PIPE
    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe) as worker:
        assert worker.stdout.readline() == b"forked\n"
        assert len(processes_in(scratch)) >= 4
        worker.kill()
        eventually(lambda: not processes_in(scratch) and not list(scratch.iterdir()))


def test_code_that_hangs_while_the_script_loads_times_out(run):
    assert run("python3", "while True: pass\ndef main(): ...", timeout=0.3).timed_out


def test_a_job_sees_the_files_made_at_load_but_none_of_an_earlier_job(run):
    source = """
import os
open("model", "w").close()
def main():
    found = os.listdir()
    os.makedirs("left/over")
    os.chdir("left")
    return found
"""
    assert [run("python3", source).result for _ in "12"] == [["model"], ["model"]]


def test_output_that_comes_after_a_job_reaches_no_other_job(run, tmp_path):
    source = """
import subprocess
def main(go, done):
    if go:
        late = f"while [ ! -e {go} ]; do sleep 0.01; done; echo late; touch {done}"
        subprocess.Popen(late, shell=True)
"""
    go, done = tmp_path / "go", tmp_path / "done"
    run("python3", source, go=str(go), done=str(done))
    go.touch()
    eventually(done.exists)
    assert run("python3", source, go=None, done=None).log == ""


def test_a_flood_of_output_is_cut_in_the_middle(run):
    log = run("python3", "def main(): print('first', 'x' * 10**7, 'last')").log
    assert log.startswith("first")
    assert log.endswith("last\n")
    assert len(log) <= 64 * 1024


def test_a_script_sees_only_allowed_variables_and_never_the_engines_urls(run, monkeypatch):
    url = "postgresql://engine:secret@127.0.0.1/orvanta"
    given = {"ORVANTA_DATABASE_URL": url, "SHOP_ALIAS": url, "ORVANTA_RESOURCE_X": "x", "KEY": "k"}
    given |= {"SHOP_REGION": "north", "ORVANTA_SCRIPT_ENV": "SHOP_*, ORVANTA_DATABASE_URL"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    seen = run("python3", "import os\ndef main(): return dict(os.environ)").result
    assert set(seen) & set(given) == {"SHOP_REGION"}


def test_a_missing_argument_is_named(run):
    assert '"b" has no value' in run("python3", "def main(a, b): ...", a=1).failure.message


def test_reflection_gives_a_signature_that_the_source_does_not(runners):
    script = python("import functools\nmain = functools.partial(lambda a, b, c=1: a + b, 1)")
    assert [(p.name, p.required) for p in runners.signature(script).parameters] == [
        ("b", True),
        ("c", False),
    ]


def test_a_script_that_fails_to_load_has_no_signature_and_the_error_has_its_line(runners):
    with pytest.raises(ScriptError, match="No module named 'absent'") as refusal:
        runners.signature(python("\nfrom absent import main"))
    assert refusal.value.line == 2
