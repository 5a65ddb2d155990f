"""What goes into an executor and what comes out of it."""

import traceback
from dataclasses import dataclass
from typing import Any, Self

import msgspec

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


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    required: bool


@dataclass(frozen=True, slots=True)
class Signature:
    """The parameters of `main`. With `takes_rest`, it also accepts names that it does not list."""

    parameters: tuple[Parameter, ...] = ()
    takes_rest: bool = False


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
        try:
            message = str(error)
        except Exception:
            message = f"<{type(error).__name__} could not be printed>"
        code = getattr(error, "orvanta_error_code", None)
        return cls(
            name=type(error).__name__,
            message=message,
            stack="".join(traceback.format_exception(error)),
            code=None if code is None else str(code),
            classes=tuple(f"{c.__module__}.{c.__qualname__}" for c in type(error).__mro__[:-1]),
        )


class Outcome(msgspec.Struct, frozen=True):
    """How one run ended: with a result, or with a failure."""

    result: Any = None
    failure: Failure | None = None
    log: str = ""
    timed_out: bool = False
