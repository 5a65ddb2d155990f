"""A GraphQL server, and a stand-in for BigQuery, each in a thread on a loopback port."""

import base64
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class JsonServer:
    """A subclass answers each request with a status and a body."""

    def __init__(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, answer = owner.answer(self, json.loads(sent or "{}"))
                body = json.dumps(answer).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a client that timed out has hung up
        self.address = f"http://127.0.0.1:{self._server.server_port}"
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


class GraphQl(JsonServer):
    TOKEN = "gql-secret-token"
    SCHEMA = """
        scalar Any
        type Query {
            echo(value: Any): Any, stock(sku: String!): Int, boom: Int, slow: Int
            total(quantity: Int!, cents: Int!): Int
        }
    """

    def __init__(self):
        super().__init__()
        self.url = json.dumps(
            {"url": self.address, "headers": {"Authorization": f"Bearer {self.TOKEN}"}}
        )

    def answer(self, request, body):
        import graphql

        if (given := request.headers.get("Authorization")) != f"Bearer {self.TOKEN}":
            return 401, {"message": f"{given} is not valid"}
        root = {
            "echo": lambda _, value=None: value,
            "stock": lambda _, sku: len(sku),
            "total": lambda _, quantity, cents: quantity * cents,
            "boom": lambda _: ValueError("boom"),
            "slow": lambda _: self.closing.wait(60),
        }
        schema = graphql.build_schema(self.SCHEMA)
        result = graphql.graphql_sync(
            schema, body["query"], root, variable_values=body["variables"]
        )
        return 200, result.formatted


class BigQuery(JsonServer):
    """Speaks the REST calls of a query job, and has DuckDB run the SQL. It is no BigQuery."""

    TO_DUCKDB = (("INT64", "BIGINT"), ("FLOAT64", "DOUBLE"), ("STRING", "TEXT"), ("BYTES", "BLOB"))

    def __init__(self):
        import duckdb

        super().__init__()
        self._database = duckdb.connect(config={"autoinstall_known_extensions": False})
        self._jobs = {}
        self.url = f"bigquery://shop/sales?credentials=anonymous&endpoint={self.address}"

    def answer(self, request, body):
        path = request.path.partition("?")[0].split("/")
        if path[-1] == "jobs":
            job = {**body, "status": {"state": "RUNNING"}}
            cursor = self._database.cursor()
            worker = threading.Thread(target=self._run, args=[job, cursor], daemon=True)
            self._jobs[body["jobReference"]["jobId"]] = job, cursor, worker
            worker.start()
        else:
            job, cursor, worker = self._jobs[path[6]]
        if path[-1] == "cancel":
            cursor.interrupt()
        worker.join(0.3)
        if path[5] == "queries":
            if error := job["status"].get("errorResult"):
                return 400, {"error": {"message": error["message"], "errors": [error]}}
            done = {"jobComplete": not worker.is_alive(), "jobReference": job["jobReference"]}
            return 200, done | job.get("table", {})
        visible = {key: value for key, value in job.items() if key != "table"}
        return 200, {"job": visible} if path[-1] == "cancel" else visible

    def _run(self, job, cursor):
        query = job["configuration"]["query"]
        given = {p["name"]: p for p in query.get("queryParameters", ())}
        try:
            for statement in cursor.extract_statements(self._placeholders(query["query"], given)):
                values = {name: self._value(given[name]) for name in statement.named_parameters}
                rows = cursor.execute(statement, values).fetchall()
            job["table"] = self._table(
                cursor.description, rows if statement.type.name == "SELECT" else []
            )
            job["status"] = {"state": "DONE"}
        except Exception as error:
            problem = {"reason": "invalidQuery", "message": str(error)}
            job["status"] = {"state": "DONE", "errorResult": problem, "errors": [problem]}

    def _placeholders(self, text, given):
        def cast(match):
            if not match[1]:
                return match[0]
            kind = given[match[1]]["parameterType"]
            name = kind["arrayType"]["type"] + "[]" if "arrayType" in kind else kind["type"]
            for theirs, ours in self.TO_DUCKDB:
                name = name.replace(theirs, ours)
            return f"${match[1]}::{name}"

        return re.sub(r"--.*|/\*.*?\*/|'[^']*'|@(\w+)", cast, text)

    @staticmethod
    def _value(parameter):
        value = parameter["parameterValue"]
        if "arrayValues" in value:
            return [item["value"] for item in value["arrayValues"]]
        is_bytes = parameter["parameterType"]["type"] == "BYTES"
        return base64.b64decode(value["value"]) if is_bytes else value.get("value")

    @staticmethod
    def _table(description, rows):
        kinds = {
            "BIGINT": "INT64",
            "INTEGER": "INT64",
            "DOUBLE": "FLOAT64",
            "DECIMAL": "BIGNUMERIC",
        }
        kinds |= {"BLOB": "BYTES", "DATE": "DATE", "JSON": "JSON", "BOOLEAN": "BOOL"}
        fields = [
            {"name": name, "type": kinds.get(str(kind).partition("(")[0], "STRING")}
            for name, kind, *_ in description
        ]

        def cell(value):
            if isinstance(value, bytes):
                return base64.b64encode(value).decode()
            return None if value is None else str(value)

        cells = [{"f": [{"v": cell(value)} for value in row]} for row in rows]
        return {"schema": {"fields": fields}, "rows": cells, "totalRows": str(len(rows))}
