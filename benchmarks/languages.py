"""Times each language's example in its runner, with no engine or broker around it.

First: the first job with an empty build cache. The compilers keep their own caches.
Restart: the first job of a new worker, with the build in the cache.
Warm: the median of the jobs that follow.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import pytest

from benchmarks.report import machine, number, progress, save, some_of, table
from orvanta_executors import LANGUAGES, Runners, Script, language_for_path
from support.languages import Backends
from support.programs import ROOT, extend_path

ANSWERS = (1000, {"total": 1000}, [{"total": 1000}])


def example(language: str) -> Script:
    scripts = (ROOT / "examples" / "languages" / "scripts").glob("quote.*")
    (path,) = (path for path in scripts if language_for_path(path.name) is LANGUAGES[language])
    return Script(language, path.read_text(encoding="utf-8"), path.name)


def timer(runners: Runners, script: Script, resource: str | None) -> Callable[[], float]:
    def one_job() -> float:
        start = time.perf_counter()
        outcome = runners.run(script, {"quantity": 4}, timeout=60, resource=resource)
        elapsed = time.perf_counter() - start
        if outcome.result not in ANSWERS:
            raise SystemExit(f"{script.language} gave {outcome}")
        return elapsed * 1000

    return one_job


def measure(language: str, url: str | None, seconds: float) -> dict[str, float]:
    script, resources = example(language), {"shop": url} if url else {}
    figures = {}
    with tempfile.TemporaryDirectory() as cache:
        for start in ("first", "restart"):
            with Runners(resources=resources, cache_dir=Path(cache)) as runners:
                one_job = timer(runners, script, "shop" if url else None)
                figures[start] = one_job()
                if start == "restart":
                    warm, end = [], time.monotonic() + seconds
                    while len(warm) < 5 or time.monotonic() < end:
                        warm.append(one_job())
                    figures["warm"] = median(warm)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--languages", **some_of(LANGUAGES))
    parser.add_argument("--seconds", type=float, default=2, help="how long to run warm jobs")
    parser.add_argument("--save", type=Path, help="a file for the figures, as JSON")
    options = parser.parse_args()
    extend_path()
    results = {}
    for language in options.languages:
        try:
            with Backends() as backends:
                results[language] = measure(language, backends.resource(language), options.seconds)
            progress(f"{language}: done")
        except pytest.skip.Exception as skipped:
            progress(f"{language}: {skipped}")
    rows = ([name, *map(number, figures.values())] for name, figures in results.items())
    print(table(["Language", "First, ms", "Restart, ms", "Warm, ms"], rows), machine(), sep="\n\n")
    if options.save:
        save(options.save, {"machine": machine(), "milliseconds": results})


if __name__ == "__main__":
    main()
