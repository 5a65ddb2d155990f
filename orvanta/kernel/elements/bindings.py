"""The standard data phases: input bindings in, and a result out."""

from typing import Any, TypeVar

from orvanta.expression import Expression, ExpressionError
from orvanta.kernel.contracts import DataAccess, Frame
from orvanta.model.definition import Association, Binding, Lookup

T = TypeVar("T")


def detail(data: DataAccess, kind: type[T]) -> T:
    """The part of the node that is particular to its kind."""
    found = data.node.detail
    assert isinstance(found, kind)
    return found


def resolve(data: DataAccess, value: str | Expression | None) -> Any:
    return data.evaluate(value) if isinstance(value, Expression) else value


def _evaluate(frame: Frame, direction: str, bindings: tuple[Binding, ...]) -> dict[str, Any]:
    values = {}
    for binding in bindings:
        source = binding.expression
        if isinstance(source, Lookup) and source.is_optional and not frame.has_data(source.text):
            continue
        try:
            values[binding.name] = frame.evaluate(binding.expression)
        except ExpressionError as error:
            raise ExpressionError(f'the {direction} "{binding.name}" {error}') from None
    return values


def load(frame: Frame) -> None:
    """Bindings are evaluated side by side, so their order never matters."""
    if frame.node.inputs:
        for name, value in _evaluate(frame, "input", frame.node.inputs).items():
            frame.put_input(name, value)


def upload_bound(frame: Frame) -> bool:
    """Put the result where the model says, and tell whether it says."""
    node = frame.node
    if node.result_variable is not None:
        frame.put(node.result_variable, frame.result)
    if node.outputs:
        for name, value in _evaluate(frame, "output", node.outputs).items():
            frame.put(name, value)
    for association in node.associations:
        _carry(frame, association)
    return node.result_variable is not None or bool(node.outputs or node.associations)


def _carry(frame: Frame, association: Association) -> None:
    """A data output is the result's key of that name, or a variable, or else the whole result."""
    result = frame.result
    keys = result if isinstance(result, dict) else {}
    values = {}
    for source in association.sources:
        if source in keys:
            values[source] = keys[source]
        elif result is None and frame.has_data(source):
            values[source] = frame.get_data(source)
        elif result is not None and association.is_sole_output:
            values[source] = keys.get(association.target, result)
    if missing := association.required - values.keys():
        raise ExpressionError(f'the result has no value for the data output "{min(missing)}"')
    put = frame.put_input if association.is_local else frame.put
    if association.transformation is not None:
        for name, value in values.items():
            frame.put_input(name, value)
        put(association.target, frame.evaluate(association.transformation))
    elif values:
        put(association.target, *values.values())


def upload(frame: Frame, *, spread: bool = True) -> None:
    if upload_bound(frame):
        return
    result = frame.result
    if spread and isinstance(result, dict):
        for name, value in result.items():
            frame.put(name, value)
    elif result is not None:
        frame.put(frame.node.id, result)
