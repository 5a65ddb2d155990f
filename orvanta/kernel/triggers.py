"""What can happen to an instance from outside. A trigger marks tokens; the driver moves them."""

from typing import Protocol

from msgspec import Raw, Struct

from orvanta.kernel.changes import IncidentReport, Repaired
from orvanta.kernel.ledger import Ledger
from orvanta.kernel.state import (
    NO_RESULT,
    ROOT,
    ROWLESS,
    CallWait,
    IncidentWait,
    JobFailure,
    JobWait,
    MessageWait,
    State,
    TimerWait,
    Token,
    UserWait,
)
from orvanta.model.definition import Message, Node


class Trigger(Protocol):
    def apply(self, ledger: Ledger) -> None: ...


def awaiting(ledger: Ledger, token_id: int, wait_id: int) -> Token | None:
    """The token, unless it has stopped waiting for this: late and repeated news is dropped."""
    token = ledger.state.tokens.get(token_id)
    if token is None or token.wait is None or token.wait_id != wait_id:
        return None
    ledger.state.steps_since_wait = 0
    return token


class Begin(Struct, frozen=True):
    elements: tuple[str, ...]
    variables: dict[str, Raw]
    payload: Raw = NO_RESULT
    """The message that starts the instance."""
    is_triggered: bool = False
    """Whether the elements are catches, whose trigger this is."""

    @classmethod
    def at(cls, entry: Node, variables: dict[str, Raw], payload: Raw) -> "Begin":
        return cls((entry.id,), variables, payload, not entry.kind.endswith("StartEvent"))

    def apply(self, ledger: Ledger) -> None:
        for name, value in self.variables.items():
            ledger.variables.write(ROOT, name, value)
        for element in self.elements:
            if self.is_triggered:
                ledger.add_triggered(element, ROOT, self.payload)
                for catch in ledger.definition.companions(ledger.definition.nodes[element]):
                    _subscribe(ledger, catch)
            else:
                ledger.add_token(element, ROOT).result = self.payload


def _subscribe(ledger: Ledger, catch: Node) -> None:
    """This cannot be left to a pass: until then, the message would start a second instance."""
    assert isinstance(catch.detail, Message)
    token = ledger.add_triggered(catch.id, ROOT, NO_RESULT)
    token.step = "execute"
    ledger.park(token, MessageWait(catch.detail.name, ledger.context.business_key))


class Resume(Struct, frozen=True, omit_defaults=True, tag="resume"):
    """What a token waited for has come: a job's result, a due time, a message or a person."""

    token: int
    wait: int
    result: Raw = NO_RESULT
    actor: str | None = None
    key: str | None = None
    """The correlation key of a message that was addressed by one."""

    def apply(self, ledger: Ledger) -> None:
        if token := awaiting(ledger, self.token, self.wait):
            is_retry = isinstance(token.wait, TimerWait) and token.wait.is_retry
            if self.actor is not None:
                ledger.record(token.element, "submitted", {"actor": self.actor})
            if is_retry:
                ledger.wake(token, "execute")
            else:
                ledger.deliver(token, self.result, self.key)


class Fail(Struct, frozen=True, tag="fail"):
    token: int
    wait: int
    failure: JobFailure

    def apply(self, ledger: Ledger) -> None:
        if token := awaiting(ledger, self.token, self.wait):
            token.failure = self.failure
            ledger.wake(token, "fail")


class Fault(Struct, frozen=True):
    """The pass itself failed, so each token that it should have moved gets an incident."""

    report: IncidentReport

    def apply(self, ledger: Ledger) -> None:
        for token_id in ledger.state.agenda:
            token = ledger.state.tokens.get(token_id)
            if token is not None and token.wait is None:
                ledger.raise_incident(token, "engine_error", self.report)


class Repair(Struct, frozen=True):
    """Re-parks each token whose wait nothing would ever end."""

    stored_waits: frozenset[int]
    """The waits that have a row, or news in the inbox."""
    has_pass: bool

    def apply(self, ledger: Ledger) -> None:
        for token in self.stranded(ledger.state):
            wait = token.wait
            what = "its next pass" if wait is None else f"its {wait.__struct_config__.tag} wait"
            message = f"the record of {what} was missing, and has been made again"
            repair = Repaired(ledger.next_id(), token.id, token.element, message)
            ledger.changes.repairs.append(repair)
            ledger.record(token.element, "repaired", {"message": message})
            if wait is None or isinstance(wait, JobWait | CallWait | UserWait | IncidentWait):
                if token.id not in ledger.state.agenda:
                    ledger.wake(token, token.step)
            else:
                ledger.park(token, wait)

    def stranded(self, state: State) -> list[Token]:
        queued = set(state.agenda if self.has_pass or state.suspended else ())
        return [
            token
            for token in state.tokens.values()
            if type(token.wait) not in ROWLESS
            and (token.wait_id not in self.stored_waits if token.wait else token.id not in queued)
        ]
