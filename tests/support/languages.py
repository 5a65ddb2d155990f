"""What the tests of script languages share."""

import contextlib
import os

import psutil

from orvanta_executors import LANGUAGES
from support import databases, web_servers
from support.programs import skip_without
from support.servers import Postgres

SERVERS = {
    "mysql": databases.MySql,
    "mongodb": databases.Mongo,
    "snowflake": databases.FakeSnow,
    "bigquery": web_servers.BigQuery,
    "graphql": web_servers.GraphQl,
}
SUPPLIED = {"mssql": "TEST_MSSQL_URL", "oracledb": "TEST_ORACLEDB_URL"}


def require_language(name):
    """Skip the test in the name of the first program or module that the language lacks."""
    for missing in LANGUAGES[name].missing():
        skip_without(missing)


class Backends(contextlib.ExitStack):
    """Starts the server behind each language when it is first needed."""

    def __init__(self):
        super().__init__()
        self._resources = {}

    def resource(self, language):
        """What a script in this language connects to, or None."""
        require_language(language)
        if language not in self._resources:
            self._resources[language] = self._start(language)
        return self._resources[language]

    def _start(self, language):
        if language in SUPPLIED:
            return os.environ.get(SUPPLIED[language]) or skip_without(SUPPLIED[language])
        if language == "postgresql":
            return self.enter_context(Postgres(fsync=False)).create_database()
        return self.enter_context(SERVERS[language]()).url if language in SERVERS else None


def processes_in(folder):
    """The live processes that work in a folder, whoever their parent is by now."""
    return [
        process
        for process in psutil.process_iter(["cwd", "status"])
        if (process.info["cwd"] or "").startswith(str(folder.resolve()))
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]
