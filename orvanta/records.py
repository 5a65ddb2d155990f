"""What operations return. In JSON each record is an object with the same field names."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, TypeVar, overload

import msgspec
from msgspec import Struct

from orvanta.kernel.state import Cause, Status
from orvanta.model.issues import Issue
from orvanta.model.migration import MigrationReason

T = TypeVar("T")

TokenState = Literal[
    "active",
    "waiting_for_job",
    "waiting_for_event",
    "waiting_for_timer",
    "waiting_for_scope",
    "incident",
]
JobStatus = Literal[
    "ready", "running", "forwarded", "completed", "failed", "dead_lettered", "cancelled"
]
TaskStatus = Literal["open", "completed", "cancelled"]
IncidentStatus = Literal["open", "resolved"]


class Process(Struct, frozen=True):
    id: str
    version: int
    name: str | None = None
    archived: bool = False


class DeployedProcess(Struct, frozen=True):
    id: str
    version: int


class Deployment(Struct, frozen=True):
    processes: list[DeployedProcess]
    warnings: list[Issue]


class Token(Struct, frozen=True):
    id: int
    element_id: str
    state: TokenState
    waiting_for: str | None
    due_at: datetime | None
    anchor_id: int | None
    """The token at the sub-process that this one is inside."""
    is_listener: bool = False
    """Whether it only waits for an event, on behalf of its host or else of its scope."""
    host_id: int | None = None
    iteration: int | None = None
    """The `loopCounter` of the innermost loop or multi-instance that it is in."""
    called_id: str | None = None
    """The called instance that it waits for."""


class Join(Struct, frozen=True):
    """A join that some of its flows have reached."""

    element_id: str
    arrived: list[str]


class Incident(Struct, frozen=True):
    id: str
    instance_id: str
    process: str
    element_id: str
    cause: Cause
    message: str
    error: dict[str, str] | None
    status: IncidentStatus
    token_id: int
    job_id: str | None
    created_at: datetime
    resolved_at: datetime | None


class Instance(Struct, frozen=True):
    id: str
    process: str
    version: int
    business_key: str | None
    status: Status
    variables: dict[str, Any]
    result: dict[str, Any] | None
    tokens: list[Token]
    joins: list[Join]
    incidents: list[Incident]
    workspace: str
    created_at: datetime
    ended_at: datetime | None
    parent_id: str | None = None
    """The instance whose call activity started this one."""


class Event(Struct, frozen=True):
    instance_id: str
    element_id: str | None
    event: str
    at: datetime
    actor: str | None
    detail: dict[str, Any]


class Job(Struct, frozen=True):
    """One attempt at a script or service task."""

    id: str
    instance_id: str
    process: str
    element_id: str
    queue: str
    attempt: int
    status: JobStatus
    task_id: str | None
    worker: str | None
    error: dict[str, str] | None
    log: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class UserTask(Struct, frozen=True):
    id: str
    instance_id: str
    process: str
    element_id: str
    name: str | None
    status: TaskStatus
    assignee: str | None
    candidate_users: list[str]
    candidate_groups: list[str]
    due_date: datetime | None
    inputs: dict[str, Any]
    created_at: datetime
    finished_at: datetime | None


class Delivery(Struct, frozen=True):
    status: Literal["delivered", "started", "buffered", "duplicate"]
    instance_ids: list[str]


class BufferedMessage(Struct, frozen=True):
    id: str
    name: str
    correlation_key: str | None
    instance_id: str | None
    variables: dict[str, Any] | None
    expired: bool
    created_at: datetime
    expires_at: datetime


class VersionRollup(Struct, frozen=True):
    process: str
    version: int
    latest_version: int
    instances: int
    """Live instances, of which `incidents` have an incident and `suspended` are suspended."""
    incidents: int
    suspended: int
    migratable: bool
    reasons: list[MigrationReason]


class RefusedMigration(Struct, frozen=True):
    version: int
    instance_ids: list[str]
    reasons: list[MigrationReason]


class MigrationReport(Struct, frozen=True):
    process: str
    version: int
    dry_run: bool
    migrated: list[str]
    refused: list[RefusedMigration]


class Workspace(Struct, frozen=True):
    name: str
    entitled: bool


class Listing(Sequence[T]):
    """The records that match a filter. Iterating, indexing and `len` fetch further pages."""

    def __init__(
        self, page: list[T], next_after: str | None, fetch: Callable[[str], "Listing[T]"]
    ) -> None:
        self.page = page
        """The first page."""
        self.next_after = next_after
        """The `after` that gives the second page; None if there is none."""
        self._fetch = fetch
        self._all: list[T] | None = None

    def __iter__(self) -> Iterator[T]:
        if self._all is not None:
            yield from self._all
            return
        listing: Listing[T] | None = self
        while listing is not None:
            yield from listing.page
            listing = self._fetch(listing.next_after) if listing.next_after else None

    def _fetched(self) -> list[T]:
        if self._all is None:
            self._all = list(iter(self))
        return self._all

    @overload
    def __getitem__(self, index: int) -> T: ...

    @overload
    def __getitem__(self, index: slice) -> list[T]: ...

    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, int) and 0 <= index < len(self.page):
            return self.page[index]
        return self._fetched()[index]

    def __len__(self) -> int:
        return len(self._fetched())

    def __bool__(self) -> bool:
        return bool(self.page)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Listing) and self._fetched() == list(other)

    def __repr__(self) -> str:
        return f"Listing({self.page!r}{', …' if self.next_after else ''})"


def to_json(value: object) -> Any:
    """Any operation's return value as plain JSON data; a listing gives its first page."""
    return msgspec.to_builtins(value.page if isinstance(value, Listing) else value)
