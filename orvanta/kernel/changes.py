"""What the kernel hands back: history, and the effects for the engine to store."""

from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw, Struct

from orvanta.kernel.state import Catch, Parent, Variables, Wait
from orvanta_executors import Failure

HistoryEntry = tuple[str | None, str, dict[str, Any] | None]
"""Element id, event and detail."""


class JobInput(Struct, omit_defaults=True):
    """What a job sees: its input bindings, and the variables as they were when it was made."""

    inputs: dict[str, Raw]
    variables: Variables
    attempt: int
    idempotency_key: str
    business_key: str | None = None


class IncidentReport(Struct, omit_defaults=True):
    message: str
    error: Failure | None = None
    job: int | None = None
    """The job that is dead-lettered with it."""


class StartCall(Struct, frozen=True, tag="call"):
    instance_id: str
    process: str
    variables: dict[str, Raw]
    parent: Parent


class CancelCall(Struct, frozen=True, tag="cancel"):
    instance_id: str


class UpdateCall(Struct, frozen=True, tag="update"):
    instance_id: str
    catches: list[Catch]


class Return(Struct, frozen=True, tag="return"):
    """The called instance has ended; with an error, if it threw one at its caller."""

    parent: Parent
    error: Failure | None


class Escalate(Struct, frozen=True, tag="escalate"):
    parent: Parent
    code: str


class Alarm(Struct, frozen=True, tag="alarm"):
    """The called instance has an incident, which holds up its callers too."""


class Send(Struct, frozen=True, tag="send"):
    name: str
    payload: Raw
    key: str | None
    is_returned: bool = False
    """Whether it was delivered before, to a catch that lost a race."""


class Broadcast(Struct, frozen=True, tag="broadcast"):
    name: str
    payload: Raw


Errand = StartCall | CancelCall | UpdateCall | Return | Escalate | Alarm | Send | Broadcast
"""What a pass wants of another instance. It is a row, which a later transaction carries out."""
Detail = JobInput | IncidentReport | StartCall | dict[str, Raw] | None


@dataclass(frozen=True, slots=True)
class Opened:
    token: int
    element: str
    wait: Wait
    detail: Detail


@dataclass(frozen=True, slots=True)
class Closed:
    wait: Wait
    is_cancelled: bool


@dataclass(frozen=True, slots=True)
class Repaired:
    number: int
    token: int
    element: str
    message: str


@dataclass(slots=True)
class Changes:
    history: list[HistoryEntry] = field(default_factory=list)
    opened: dict[int, Opened] = field(default_factory=dict)
    closed: dict[int, Closed] = field(default_factory=dict)
    """Waits by id. One that opens and closes within the pass is in neither."""
    repairs: list[Repaired] = field(default_factory=list)
    values: dict[int, Raw] = field(default_factory=dict)
    dropped_values: list[int] = field(default_factory=list)
    messages: list[tuple[str, Raw]] = field(default_factory=list)
    """Emitted messages that no catch awaits yet."""
    errands: dict[int, Errand] = field(default_factory=dict)
    parked: set[int] = field(default_factory=set)
    """Tokens at an async boundary, which only a later transaction may release."""
