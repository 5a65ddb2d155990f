"""Turns rows into the records that operations return."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from sqlalchemy import Connection

from orvanta import records
from orvanta.engine.ids import row_id
from orvanta.engine.instance import decode_state
from orvanta.kernel.changes import HistoryEntry, IncidentReport
from orvanta.kernel.joins import arrivals
from orvanta.kernel.state import (
    ROOT,
    CallWait,
    ConditionWait,
    IncidentWait,
    JobWait,
    ListenWait,
    MessageWait,
    ScopeWait,
    SignalWait,
    State,
    TimerWait,
    Token,
    UserWait,
    Variables,
)
from orvanta.kernel.variables import decode_index
from orvanta.store import listings, live
from orvanta.store.sql import Row
from orvanta.values import decode
from orvanta_executors import Failure

_decode_report = msgspec.json.Decoder(IncidentReport).decode
_decode_failure = msgspec.json.Decoder(Failure).decode


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def _optional(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else moment(timestamp)


def variables_of(
    connection: Connection, by_instance: Mapping[str, Variables]
) -> dict[str, dict[str, Any]]:
    indexes = live.large_values(
        connection, [(k, v.index) for k, v in by_instance.items() if v.index]
    )
    rows = {
        key: (decode_index(indexes[key, found.index]) if found.index else {}) | found.large
        for key, found in by_instance.items()
    }
    large = live.large_values(connection, [(k, row) for k in rows for row in rows[k].values()])
    return {
        key: {name: decode(large[key, row]) for name, row in rows[key].items()}
        | {name: decode(text) for name, text in found.small.items()}
        for key, found in by_instance.items()
    }


def instances(connection: Connection, rows: Sequence[Row]) -> list[records.Instance]:
    states = {row.instance_id: decode_state(row.state) for row in rows}
    variables = variables_of(connection, {k: s.scopes[ROOT].variables for k, s in states.items()})
    incidents = defaultdict(list)
    if failed := _waiting_for(IncidentWait, states):
        for found in listings.open_incidents(connection, failed):
            incidents[found.instance_id].append(incident(found))
    jobs = {}
    if busy := _waiting_for(JobWait, states):
        jobs = {
            (job.instance_id, job.number): job for job in listings.unfinished_jobs(connection, busy)
        }
    return [
        records.Instance(
            id=(key := row.instance_id),
            process=row.process,
            version=row.version,
            business_key=row.business_key,
            status=row.status,
            variables=variables[key],
            result=dict(variables[key]) if row.status in ("completed", "terminated") else None,
            tokens=[
                _token(key, states[key], token, jobs.get((key, token.wait_id)))
                for token in states[key].tokens.values()
            ],
            joins=[
                records.Join(element, arrivals(arrived))
                for scope in states[key].scopes.values()
                for element, joins in scope.joins.items()
                for arrived in joins
            ],
            incidents=incidents[key],
            workspace=row.workspace,
            created_at=moment(row.created_at),
            ended_at=_optional(row.ended_at),
            parent_id=row.parent_id,
        )
        for row in rows
    ]


def _waiting_for(kind: type, states: Mapping[str, State]) -> list[str]:
    return [
        key
        for key, state in states.items()
        if any(type(t.wait) is kind for t in state.tokens.values())
    ]


def _token(instance_id: str, state: State, token: Token, job: Row | None) -> records.Token:
    wait_id, due = row_id(instance_id, token.wait_id), None
    kind: records.TokenState = "waiting_for_event"
    match token.wait:
        case None:
            kind, what = "active", "the instance to be resumed" if state.suspended else "a pass"
        case JobWait(queue):
            kind, what = "waiting_for_job", f"job {wait_id}"
            if job is not None and job.status == "ready":
                what = f"a worker on the queue {queue}"
            elif job is not None and job.status == "forwarded":
                what = f"the Celery task {job.task_id}"
            elif job is not None:
                what += f", running on {job.worker}"
        case TimerWait(is_retry=is_retry) as timer:
            kind, due = "waiting_for_timer", moment(timer.due)
            what = f"attempt {token.attempt}" if is_retry else "a timer"
            what += f", due at {due.isoformat(timespec='seconds')}"
        case MessageWait(name, key):
            what = f'the message "{name}"' + ("" if key is None else f' with the key "{key}"')
        case SignalWait(name):
            what = f'the signal "{name}"'
        case UserWait():
            what = f"user task {wait_id}"
        case ScopeWait():
            kind, what = "waiting_for_scope", "the tokens inside it"
            scope = state.scopes[token.child or ROOT]
            if (progress := scope.progress) is not None:
                what = f"its iterations, {progress.completed} of {progress.total} completed"
            elif scope.undo is not None:
                what = "its compensation handlers"
        case CallWait(process, called):
            kind, what = "waiting_for_scope", f'the called instance {called} of "{process}"'
        case ConditionWait(text):
            what = f"the condition `{text}`"
        case ListenWait():
            what = "its listeners" if token.host is None else "its event's other triggers"
        case IncidentWait(cause):
            kind, what = "incident", f"an operator, on incident {wait_id} ({cause})"
    anchor, is_listener = state.scopes[token.scope].anchor, token.host is not None
    return records.Token(
        token.id,
        token.element,
        kind,
        what,
        due,
        anchor,
        is_listener,
        token.host or None,
        _iteration(state, token),
        token.wait.instance_id if type(token.wait) is CallWait else None,
    )


def _iteration(state: State, token: Token) -> int | None:
    scope = state.scopes[token.scope]
    while scope.parent is not None:
        if state.scopes[scope.parent].progress is not None:
            return scope.index
        scope = state.scopes[scope.parent]
    return None


def _about(row: Row) -> dict[str, Any]:
    """The fields that the records of all waits share."""
    return {
        "id": row_id(row.instance_id, row.number),
        "instance_id": row.instance_id,
        "process": row.process,
        "element_id": row.element_id,
        "status": row.status,
        "created_at": moment(row.created_at),
    }


def incident(row: Row) -> records.Incident:
    report = _decode_report(row.report)
    return records.Incident(
        **_about(row),
        cause=row.cause,
        message=report.message,
        error=report.error.envelope()["error"] if report.error else None,
        token_id=row.token,
        job_id=None if report.job is None else row_id(row.instance_id, report.job),
        resolved_at=_optional(row.finished_at),
    )


def job(row: Row) -> records.Job:
    return records.Job(
        **_about(row),
        queue=row.queue,
        attempt=row.attempt,
        task_id=row.task_id,
        worker=row.worker,
        error=_decode_failure(row.error).envelope()["error"] if row.error else None,
        log=row.log or "",
        started_at=_optional(row.started_at),
        finished_at=_optional(row.finished_at),
    )


def user_task(row: Row) -> records.UserTask:
    candidates = decode(row.candidates)
    return records.UserTask(
        **_about(row),
        name=row.name,
        assignee=row.assignee,
        candidate_users=candidates["user"],
        candidate_groups=candidates["group"],
        due_date=_optional(row.due),
        inputs=decode(row.inputs),
        finished_at=_optional(row.finished_at),
    )


def buffered_message(row: Row, now: float) -> records.BufferedMessage:
    return records.BufferedMessage(
        id=str(row.id),
        name=row.name,
        correlation_key=row.key,
        instance_id=row.instance_id,
        variables=decode(row.payload),
        expired=row.expires_at <= now,
        created_at=moment(row.created_at),
        expires_at=moment(row.expires_at),
    )


def event(instance_id: str, at: float, entry: HistoryEntry) -> records.Event:
    element, name, found = entry
    detail = dict(found or {})
    return records.Event(instance_id, element, name, moment(at), detail.pop("actor", None), detail)
