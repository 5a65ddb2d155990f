"""Dependencies and the build cache. The first run of these tests downloads small packages."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from orvanta_executors import Runners, Script
from orvanta_executors.contract import JobFailed
from orvanta_executors.deadline import Deadline
from orvanta_executors.environment import find_program
from orvanta_executors.workshop import Workshop
from support.languages import require_language
from support.programs import require
from support.waiting import eventually

pytestmark = pytest.mark.timeout(600)

NPM = 'import isNumber from "is-number@7.0.0";\nexport const main = () => isNumber("4") && "ok";'
MAVEN = "//requirements:\n//org.apache.commons:commons-lang3:3.17.0\n"
REVERSE = 'org.apache.commons.lang3.StringUtils.reverse("ko")'
DECLARED = {
    "python3": '# /// script\n# dependencies = ["six==1.16.0"]\n# ///\n'
    'import six\ndef main(): return six.__version__ == "1.16.0" and "ok"',
    "bun": NPM,
    "bunnative": NPM,
    "deno": NPM,
    "nativets": NPM.replace('"is-', '"npm:is-'),
    "go": "package inner\n//require github.com/google/uuid v1.6.0\n"
    'import "github.com/google/uuid"\n'
    'func main() (string, error) { return "ok", uuid.Validate(uuid.NewString()) }',
    "rust": '//! ```cargo\n//! [dependencies]\n//! hex = "0.4"\n//! serde = "1"\n//! ```\n'
    'fn main() -> anyhow::Result<String> { Ok(String::from_utf8(hex::decode("6f6b")?)?) }',
    "java": f"{MAVEN}public class Main {{ public static String main() {{ return {REVERSE}; }} }}",
    "kotlin": f"{MAVEN}fun main() = {REVERSE}",
    "groovy": f"{MAVEN}def main() {{ {REVERSE} }}",
}


@pytest.mark.parametrize("language", DECLARED)
def test_a_script_gets_the_dependencies_that_it_declares(run, language):
    if language in ("java", "kotlin", "groovy"):
        require("mvn")
    outcome = run(language, DECLARED[language])
    assert (outcome.failure, outcome.result) == (None, "ok")


def test_a_dart_script_imports_the_workers_packages(run, tmp_path, monkeypatch):
    (tmp_path / "rates.dart").write_text("const vat = 20;")
    packages = [{"name": "shop", "rootUri": f"{tmp_path.as_uri()}/"}]
    (config := tmp_path / "config.json").write_text(
        json.dumps({"configVersion": 2, "packages": packages})
    )
    monkeypatch.setenv("ORVANTA_DART_PACKAGES", str(config))
    assert run("dart", "import 'package:shop/rates.dart';\nmain() => vat;").result == 20


def test_a_csharp_script_uses_the_workers_libraries(run, tmp_path, monkeypatch):
    require_language("csharp")
    # Any library that is not part of the framework will do, and the SDK brings this one.
    shutil.copy(
        next(Path(find_program("dotnet")).resolve().parent.glob("sdk/*/Newtonsoft.Json.dll")),
        tmp_path,
    )
    monkeypatch.setenv("ORVANTA_DOTNET_LIBS", str(tmp_path))
    source = "class A { static string Main() => Newtonsoft.Json.JsonConvert.ToString(true); }"
    assert run("csharp", source).result == "true"


def test_a_dependency_that_cannot_be_had_is_named(run):
    source = '# /// script\n# dependencies = ["six==0.0.1", "six==1.16.0"]\n# ///\ndef main(): ...'
    failure = run("python3", source).failure
    assert failure.name == "DependencyError"
    assert "six==0.0.1" in failure.message


def test_a_build_outlasts_its_worker_and_is_not_charged_to_the_job(tmp_path, monkeypatch):
    slow_go = tmp_path / "go"
    slow_go.write_text(
        f'#!/bin/sh\n[ "$1" = build ] && echo built >> {tmp_path}/count && sleep 2\n'
        f'exec {require("go")} "$@"\n'
    )
    slow_go.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    script = Script("go", "func main() int { return 42 }", "job")
    for _ in "12":
        with Runners(cache_dir=tmp_path / "cache") as runners:
            assert runners.run(script, {}, timeout=2).result == 42
    assert (tmp_path / "count").read_text() == "built\n"


def workshop(cache, stop=None):
    return Workshop(cache, cache, Deadline(60, stop, "the build"))


def test_workers_that_need_one_build_at_once_make_it_once(tmp_path):
    def make(folder):
        workshop(tmp_path).run("sh", "-c", "sleep 0.2; echo made >> ../count", cwd=folder)

    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: workshop(tmp_path).build("/bin/sh", {}, make), range(4)))
    assert (folders.pop().parent / "count").read_text() == "made\n"
    assert not folders


def test_a_build_that_was_stopped_is_not_taken_for_a_whole_one(tmp_path):
    stop = threading.Event()
    first = workshop(tmp_path, stop)

    def hang(folder):
        first.run("sh", "-c", "touch half; sleep 600", cwd=folder)

    with ThreadPoolExecutor() as pool:
        build = pool.submit(first.build, "/bin/sh", {}, hang)
        eventually(lambda: list(tmp_path.rglob("half")))
        stop.set()
    with pytest.raises(JobFailed):
        build.result()
    folder = workshop(tmp_path).build("/bin/sh", {}, lambda at: (at / "whole").touch())
    assert [path.name for path in folder.glob("[!.]*")] == ["whole"]
