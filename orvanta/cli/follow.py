"""The live progress of `orvanta run`."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from orvanta.cli import describe, terminal
from orvanta.engine import Engine
from orvanta.errors import NotFoundError
from orvanta.outbox import HANDLER_QUEUE, language_queue
from orvanta.records import Event, Instance, Token
from orvanta_executors import LANGUAGES

POLL_SECONDS = 0.03
# Reading a long history must leave the database, and the processor, to the workers.
MAX_DUTY = 0.2
# A wait is worth a line of its own once it has lasted this long.
PATIENCE_SECONDS = 1.0
MAX_TOKENS_SHOWN = 8
ELEMENT_WIDTH = 24
MAX_CALLS_VISITED = 128


class Follower:
    def __init__(self, engine: Engine, *, stderr: bool, own_workers: bool) -> None:
        self._engine, self._stderr, self._own_workers = engine, stderr, own_workers
        self._events_shown = 0
        self.stalled_call: Instance | None = None
        """The called instance whose incident ended the following."""
        self._since: dict[tuple[int, str | None], float] = {}

    def follow(self, instance: Instance, keep_alive: Callable[[], object]) -> Instance:
        """Print what happens until the instance ends or has an incident."""
        screen, spinner = terminal.console(stderr=self._stderr), Spinner("dots", style="cyan")
        with Live(console=screen, transient=True, redirect_stdout=False) as live:
            while True:
                began = time.monotonic()
                instance = self._engine.instance(instance.id)
                events = self._engine.history(instance.id)[self._events_shown :]
                self.stalled_call = self._find_stalled_call(instance)
                pause = max(POLL_SECONDS, (time.monotonic() - began) / MAX_DUTY)
                self._events_shown += len(events)
                for event in events:
                    self._print(event, (event.at - instance.created_at).total_seconds())
                if instance.status not in ("running", "suspended") or self.stalled_call:
                    return instance
                self._explain_long_waits(instance)
                spinner.update(text=Text(instance.status, "cyan"))
                live.update(Group(spinner, *_waits(instance)))
                keep_alive()
                time.sleep(pause)

    def _find_stalled_call(self, instance: Instance) -> Instance | None:
        """Only the oldest calls are looked at: one with an incident soon is among them."""
        pending = _called(instance)
        for _ in range(MAX_CALLS_VISITED):
            if not pending:
                break
            with suppress(NotFoundError):  # it has yet to start
                called = self._engine.instance(pending.pop())
                if called.status == "incident":
                    return called
                pending += _called(called)
        return None

    def _print(self, event: Event, seconds: float) -> None:
        if event.event not in ("started", "status"):  # the live lines show both
            element, (what, style), details = describe.event(event)
            terminal.line(
                (f"{seconds:7.2f}s  ", "dim"),
                f"{element:{ELEMENT_WIDTH}}  ",
                (what, style),
                f"  {details}" if details else "",
                stderr=self._stderr,
            )

    def _explain_long_waits(self, instance: Instance) -> None:
        now, earlier = time.monotonic(), self._since
        self._since = {}
        for token in instance.tokens:
            key = token.id, token.waiting_for
            self._since[key] = earlier.get(key, now)
            if token.state != "waiting_for_scope" and now - self._since[key] > PATIENCE_SECONDS:
                self._since[key] = float("inf")
                lead = f"{'':10}{token.element_id:{ELEMENT_WIDTH}}  "
                terminal.line(lead, (f"waits for {token.waiting_for}", "cyan"), stderr=self._stderr)
                if advice := self._advice(instance, token):
                    terminal.line(" " * 12, (advice, "yellow"), stderr=self._stderr)

    def _advice(self, instance: Instance, token: Token) -> str | None:
        if command := describe.hint(instance, token):
            return f"In another terminal: {command}"
        if token.state == "active" and not self._own_workers:
            return "If no worker is running, start one: celery -A orvanta worker"
        before, _, queue = (token.waiting_for or "").partition("a worker on the queue ")
        if before or not queue:
            return None
        if not self._own_workers:
            return f"If none is running, start one: celery -A orvanta worker -Q {queue}"
        if queue == HANDLER_QUEUE:
            return "Name the handler's module in ORVANTA_IMPORTS, and start the stack again."
        for name, language in LANGUAGES.items():
            if queue == language_queue(name) and not language.available():
                return f"Install {name}, and start the stack again: {language.install_hint}"
        return None


def _called(instance: Instance) -> list[str]:
    return [token.called_id for token in instance.tokens if token.called_id][:MAX_TOKENS_SHOWN]


def _waits(instance: Instance) -> Iterator[Text]:
    for token in instance.tokens[:MAX_TOKENS_SHOWN]:
        text = terminal.escaped(f"  {token.element_id} waits for {token.waiting_for}")
        yield Text(text, "dim", no_wrap=True, overflow="ellipsis")
    if (more := len(instance.tokens) - MAX_TOKENS_SHOWN) > 0:
        yield Text(f"  and {more} more", "dim")
