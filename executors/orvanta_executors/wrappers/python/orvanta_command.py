"""Serve a script that needs a process for each job: orvanta_command.py LANGUAGE PROGRAM SCRIPT."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from orvanta_wire import Channel, encode  # type: ignore[import-not-found]

WRAPPERS = Path(__file__).parent.parent
MAX_RESULT_BYTES = 16 * 1024 * 1024
RESULT = Path("result.json")


class Failed(Exception):
    def __init__(self, name: str, message: str, stack: str = "") -> None:
        self.fields = {"name": name, "message": message, "stack": stack}


class Tee(threading.Thread):
    """Copy a command's output to the job's log, and remember its end."""

    def __init__(self, pipe: IO[bytes] | None, keep: int, *, quiet: bool) -> None:
        super().__init__(daemon=True)
        self.pipe, self.keep, self.quiet, self.tail = pipe, keep, quiet, bytearray()
        self.start()

    def run(self) -> None:
        assert self.pipe
        with self.pipe:
            while chunk := os.read(self.pipe.fileno(), 65536):
                self.tail += chunk
                del self.tail[: -self.keep]
                if not self.quiet:
                    os.write(1, chunk)

    def text(self) -> str:
        self.quiet = True
        return self.tail.decode(errors="replace").rstrip("\r\n")


def run(*command: str | Path, quiet: bool = False) -> tuple[int, str, str]:
    """Run a command in a group of its own, so that its background work ends with the job."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdout=pipe, stderr=pipe, process_group=0)
    # Past the limit, so that a last line that lost its start is refused and not returned.
    out = Tee(process.stdout, MAX_RESULT_BYTES + 1024, quiet=quiet)
    err = Tee(process.stderr, 8192, quiet=False)
    status = process.wait()
    for tee in (out, err):
        tee.join(0.1)  # a filter such as `exec > >(tee log)` outlives the shell briefly
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    for tee in (out, err):
        tee.join(1)
    return status if status >= 0 else 128 - status, out.text(), err.text()


def exited(status: int, detail: str, stack: str) -> Failed:
    message = f"the script exited with status {status}"
    return Failed("ExitError", f"{message}: {detail}" if detail else message, stack)


def read_result(path: Path) -> Any:
    if path.stat().st_size > MAX_RESULT_BYTES:
        raise Failed("ResultError", "the result is larger than 16 MiB")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise Failed("ResultError", f"{path.name} is not JSON: {error}") from None


Job = Callable[[Any], Any]


def bash(program: str, script: Path) -> tuple[dict[str, Any], Job]:
    words, place = script.with_name("arguments"), script.with_name("place")

    def job(arguments: list[Any]) -> Any:
        texts = [
            a.encode() if isinstance(a, str) else b"" if a is None else encode(a) for a in arguments
        ]
        if any(b"\0" in text for text in texts):
            raise Failed("ArgumentError", "a shell variable cannot hold a NUL character")
        words.write_bytes(b"".join(text + b"\0" for text in texts))
        place.unlink(missing_ok=True)
        status, out, err = run(program, WRAPPERS / "runner.sh", script, words, place)
        if status:
            stack = place.read_text(errors="replace") if place.exists() else ""
            raise exited(status, err.rpartition("\n")[2], stack + err)
        return read_result(RESULT) if RESULT.exists() else out.rpartition("\n")[2] or None

    return {}, job


def nu(program: str, script: Path) -> tuple[dict[str, Any], Job]:
    given, result = script.with_name("arguments.json"), script.with_name("returned.json")

    def evaluate(code: str) -> Any:
        result.unlink(missing_ok=True)
        lines = [
            f"source r#'{script}'#",
            f"source r#'{WRAPPERS / 'runner.nu'}'#",
            f"let returned = do {{ {code} }}",
            f"orvanta-save $returned r#'{result}'#",
        ]
        options = ["--no-config-file", "--error-style", "fancy"]
        status, _, err = run(program, *options, "--commands", "\n".join(lines))
        if status or not result.exists():
            said = [line.strip()[1:].strip() for line in err.splitlines() if line[2:4] in CROSSES]
            raise exited(status, said[-1] if said else "", err)
        return read_result(result)

    declared = evaluate("orvanta-parameters")
    if declared is None:
        raise Failed("ScriptError", "the script defines no command main")
    for parameter in declared:
        parameter["variable"] = parameter["name"].replace("-", "_")

    def job(arguments: dict[str, Any]) -> Any:
        values: list[Any] = []
        words = []
        for parameter in declared:
            word = f"$orvanta_given.{len(values)}"
            if parameter["kind"] == "positional":
                words.append(word)
            elif parameter["variable"] in arguments:
                words.append(f"--{parameter['name']}={word}")
            values.append(arguments.get(parameter["variable"], parameter["default"]))
        given.write_bytes(encode(values))
        return evaluate(f"let orvanta_given = open r#'{given}'#; main {' '.join(words)}")

    parameters = [{"name": p["variable"], "required": p["required"]} for p in declared]
    return {"parameters": parameters}, job


CROSSES = ("\N{MULTIPLICATION SIGN} ", "x ")  # how Nushell marks an error's headline


def untemplated(value: Any) -> Any:
    """Mark text as data, or Ansible would evaluate any `{{ }}` that a variable holds."""
    if isinstance(value, dict):
        return {key: untemplated(item) for key, item in value.items()}
    if isinstance(value, list):
        return [untemplated(item) for item in value]
    if isinstance(value, str) and ("{" in value or value.startswith("#jinja2")):
        return {"__ansible_unsafe": value}
    return value


def ansible(program: str, script: Path) -> tuple[dict[str, Any], Job]:
    given = script.with_name("arguments.json")

    def job(arguments: dict[str, Any]) -> Any:
        given.write_bytes(encode(untemplated(arguments)))
        # Modules run beside the playbook, so a relative result.json lands in the job's folder.
        playbook = Path.cwd() / script.name
        playbook.write_bytes(script.read_bytes())
        status, out, err = run(program, "--extra-vars", f"@{given}", playbook)
        if status:
            lines = f"{out}\n{err}".splitlines()
            said = [line for line in lines if line.startswith(("fatal:", "[ERROR]", "ERROR!"))]
            raise exited(status, said[-1] if said else "", f"{out[-4096:]}\n{err}")
        return read_result(RESULT) if RESULT.exists() else None

    return {}, job


def serve() -> None:
    _, language, program, script = sys.argv
    channel = Channel()
    channel.send(b"up")
    try:
        loaded, job = {"bash": bash, "nu": nu, "ansible": ansible}[language](program, Path(script))
    except Failed as failed:
        channel.fail(**failed.fields)
        return
    channel.send(b"loaded", encode(loaded))
    for arguments in channel:
        try:
            channel.succeed(job(arguments))
        except Failed as failed:
            channel.fail(**failed.fields)


if __name__ == "__main__":
    serve()
