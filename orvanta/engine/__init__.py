"""The operations, the pass, job leases and housekeeping."""

from orvanta.engine.engine import Engine
from orvanta.engine.operations.base import OPERATIONS

__all__ = ["OPERATIONS", "Engine"]
