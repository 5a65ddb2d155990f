"""Every error that Orvanta raises on purpose.

Each can be rebuilt from its `args`, which is all that crosses a Celery result backend.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from orvanta.model.issues import Issue
    from orvanta.model.migration import MigrationReason


class OrvantaError(Exception):
    """The base of Orvanta's errors."""


class ConfigurationError(OrvantaError):
    """The settings are missing, contradictory, or name something unusable."""


class DatabaseUnavailableError(OrvantaError):
    """The database could not be reached; the same call may succeed later."""


class InvalidArgumentError(OrvantaError, ValueError):
    """An argument has the wrong type or is past a limit."""


class NotFoundError(OrvantaError, LookupError):
    """The workspace holds no such process, instance, task or incident."""


class ConflictError(OrvantaError):
    """The thing exists, but its present state rules the operation out."""


class EntitlementError(OrvantaError):
    """The workspace is not entitled to deploy processes or to start instances."""


class WaitTimeoutError(OrvantaError, TimeoutError):
    """The instance was still running when the wait ended."""


class IncidentError(OrvantaError):
    """The instance that a caller of `orvanta.run` waited for has an incident."""


class InstanceCancelledError(OrvantaError):
    """The instance that a caller of `orvanta.run` waited for was cancelled."""


class JobFailedError(OrvantaError):
    """How a failed job appears in Flower."""


class _RefusalError(OrvantaError):
    """Its reasons are in `args` as plain data, and are made records again from there."""

    def __init__(self, message: str, reasons: Sequence[object] = ()) -> None:
        import msgspec  # not at the top, since every Python script may import this module

        super().__init__(message, msgspec.to_builtins(list(reasons)))

    def __str__(self) -> str:
        return str(self.args[0])


class DeploymentError(_RefusalError):
    """A model was refused; `issues` holds every reason."""

    @property
    def issues(self) -> list[Issue]:
        from orvanta.model.issues import Issue

        return [Issue(**fields) for fields in self.args[1]]


class MigrationError(_RefusalError):
    """A migration was refused; `reasons` holds every reason."""

    @property
    def reasons(self) -> list[MigrationReason]:
        from orvanta.model.migration import MigrationReason

        return [MigrationReason(**fields) for fields in self.args[1]]


class BusinessError(OrvantaError):
    """A modelled outcome, which an error boundary with the same code catches."""

    def __init__(self, code: str, message: str = "") -> None:
        super().__init__(code, message)
        self.code = self.orvanta_error_code = code
        self.message = message

    def __str__(self) -> str:
        return str(self.message or self.code)


def throw_business_error(code: str, message: str = "") -> NoReturn:
    """End the current script or handler with a modelled error."""
    raise BusinessError(code, message)
