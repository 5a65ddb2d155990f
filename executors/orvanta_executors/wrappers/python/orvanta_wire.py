"""Python values and exceptions in the form that a reply carries them."""

from __future__ import annotations

import json
import os

TYPE_CHECKING = False  # importing typing would slow every cold start
if TYPE_CHECKING:
    from collections.abc import Iterator
    from decimal import Decimal
    from typing import Any


def _decimal(value: Decimal) -> int | float | str:
    if not value.is_finite():
        raise ValueError(f"{value} is not a JSON number")
    text = str(value)
    if text.lstrip("-").isdigit():
        return int(value)
    return float(value) if type(value)(repr(float(value))) == value else format(value, "f")


def simplify(value: Any) -> Any:
    """Give the JSON counterpart of a value that JSON lacks, or raise TypeError."""
    import base64
    import dataclasses
    import datetime
    import decimal
    import enum
    import uuid
    from collections.abc import Mapping, MappingView, Sequence, Set

    if isinstance(value, decimal.Decimal):
        return _decimal(value)
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        seconds = decimal.Decimal(abs(value) // value.resolution).scaleb(-6).normalize()
        return f"{'-' if value.days < 0 else ''}PT{seconds:f}S"
    if isinstance(value, (uuid.UUID, os.PathLike)):
        return str(value)
    if isinstance(value, (bytes, bytearray, memoryview)):
        return base64.b64encode(value).decode()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (Sequence, Set, MappingView)):
        return list(value)  # type: ignore[arg-type]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for method in ("model_dump", "tolist"):  # Pydantic, NumPy
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


_ENCODER = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=simplify
)


def encode(value: Any) -> bytes:
    return _ENCODER.encode(value).encode()


def describe(error: BaseException) -> dict[str, Any]:
    """The fields of a failure."""
    import traceback

    try:
        message = str(error)
    except Exception:
        message = f"<{type(error).__name__} could not be printed>"
    if isinstance(error, SystemExit):
        message = f"exited with status {error.code or 0} instead of returning"
    code = getattr(error, "orvanta_error_code", None)
    return {
        "name": type(error).__name__,
        "message": message,
        "stack": "".join(traceback.format_exception(type(error), error, error.__traceback__)),
        "code": None if code is None else str(getattr(code, "value", code)),
        "classes": tuple(f"{c.__module__}.{c.__qualname__}" for c in type(error).__mro__[:-1]),
    }


class Channel:
    """A wrapper's end of the runner's pipes."""

    def __init__(self) -> None:
        for fd in (3, 4):
            os.set_inheritable(fd, False)
        self._replies = os.fdopen(4, "wb")

    def __iter__(self) -> Iterator[Any]:
        decode = json.JSONDecoder().raw_decode
        return (decode(line.decode())[0] for line in os.fdopen(3, "rb"))

    def send(self, kind: bytes, body: bytes = b"{}") -> None:
        self._replies.write(b"%b %b\n" % (kind, body))
        self._replies.flush()

    def fail(self, **fields: Any) -> None:
        self.send(b"error", json.dumps(fields).encode())

    def succeed(self, result: Any) -> None:
        try:
            body = encode(result)
        except Exception as error:
            self.fail(name="ResultError", message=f"the result is not JSON: {error}")
        else:
            self.send(b"result", body)
