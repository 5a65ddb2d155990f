"""What goes into an executor and what comes out of it."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from orvanta_executors.wrappers.python.orvanta_wire import describe

MAX_RESULT_BYTES = 16 * 1024 * 1024
MAX_LOG_BYTES = 64 * 1024
_MAX_NAME = 255
_MAX_MESSAGE = 8 * 1024
_MAX_STACK = 16 * 1024
_MAX_CLASSES = 32


@dataclass(frozen=True, slots=True)
class Script:
    """A program or a query. `name` is what its stack traces show."""

    language: str
    source: str
    name: str

    @property
    def text(self) -> str:
        """The source without a byte-order mark or CRLF. Its lines keep their numbers."""
        return self.source.removeprefix("\ufeff").replace("\r\n", "\n")

    @property
    def dedented(self) -> str:
        """The text without the margin that a script has inside indented XML."""
        text = self.text
        indented = all(line[0] in " \t" for line in text.split("\n") if line)
        return textwrap.dedent(text) if indented else text


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    required: bool


@dataclass(frozen=True, slots=True)
class Signature:
    """The parameters of `main`. With `takes_rest`, it also accepts names that it does not list."""

    parameters: tuple[Parameter, ...] = ()
    takes_rest: bool = False
    ignores_case: bool = False
    """Whether the language takes `Amount` and `amount` for one name."""

    def check(self, arguments: Mapping[str, Any]) -> None:
        for parameter in self.parameters:
            if parameter.required and parameter.name not in arguments:
                raise JobFailed.named("ArgumentError", f'parameter "{parameter.name}" has no value')


class ScriptError(Exception):
    """A script that cannot run as written. `line` counts from 1, within the script."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message, line)
        self.message = message
        self.line = line

    def __str__(self) -> str:
        return self.message if self.line is None else f"line {self.line}: {self.message}"


def storable(text: str, limit: int) -> str:
    """Make text fit any database column: valid UTF-8, no NUL, and cut in the middle if long."""
    if len(text) > limit:
        marker = "\n[...]\n"
        half = (limit - len(marker)) // 2
        text = text[:half] + marker + text[-half:]
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


class Failure(msgspec.Struct, frozen=True):
    """Why a job failed.

    `code` is the `orvanta_error_code` that the script asserted. `classes` holds the class of the
    thrown value and then its ancestors.
    """

    name: str
    message: str
    stack: str = ""
    code: str | None = None
    classes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        put = msgspec.structs.force_setattr
        put(self, "name", storable(self.name, _MAX_NAME))
        put(self, "message", storable(self.message, _MAX_MESSAGE))
        put(self, "stack", storable(self.stack, _MAX_STACK))
        put(self, "code", storable(self.code, _MAX_MESSAGE) if self.code else None)
        put(self, "classes", tuple(storable(c, _MAX_NAME) for c in self.classes[:_MAX_CLASSES]))

    def envelope(self) -> dict[str, dict[str, str]]:
        error = {"name": self.name, "message": self.message, "stack": self.stack}
        if self.code is not None:
            error["orvanta_error_code"] = self.code
        return {"error": error}

    @classmethod
    def from_exception(cls, error: BaseException) -> Self:
        return cls(**describe(error))


class Outcome(msgspec.Struct, frozen=True):
    """How one run ended: with a result, or with a failure."""

    result: Any = None
    failure: Failure | None = None
    log: str = ""
    timed_out: bool = False


class JobFailed(Exception):
    """Ends a job from anywhere in this package. Its texts are not yet redacted or cut."""

    def __init__(self, fields: dict[str, Any], *, timed_out: bool = False) -> None:
        self.fields = fields
        self.timed_out = timed_out

    @classmethod
    def named(cls, name: str, message: str, stack: str = "") -> Self:
        return cls({"name": name, "message": message, "stack": stack})


def decode_result(body: bytes | bytearray) -> Any:
    if len(body) > MAX_RESULT_BYTES:
        raise result_too_large()
    try:
        return msgspec.json.decode(body)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise JobFailed.named("ResultError", f"the result is not JSON: {error}") from None


def result_too_large() -> JobFailed:
    return JobFailed.named("ResultError", "the result is larger than 16 MiB")
