"""A parsed model file, which remembers what has been read so that nothing is ignored."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from lxml import etree

from orvanta.errors import OrvantaError
from orvanta.expression import Expression, compile_expression, compile_template, is_template
from orvanta.expression.syntax import assigns_to_property
from orvanta.model.issues import Issue, Severity
from orvanta.values import check_name

BPMN = "http://www.omg.org/spec/BPMN/20100524/MODEL"
ORVANTA = "urn:orvanta:bpmn"
VENDORS = (
    "http://flowable.org/bpmn",
    "http://activiti.org/bpmn",
    "http://camunda.org/schema/1.0/bpmn",
)
EXPRESSION_LANGUAGES = ("javascript", "ecmascript", "js", "uel")
MAX_MODEL_BYTES = 32 * 2**20
TEXT = "#text"
"""Stands for an element's text among the attributes that were taken from it."""

Element = etree._Element
Source = Path | str | bytes
T = TypeVar("T")


class UnreadableError(Exception):
    """The source is not a BPMN document at all."""

    def __init__(self, file: str, code: str, reason: str, line: int | None = None) -> None:
        place = file if line is None else f"{file}:{line}"
        self.issue = Issue(code, "error", f"{place}: {reason}", [], line)


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def unprefixed(reference: str | None) -> str:
    """A reference is a qualified name, and its prefix means nothing within one file."""
    return (reference or "").strip().rpartition(":")[2]


def own_text(element: Element) -> str:
    """All the text directly inside the element, on either side of its children."""
    return "".join([element.text or "", *(child.tail or "" for child in element)])


def _parse(source: Source, file: str) -> Element:
    encoding = None
    try:
        if isinstance(source, Path):
            with source.open("rb") as stream:
                source = stream.read(MAX_MODEL_BYTES + 1)
        elif isinstance(source, str):
            if "<" not in source and source.strip():
                reason = "expected XML text; to read a file, pass a pathlib.Path"
                raise UnreadableError(file, "not_xml", reason)
            # Text is decoded already, whatever its declaration says.
            source, encoding = source.removeprefix("\ufeff").encode(), "utf-8"
    except (OSError, ValueError) as error:
        raise UnreadableError(file, "unreadable", f"cannot be read: {error}") from None
    if not isinstance(source, bytes):
        reason = f"expected a Path, or XML as text or bytes, not {type(source).__name__}"
        raise UnreadableError(file, "not_xml", reason)
    if len(source) > MAX_MODEL_BYTES:
        raise UnreadableError(file, "too_large", f"is over the limit of {MAX_MODEL_BYTES} bytes")
    # XML allows no blank lines before its declaration. Moving them keeps the line numbers.
    source = re.sub(rb"\A(\s++)(<\?xml [^>]*>)", rb"\2\1", source, count=1)
    parser = etree.XMLParser(
        encoding=encoding, resolve_entities=False, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(source, parser)
    except etree.XMLSyntaxError as error:
        reason = f"is not well-formed XML: {error.msg}"
        raise UnreadableError(file, "not_xml", reason, error.lineno) from None
    dtd = root.getroottree().docinfo.internalDTD
    if dtd is not None and (dtd.entities() or next(root.iter(etree.Entity), None) is not None):
        raise UnreadableError(file, "entities", "uses XML entities, which are never expanded", 1)
    if root.tag != f"{{{BPMN}}}definitions":
        reason = f"expected <definitions> in the namespace {BPMN}, found <{root.tag!s}>"
        raise UnreadableError(file, "not_bpmn", reason, root.sourceline)
    return root


class Document:
    def __init__(self, source: Source, files: Mapping[str, str] | None) -> None:
        self.file = source.name if isinstance(source, Path) else "model"
        self.folder = source.parent if isinstance(source, Path) else None
        self.root = _parse(source, self.file)
        self.given_files = files or {}
        self.scripts: dict[str, str] = {}
        """The text of each script that the model names by path."""
        self.issues: list[Issue] = []
        self.reported: set[tuple[str, str]] = set()
        self.error_count = 0
        self.read: dict[Element, set[str]] = {}
        """Each element that has been read, with the attributes taken from it."""
        self.foreign_namespaces: set[str | None] = set()
        """Those of other tools, each of which has been reported once."""

    @cached_property
    def shared(self) -> dict[tuple[str, str | None], Element]:
        """Messages, errors and signals by tag and id."""
        return {(local_name(child), child.get("id")): child for child in self.root}

    @cached_property
    def associated(self) -> dict[str, list[str]]:
        """For each id, the ids that an association ties it to."""
        found: dict[str, list[str]] = {}
        for association in self.root.iter(f"{{{BPMN}}}association"):
            source, target = (
                unprefixed(association.get(end)) for end in ("sourceRef", "targetRef")
            )
            found.setdefault(source, []).append(target)
            found.setdefault(target, []).append(source)
        return found

    @cached_property
    def data_stores(self) -> set[str | None]:
        tags = f"{{{BPMN}}}dataStore", f"{{{BPMN}}}dataStoreReference"
        return {store.get("id") for store in self.root.iter(*tags)}

    @cached_property
    def drawn_messages(self) -> dict[str, set[str]]:
        """For each end of a message flow, the message's id; with none named, the receiver's id."""
        found: dict[str, set[str]] = {}
        named: dict[str | None, str] = {}
        for holder in self.root.iterfind(".//*[@messageRef]"):
            is_definition = local_name(holder) == "messageEventDefinition"
            for owner in holder.iterancestors() if is_definition else [holder]:
                named[owner.get("id")] = unprefixed(holder.get("messageRef"))
                break
        pools = {pool.get("id") for pool in self.root.iter(f"{{{BPMN}}}participant")}
        for flow in self.root.iter(f"{{{BPMN}}}messageFlow"):
            source, target = (unprefixed(flow.get(end)) for end in ("sourceRef", "targetRef"))
            message = named.get(target) or named.get(source) or unprefixed(flow.get("messageRef"))
            if message or target not in pools:
                for end in source, target:
                    found.setdefault(end, set()).add(message or target)
        return found

    @cached_property
    def is_vendor_model(self) -> bool:
        return any(namespace in VENDORS for namespace in self.root.nsmap.values())

    def tag(self, element: Element, owner: Tag | None = None) -> Tag:
        return Tag(self, element, owner)


class Tag:
    """One XML element. Problems are reported against its owner: the task, event or flow."""

    def __init__(self, document: Document, element: Element, owner: Tag | None) -> None:
        self.document = document
        self.element = element
        self.owner: Tag = owner or self
        self.name = local_name(element)
        self.id = element.get("id", "")
        self._taken = document.read.setdefault(element, set())

    @property
    def label(self) -> str:
        words = re.sub("(?=[A-Z])", " ", self.name).lower().replace("sub process", "sub-process")
        return f'{words} "{self.id}"' if self.id else words

    @property
    def text(self) -> str:
        self._taken.add(TEXT)
        return own_text(self.element)

    def report(self, severity: Severity, code: str, problem: str, *others: str) -> None:
        document, line = self.document, self.element.sourceline
        message = f"{document.file}:{line}: {self.owner.label} {problem}"
        ids = [self.owner.id, *others] if self.owner.id else list(others)
        issue = Issue(code, severity, message, ids, line)
        if (code, message) not in document.reported:  # several readers may look at one attribute
            document.reported.add((code, message))
            document.issues.append(issue)
        document.error_count += severity == "error"

    def refuse(self, code: str, problem: str, *others: str) -> None:
        self.report("error", code, problem, *others)

    def warn(self, code: str, problem: str, *others: str) -> None:
        self.report("warning", code, problem, *others)

    def get(self, attribute: str, *namespaces: str) -> str | None:
        """An attribute from the first namespace that has it; by default an unqualified one."""
        if not namespaces:
            self._taken.add(attribute)
            return self.element.get(attribute)
        keys = [f"{{{namespace}}}{attribute}" for namespace in namespaces]
        self._taken.update(keys)
        return next((value for key in keys if (value := self.element.get(key)) is not None), None)

    def flag(self, attribute: str, default: bool = False) -> bool:
        """A boolean attribute of the standard."""
        text = (self.get(attribute) or "").strip().lower()
        if text not in ("", "true", "false", "1", "0"):
            self.refuse("invalid_attribute", f'has {attribute}="{text}"; expected true or false')
        return text in ("true", "1") if text else default

    def vendor_flag(self, *attributes: str) -> bool:
        """Whether any of these attributes is exactly "true", in any letter case."""
        values = [self.get(attribute, *VENDORS) for attribute in attributes]
        return any(value is not None and value.lower() == "true" for value in values)

    def children(self, *names: str) -> Iterator[Tag]:
        for child in self.element.iterchildren(*(f"{{{BPMN}}}{name}" for name in names)):
            yield Tag(self.document, child, self.owner)

    @staticmethod
    def is_standard(element: Element) -> bool:
        return str(element.tag).startswith(f"{{{BPMN}}}")

    def child(self, name: str) -> Tag | None:
        return next(self.children(name), None)

    def extensions(self, name: str, *namespaces: str) -> Iterator[Tag]:
        tags = [f"{{{namespace}}}{name}" for namespace in namespaces]
        for holder in self.children("extensionElements"):
            for child in holder.element.iterchildren(*tags):
                yield Tag(self.document, child, self.owner)

    def checked(self, code: str, what: str, read: Callable[[str], T], text: str) -> T | None:
        """Apply `read` to the text, and report its complaint instead of raising it."""
        try:
            return read(text)
        except OrvantaError as error:
            self.refuse(code, f"has an invalid {what}: {error}")
            return None

    def identifier(self, what: str, text: str) -> str:
        self.checked("invalid_attribute", what, lambda name: check_name(name, "it"), text)
        return text

    def expression(self, what: str, text: str) -> Expression | None:
        what = f"{what} `{text.strip()[:200]}`"
        return self.checked("invalid_expression", what, compile_expression, text.strip())

    def formula(self, what: str) -> Expression | None:
        """The expression that is this element's text."""
        language = (self.get("language") or "javascript").lower()
        if not self.text.strip():
            self.refuse("invalid_expression", f"has an empty {what}")
        elif not (is_template(self.text) or any(n in language for n in EXPRESSION_LANGUAGES)):
            self.refuse("invalid_expression", f"has a {what} in {language}, not JavaScript")
        else:
            return self.expression(what, self.text)
        return None

    def condition(self, what: str = "condition") -> Expression | None:
        compiled = self.formula(what)
        if compiled is None or not assigns_to_property(compiled):
            return compiled
        problem = f"has the {what} `{compiled.text[:200]}`, which assigns; compare with =="
        self.refuse("invalid_expression", problem)
        return None

    def optional_condition(self, name: str) -> Expression | None:
        """Modellers write such a child out empty when it is not used."""
        child = self.child(name)
        return child.condition(name) if child and child.text.strip() else None

    def number(self, what: str, text: str | None, least: int, most: int) -> int | None:
        if text is None:
            return None
        if re.fullmatch("[0-9]{1,18}", text.strip()) and least <= int(text) <= most:
            return int(text)
        problem = f'has {what}="{text.strip()}"; expected a whole number from {least} to {most}'
        self.refuse("invalid_attribute", problem)
        return None

    def template(
        self, what: str, text: str, check: Callable[[str], object] = str
    ) -> str | Expression | None:
        """Literal text that passes `check`, or an expression where it holds `${…}`."""
        text = text.strip()
        if is_template(text):
            return self.checked("invalid_expression", f"{what} `{text}`", compile_template, text)
        self.checked("invalid_attribute", what, check, text)
        return text
