"""The real engine on in-memory SQLite, with a virtual clock and no broker."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import Connection

from orvanta import records, registry
from orvanta.engine import Engine, errands, views
from orvanta.engine.core import Caller, Core
from orvanta.engine.effects import ERRAND_GRACE_SECONDS
from orvanta.engine.housekeeping import Housekeeper
from orvanta.engine.jobs import Jobs
from orvanta.engine.operations.arguments import Duration, Moment, seconds, timestamp
from orvanta.engine.transaction import Outbox
from orvanta.errors import ConfigurationError, InvalidArgumentError, NotFoundError
from orvanta.model.definition import Node, Work
from orvanta.outbox import JobMessage, PassMessage, language_queue
from orvanta.store import catalogue, live
from orvanta.testing.parts import LocalDispatcher, StubbableTask, StubExecutor, VirtualClock
from orvanta.values import check_name
from orvanta_executors import LANGUAGES, Runners

LEASE_SECONDS = 30.0

_LANGUAGE_OF_QUEUE = {language_queue(name): language for name, language in LANGUAGES.items()}


class _SettlingCore(Core):
    """After each commit, does at once what workers would do."""

    settle: Callable[[], None]
    senders: dict[str, None]
    """The instances that have errands to run."""

    def publish(self, outbox: Outbox) -> None:
        super().publish(outbox)
        self.senders.update(dict.fromkeys(outbox.senders))
        outbox.senders = []
        self.settle()


class Sandbox(Engine):
    """Has every operation. Each call returns once nothing more can move without time passing.

    `resources` are the only ones that queries see. Further keywords are extensions.
    """

    def __init__(
        self,
        *,
        now: Moment | None = None,
        resources: Mapping[str, str] | None = None,
        workspace: str = "default",
        actor: str = "sandbox",
        database_url: str = "sqlite://",
        **extensions: Any,
    ) -> None:
        if "dispatcher" in extensions:
            raise ConfigurationError("a Sandbox has no broker, so it takes no dispatcher")
        start = datetime.now(UTC).replace(microsecond=0) if now is None else now
        self._clock = VirtualClock(views.moment(timestamp(start, "now")))
        self._dispatcher = LocalDispatcher()
        stubbable = dict.fromkeys(
            ("scriptTask", "serviceTask", "businessRuleTask"), StubbableTask()
        )
        parts = registry.extensions.extended(elements=stubbable, clock=self._clock)
        if parts.script_engine is None:
            parts = parts.extended(script_engine=Runners(resources=resources or {}))
        core = _SettlingCore(
            database_url, LEASE_SECONDS, self._dispatcher, parts.extended(**extensions)
        )
        core.settle, core.senders = self._settle, {}
        self._senders = core.senders
        self._core = core
        self._caller = Caller(check_name(workspace, "the workspace"), actor)
        self._worker = replace(self._caller, runs_passes=True)
        self._executor = StubExecutor(core)
        self._jobs = Jobs(core, self._executor)
        self._housekeeper = Housekeeper(self._jobs, self._worker)
        self._unserved: list[JobMessage] = []

    @property
    def now(self) -> datetime:
        return self._core.services.clock.now()

    def advance(self, **duration: float) -> None:
        """Let time pass, firing timers and retries in order. Takes the keywords of `timedelta`."""
        clock = self._clock
        end = clock.time + timedelta(seconds=seconds(timedelta(**duration), "the time to advance"))
        self._housekeeper.run_overdue_passes()
        self._housekeeper.run_overdue_errands(early=ERRAND_GRACE_SECONDS)
        self._settle()
        # Settling fires all that is due, unless a custom clock disagrees about the time.
        while (due := self._next_timer()) is not None and clock.time < due <= end:
            clock.time = due
            self._settle()
        clock.time = end

    def _next_timer(self) -> datetime | None:
        agenda = self._read(live.agenda)
        dues = [due for due in (agenda.next_timer, agenda.next_schedule) if due is not None]
        return views.moment(min(dues)) if dues else None

    def wait(self, instance_id: str, timeout: Duration | None = None) -> records.Instance:
        """Nothing moves in a Sandbox by itself, so this never blocks."""
        return super().wait(instance_id, 0)

    def stub(self, element_id: str, function: Callable[..., Any]) -> None:
        """Call `function` in place of a script or service task; it is called like a handler."""
        self._task(element_id)
        if not callable(function):
            raise InvalidArgumentError(f"a stub must be a function, not {type(function).__name__}")
        self._executor.stubs[element_id] = function
        self._dispatcher.queue.extend(self._unserved)
        self._unserved.clear()
        self._settle()

    def calls(self, element_id: str) -> list[dict[str, Any]]:
        """The arguments of each call of a script or service task, stubbed or not."""
        self._task(element_id)
        return list(self._executor.calls[element_id])

    def _task(self, element_id: str) -> None:
        nodes = self._read(partial(self._nodes, element_id))
        if not nodes:
            raise NotFoundError(f'no deployed process has an element "{element_id}"')
        if not any(isinstance(node.detail, Work) for node in nodes):
            raise InvalidArgumentError(f'"{element_id}" is a {nodes[0].kind}, which calls nothing')

    def _nodes(self, element_id: str, connection: Connection) -> list[Node]:
        versions = catalogue.version_ids(connection, self.workspace)
        definitions = [self._core.definitions.load(connection, version) for version in versions]
        return [d.nodes[element_id] for d in definitions if element_id in d.nodes]

    def _settle(self) -> None:
        dispatcher = self._dispatcher
        # A handler that calls back into the Sandbox leaves the rest to the outer call.
        if dispatcher.draining.acquire(blocking=False):
            try:
                while dispatcher.queue or self._senders or self._fire_one():
                    if self._senders:
                        senders = list(self._senders)
                        self._senders.clear()
                        self._senders |= errands.run(self._core, self._worker, senders)
                    if dispatcher.queue:
                        self._handle(dispatcher.queue.popleft())
            finally:
                dispatcher.draining.release()

    def _fire_one(self) -> bool:
        due = self._next_timer()
        if due is None or due > self.now:
            return False
        return bool(self._housekeeper.fire_timers(limit=1) or self._housekeeper.fire_schedule())

    def _handle(self, message: PassMessage | JobMessage) -> None:
        if isinstance(message, PassMessage):
            self._core.run_passes(self._worker, [message.lineage.instance_id], wait=True)
            return
        language = _LANGUAGE_OF_QUEUE.get(message.queue)
        if language is None or message.element_id in self._executor.stubs or language.available():
            self._jobs.run(self._worker, message.job_id, "sandbox")
        else:
            self._unserved.append(message)
