"""The work of most tasks in these tests, as a script and as a handler.

It leaves a mark in the run's folder, and then does what the instance's variables ask of it.
"""

import json
import os
import signal
import time
from pathlib import Path


def main(folder, step, holds=(), meet=0, kills=(), crashes=(), declines=()):
    folder = Path(folder)
    with (folder / "marks").open("a") as marks:
        marks.write(json.dumps({"step": step, "pid": os.getpid()}) + "\n")
    while len((folder / "marks").read_text().splitlines()) < meet:
        time.sleep(0.02)
    while step in holds and not (folder / f"{step}.open").exists():
        time.sleep(0.02)
    if step in kills:
        os.kill(os.getpid(), signal.SIGKILL)
    if step in crashes:
        raise ValueError("out of paper")
    if step in declines:
        import orvanta

        orvanta.throw_business_error("CARD_DECLINED", "no funds")
    return {step: os.getpid()}
