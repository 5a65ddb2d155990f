"""What a handler may know about its job."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Context:
    """A handler's parameter with this annotation receives one."""

    instance_id: str
    process: str
    element_id: str
    workspace: str
    business_key: str | None
    attempt: int
    idempotency_key: str
    """The same for every attempt, and different for each activation of the task."""
    logger: logging.Logger
    """Writes to the job's log, and to the worker's."""
    variables: Mapping[str, Any] = field(repr=False)
    """Read-only: the variables that were visible when the job was made."""
