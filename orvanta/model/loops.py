"""Reads the loop and multi-instance markers of an activity."""

from orvanta.expression import Expression
from orvanta.model.data import Data, item_name, lookup
from orvanta.model.definition import MultiInstance, StandardLoop
from orvanta.model.document import ORVANTA, Tag, unprefixed

MAX_ITERATIONS = 10_000_000


def read_loop(activity: Tag, data: Data) -> StandardLoop | MultiInstance | None:
    markers = list(
        activity.children("standardLoopCharacteristics", "multiInstanceLoopCharacteristics")
    )
    if len(markers) > 1:
        markers[1].refuse("invalid_loop", "has two loop markers")
    if not markers:
        return None
    marker = markers[0]
    if marker.name == "multiInstanceLoopCharacteristics":
        return _multi_instance(marker, data)
    condition = marker.optional_condition("loopCondition")
    maximum = marker.number("loopMaximum", marker.get("loopMaximum"), 0, 2**53)
    if condition is None and maximum is None:
        marker.refuse("invalid_loop", "needs a loopCondition or a loopMaximum")
    return StandardLoop(condition, marker.flag("testBefore"), maximum)


def _multi_instance(marker: Tag, data: Data) -> MultiInstance:
    behaviour = (marker.get("behavior") or "All").strip()
    thrown = [marker.get(f"{which}BehaviorEventRef") for which in ("one", "none")]
    if behaviour != "All" and (behaviour == "Complex" or any(thrown)):
        marker.refuse("unsupported_element", f'has behavior="{behaviour}", which throws events')
    child = marker.child("loopCardinality")
    cardinality = _count(marker, "loopCardinality", child.text if child else None, 0)
    collection = _expression(marker, "collection") or _input_collection(marker, data)
    if (cardinality is None) == (collection is None):
        marker.refuse("invalid_loop", "needs either a loopCardinality or an orvanta:collection")
    element = _name(marker, "elementVariable") or _item(marker, "inputDataItem")
    if element and collection is None:
        marker.refuse("invalid_loop", "names an element variable, but no collection")
    output = _name(marker, "outputCollection") or _output_collection(marker, data)
    item = _item(marker, "outputDataItem")
    given = _expression(marker, "outputElement")
    gathered = given or (lookup(item) if item else None)
    if gathered and not output:
        marker.refuse("invalid_loop", "names an output element, but no orvanta:outputCollection")
    return MultiInstance(
        marker.flag("isSequential"),
        cardinality,
        collection,
        element,
        output,
        gathered,
        marker.optional_condition("completionCondition"),
        _count(marker, "orvanta:maxConcurrency", marker.get("maxConcurrency", ORVANTA), 1),
        None if given else item,
    )


def _count(marker: Tag, what: str, text: str | None, least: int) -> int | Expression | None:
    if text is None or not text.strip():
        return None
    if text.strip().lstrip("-").isdecimal():
        return marker.number(what, text, least, MAX_ITERATIONS) or 0
    return marker.expression(what, text)


def _expression(marker: Tag, attribute: str) -> Expression | None:
    text = (marker.get(attribute, ORVANTA) or "").strip()
    expression = marker.expression(attribute, text) if text else None
    # A bare variable is read as it is: JavaScript would round the large integers in a list of ids.
    if expression and expression.names == {text} and text not in ("result", "orvanta"):
        return lookup(text)
    return expression


def _name(marker: Tag, attribute: str) -> str | None:
    text = (marker.get(attribute, ORVANTA) or "").strip()
    return marker.identifier(attribute, text) if text else None


def _item(marker: Tag, name: str) -> str | None:
    item = marker.child(name)
    return item_name(item) if item else None


def _reference(marker: Tag, name: str) -> str:
    child = marker.child(name)
    return unprefixed(child.text) if child else ""


def _input_collection(marker: Tag, data: Data) -> Expression | None:
    if not (reference := _reference(marker, "loopDataInputRef")):
        return None
    fed = [binding.expression for target, binding in data.bindings if target == reference]
    return fed[0] if fed else lookup({**data.visible, **data.inputs}.get(reference, reference))


def _output_collection(marker: Tag, data: Data) -> str | None:
    if not (reference := _reference(marker, "loopDataOutputRef")):
        return None
    fed = [association for source, association in data.associations if source == reference]
    if len(fed) > 1 or any(association.transformation for association in fed):
        marker.refuse("invalid_loop", "must carry its output collection, as it is, to one variable")
    return fed[0].target if fed else {**data.visible, **data.outputs}.get(reference, reference)
