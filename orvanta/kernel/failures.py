"""Decides what follows a failure: a retry, a boundary event or an incident."""

from datetime import timedelta

from orvanta.kernel.catching import catch_error
from orvanta.kernel.changes import IncidentReport
from orvanta.kernel.contracts import ErrorEvent
from orvanta.kernel.ledger import Ledger
from orvanta.kernel.state import JobFailure, TimerWait, Token
from orvanta.model.definition import Node, Work
from orvanta_executors import Failure

MAX_RETRY_DELAY_SECONDS = 24 * 3600


def fail_job(ledger: Ledger, token: Token, node: Node, failure: JobFailure) -> None:
    error = failure.error
    report = IncidentReport(
        describe(error), error, job=token.wait_id if isinstance(node.detail, Work) else None
    )
    token.step, token.failure, token.inputs, token.outputs = "execute", None, None, None
    if failure.kind == "missing_input":
        report.message = error.message
        ledger.raise_incident(token, "input_transform_failed", report)
        return
    ledger.record(node.id, "failed", {"attempt": token.attempt, "error": report.message})
    token.attempt += 1
    token.failures += 1
    if failure.kind != "unrunnable":
        work = node.detail if isinstance(node.detail, Work) else None
        code = error.code or (_mapped_code(work, error) if work else None)
        if work and code is None and _may_retry(work, token, failure):
            ledger.park(token, TimerWait(_retry_time(ledger, work, token), is_retry=True))
            ledger.set_aside(token)
            return
        names = {code} if code else {error.name, *error.classes[:1]}
        if catch_error(ledger, token, names, code, error):
            return
        if code != error.code:
            report.message += f' (mapped to the error "{code}", which no boundary event catches)'
    ledger.raise_incident(token, "activity_failed", report)


def throw(ledger: Ledger, token: Token, node: Node, event: ErrorEvent) -> None:
    """Raise a modelled error from a node, such as an error end event."""
    error = Failure("BusinessError", event.message, code=event.code)
    ledger.record(node.id, "completed" if node.kind.endswith("EndEvent") else "failed")
    if not catch_error(ledger, token, {event.code}, event.code, error):
        ledger.changes.history[-1] = (node.id, "failed", {"error": describe(error)})
        message = f'no boundary event catches the error "{event.code}"'
        ledger.raise_incident(token, "activity_failed", IncidentReport(message, error))


def describe(error: Failure) -> str:
    code = f"[{error.code}] " if error.code else ""
    return f"{code}{error.name}: {error.message}".removesuffix(": ")


def _may_retry(work: Work, token: Token, failure: JobFailure) -> bool:
    return token.failures <= work.retries and (failure.kind == "crashed" or work.retries_timeouts)


def _retry_time(ledger: Ledger, work: Work, token: Token) -> float:
    first = work.retry_delay.total_seconds()
    doubled = first * 2.0 ** min(token.failures - 1, 64)
    delay = timedelta(seconds=min(doubled, max(first, MAX_RETRY_DELAY_SECONDS)))
    return (ledger.context.now + delay).timestamp()


def _mapped_code(work: Work, error: Failure) -> str | None:
    for mapping in work.exception_mappings:
        classes = error.classes if mapping.include_children else error.classes[:1]
        if mapping.class_name in {error.name, *classes, *(c.rpartition(".")[2] for c in classes)}:
            return mapping.code
    return next((m.code for m in work.exception_mappings if m.class_name is None), None)
