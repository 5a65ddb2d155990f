"""An instance's live state: one document, read once and written once by each pass.

Field names and tags are the stored format. Times are seconds since the epoch.
"""

from typing import Any, Literal, get_args

from msgspec import Raw, Struct

from orvanta_executors import Failure

FORMAT = 1
ROOT = 0
MAX_TOKENS = 20_000
MOST_TOKENS_TO_WIDEN = 5_000
"""Past this, failed iterations keep their places, so that an outage cannot fill the document."""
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

Step = Literal[
    "arrive", "join", "execute", "complete", "fail", "leave", "starved", "listen", "abort"
]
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
    stands: bool = False
    """Whether it stays open after each delivery, so that there is no gap for one to fall in."""


class SignalWait(Struct, frozen=True, omit_defaults=True, tag="signal"):
    name: str
    stands: bool = False


class ConditionWait(Struct, frozen=True, omit_defaults=True, tag="condition"):
    """A write to one of the names makes the token repeat its step."""

    text: str
    names: tuple[str, ...]


class ListenWait(Struct, frozen=True, tag="listen"):
    """Listeners wait on the token's behalf. A listener that has it waits for its siblings."""


class CallWait(Struct, frozen=True, tag="call"):
    process: str
    instance_id: str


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


Wait = (
    JobWait
    | TimerWait
    | MessageWait
    | SignalWait
    | UserWait
    | ScopeWait
    | IncidentWait
    | ConditionWait
    | ListenWait
    | CallWait
)
ROWLESS = frozenset({ScopeWait, ListenWait, ConditionWait})
"""The waits that the instance's own passes end, and that no row records."""
SCOPE_HOST = 0
"""The host of a listener that guards its scope, rather than a token."""


class Letter(Struct, frozen=True):
    """The address of a message that a token has been given, but has not yet consumed."""

    name: str
    key: str | None


class Catch(Struct, frozen=True, array_like=True):
    is_error: bool
    code: str | None
    interrupts: bool


class Parent(Struct):
    """The call activity that an instance runs for."""

    instance_id: str
    token: int
    wait: int
    depth: int
    catches: list[Catch]
    """What the callers catch, nearest first, so that a throw need not ask them."""


class Progress(Struct, omit_defaults=True):
    """How far a loop has come. Only its live iterations are in the document."""

    total: int = 0
    limit: int = 1
    """How many iterations the model lets be active."""
    window: int = 1
    """How many of those have a token."""
    started: int = 0
    completed: int = 0
    chunks: tuple[int, int] = (0, 0)
    """The range of side rows that hold the collection."""
    outputs: dict[int, Raw] = {}
    output_rows: list[int] = []
    output_bytes: int = 0
    unsaved_bytes: int = 0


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
    host: int | None = None
    """The token that a listener is tied to, or `SCOPE_HOST`. None for every other token."""
    slot: int = 0
    """Which of its event's triggers a listener waits for."""
    listeners: tuple[int, ...] = ()
    armed: tuple[str, ...] = ()
    """The events that it has had listeners for."""
    cycle: tuple[str, float] | None = None
    """A listener's timer cycle, and when it was set."""
    has_held: bool = False
    """Whether a listener's condition held when last tested."""
    letter: Letter | None = None
    is_iteration: bool = False
    entry: str | None = None
    """The start event by which it enters an event sub-process."""
    turns: int = 0
    """How often it has let other tokens go first."""


class Scope(Struct, omit_defaults=True):
    id: int
    variables: Variables
    element: str | None = None
    parent: int | None = None
    anchor: int | None = None
    tokens: int = 0
    joins: dict[str, list[set[str]]] = {}
    """For each gateway, the flows that have arrived at each of its open joins, oldest first."""
    listeners: tuple[int, ...] = ()
    armed: tuple[str, ...] = ()
    is_interrupted: bool = False
    """Whether it is winding up, so that no event sub-process may start in it."""
    was_taken_over: bool = False
    """Whether an interrupting event sub-process has replaced its work."""
    is_local: bool = False
    """Whether new names stay here."""
    progress: Progress | None = None
    index: int = 0
    """Which iteration it holds."""
    is_aside: bool = False
    """Whether that iteration has failed, and given up its place in the window."""
    queue: tuple[str, ...] = ()
    """The activities that a sequential ad-hoc sub-process has yet to start."""
    done: int = 0
    """The side row of the last completed activity that can be compensated."""
    undo: list[int] | None = None
    """While it runs compensation handlers: the chains of such rows that are left."""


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
    watchers: list[int] = []
    """The tokens that wait for a condition."""
    parent: Parent | None = None
    scheduled_at: float | None = None
    keeps_rows: bool = False
    """Whether a compensation snapshot may refer to any side row."""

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
