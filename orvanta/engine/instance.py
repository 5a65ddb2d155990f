"""An instance as a transaction holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from orvanta.errors import ConfigurationError
from orvanta.kernel.state import FORMAT, State, Status
from orvanta.kernel.triggers import Fail, Resume
from orvanta.outbox import Lineage
from orvanta.store.sql import Row

News = Resume | Fail

_encode = msgspec.json.Encoder().encode
_decode_state = msgspec.json.Decoder(State).decode
decode_news = msgspec.json.Decoder(News).decode


def to_text(document: object) -> str:
    return _encode(document).decode()


class _Header(msgspec.Struct):
    format: int


def decode_state(text: str) -> State:
    found = FORMAT
    try:
        state = _decode_state(text)
        found = state.format
    except msgspec.ValidationError:
        found = msgspec.json.decode(text, type=_Header).format
        if found <= FORMAT:
            raise
    if found > FORMAT:
        raise ConfigurationError(
            f"an instance is stored in format {found}, newer than this Orvanta's {FORMAT}; "
            "upgrade Orvanta"
        )
    return state


@dataclass(slots=True)
class Waiter:
    """A caller of `orvanta.run` that has had no answer yet."""

    task_id: str
    request: Mapping[str, Any]
    waits_out_incidents: bool


@dataclass(slots=True)
class LiveInstance:
    id: str
    workspace: str
    process: str
    version: int
    version_id: str
    business_key: str | None
    state: State
    status: Status | None = None
    """As last stored; None before the first save."""
    revision: int = 0
    root_task_id: str | None = None
    waiters: list[Waiter] | None = field(default_factory=list)
    """None while they are in the database, unread."""
    news: list[News] = field(default_factory=list)
    """What was in its inbox."""
    cause: str | None = None
    """The Celery task that its next pass is a child of, if not the caller's own."""

    @classmethod
    def from_row(cls, row: Row) -> "LiveInstance":
        return cls(
            row.instance_id,
            row.workspace,
            row.process,
            row.version,
            row.version_id,
            row.business_key,
            decode_state(row.state),
            row.status,
            row.revision,
            row.root_task_id,
            None if row.has_waiters else [],
        )

    def lineage(self, parent_id: str | None) -> Lineage:
        return Lineage(self.id, self.process, self.root_task_id, parent_id)

    def key(self, number: int) -> dict[str, Any]:
        return {"instance_id": self.id, "number": number}
