"""The standard data phases: input bindings in, and a result out."""

from typing import Any, TypeVar

from orvanta.expression import Expression, ExpressionError
from orvanta.kernel.contracts import DataAccess, Frame
from orvanta.model.definition import Binding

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
    return node.result_variable is not None or bool(node.outputs)


def upload(frame: Frame, *, spread: bool = True) -> None:
    if upload_bound(frame):
        return
    result = frame.result
    if spread and isinstance(result, dict):
        for name, value in result.items():
            frame.put(name, value)
    elif result is not None:
        frame.put(frame.node.id, result)
