"""Records, as a person reads them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from orvanta.cli.terminal import Cell, Styled, as_json, as_text, block, count, line, status, table

if TYPE_CHECKING:
    from orvanta import records
    from orvanta.model.issues import Issue
    from orvanta.model.migration import MigrationReason

MAX_VALUE_CHARACTERS = 400


def heading(title: str) -> None:
    line()
    line((title, "bold"))


def summary(instance: records.Instance) -> None:
    key = "" if instance.business_key is None else f"  key {instance.business_key}"
    name = f"  {instance.process} v{instance.version}{key}  "
    line((instance.id, "bold"), name, status(instance.status))


def instance(instance: records.Instance) -> None:
    summary(instance)
    if instance.parent_id is not None:
        line(f"Called by {instance.parent_id}")
    if instance.variables:
        heading("Variables" if instance.result is None else "Result")
        table(([name, _value(value)] for name, value in instance.variables.items()), indent="  ")
    if instance.tokens:
        heading("Tokens")
        rows = ([str(t.id), _place(t), f"waits for {t.waiting_for}"] for t in instance.tokens)
        table(rows, indent="  ")
    if instance.joins:
        heading("Open joins")
        table(
            ([j.element_id, f"reached by {as_text(j.arrived)}"] for j in instance.joins), (), "  "
        )
    for found in instance.incidents:
        heading(f"Incident {found.id}")
        block(f'{found.cause} at "{found.element_id}": {found.message}', "  ", "red")
        _stack(found.error)
    if hints := [*dict.fromkeys(filter(None, (hint(instance, t) for t in instance.tokens)))]:
        heading("To go on")
        for text in hints:
            line("  ", text)


def _place(token: records.Token) -> str:
    return token.element_id + ("" if token.iteration is None else f"[{token.iteration}]")


def _value(value: object) -> str:
    text = as_json(value)
    cut = len(text) > MAX_VALUE_CHARACTERS
    return f"{text[:MAX_VALUE_CHARACTERS]}... (--json gives it all)" if cut else text


def _stack(error: Mapping[str, str] | None) -> None:
    if error and error.get("stack"):
        block(error["stack"], "    ", "dim")


def hint(instance: records.Instance, token: records.Token) -> str | None:
    """The command that would give the token what it waits for."""
    what = token.waiting_for or ""
    if instance.status == "suspended":
        words = ["resume", instance.id]
    elif found := re.fullmatch(r"user task (\S+)", what):
        words = ["complete-task", found[1]]
    elif found := re.fullmatch(r'the message "(.*?)"( with the key ".*")?', what, re.S):
        words = ["message", found[1], "--instance", instance.id]
    elif found := re.fullmatch(r'the signal "(.*)"', what, re.S):
        words = ["signal", found[1]]
    elif token.called_id is not None:
        words = ["show", token.called_id]
    elif incidents := [i.id for i in instance.incidents if i.token_id == token.id]:
        words = ["retry", incidents[0]]
    else:
        return None
    if instance.workspace != "default":
        words += ["--workspace", instance.workspace]
    return shlex.join(["orvanta", *words])


def _detail(name: str, value: Any) -> str:
    text = value if isinstance(value, str) else as_json(value)
    return text if name in ("status", "error", "message") else f"{name}={text}"


def event(event: records.Event) -> tuple[str, Styled, str]:
    """The element, what happened, and the details."""
    details = [_detail(name, value) for name, value in event.detail.items() if name != "via"]
    by = [] if event.actor is None else [f"by {event.actor}"]
    return event.element_id or "(instance)", status(event.event), " ".join(by + details)


def _time(at: datetime) -> Cell:
    return f"{as_text(at)}.{at.microsecond // 1000:03}", "dim"


def timeline(events: Iterable[records.Event], indent: str = "") -> None:
    table(([_time(found.at), *event(found)] for found in events), indent=indent)


def jobs(jobs: Iterable[records.Job], indent: str = "") -> None:
    for job in jobs:
        place = job.queue if job.worker is None else f"{job.queue} on {job.worker}"
        title = f"{job.id}  {job.element_id}  attempt {job.attempt}  {place}  "
        line(indent, title, status(job.status))
        if job.error:
            code = job.error.get("orvanta_error_code")
            name = job.error["name"] + (f" [{code}]" if code else "")
            block(f"{name}: {job.error['message']}", indent + "  ", "red")
        if job.log:
            block(job.log, indent + "  | ")


def issues(found: Iterable[Issue], *, stderr: bool = False) -> None:
    for issue in found:
        code = (f" [{issue.code}]", "dim")
        line(status(issue.severity), ": ", issue.message, code, stderr=stderr)


def reasons(found: Sequence[MigrationReason]) -> None:
    for reason in found:
        line("  ", str(reason))


def deployment(deployment: records.Deployment) -> None:
    issues(deployment.warnings, stderr=True)
    for process in deployment.processes:
        line("Deployed ", (process.id, "bold"), f" version {process.version}")


def delivery(delivery: records.Delivery) -> None:
    line(status(delivery.status), *(f" {key}" for key in delivery.instance_ids))


def migration(report: records.MigrationReport) -> None:
    moved = f"{count(len(report.migrated), 'instance')} of {report.process}"
    verb = "Would migrate" if report.dry_run else "Migrated"
    line(f"{verb} {moved} to version {report.version}")
    for refusal in report.refused:
        stuck = count(len(refusal.instance_ids), "instance")
        line((f"{stuck} on version {refusal.version} cannot move:", "red"))
        reasons(refusal.reasons)


def assignment(task: records.UserTask) -> None:
    owner = "unassigned" if task.assignee is None else f"assigned to {task.assignee}"
    line((task.id, "bold"), f"  {task.name or task.element_id}  {owner}")
