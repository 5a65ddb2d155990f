"""Public ids. A job, user task or incident is named by its instance and its number there."""

import re
import secrets
import time
import uuid

from orvanta.errors import NotFoundError

_ROW_ID = re.compile(r"([0-9a-f]{24})-([0-9]{1,18})")


def new_id() -> str:
    """Ids sort by age, which keeps listings in order and index writes together."""
    return f"{time.time_ns():016x}{secrets.token_hex(4)}"


def row_id(instance_id: str, number: int) -> str:
    return f"{instance_id}-{number}"


def parse_row_id(text: object, what: str) -> tuple[str, int]:
    match = _ROW_ID.fullmatch(text) if isinstance(text, str) else None
    if match is None:
        raise NotFoundError(f"there is no {what} {text!r}")
    return match[1], int(match[2])


def job_task_id(job_id: str, sends: int) -> str:
    """Each message has its own id, since Celery discards one that was once revoked."""
    return f"{job_id}.{sends}"


def is_first_send(task_id: str) -> bool:
    return task_id.endswith(job_task_id("", 1))


def job_of_task(task_id: str) -> str | None:
    job_id = task_id.rpartition(".")[0]
    return job_id if _ROW_ID.fullmatch(job_id) else None


def foreign_task_id(job_id: str) -> str:
    """A UUID, as users' tasks and result backends expect."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, job_id))
