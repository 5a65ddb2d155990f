"""The test kit."""

from orvanta.testing.sandbox import Sandbox

__all__ = ["Sandbox"]
