"""Run a script with arguments, and get a result or a failure envelope.

This package knows nothing of BPMN, the engine's database or Celery.
"""

from orvanta_executors.contract import Failure, Outcome, Parameter, Script, ScriptError, Signature
from orvanta_executors.languages import LANGUAGES, Language, find_language, language_for_path
from orvanta_executors.runners import Runners, read_signature

__all__ = [
    "LANGUAGES",
    "Failure",
    "Language",
    "Outcome",
    "Parameter",
    "Runners",
    "Script",
    "ScriptError",
    "Signature",
    "find_language",
    "language_for_path",
    "read_signature",
]
