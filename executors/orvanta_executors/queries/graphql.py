"""GraphQL over HTTP."""

import json
from collections.abc import Mapping
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

from orvanta_executors.contract import (
    MAX_RESULT_BYTES,
    JobFailed,
    Parameter,
    Script,
    ScriptError,
    Signature,
    result_too_large,
)
from orvanta_executors.deadline import Deadline
from orvanta_executors.queries.connection import Connection, bad_resource
from orvanta_executors.wrappers.python.orvanta_wire import encode

_EXPECTED = 'https://host/graphql or {"url": "https://host/graphql", "headers": {...}}'


@lru_cache(1024)
def _signature(source: str) -> Signature:
    import graphql

    try:
        document = graphql.parse(source)
    except graphql.GraphQLSyntaxError as error:
        raise ScriptError(
            error.message, error.locations[0].line if error.locations else None
        ) from None
    found = [d for d in document.definitions if isinstance(d, graphql.OperationDefinitionNode)]
    if len(found) != 1:
        raise ScriptError(f"the script needs one query or mutation, and has {len(found)}")
    return Signature(
        tuple(
            Parameter(
                v.variable.name.value,
                isinstance(v.type, graphql.NonNullTypeNode) and v.default_value is None,
            )
            for v in found[0].variable_definitions or ()
        )
    )


class GraphQl(Connection):
    def __init__(self, resource: str, deadline: Deadline) -> None:
        import httpx

        try:
            is_json = resource.lstrip().startswith("{")
            given: dict[str, Any] = json.loads(resource) if is_json else {"url": resource}
            self._url = given["url"].strip()
        except (ValueError, KeyError, AttributeError):
            raise bad_resource(_EXPECTED) from None
        if not self._url.lower().startswith(("http://", "https://")):
            raise bad_resource(_EXPECTED)
        self._client = httpx.Client(headers=given.get("headers"))

    @classmethod
    def read_signature(cls, script: Script) -> Signature | None:
        return _signature(script.text) if find_spec("graphql") else None

    def run(self, script: Script, arguments: Mapping[str, Any], deadline: Deadline) -> bytes:
        _signature(script.text).check(arguments)
        request = {"query": script.text, "variables": dict(arguments)}
        body, patience = bytearray(), max(deadline.remaining(), 0.001)
        with self._client.stream("POST", self._url, json=request, timeout=patience) as response:
            for chunk in response.iter_bytes():
                deadline.tick()
                body += chunk
                if len(body) > MAX_RESULT_BYTES:
                    raise result_too_large()
        try:
            answer = json.loads(body)
            errors, data = answer.get("errors"), answer.get("data")
        except (ValueError, AttributeError):
            errors = data = None
        if errors:
            raise _graphql_failure(errors, script)
        if not response.is_success or data is None:
            said = body[:100_000].decode(errors="replace")
            raise JobFailed.named(
                "HTTPError", f"the server answered {response.status_code}: {said}"
            )
        return encode(data)

    def reset(self) -> None:
        self._client.cookies.clear()

    def cancel(self) -> None:
        self._client.close()

    def close(self) -> None:
        self._client.close()


def _graphql_failure(errors: Any, script: Script) -> JobFailed:
    errors = errors if isinstance(errors, list) else [errors]
    entries = [error if isinstance(error, dict) else {"message": error} for error in errors]
    return JobFailed.named(
        "GraphQLError",
        "; ".join(str(entry.get("message", entry)) for entry in entries),
        "\n".join(
            f"{script.name}:{place.get('line')}:{place.get('column')}"
            for entry in entries
            for place in entry.get("locations") or ()
        ),
    )


DRIVER = GraphQl
