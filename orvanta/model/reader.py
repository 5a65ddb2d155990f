"""Reads a model file into its process definitions and its issues."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from lxml import etree

from orvanta.model.checks import check_definition
from orvanta.model.definition import Definition
from orvanta.model.document import BPMN, Document, Source, UnreadableError, unprefixed
from orvanta.model.issues import Issue
from orvanta.model.nodes import FLOW_NODES
from orvanta.model.process import ProcessReader


@dataclass(frozen=True)
class Model:
    issues: list[Issue]
    definitions: dict[str, Definition] = field(default_factory=dict)
    xml: bytes = b""
    """The document in UTF-8, without comments."""
    scripts: dict[str, str] = field(default_factory=dict)

    @property
    def errors(self) -> list[Issue]:
        return [issue for issue in self.issues if issue.severity == "error"]

    @cached_property
    def digest(self) -> str:
        """The same for one content, whatever its encoding, line endings or prefixes."""
        canonical = etree.canonicalize(self.xml.decode(), rewrite_prefixes=True)
        content = json.dumps([canonical, self.scripts], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()


def read_model(source: Source, files: Mapping[str, str] | None, kinds: Collection[str]) -> Model:
    """Read every executable process. `kinds` are the element kinds that have a handler."""
    try:
        _check_files(files)
        document = Document(source, files)
    except UnreadableError as error:
        return Model([error.issue])
    root = document.tag(document.root)
    processes = [document.tag(process.element) for process in root.children("process")]
    participants = document.root.iter(f"{{{BPMN}}}participant")
    pools = {unprefixed(participant.get("processRef")) for participant in participants}
    definitions: dict[str, Definition] = {}
    for process in processes:
        if not process.flag("isExecutable", default=True):
            process.warn("not_executable", 'has isExecutable="false", so it is not deployed')
        elif process.id in pools and not any(process.children(*FLOW_NODES)):
            process.warn("not_executable", "is an empty pool, so it is not deployed")
        elif process.id in definitions:
            process.refuse("duplicate_id", "is defined twice")
        else:
            reader = ProcessReader(process, kinds)
            definitions[process.id] = reader.read()
            check_definition(definitions[process.id], reader.tags)
    if not definitions:
        hint = '; set isExecutable="true" on the one to run' if processes else ""
        root.refuse("no_process", f"holds no executable process{hint}")
    issues = sorted(document.issues, key=lambda issue: issue.line or 0)
    return Model(
        issues, definitions, etree.tostring(document.root, encoding="utf-8"), document.scripts
    )


def _check_files(files: object) -> None:
    texts = [*files, *files.values()] if isinstance(files, Mapping) else [files]
    if files is not None and not (
        isinstance(files, Mapping) and all(isinstance(text, str) for text in texts)
    ):
        raise UnreadableError("files", "unreadable", "must map each script's path to its text")
