"""The built-in clock and rule engine."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from orvanta.errors import ConfigurationError


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)


class NoRules:
    """Orvanta evaluates no decision tables itself, and says so rather than guess."""

    def decide(self, decision: str, inputs: Mapping[str, Any]) -> Any:
        raise ConfigurationError(
            f'the decision "{decision}" needs a rule engine; see orvanta.extend(rule_engine=…)'
        )
