"""Connection URLs and secrets, and keeping them out of what a job reports."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

from orvanta_executors.contract import JobFailed

_SECRET_KEY = r"[\w-]*(?:pass|pwd|secret|token|key|auth|credential|sig)[\w-]*"
_SECRETS = re.compile(
    rf"""://[^:/@]*:(.+)@                                    # a URL's password
      | ://([^:/@]{{16,}})@                                  # a token in place of the user
      | (?:^|[?&;\s]){_SECRET_KEY}\s*=\s*(?:'([^']*)'|\{{([^}}]*)\}}|([^&;\s]+))""",
    re.IGNORECASE | re.VERBOSE,
)


def variable_for(name: str) -> str:
    return "ORVANTA_RESOURCE_" + re.sub(r"\W", "_", name).upper()


@dataclass(frozen=True)
class Resource:
    name: str
    value: str = field(repr=False)

    @cached_property
    def _secrets(self) -> list[str]:
        found = {self.value, *_secrets_in(self.value)}
        found |= {
            spelling
            for secret in found
            for plain in (secret, unquote(secret))
            for spelling in (plain, quote(plain, safe=""), json.dumps(plain)[1:-1])
        }
        return sorted(filter(str.strip, found), key=len, reverse=True)

    def redact(self, text: str) -> str:
        for secret in self._secrets if text else ():
            text = text.replace(secret, "***")
        return text


def _secrets_in(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _secrets_in(item, "auth" if key == "headers" else name)
    elif isinstance(value, str):
        if re.fullmatch(_SECRET_KEY, key, re.IGNORECASE):
            yield from (value, value.removeprefix("Bearer "))
        for match in _SECRETS.finditer(value):
            yield from filter(None, match.groups())
            # A driver that splits a badly quoted password elsewhere would print its pieces.
            yield from (piece for piece in re.split("[@/?#]", match[1] or "") if len(piece) > 3)
        try:
            document = json.loads(value)
        except ValueError:
            return
        if isinstance(document, dict):
            yield from _secrets_in(document)


class Resources:
    """Resources by name: the given ones alone, or else those of the environment."""

    def __init__(self, given: Mapping[str, str] | None) -> None:
        self._given = None if given is None else {variable_for(k): v for k, v in given.items()}

    def get(self, name: str) -> Resource:
        variable = variable_for(name)
        if value := (os.environ if self._given is None else self._given).get(variable):
            return Resource(name, value)
        remedy = f"set {variable} on the worker" if self._given is None else "pass it in resources="
        raise JobFailed.named("ResourceError", f'resource "{name}" is not defined: {remedy}')
