"""Settings, from `ORVANTA_*` variables and keyword arguments."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlsplit

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from orvanta.errors import ConfigurationError

STACK_DATABASE = "orvanta.db"
STACK_BROKER = "broker.json"
"""In the stack's folder: `{"url": …, "transport_options": {…}}`, written by the stack's owner."""
BROKER_SCHEMES = frozenset(
    {"redis", "rediss", "valkey", "valkeys", "sentinel", "amqp", "amqps", "pyamqp"}
    | {"filesystem", "memory"}
)
FILE_BROKER_URL = "filesystem://localhost"


@dataclass(frozen=True, repr=False)
class Broker:
    url: str
    result_backend: str
    transport_options: dict[str, Any]

    @property
    def is_redis(self) -> bool:
        return self.url.startswith(("redis", "sentinel"))

    @property
    def transport(self) -> str | None:
        """kombu's transport class, where the URL's own will not do."""
        return "orvanta.stack.files:Transport" if self.url == FILE_BROKER_URL else None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ORVANTA_", env_ignore_empty=True, frozen=True)

    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    result_backend: str | None = Field(None, repr=False)
    celery_app: str | None = None
    home: Path = Path(".orvanta")
    imports: Annotated[tuple[str, ...], NoDecode] = ()
    workspace: str = Field("default", min_length=1, max_length=255)
    shortcuts: bool = True
    lease_seconds: float = Field(30, ge=0.5, le=86400)

    @field_validator("imports", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("database_url", "broker_url", "result_backend")
    @classmethod
    def _strip(cls, url: str | None) -> str | None:
        """An environment file saved with CRLF leaves a carriage return on each value."""
        return url and url.strip()

    @field_validator("broker_url")
    @classmethod
    def _check_url(cls, urls: str | None) -> str | None:
        """Celery would read a bare word as a RabbitMQ host, and quote a mistyped password."""
        for url in urls.split(";") if urls else ():
            try:
                if "://" not in url:
                    raise ValueError
                _ = urlsplit(url).port
            except ValueError:
                raise ValueError(
                    "expected scheme://user:password@host:port, with the password percent-encoded"
                ) from None
            if (scheme := re.split("[+:]", url)[0]) not in BROKER_SCHEMES:
                raise ValueError(f"expected redis://, valkey:// or amqp://, not {scheme}://")
        return urls

    @classmethod
    def load(cls, **overrides: Any) -> "Settings":
        try:
            return cls(**{name: value for name, value in overrides.items() if value is not None})
        except ValidationError as error:
            # Pydantic's own text would quote the value, which may be a secret.
            problems = [
                f"ORVANTA_{str(e['loc'][0]).upper()}: {e['msg'].removeprefix('Value error, ')}"
                for e in error.errors()
            ]
            raise ConfigurationError("; ".join(problems)) from None

    @property
    def is_embedded(self) -> bool:
        return self.database_url is None and self.broker_url is None

    @property
    def stack_home(self) -> Path:
        return self.home.expanduser().resolve()

    def describe(self) -> dict[str, str]:
        """Where things are, without credentials."""
        return {"Database": _public(self.database()), "Broker": _public(self.broker().url)}

    def database(self) -> str:
        if self.is_embedded:
            return f"sqlite:///{quote(str(self._stack_folder() / STACK_DATABASE))}"
        if self.database_url is None:
            raise ConfigurationError("ORVANTA_BROKER_URL is set, so set ORVANTA_DATABASE_URL too")
        return self.database_url

    def broker(self) -> Broker:
        url, options = self.broker_url, {}
        if self.is_embedded:
            try:
                stack = json.loads((self._stack_folder() / STACK_BROKER).read_text())
            except FileNotFoundError:
                raise ConfigurationError(f"{self.home} holds no stack; run `orvanta up`") from None
            url, options = stack["url"], stack.get("transport_options", {})
        if url is None:
            raise ConfigurationError("ORVANTA_DATABASE_URL is set, so set ORVANTA_BROKER_URL too")
        url = _as_redis(url)
        scheme, _, rest = self.database().partition(":")
        driver = "sqlite" if scheme.startswith("sqlite") else "postgresql+psycopg"
        default = url if url.startswith("redis") else f"db+{driver}:{rest}"
        return Broker(url, _as_redis(self.result_backend or default), options)

    def _stack_folder(self) -> Path:
        folder = self.stack_home
        if not folder.is_dir():
            raise ConfigurationError(
                "set ORVANTA_DATABASE_URL and ORVANTA_BROKER_URL, or run `orvanta up` "
                f"to create an embedded stack in {folder}"
            )
        return folder


def _public(url: str) -> str:
    scheme, _, rest = url.partition("://")
    place = rest if scheme.startswith("sqlite") else rest.rpartition("@")[2]
    return f"{scheme}://{place.partition('?')[0]}"


def _as_redis(url: str) -> str:
    """Valkey speaks Redis's protocol, under a scheme that Celery does not know."""
    return "redis" + url.removeprefix("valkey") if url.startswith("valkey") else url
