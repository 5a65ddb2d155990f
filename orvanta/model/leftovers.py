"""Refuses or reports whatever the readers did not take from a process."""

from difflib import get_close_matches

from orvanta.model.document import BPMN, ORVANTA, TEXT, VENDORS, Element, Tag, own_text

ZEEBE = "http://camunda.org/schema/zeebe/1.0"
XML_NAMESPACES = (
    "http://www.w3.org/2001/XMLSchema-instance",
    "http://www.w3.org/XML/1998/namespace",
)

CONTAINERS = frozenset({"subProcess", "adHocSubProcess", "transaction"})
CONTAINER_PARTS = frozenset(
    """completionCondition dataInputAssociation dataOutputAssociation ioSpecification
    multiInstanceLoopCharacteristics standardLoopCharacteristics""".split()  # noqa: SIM905
)
"""The children of a container that are its own, rather than flow elements."""

# These parts of the standard only describe; they have no execution semantics.
DESCRIPTIVE = frozenset(
    """association auditing categoryValueRef dataState dataStoreReference documentation group
    humanPerformer performer potentialOwner resourceRole
    incoming laneSet monitoring outgoing supportedInterfaceRef supports textAnnotation""".split()  # noqa: SIM905
)
STANDARD_ATTRIBUTES = frozenset(
    """cancelActivity completionQuantity dataObjectRef definitionalCollaborationRef errorCode
    escalationCode evaluatesToTypeRef gatewayDirection
    id implementation isClosed isCollection isExecutable
    isImmediate isInterrupting itemRef itemSubjectRef language name operationRef parallelMultiple
    processType scriptFormat startQuantity structureRef triggeredByEvent""".split()  # noqa: SIM905
)
# Vendor attributes and extensions that would change an outcome if they were left out.
VENDOR_BEHAVIOUR = frozenset(
    """autoStoreVariables businessCalendarName class collection connector decisionRef
    delegateExpression elementVariable endDate errorCodeVariable errorEventDefinition
    errorMessageVariable errorVariableName calledElementBinding calledElementVersion
    calledElementVersionTag calledElementTenantId calledElementType caseRef businessKey
    inheritVariables useLocalScopeForOutParameters variableMappingClass
    variableMappingDelegateExpression escalationCodeVariable variableName variableEvents
    elementIndexVariable variableAggregation idVariableName sameDeployment
    eventListener eventType executionListener expression
    failedJobRetryTimeCycle field formData formProperty in initiator inputOutput
    localScopeForResultVariable mapException messageExpression out resource scope
    signalExpression skipExpression storeResultVariableAsTransient taskCompleterVariableName
    taskIdVariableName taskListener topic triggerable type useLocalScopeForResultVariable
    value
    variableListenerEventDefinition""".split()  # noqa: SIM905
)
CALL_DEFAULTS = {"calledElementBinding": "latest", "calledElementType": "key"}
SWITCHED_OFF = ("", "false", "global")
"""Modellers write these defaults out, and they ask for no behaviour."""


def report_leftovers(owner: Tag, element: Element) -> None:
    """Check `element` and all below it, except flow elements, which are checked on their own."""
    document = owner.document
    tag, taken = document.tag(element, owner), document.read[element]
    for key, value in element.items():
        if key not in taken and key not in STANDARD_ATTRIBUTES:
            _report_attribute(tag, key, value, taken)
    if TEXT not in taken and (text := own_text(element).strip()):
        # On a flow it is most likely a condition, and without it the flow is always taken.
        report = tag.refuse if tag.name == "sequenceFlow" else tag.warn
        report("stray_text", f'holds the text "{text[:80]}" directly inside <{tag.name}>')
    is_container = tag.name in ("process", *CONTAINERS)
    for child in element:
        namespace, name = _split(str(child.tag))
        if namespace == BPMN and name == "extensionElements":
            report_leftovers(owner, child)
        elif child in document.read:
            if not is_container or name in CONTAINER_PARTS:
                report_leftovers(owner, child)
        elif namespace is None and tag.name != "extensionElements":
            problem = f"holds <{name}>, which is outside the BPMN namespace"
            document.tag(child, owner).refuse("unsupported_element", problem)
        elif namespace != BPMN:
            extension = document.tag(child, owner)
            what = f"the extension <{_written(extension, namespace, name)}>"
            _report(extension, namespace, what, name in VENDOR_BEHAVIOUR)
        elif name not in DESCRIPTIVE:
            problem = f"has <{name}>, which Orvanta cannot execute"
            document.tag(child, owner).refuse("unsupported_element", problem)


def _split(key: str) -> tuple[str | None, str]:
    namespace, _, name = key.removeprefix("{").rpartition("}")
    return namespace or None, name


def _prefix(tag: Tag, namespace: str | None) -> str | None:
    return next((prefix for prefix, uri in tag.element.nsmap.items() if uri == namespace), None)


def _written(tag: Tag, namespace: str | None, name: str) -> str:
    prefix = _prefix(tag, namespace)
    return f"{prefix}:{name}" if prefix else name


def _report_attribute(tag: Tag, key: str, value: str, taken: set[str]) -> None:
    namespace, name = _split(key)
    what = f'the attribute {_written(tag, namespace, name)}="{value[:80]}"'
    ours = sorted(_split(key)[1] for key in taken if key.startswith(f"{{{ORVANTA}}}"))
    if namespace in (None, BPMN):
        if name in ours:
            tag.refuse("unknown_attribute", f"has {what}; did you mean orvanta:{name}?")
        elif name.lower().startswith("condition"):
            tag.refuse("unknown_attribute", f"has {what}; did you mean <conditionExpression>?")
        else:
            tag.warn("dropped_attribute", f"has {what}, which is dropped: BPMN has none here")
    elif namespace == ORVANTA:
        hint = "".join(f"; did you mean {match}?" for match in get_close_matches(name, ours, 1))
        tag.refuse("unknown_attribute", f"has {what}, which means nothing here{hint}")
    elif namespace not in XML_NAMESPACES:
        is_default = value.strip().lower() in (*SWITCHED_OFF, CALL_DEFAULTS.get(name))
        is_behaviour = name in VENDOR_BEHAVIOUR and not is_default
        _report(tag, namespace, what, is_behaviour)


def _report(tag: Tag, namespace: str | None, what: str, is_behaviour: bool) -> None:
    if namespace == ORVANTA:
        tag.refuse("unknown_attribute", f"has {what}, which means nothing here")
    elif namespace == ZEEBE or (namespace in VENDORS and is_behaviour):
        tag.refuse("unsupported_extension", f"has {what}, which Orvanta cannot honour")
    elif namespace in VENDORS:
        tag.warn("dropped_attribute", f"has {what}, which is dropped: it changes no outcome")
    elif "orvanta" in (namespace or "").lower() or _prefix(tag, namespace) == "orvanta":
        tag.refuse("unknown_attribute", f"has {what} in the wrong namespace; use {ORVANTA}")
    elif namespace not in tag.document.foreign_namespaces:
        tag.document.foreign_namespaces.add(namespace)
        problem = f"has {what}, which is dropped, like all else in {namespace or 'no namespace'}"
        tag.warn("dropped_attribute", problem)
