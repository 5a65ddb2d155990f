"""What the tests of script languages share."""

import psutil

from orvanta_executors import LANGUAGES
from support.programs import skip_without


def require_language(name):
    """Skip the test in the name of the first program or module that the language lacks."""
    for missing in LANGUAGES[name].missing():
        skip_without(missing)


def processes_in(folder):
    """The live processes that work in a folder, whoever their parent is by now."""
    return [
        process
        for process in psutil.process_iter(["cwd", "status"])
        if (process.info["cwd"] or "").startswith(str(folder.resolve()))
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]
