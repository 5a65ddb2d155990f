"""Serve a Python script: orvanta_script.py SCRIPT (reflect|known) [IMPORT_PATH]..."""

from __future__ import annotations

import os
import sys
import types

from orvanta_wire import Channel, describe, encode  # type: ignore[import-not-found]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def load(path: str) -> Any:
    module = sys.modules["script"] = types.ModuleType("script")
    module.__file__ = path
    with open(path, encoding="utf-8") as file:  # noqa: PTH123
        source = file.read()
    code = compile(source, path, "exec", dont_inherit=True)
    if "orvanta." in source:  # a business error needs no import
        module.__dict__["orvanta"] = __import__("orvanta")
    exec(code, module.__dict__)
    if not callable(main := getattr(module, "main", None)):
        raise NameError("the script defines no function main")
    return main


def reflect(main: Any) -> dict[str, Any]:
    import inspect

    found = inspect.signature(main).parameters.values()
    return {
        "parameters": [
            {"name": p.name, "required": p.default is p.empty}
            for p in found
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ],
        "takes_rest": any(p.kind is p.VAR_KEYWORD for p in found),
    }


def by_name(main: Any) -> Callable[..., Any]:
    """Let positional-only parameters be given by name too."""
    plain = isinstance(main, types.FunctionType) and not hasattr(main, "__wrapped__")
    if plain and not main.__code__.co_posonlyargcount:
        return main  # type: ignore[no-any-return]
    import inspect

    first = [p for p in inspect.signature(main).parameters.values() if p.kind is p.POSITIONAL_ONLY]
    return lambda **given: main(*[given.pop(p.name, p.default) for p in first], **given)


def report(channel: Any, error: BaseException) -> None:
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename == __file__:
        trace = trace.tb_next
    line = error.lineno if isinstance(error, SyntaxError) else None
    channel.fail(**describe(error.with_traceback(trace)), line=line)


def serve() -> None:
    _, path, mode, *import_path = sys.argv
    sys.argv = [path]
    # This folder comes last, so that its `orvanta` serves only where the real one is absent.
    sys.path[:] = dict.fromkeys([*import_path, *sys.path[1:], sys.path[0]])
    channel, pid, loop = Channel(), os.getpid(), None
    channel.send(b"up")
    try:
        main = load(path)
        call = by_name(main)
        channel.send(b"loaded", encode(reflect(main) if mode == "reflect" else {}))
        folder = os.getcwd()  # noqa: PTH109
    except BaseException as error:
        return report(channel, error)

    for arguments in channel:
        try:
            result = call(**arguments)
            if hasattr(result, "__await__"):
                import asyncio

                # One loop for all jobs, since clients made at import time bind themselves to it.
                loop = loop or asyncio.new_event_loop()
                result = loop.run_until_complete(result)
        except BaseException as error:
            if os.getpid() != pid:
                raise
            report(channel, error)
        else:
            if os.getpid() != pid:  # the script forked, and only the parent may answer
                os._exit(0)
            channel.succeed(result)
        os.chdir(folder)
    return None


if __name__ == "__main__":
    serve()
