"""Orvanta: a BPMN 2.0 process engine that runs on Celery.

Names load on first use, since every Python script may import this package.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from orvanta.errors import (
    BusinessError,
    ConfigurationError,
    ConflictError,
    DatabaseUnavailableError,
    DeploymentError,
    EntitlementError,
    IncidentError,
    InstanceCancelledError,
    InvalidArgumentError,
    MigrationError,
    NotFoundError,
    OrvantaError,
    WaitTimeoutError,
    throw_business_error,
)

if TYPE_CHECKING:
    from orvanta.context import Context
    from orvanta.engine import Engine
    from orvanta.model.issues import Issue
    from orvanta.records import Delivery, Deployment, Event, Incident, Instance, Job, UserTask
    from orvanta.registry import extend, handler
    from orvanta.validation import check_migration, validate

_LAZY = {
    "context": ["Context"],
    "engine": ["Engine"],
    "model.issues": ["Issue"],
    "records": ["Delivery", "Deployment", "Event", "Incident", "Instance", "Job", "UserTask"],
    "registry": ["extend", "handler"],
    "validation": ["check_migration", "validate"],
}

__all__ = [
    "BusinessError",
    "ConfigurationError",
    "ConflictError",
    "Context",
    "DatabaseUnavailableError",
    "Delivery",
    "Deployment",
    "DeploymentError",
    "Engine",
    "EntitlementError",
    "Event",
    "Incident",
    "IncidentError",
    "Instance",
    "InstanceCancelledError",
    "InvalidArgumentError",
    "Issue",
    "Job",
    "MigrationError",
    "NotFoundError",
    "OrvantaError",
    "UserTask",
    "WaitTimeoutError",
    "check_migration",
    "extend",
    "handler",
    "throw_business_error",
    "validate",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _LAZY.items():
            if name in names:
                globals()[name] = value = getattr(import_module(f"orvanta.{module}"), name)
                return value
        raise AttributeError(f"module 'orvanta' has no attribute {name!r}")
