"""BigQuery through Google's client."""

import json
from collections.abc import Mapping
from typing import Any

from orvanta_executors.contract import JobFailed
from orvanta_executors.deadline import Deadline
from orvanta_executors.queries import sql
from orvanta_executors.queries.connection import SqlConnection, Url, as_text, encode_rows
from orvanta_executors.queries.sql import Declared, Dialect, Statement

_TYPES = {bool: "BOOL", int: "INT64", float: "FLOAT64", str: "STRING", dict: "JSON"}
_SYNONYMS = {"INTEGER": "INT64", "INT": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}


class BigQuery(SqlConnection):
    dialect = Dialect(
        quoted=(r"'''.*?'''", r'""".*?"""', sql.ESCAPED_STRING, sql.ESCAPED_QUOTED, sql.BACKTICKS),
        sigil="@",
        line_comment=r"(?:--|#)[^\n]*",
        batch=True,
    )

    def __init__(self, resource: str, deadline: Deadline) -> None:
        from google.auth.credentials import AnonymousCredentials
        from google.cloud.bigquery import Client

        self._job: Any = None
        self._dataset = None
        if resource.lstrip().startswith("{"):
            self.connection = Client.from_service_account_info(json.loads(resource))
            return
        url = Url(resource, ("bigquery",), "bigquery://project/dataset?credentials=/path/key.json")
        self._dataset = f"{url.host}.{url.path}" if url.path else None
        settings: dict[str, Any] = {"project": url.host, "location": url.options.get("location")}
        if endpoint := url.options.get("endpoint"):
            settings["client_options"] = {"api_endpoint": endpoint}
        # Looking for default credentials asks the metadata service, so it happens only on request.
        match url.options.get("credentials"):
            case None:
                message = "the resource needs ?credentials= with a key file, default or anonymous"
                raise JobFailed.named("ResourceError", message)
            case "default":
                self.connection = Client(**settings)
            case "anonymous":
                self.connection = Client(credentials=AnonymousCredentials(), **settings)
            case path:
                self.connection = Client.from_service_account_json(path, **settings)

    def execute(self, statement: Statement, values: Mapping[str, Any], *, last: bool) -> bytes:
        from google.cloud.bigquery import QueryJobConfig

        parameters = [_bind(p, values[p.name]) for p in dict.fromkeys(statement.uses)]
        config = QueryJobConfig(query_parameters=parameters, default_dataset=self._dataset)
        # Running a failed job again is for the model to ask for.
        text = statement.render(lambda p: f"@{p.name}")
        self._job = self.connection.query(text, config, job_retry=None)
        rows = self._job.result(job_retry=None)
        return encode_rows([column.name for column in rows.schema], (row.values() for row in rows))

    def commit(self) -> None:
        """BigQuery commits each statement, unless the script opens a transaction."""

    def rollback(self) -> None:
        """BigQuery itself rolls back a transaction that a failed script leaves open."""

    def reset(self) -> None:
        self._job = None

    def cancel(self) -> None:
        if self._job:
            self._job.cancel()


def _bind(parameter: Declared, value: Any) -> Any:
    from google.cloud.bigquery import ArrayQueryParameter, ScalarQueryParameter

    declared = (parameter.type or "").upper().removeprefix("ARRAY<").rstrip(">[]")
    declared = _SYNONYMS.get(declared, declared)
    if isinstance(value, list) and declared != "JSON":
        kinds = {_TYPES.get(type(item), "STRING") for item in value if item is not None}
        kind = declared or ("FLOAT64" if "FLOAT64" in kinds else min(kinds, default="STRING"))
        return ArrayQueryParameter(parameter.name, kind, list(map(as_text, value)))
    kind = declared or _TYPES.get(type(value), "STRING")
    return ScalarQueryParameter(parameter.name, kind, value if kind == "JSON" else as_text(value))


DRIVER = BigQuery
