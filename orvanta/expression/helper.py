"""The helper process: reads requests on standard input and answers each with one line.

It runs as a script and imports nothing of Orvanta.
"""

import marshal
import os
import re
import signal
import sys
import threading
import time
from functools import lru_cache
from pathlib import Path

import quickjs

# What loading one byte of variables may add to the limits.
_SECONDS_PER_BYTE = 1e-6
_MEMORY_PER_BYTE = 64

_SIXTEEN_DIGITS = b"0" * 16
_ALL_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_CALLED = r"(?<![\w$.]){0}\s*\(|\.(?:map|flatMap|filter|find\w*|some|every)\(\s*{0}\s*\)"

_compiler = quickjs.Context()
_LOWER_CASE_GLOBALS = [
    name
    for name in _compiler.eval("Object.getOwnPropertyNames(globalThis).join()").split(",")
    if name[0].islower() and name != "undefined"
]


@lru_cache
def _library(name: str) -> bytes:
    return bytes(_compiler.compile((Path(__file__).parent / name).read_text(encoding="utf-8")))


@lru_cache(maxsize=8192)
def _bytecode(source: str, dialect: str) -> bytes:
    """Compile a function that gives the source's value, with the variables as `this`."""
    if dialect == "juel":
        return bytes(_compiler.compile(f"($variables) => {source}"))
    # Where `escape` is not called it means a variable, which must not default to a function.
    hide = "".join(
        f"delete {name};"
        for name in _LOWER_CASE_GLOBALS
        if name in source and not re.search(_CALLED.format(name), source)
    )
    function = f"(function ($variables, $text) {{ with (this) return {source} }})"
    return bytes(_compiler.compile(hide + function))


class Sandbox:
    """A JavaScript context, which has no way to reach a file, the network or a process."""

    def __init__(self) -> None:
        self._context = quickjs.Context()
        self._run = self._context.eval_bytecode(_library("sandbox.js"))
        self._has_juel = False

    def run(self, source: str, dialect: str, condition: bool, variables: bytes, memory: int) -> str:
        context = self._context
        context.set_memory_limit(memory)
        if dialect != "javascript" and not self._has_juel:
            context.eval_bytecode(_library("juel/operators.js"))
            context.eval_bytecode(_library("juel/methods.js"))
            self._has_juel = True
        function = context.eval_bytecode(_bytecode(source, dialect))
        long_numbers = _SIXTEEN_DIGITS in variables.translate(_ALL_DIGITS_TO_ZERO)
        return str(self._run(function, dialect, condition, variables.decode(), long_numbers))


def _explain(failure: str, megabytes: int) -> str:
    # With no memory left for an error object, QuickJS throws null.
    if (
        failure.startswith(("InternalError: out of memory", "InternalError: string too long"))
        or failure.strip() == "null"
    ):
        return f"the memory limit of {megabytes} MB was exceeded"
    if unknown := re.fullmatch(r"ReferenceError: (\S+) is not defined", failure):
        return f'unknown variable "{unknown[1]}"'
    return " ".join(failure[:500].split())


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.25)
    os._exit(0)


def serve(parent: int, seconds: float, megabytes: int) -> None:
    """Answer requests until the parent goes."""
    # The kernel ends this process at the time limit, even inside a built-in's loop.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    threading.Thread(target=_exit_with, args=[parent], daemon=True).start()
    # A context costs more than most expressions do, so those that change nothing share one.
    lasting, fresh = Sandbox(), Sandbox()
    # Loads the libraries before any limit applies.
    lasting.run("null", "juel", False, b"{}", 2**30)
    while True:
        source, dialect, inert, condition, variables = marshal.load(sys.stdin.buffer)
        sandbox = lasting if inert else fresh
        memory = megabytes * 2**20 + len(variables) * _MEMORY_PER_BYTE
        signal.setitimer(signal.ITIMER_PROF, seconds + len(variables) * _SECONDS_PER_BYTE)
        try:
            reply = sandbox.run(source, dialect, condition, variables, memory)
        except (quickjs.JSException, UnicodeError, MemoryError) as error:
            reply = f"!{error}"
        signal.setitimer(signal.ITIMER_PROF, 0)
        if reply.startswith("!"):
            reply = "!" + _explain(reply[1:], megabytes)
        sys.stdout.buffer.write(reply.encode(errors="replace") + b"\n")
        sys.stdout.buffer.flush()
        if not inert:
            # Made after the reply, while the parent has other work.
            sandbox = fresh = Sandbox()


if __name__ == "__main__":
    try:
        serve(int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
    except (EOFError, ConnectionError):
        os._exit(0)
