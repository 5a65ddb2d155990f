"""Settings, from `ORVANTA_*` variables and keyword arguments."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from orvanta.errors import ConfigurationError

STACK_DATABASE = "orvanta.db"
STACK_BROKER = "broker.json"
"""In the stack's folder: `{"url": …, "transport_options": {…}}`, written by the stack's owner."""


@dataclass(frozen=True, repr=False)
class Broker:
    url: str
    result_backend: str
    transport_options: dict[str, Any]

    @property
    def is_redis(self) -> bool:
        return self.url.startswith(("redis", "sentinel"))


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ORVANTA_", env_ignore_empty=True, frozen=True)

    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    result_backend: str | None = Field(None, repr=False)
    celery_app: str | None = None
    home: Path = Path(".orvanta")
    imports: Annotated[tuple[str, ...], NoDecode] = ()
    workspace: str = Field("default", min_length=1, max_length=255)
    lease_seconds: float = Field(30, ge=0.5, le=86400)

    @field_validator("imports", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @classmethod
    def load(cls, **overrides: Any) -> "Settings":
        try:
            return cls(**{name: value for name, value in overrides.items() if value is not None})
        except ValidationError as error:
            # Pydantic's own text would quote the value, which may be a secret.
            problems = [f"ORVANTA_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors()]
            raise ConfigurationError("; ".join(problems)) from None

    @property
    def is_embedded(self) -> bool:
        return self.database_url is None and self.broker_url is None

    def database(self) -> str:
        if self.is_embedded:
            return f"sqlite:///{self._stack_folder() / STACK_DATABASE}"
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
        folder = self.home.expanduser().resolve()
        if not folder.is_dir():
            raise ConfigurationError(
                "set ORVANTA_DATABASE_URL and ORVANTA_BROKER_URL, or run `orvanta up` "
                f"to create an embedded stack in {folder}"
            )
        return folder


def _as_redis(url: str) -> str:
    """Valkey speaks Redis's protocol, under a scheme that Celery does not know."""
    return "redis" + url.removeprefix("valkey") if url.startswith("valkey") else url
