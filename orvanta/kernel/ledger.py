"""The primitive changes to a state. Each keeps the document and the effects in step."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

from msgspec import Raw

from orvanta.kernel.changes import (
    Alarm,
    CancelCall,
    Changes,
    Closed,
    Detail,
    Errand,
    IncidentReport,
    Opened,
    Return,
    Send,
)
from orvanta.kernel.context import PassContext
from orvanta.kernel.state import (
    MOST_TOKENS_TO_WIDEN,
    ROOT,
    ROWLESS,
    SCOPE_HOST,
    CallWait,
    Cause,
    ConditionWait,
    Ending,
    IncidentWait,
    Letter,
    MessageWait,
    Scope,
    SignalWait,
    State,
    Step,
    Token,
    Variables,
    Wait,
)
from orvanta.kernel.variables import Memory
from orvanta.model.definition import Definition
from orvanta_executors import Failure


class Ledger:
    def __init__(self, state: State, context: PassContext, changes: Changes) -> None:
        self.state = state
        self.context = context
        self.changes = changes
        self.variables = Memory(self)
        self.unsettled: set[int] = set()
        """Scopes whose joins, or whose end, may have come due."""
        self.chunks: dict[int, list[Raw]] = {}
        """The parts of collections that this pass has read."""
        self.returned: list[tuple[str, Raw]] = []
        """Messages to this instance whose catch lost a race."""
        self.is_stirred = False
        """Whether the current step has woken tokens that should move before its own does."""

    @cached_property
    def definition(self) -> Definition:
        return self.context.load_definition()

    def next_id(self) -> int:
        self.state.counter += 1
        return self.state.counter

    def record(self, element: str | None, event: str, detail: dict[str, Any] | None = None) -> None:
        self.changes.history.append((element, event, detail))

    # Tokens

    def add_token(self, element: str, scope: int, via: str | None = None) -> Token:
        token = Token(self.next_id(), element, scope, via=via)
        self.state.tokens[token.id] = token
        self.state.scopes[scope].tokens += 1
        self.state.agenda.append(token.id)
        return token

    def add_triggered(self, element: str, scope: int, result: Raw, via: str | None = None) -> Token:
        """Put a token on a catch whose trigger has come already."""
        token = self.add_token(element, scope, via)
        token.step, token.activation, token.result = "complete", self.next_id(), result
        self.record(element, "started", {"via": via} if via else None)
        return token

    def add_listener(self, element: str, scope: int, host: int, slot: int = 0) -> Token:
        """A listener keeps no scope alive. It is not on the agenda yet."""
        token = Token(self.next_id(), element, scope, "listen", host=host, slot=slot)
        self.state.tokens[token.id] = token
        self.host_of(token).listeners += (token.id,)
        return token

    def host_of(self, listener: Token) -> Token | Scope:
        if listener.host == SCOPE_HOST:
            return self.state.scopes[listener.scope]
        return self.state.tokens[listener.host or 0]

    def consume(self, token: Token) -> None:
        if token.listeners:
            self.disarm(token)
        del self.state.tokens[token.id]
        if token.host is None:
            self.state.scopes[token.scope].tokens -= 1
            self.unsettled.add(token.scope)
        else:
            host = self.host_of(token)
            host.listeners = tuple(other for other in host.listeners if other != token.id)

    def disarm(self, host: Token | Scope) -> None:
        for listener in host.listeners:
            self.cancel(self.state.tokens[listener])

    def park(self, token: Token, wait: Wait, detail: Detail = None) -> None:
        token.wait, token.wait_id = wait, self.next_id()
        if type(wait) not in ROWLESS:
            self.changes.opened[token.wait_id] = Opened(token.id, token.element, wait, detail)
        elif type(wait) is ConditionWait:
            self.state.watchers.append(token.id)

    def dispatch(self, errand: Errand) -> None:
        self.changes.errands[self.next_id()] = errand

    def raise_incident(self, token: Token, cause: Cause, report: IncidentReport) -> None:
        self.park(token, IncidentWait(cause), report)
        self.record(token.element, "incident", {"cause": cause, "message": report.message})
        if cause != "engine_error":
            self.set_aside(token)
        if self.state.parent is not None and Alarm() not in self.changes.errands.values():
            self.dispatch(Alarm())

    def set_aside(self, token: Token) -> None:
        """Widen each window that the token is in, so that its failure holds up no other item."""
        if len(self.state.tokens) >= MOST_TOKENS_TO_WIDEN:
            return
        for scope, around in pairwise(self.outwards(token.scope)):
            progress = around.progress
            if progress is not None and progress.window < progress.limit and not scope.is_aside:
                scope.is_aside = True
                progress.window += 1
                self.unsettled.add(around.id)

    def release(self, token: Token, *, cancelled: bool = False) -> None:
        """End the token's wait, if it has one."""
        wait, token.wait, token.holds = token.wait, None, ()
        if wait is None or type(wait) in ROWLESS:
            if type(wait) is ConditionWait:
                self.state.watchers.remove(token.id)
        elif self.changes.opened.pop(token.wait_id, None) is None:
            self.changes.closed[token.wait_id] = Closed(wait, cancelled)
            if cancelled and type(wait) is CallWait:
                self.dispatch(CancelCall(wait.instance_id))

    def wake(self, token: Token, step: Step) -> None:
        self.release(token)
        token.step = step
        self.state.agenda.append(token.id)

    def deliver(self, token: Token, result: Raw, key: str | None = None) -> None:
        """Give a token what it waits for. `key` is the one that a message was addressed by."""
        wait = token.wait
        if type(wait) is MessageWait or type(wait) is SignalWait:
            if wait.stands:
                token = self.add_listener(token.element, token.scope, token.host or 0, token.slot)
            if isinstance(wait, MessageWait):
                token.letter = Letter(wait.name, key)
        token.result = result
        self.wake(token, "complete")

    def deliver_own(self, name: str, payload: Raw) -> None:
        """Give a message to the instance's oldest catch, or else to its buffer."""
        for token in self.state.tokens.values():
            if isinstance(token.wait, MessageWait) and token.wait.name == name:
                self.deliver(token, payload)
                return
        self.changes.messages.append((name, payload))

    def notice(self, name: str | None) -> None:
        """Have the conditions that read the variable, or all of them, tested again."""
        for token in [self.state.tokens[watcher] for watcher in self.state.watchers]:
            if isinstance(token.wait, ConditionWait) and (name is None or name in token.wait.names):
                self.wake(token, token.step)
                self.is_stirred = True

    def cancel(self, token: Token, layout: "_Layout | None" = None) -> None:
        """Remove the token, with everything that runs beneath it."""
        is_loop = False
        if token.child is not None:
            is_loop = self.state.scopes[token.child].progress is not None
            self.clear_scope(token.child, layout)
            self.close_scope(token)
        self.release(token, cancelled=True)
        if token.activation and token.step != "leave":
            self.record(token.element, "loop_cancelled" if is_loop else "cancelled")
        self.consume(token)
        if (letter := token.letter) is not None and letter.key is not None:
            self.dispatch(Send(letter.name, token.result, letter.key, is_returned=True))
        elif letter is not None:
            self.returned.append((letter.name, token.result))

    # Scopes

    def add_scope(self, anchor: Token, parent: int, element: str | None = None) -> Scope:
        """Only a sub-process's scope has an element; loops and compensation have scopes too."""
        scope = Scope(self.next_id(), Variables(), element, parent, anchor.id)
        self.state.scopes[scope.id] = scope
        return scope

    def close_scope(self, anchor: Token) -> None:
        if anchor.child is not None:
            self.drop_scope(anchor.child)
            anchor.child = None

    def drop_scope(self, scope_id: int) -> None:
        scope = self.state.scopes.pop(scope_id)
        self.state.loose += scope.variables.large.values()
        if scope.progress is not None:
            self.state.loose += [*range(*scope.progress.chunks), *scope.progress.output_rows]

    def clear_scope(
        self, scope_id: int, layout: "_Layout | None" = None, *, sparing: Token | None = None
    ) -> None:
        layout, scope = layout or _Layout(self.state), self.state.scopes[scope_id]
        for token in layout.tokens.get(scope_id, ()):
            if token is not sparing and token.id in self.state.tokens:
                self.cancel(token, layout)
        if scope.progress is not None:
            for iteration in layout.scopes.get(scope_id, ()):
                self.clear_scope(iteration, layout)
                self.drop_scope(iteration)
        scope.joins.clear()
        scope.queue, scope.is_interrupted = (), True

    def end(self, ending: Ending, error: Failure | None = None) -> None:
        """`error` is what a called instance throws at its caller."""
        self.clear_scope(ROOT)
        self.state.ending, self.state.suspended = ending, False
        if self.state.parent is not None:
            self.dispatch(Return(self.state.parent, error))

    def outwards(self, scope_id: int | None) -> Iterator[Scope]:
        while scope_id is not None:
            scope = self.state.scopes[scope_id]
            yield scope
            scope_id = scope.parent


class _Layout:
    """What is in each scope, found once for a whole teardown."""

    def __init__(self, state: State) -> None:
        self.tokens: dict[int, list[Token]] = {}
        self.scopes: dict[int | None, list[int]] = {}
        for token in state.tokens.values():
            self.tokens.setdefault(token.scope, []).append(token)
        for scope in state.scopes.values():
            self.scopes.setdefault(scope.parent, []).append(scope.id)
