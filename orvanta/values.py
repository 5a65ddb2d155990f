"""Variables are JSON; this is the one place where Python values become it."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from orvanta.errors import InvalidArgumentError
from orvanta_executors.wrappers.python import orvanta_wire

MAX_VALUE_BYTES = 16 * 2**20
MAX_VALUE_DEPTH = 200
MAX_NAME_LENGTH = 255

decode = msgspec.json.Decoder().decode


def _too_deep(text: bytes) -> bool:
    if text.count(b"[") + text.count(b"{") <= MAX_VALUE_DEPTH:
        return False
    try:
        level = [decode(text)]
    except RecursionError:
        return True
    for _ in range(MAX_VALUE_DEPTH + 1):
        nested = [v for v in level if isinstance(v, dict | list)]
        if not nested:
            return False
        level = [child for v in nested for child in (v.values() if isinstance(v, dict) else v)]
    return True


def encode(value: object, what: str) -> msgspec.Raw:
    """Give the exact JSON for a value, or say why `what` has none."""
    if type(value) is bool or value is None or (type(value) is int and value.bit_length() < 64):
        return msgspec.Raw(msgspec.json.encode(value))  # nothing to check, and much quicker
    try:
        # A script's own encoder, so that a handler's result is the same as a script's.
        text = orvanta_wire.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"{what} is not JSON: {error}") from None
    if len(text) > MAX_VALUE_BYTES:
        raise InvalidArgumentError(f"{what} has {len(text)} bytes; the limit is {MAX_VALUE_BYTES}")
    if _too_deep(text):
        raise InvalidArgumentError(f"{what} is nested more than {MAX_VALUE_DEPTH} levels deep")
    return msgspec.Raw(text)


def encode_variables(variables: Mapping[str, Any] | None) -> dict[str, msgspec.Raw]:
    if variables is None:
        return {}
    if not isinstance(variables, Mapping):
        found = type(variables).__name__
        raise InvalidArgumentError(f"variables must be an object of names and values, not {found}")
    return {
        check_name(name, "a variable's name"): encode(value, f'variable "{name}"')
        for name, value in variables.items()
    }


def check_name(name: object, what: str) -> str:
    """Accept text that both databases can store in an index."""
    if not isinstance(name, str):
        raise InvalidArgumentError(f"{what} must be text, not {type(name).__name__}")
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InvalidArgumentError(f"{what} must have 1 to {MAX_NAME_LENGTH} characters")
    if not name.isprintable() and any(c == "\0" or "\ud800" <= c <= "\udfff" for c in name):
        raise InvalidArgumentError(f"{what} holds a NUL or a lone surrogate: {name!a}")
    return name


def as_key(value: object, what: str) -> str:
    """Keys are compared as text, so the number 42 and the string "42" are one key."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int | float):
        value = bytes(encode(value, what)).decode()
    elif isinstance(value, UUID | Decimal):
        value = str(value)
    return check_name(value, what)


def optional_key(value: object, what: str) -> str | None:
    return None if value is None else as_key(value, what)


def encode_payload(variables: Mapping[str, Any] | None) -> msgspec.Raw:
    """What a message or a person gives a waiting token: an object, or null."""
    values = None if variables is None else encode_variables(variables)
    return msgspec.Raw(msgspec.json.encode(values))
