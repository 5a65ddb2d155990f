"""The tests' own plumbing: servers, waiting, skips and provisioning."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
from redis import Redis as RedisClient

from support.programs import ROOT
from support.servers import Postgres, Redis
from support.waiting import eventually


def query(url, statement):
    with psycopg.connect(url) as connection:
        return connection.execute(statement).fetchone()[0]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def checkout(tmp_path):
    """A copy of the plumbing, whose docs list one server as unobtainable."""
    shutil.copytree(ROOT / "tests" / "support", tmp_path / "tests" / "support")
    shutil.copy(ROOT / "tests" / "conftest.py", tmp_path / "tests")
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "testing.md").write_text(
        "# Testing\n\n- `absent`\n\n## Unobtainable servers\n\n- `mainframe`: none is sold.\n"
    )
    return tmp_path


def run_python(checkout, *arguments, **variables):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": "tests"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def run_pytest(checkout, source, **variables):
    header = "import os, pytest\nfrom support.programs import require\n"
    (checkout / "tests" / "test_it.py").write_text(header + source)
    return run_python(checkout, "-m", "pytest", "-ra", "tests", **variables)


def test_postgres_syncs_by_default_and_keeps_its_port_and_data_over_a_restart():
    with Postgres() as server:
        url = server.create_database()
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 'é' AS word")
        server.restart()
        assert query(url, "SELECT word FROM kept") == "é"
        assert query(url, "SHOW fsync") == "on"
    assert not is_listening(server.port)
    assert not server.folder.exists()


def test_each_database_is_a_new_one(postgres):
    urls = [postgres.create_database() for _ in range(2)]
    assert len({query(url, "SELECT current_database()") for url in urls}) == 2


def test_redis_keeps_its_port_and_data_while_stopped():
    with Redis() as server, RedisClient.from_url(server.url) as client:
        client.set("kept", "yes")
        server.stop()
        assert not is_listening(server.port)
        server.start()
        assert client.get("kept") == b"yes"


def test_a_server_that_cannot_start_says_why():
    server = Redis()
    with (
        socket.create_server(("127.0.0.1", server.port)),
        pytest.raises(RuntimeError, match="Address already in use"),
        server,
    ):
        pass
    assert not server.folder.exists()


@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_a_server_goes_away_when_its_owner_is_killed(kind, request, checkout):
    name = type(request.getfixturevalue(kind)).__name__
    source = f"""
import os, signal
from support.servers import {name}
with {name}() as server:
    print(server.port, server.folder, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""
    port, folder = run_python(checkout, "-c", source).stdout.strip().split(maxsplit=1)
    eventually(lambda: not Path(folder).exists())
    assert not is_listening(int(port))


def test_eventually_returns_the_first_truthy_value():
    assert eventually(iter([None, [], "ready", "late"]).__next__) == "ready"


def test_eventually_shows_the_condition_and_its_last_value():
    jobs = []
    with pytest.raises(AssertionError, match=r"still 0 after 0.01 s: .*len\(jobs\)"):
        eventually(lambda: len(jobs), timeout=0.01)


def test_settings_of_the_developer_or_of_an_earlier_test_are_cleared(checkout):
    source = """
assert "CELERY_BROKER_URL" not in os.environ
def test_first(): os.environ["ORVANTA_LEAK"] = "1"
def test_second(): assert "ORVANTA_LEAK" not in os.environ
"""
    assert "2 passed" in run_pytest(checkout, source, CELERY_BROKER_URL="memory://").stdout


def test_a_missing_program_is_skipped_by_name(checkout):
    run = run_pytest(checkout, "def test_it(): require('absent')", CI="")
    assert run.returncode == 0
    assert "absent is not available" in run.stdout


@pytest.mark.parametrize(
    "source",
    [
        "def test_it(): require('absent')",
        "@pytest.mark.skip\ndef test_it(): pass",
        "pytest.importorskip('absent')",
    ],
    ids=["program", "mark", "module"],
)
def test_a_skip_fails_in_ci(checkout, source):
    run = run_pytest(checkout, source, CI="true")
    assert run.returncode != 0
    assert "A skip is a failure in CI" in run.stdout


def test_a_server_listed_as_unobtainable_may_be_skipped_in_ci(checkout):
    run = run_pytest(checkout, "def test_it(): require('mainframe')", CI="true")
    assert run.returncode == 0
    assert "1 skipped" in run.stdout


def test_provisioning_installs_what_it_can_of_a_group_and_names_the_rest(checkout):
    (checkout / "environment.yml").write_text(
        "dependencies:\n"
        "  - unbuilt  # core: unbuilt\n"
        "  - wanted  # core: wanted\n"
        "  - shell  # core: sh\n"
        "  - heavy  # runtimes: heavy\n"
    )
    prefix = checkout / "prefix"
    installer = checkout / "micromamba"
    installer.write_text(
        '#!/bin/sh\ncase "$*" in *unbuilt*) exit 1;; esac\n'
        'mkdir -p prefix/bin; shift 8; for name; do cp "$0" "prefix/bin/$name"; done\n'
    )
    installer.chmod(0o755)
    run = run_python(
        checkout,
        ROOT / "scripts" / "provision.py",
        "core",
        PATH=f"{checkout}{os.pathsep}{os.defpath}",
        TEST_TOOLS_PREFIX=str(prefix),
    )
    assert [program.name for program in (prefix / "bin").iterdir()] == ["wanted"]
    assert run.returncode == 1
    assert run.stdout.endswith("Could not install unbuilt.\n")
