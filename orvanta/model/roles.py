"""Reads whom a user task is for: its attributes, and the standard's resource roles."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial

from orvanta.expression import Expression
from orvanta.model import time
from orvanta.model.definition import Assignment
from orvanta.model.document import ORVANTA, VENDORS, Tag, unprefixed

_ENTRY = re.compile(r"(?:[$#]\{[^{}]*\}|\([^()]*\)|[^,])+")
_QUALIFIED = re.compile(r"(user|group)\s*\((.*)\)", re.DOTALL)


def read_assignment(task: Tag) -> Assignment:
    def read(name: str, check: Callable[[str], object] = str) -> str | Expression | None:
        text = task.get(name, ORVANTA, *VENDORS)
        return task.template(name, text, check) if text and text.strip() else None

    candidates = {"user": [read("candidateUsers")], "group": [read("candidateGroups")]}
    for kind, name in _entries(task, "potentialOwner"):
        candidates[kind or "group"].append(name)
    assignee, performers = read("assignee"), list(_entries(task, "humanPerformer"))
    if assignee is None and performers:
        kind, assignee = performers[0]
        if len(performers) > 1 or kind == "group":
            problem = "needs one user as its humanPerformer; offer it to more with potentialOwner"
            task.refuse("invalid_attribute", problem)
    return Assignment(
        assignee,
        tuple(filter(None, candidates["user"])),
        tuple(filter(None, candidates["group"])),
        read("dueDate", partial(time.deadline, datetime(2001, 1, 1, tzinfo=UTC))),
    )


def _entries(task: Tag, role: str) -> Iterator[tuple[str | None, str | Expression | None]]:
    """Each name that the roles give, and whether it is said to be a user or a group."""
    for found in task.children(role):
        for reference in found.children("resourceRef"):
            key = unprefixed(reference.text)
            resource = task.document.shared.get(("resource", key))
            if name := (key if resource is None else resource.get("name", "").strip() or key):
                yield None, name
        for holder in found.children("resourceAssignmentExpression"):
            for expression in holder.children("formalExpression", "expression"):
                for entry in filter(None, map(str.strip, _ENTRY.findall(expression.text))):
                    match = _QUALIFIED.fullmatch(entry)
                    kind, text = match.groups() if match else (None, entry)
                    yield kind, expression.template(role, text)
