"""What validation finds."""

from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning"]


class Issue(Struct, frozen=True):
    """One problem in a model. The message starts with the file and line."""

    code: str
    severity: Severity
    message: str
    element_ids: list[str] = []
    line: int | None = None

    def __str__(self) -> str:
        return self.message
