"""The table of script languages."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from types import MappingProxyType
from typing import Any

from orvanta_executors.contract import JobFailed
from orvanta_executors.environment import find_program


@dataclass(frozen=True, slots=True)
class Language:
    """One script language. Its jobs travel on the queue `orvanta.<name>`."""

    name: str
    aliases: tuple[str, ...]
    extensions: tuple[str, ...]
    install_hint: str
    backend: str
    """Where its toolchain or driver lives in this package, as `module:attribute`."""
    programs: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    is_query: bool = False
    no_business_error: str | None = None
    """Why a script cannot assert an error code, or None if it can."""

    def missing(self) -> tuple[str, ...]:
        """The programs and Python modules that this machine lacks."""
        return (
            *(program for program in self.programs if find_program(program) is None),
            *(module for module in self.modules if not _importable(module)),
        )

    def available(self) -> bool:
        return not self.missing()

    def require(self) -> None:
        if missing := self.missing():
            message = f"{self.name} needs {' and '.join(missing)}, which this worker lacks"
            raise JobFailed.named("RuntimeMissingError", f"{message} ({self.install_hint})")

    def load(self) -> Any:
        """Import the toolchain or driver."""
        module, _, attribute = self.backend.partition(":")
        return getattr(import_module(f"orvanta_executors.{module}"), attribute)


def _importable(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def _program(
    name: str,
    aliases: str,
    extensions: str,
    backend: str,
    programs: str,
    packages: str,
    no_business_error: str | None = None,
) -> Language:
    return Language(
        name,
        tuple(aliases.split()),
        tuple(extensions.split()),
        f"conda install -c conda-forge {packages}",
        f"toolchains.{backend}",
        programs=tuple(programs.split()),
        no_business_error=no_business_error,
    )


def _query(name: str, aliases: str, extensions: str, modules: str, package: str) -> Language:
    return Language(
        name,
        tuple(aliases.split()),
        tuple(extensions.split()),
        f"pip install {package}",
        f"queries.{name}:DRIVER",
        modules=tuple(modules.split()),
        is_query=True,
        no_business_error="a query runs no code of its own that could throw one",
    )


_JAVASCRIPT = (
    "javascript js ecmascript typescript ts node nodejs text/javascript application/javascript "
    "application/x-javascript text/ecmascript application/ecmascript text/typescript "
    "application/typescript application/x-typescript"
)

# fmt: off
_ROWS = (
    _program("python3", "python py text/x-python application/x-python text/python", ".py",
             "python:PYTHON", "", "python"),
    _program("bun", _JAVASCRIPT, ".ts .js .mts .mjs .bun.ts .bun.js",
             "javascript:BUN", "bun", "bun"),
    _program("bunnative", "", ".bunnative.ts .bunnative.js",
             "javascript:BUNNATIVE", "bun", "bun"),
    _program("deno", "", ".deno.ts .deno.js",
             "javascript:DENO", "deno", "deno"),
    _program("nativets", "", ".nativets.ts .fetch.ts",
             "javascript:NATIVETS", "deno", "deno"),
    _program("mongodb", "mongo", ".mongodb.js .mongodb.ts .mongo.js .mongo.ts",
             "javascript:MONGODB", "bun", "bun"),
    _program("go", "golang text/x-go", ".go",
             "go:GO", "go", "go-nocgo"),
    _program("rust", "rs text/rust text/x-rust", ".rs",
             "rust:RUST", "cargo", "rust"),
    _program("csharp", "c# cs text/x-csharp", ".cs",
             "csharp:CSHARP", "dotnet", "dotnet-sdk"),
    _program("dart", "application/dart", ".dart",
             "dart:DART", "dart", "dart-sdk"),
    _program("java", "text/x-java text/x-java-source", ".java",
             "jvm:JAVA", "java javac", "openjdk"),
    _program("kotlin", "kt text/x-kotlin", ".kt",
             "jvm:KOTLIN", "java javac kotlinc", "kotlin"),
    _program("groovy", "text/x-groovy application/x-groovy", ".groovy",
             "jvm:GROOVY", "java javac groovy", "groovy"),
    _program("php", "application/x-php application/x-httpd-php text/x-php", ".php",
             "interpreted:PHP", "php", "php"),
    _program("ruby", "rb jruby text/x-ruby application/x-ruby", ".rb",
             "interpreted:RUBY", "ruby", "ruby"),
    _program("rlang", "r text/x-r", ".r",
             "interpreted:R", "Rscript", "r-base r-jsonlite"),
    _program("powershell", "pwsh ps1 application/x-powershell", ".ps1",
             "interpreted:POWERSHELL", "pwsh", "powershell"),
    _program("bash", "sh shell text/x-shellscript application/x-sh", ".sh .bash",
             "shells:BASH", "bash", "bash",
             "a shell script fails with an exit status alone, and that cannot hold a code"),
    _program("nu", "nushell", ".nu",
             "shells:NU", "nu", "nushell",
             "Nushell drops any extra field that a script puts on an error"),
    _program("ansible", "playbook ansible-playbook", ".yml .yaml",
             "shells:ANSIBLE", "ansible-playbook", "ansible-core",
             "a play that fails stops before it writes any result"),
    _query("postgresql", "postgres pg pgsql psql", ".sql .pgsql .pg.sql .postgresql.sql",
           "psycopg", "'psycopg[binary]'"),
    _query("mysql", "mariadb", ".mysql .my.sql .mysql.sql",
           "pymysql", "'PyMySQL[rsa]'"),
    _query("mssql", "sqlserver tsql t-sql", ".tsql .ms.sql .mssql.sql",
           "mssql_python", "mssql-python"),
    _query("oracledb", "oracle plsql", ".plsql .odb.sql .oracledb.sql",
           "oracledb", "oracledb"),
    _query("duckdb", "", ".duckdb.sql",
           "duckdb pytz", "duckdb pytz"),
    _query("snowflake", "", ".sf.sql .snowflake.sql",
           "snowflake.connector", "'snowflake-connector-python<5'"),
    _query("bigquery", "bq", ".bq.sql .bigquery.sql",
           "google.cloud.bigquery", "google-cloud-bigquery"),
    _query("graphql", "gql application/graphql", ".graphql .gql",
           "httpx graphql", "httpx graphql-core"),
)
# fmt: on

LANGUAGES: Mapping[str, Language] = MappingProxyType({row.name: row for row in _ROWS})
_BY_SPELLING = {spelling: row for row in _ROWS for spelling in (row.name, *row.aliases)}
_BY_EXTENSION = {extension: row for row in _ROWS for extension in row.extensions}


def find_language(spelling: str) -> Language | None:
    """Look a language up by its name, an alias or a MIME type, in any letter case."""
    return _BY_SPELLING.get(spelling.partition(";")[0].strip().lower())


def language_for_path(path: str) -> Language | None:
    """Look a language up by a file's extension. The longest wins: `a.deno.ts` is Deno's."""
    matches = [extension for extension in _BY_EXTENSION if path.lower().endswith(extension)]
    return _BY_EXTENSION[max(matches, key=len)] if matches else None
