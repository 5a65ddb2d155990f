"""An instance's live state: one document, read once and written once by each pass.

Field names and tags are the stored format. Times are seconds since the epoch.
"""

from typing import Any, Literal, get_args

from msgspec import Raw, Struct

from orvanta_executors import Failure

FORMAT = 1
ROOT = 0
NO_RESULT = Raw()
"""Empty, so it must be left out of the document, which msgspec does by identity."""

Cause = Literal[
    "activity_failed",
    "join_starved",
    "no_outgoing_path",
    "gateway_condition_failed",
    "input_transform_failed",
    "unsupported_element",
    "engine_error",
    "stranded",
]
Status = Literal["running", "completed", "incident", "suspended", "cancelled", "terminated"]
Ending = Literal["completed", "cancelled", "terminated"]
LiveStatus = Literal["running", "incident", "suspended"]
LIVE: tuple[Status, ...] = get_args(LiveStatus)

Step = Literal["arrive", "join", "execute", "complete", "fail", "leave", "starved"]
"""What a token does next. An incident keeps it, so a retry repeats that step alone."""


class JobWait(Struct, frozen=True, omit_defaults=True, tag="job"):
    queue: str
    reads: tuple[str, ...] | None = None
    """The variables that the job may read; None for all that are visible."""


class TimerWait(Struct, frozen=True, omit_defaults=True, tag="timer"):
    due: float
    is_retry: bool = False


class MessageWait(Struct, frozen=True, omit_defaults=True, tag="message"):
    name: str
    key: str | None = None


class SignalWait(Struct, frozen=True, tag="signal"):
    name: str


class UserWait(Struct, frozen=True, omit_defaults=True, tag="user"):
    name: str | None = None
    assignee: str | None = None
    candidate_users: tuple[str, ...] = ()
    candidate_groups: tuple[str, ...] = ()
    due: float | None = None


class ScopeWait(Struct, frozen=True, tag="scope"):
    """The token is the anchor of a child scope."""


class IncidentWait(Struct, frozen=True, tag="incident"):
    cause: Cause


Wait = JobWait | TimerWait | MessageWait | SignalWait | UserWait | ScopeWait | IncidentWait


class JobFailure(Struct, frozen=True):
    error: Failure
    kind: Literal["crashed", "timed_out", "missing_input", "unrunnable"]
    """Only a crash or a timeout is the work's own doing, which the model may handle."""


class Variables(Struct, omit_defaults=True):
    """JSON texts by name. A large one lives in a side row, so passes need not carry it."""

    small: dict[str, Raw] = {}
    large: dict[str, int] = {}
    index: int = 0
    """The side row that names the root's older variables, which those above hide."""

    def __contains__(self, name: str) -> bool:
        return name in self.small or name in self.large


class Token(Struct, omit_defaults=True):
    id: int
    element: str
    scope: int
    step: Step = "arrive"
    via: str | None = None
    """The flow that it arrived by."""
    activation: int = 0
    """Names this execution of the element; 0 until it has started."""
    attempt: int = 1
    failures: int = 0
    wait: Wait | None = None
    wait_id: int = 0
    child: int | None = None
    """The scope that it anchors."""
    holds: tuple[int, ...] = ()
    """Side rows that its job still has to read."""
    inputs: dict[str, Raw] | None = None
    outputs: dict[str, Raw] | None = None
    """The part of its frame that has to outlast a wait."""
    result: Raw = NO_RESULT
    failure: JobFailure | None = None
    flows: list[str] | None = None
    """The flows that the element chose, while the token has yet to leave by them."""


class Scope(Struct, omit_defaults=True):
    id: int
    variables: Variables
    element: str | None = None
    parent: int | None = None
    anchor: int | None = None
    tokens: int = 0
    joins: dict[str, list[set[str]]] = {}
    """For each gateway, the flows that have arrived at each of its open joins, oldest first."""


class Untold(Struct, frozen=True):
    """A pass in a caller's transaction. It is announced by a later one, which proves its commit."""

    old_status: Status | None
    status: Status
    at: float
    history: list[Any]


class State(Struct, omit_defaults=True):
    format: int
    scopes: dict[int, Scope]
    counter: int = 0
    tokens: dict[int, Token] = {}
    agenda: list[int] = []
    """The active tokens, which the next pass moves."""
    loose: list[int] = []
    """Side rows of overwritten variables, kept while a job holds them."""
    steps_since_wait: int = 0
    suspended: bool = False
    ending: Ending | None = None
    untold: list[Untold] = []

    @classmethod
    def new(cls) -> "State":
        return cls(FORMAT, {ROOT: Scope(ROOT, Variables())})

    @property
    def status(self) -> Status:
        if self.ending:
            return self.ending
        if self.suspended:
            return "suspended"
        has_incident = any(type(token.wait) is IncidentWait for token in self.tokens.values())
        return "incident" if has_incident else "running"

    @property
    def wants_pass(self) -> bool:
        return bool(self.agenda) and not self.suspended
