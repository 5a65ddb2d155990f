"""Runs the work of a claimed job: fills its arguments by name, and calls its script or handler."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from orvanta import registry
from orvanta.context import Context
from orvanta.engine import functions
from orvanta.engine.core import Core
from orvanta.engine.watch import Watch
from orvanta.kernel.changes import JobInput
from orvanta.kernel.state import JobFailure
from orvanta.kernel.variables import decode_index
from orvanta.model.definition import CeleryCall, HandlerCall, ScriptCall, Work
from orvanta.store import live
from orvanta.values import decode
from orvanta_executors import Failure, Outcome, ScriptError, Signature
from orvanta_executors.contract import MAX_LOG_BYTES, storable

decode_input = msgspec.json.Decoder(JobInput).decode


class NotRunError(Exception):
    """The work never began, so neither a retry nor a boundary event is the right answer."""

    def __init__(self, failure: JobFailure) -> None:
        self.failure = failure

    @classmethod
    def unrunnable(cls, name: str, message: str) -> "NotRunError":
        return cls(JobFailure(Failure(name, message), "unrunnable"))


class Visible(Mapping[str, Any]):
    """The variables that a job may read. A large one is fetched only if it is."""

    def __init__(self, core: Core, instance_id: str, given: JobInput) -> None:
        self._core, self._instance_id = core, instance_id
        self._small = given.variables.small | given.inputs
        self._variables = given.variables

    @cached_property
    def _large(self) -> dict[str, int]:
        index, large = self._variables.index, self._variables.large
        return decode_index(self._fetch(index)) | large if index else large

    def _fetch(self, row: int) -> str:
        key = self._instance_id, row
        found = self._core.database.glance(lambda connection: live.large_values(connection, [key]))
        if key not in found:
            raise NotRunError.unrunnable("VariableGone", "a variable has left its scope")
        return found[key]

    def __getitem__(self, name: str) -> Any:
        return decode(self._small[name] if name in self._small else self._fetch(self._large[name]))

    def __contains__(self, name: object) -> bool:
        return name in self._small or name in self._large

    def __iter__(self) -> Iterator[str]:
        return iter(self._small | self._large)

    def __len__(self) -> int:
        return len(self._small | self._large)


@dataclass(frozen=True, slots=True)
class Claimed:
    """A job that this process holds the lease of."""

    row: Any
    work: Work
    given: JobInput
    visible: Visible
    watch: Watch
    give_up: Callable[[Outcome], object]

    @property
    def timeout(self) -> float:
        return self.work.timeout.total_seconds() if self.work.timeout else float("inf")

    def arguments(self, signature: Signature) -> dict[str, Any]:
        visible = self._respelled(signature) if signature.ignores_case else self.visible
        missing = [p.name for p in signature.parameters if p.required and p.name not in visible]
        if missing:
            names = ", ".join(f'"{name}"' for name in missing)
            message = f"no input binding or variable gives a value for the parameter {names}"
            raise NotRunError(JobFailure(Failure("MissingArgument", message), "missing_input"))
        wanted = visible if signature.takes_rest else [p.name for p in signature.parameters]
        return {name: visible[name] for name in wanted if name in visible}

    def _respelled(self, signature: Signature) -> Mapping[str, Any]:
        """Each parameter's value. Input bindings come first, and then the exact spelling."""
        found = {}
        for name in (parameter.name for parameter in signature.parameters):
            for names in self.given.inputs, self.visible:
                if alike := [other for other in names if other.lower() == name.lower()]:
                    found[name] = self.visible[name if name in alike else min(alike)]
                    break
        return found


class _JobLog(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
        self.text = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.text = storable(f"{self.text}{self.format(record)}\n", MAX_LOG_BYTES)


class Executor:
    def __init__(self, core: Core) -> None:
        self.scripts = core.services.script_engine

    def is_foreign(self, job: Claimed) -> bool:
        """Whether the work is a user's own Celery task, which runs on that user's workers."""
        return isinstance(job.work.call, CeleryCall)

    def perform(self, job: Claimed) -> Outcome:
        call = job.work.call
        if isinstance(call, ScriptCall):
            return self.run_script(job, call)
        if isinstance(call, HandlerCall) and call.name in registry.handlers:
            return self.call_function(job, registry.handlers[call.name])
        problem = f'no handler named "{call.name}" is registered here; see ORVANTA_IMPORTS'
        raise NotRunError.unrunnable("HandlerNotFound", problem)

    def arguments(self, job: Claimed, signature: Signature) -> dict[str, Any]:
        return job.arguments(signature)

    def run_script(self, job: Claimed, call: ScriptCall) -> Outcome:
        try:
            signature = self.scripts.signature(
                call.script, resource=call.resource, stop=job.watch.stop
            )
        except ScriptError as error:
            raise NotRunError.unrunnable("ScriptError", str(error)) from None
        arguments = self.arguments(job, signature)
        return self.scripts.run(
            call.script, arguments, timeout=job.timeout, resource=call.resource, stop=job.watch.stop
        )

    def call_function(self, job: Claimed, function: Callable[..., Any]) -> Outcome:
        calling = functions.calling(function)
        arguments = self.arguments(job, calling.signature)
        if not calling.context_names:
            return functions.call(function, arguments, job.timeout, job.watch, job.give_up)
        log = _JobLog()
        arguments = arguments | dict.fromkeys(calling.context_names, _context(job, log))
        outcome = functions.call(function, arguments, job.timeout, job.watch, job.give_up)
        return msgspec.structs.replace(outcome, log=log.text)


def _context(job: Claimed, log: logging.Handler) -> Context:
    row = job.row
    # Not from getLogger, which would keep one logger for every job.
    logger = logging.Logger(f"orvanta.handler.{row.process}.{row.element_id}", logging.INFO)
    logger.parent = logging.getLogger("orvanta.handler")
    logger.addHandler(log)
    return Context(
        instance_id=row.instance_id,
        process=row.process,
        element_id=row.element_id,
        workspace=row.workspace,
        business_key=job.given.business_key,
        attempt=job.given.attempt,
        idempotency_key=job.given.idempotency_key,
        logger=logger,
        variables=job.visible,
    )
