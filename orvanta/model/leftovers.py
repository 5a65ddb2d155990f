"""Refuses or reports whatever the readers did not take from a process."""

from difflib import get_close_matches

from lxml import etree

from orvanta.model.document import BPMN, ORVANTA, VENDORS, Element, Tag

ZEEBE = "http://camunda.org/schema/zeebe/1.0"

# These parts of the standard only describe; they have no execution semantics.
DESCRIPTIVE = frozenset(
    """association auditing categoryValueRef dataState dataStoreReference documentation group
    incoming laneSet monitoring outgoing supportedInterfaceRef supports textAnnotation""".split()  # noqa: SIM905
)
# Vendor attributes and extensions that would change an outcome if they were left out.
VENDOR_BEHAVIOUR = frozenset(
    """autoStoreVariables class collection connector decisionRef delegateExpression
    elementVariable endDate errorCodeVariable errorEventDefinition errorMessageVariable
    errorVariableName eventListener eventType executionListener expression
    failedJobRetryTimeCycle field formData formProperty in initiator inputOutput
    localScopeForResultVariable mapException messageExpression out resource signalExpression
    skipExpression storeResultVariableAsTransient taskCompleterVariableName taskIdVariableName
    taskListener topic triggerable type useLocalScopeForResultVariable value""".split()  # noqa: SIM905
)


def report_leftovers(owner: Tag, element: Element) -> None:
    """Check `element` and all below it, except flow elements, which are checked on their own."""
    document = owner.document
    tag, taken = document.tag(element, owner), document.read[element]
    for key, value in element.items():
        if key.startswith("{") and key not in taken:
            _report(tag, etree.QName(key), f'the attribute {{}}="{value[:80]}"', taken)
    for child in element:
        name = etree.QName(child)
        if child in document.read:
            if element.tag not in (f"{{{BPMN}}}process", f"{{{BPMN}}}subProcess") or (
                name.localname == "extensionElements"
            ):
                report_leftovers(owner, child)
        elif name.namespace != BPMN:
            if name.namespace is None and tag.name != "extensionElements":
                problem = f"holds <{name.localname}>, which is outside the BPMN namespace"
                document.tag(child, owner).refuse("unsupported_element", problem)
            _report(document.tag(child, owner), name, "the extension <{}>", set())
        elif name.localname == "extensionElements":
            report_leftovers(owner, child)
        elif name.localname not in DESCRIPTIVE and not _is_empty_specification(child):
            problem = f"has <{name.localname}>, which Orvanta cannot execute"
            document.tag(child, owner).refuse("unsupported_element", problem)


def _is_empty_specification(element: Element) -> bool:
    parts = {etree.QName(part).localname for part in element.iter()}
    return parts <= {"ioSpecification", "inputSet", "outputSet"}


def _report(tag: Tag, name: etree.QName, phrase: str, understood: set[str]) -> None:
    prefixes = {namespace: prefix for prefix, namespace in tag.element.nsmap.items()}
    what = phrase.replace("{}", f"{prefixes.get(name.namespace or '')}:{name.localname}", 1)
    if name.namespace == ORVANTA:
        known = [etree.QName(key).localname for key in understood if ORVANTA in key]
        hint = "".join(f"; did you mean {m}?" for m in get_close_matches(name.localname, known, 1))
        tag.refuse("unknown_attribute", f"has {what}, which means nothing here{hint}")
    elif name.namespace == ZEEBE or (
        name.namespace in VENDORS and name.localname in VENDOR_BEHAVIOUR
    ):
        tag.refuse("unsupported_extension", f"has {what}, which Orvanta cannot honour")
    elif name.namespace in VENDORS:
        tag.warn("dropped_attribute", f"has {what}, which is dropped: it changes no outcome")
    elif "orvanta" in (name.namespace or "").lower() or prefixes.get(name.namespace or "") == (
        "orvanta"
    ):
        tag.refuse("unknown_attribute", f"has {what} in the wrong namespace; use {ORVANTA}")
