"""Chooses among outgoing flows. A condition that fails is never read as false."""

from collections.abc import Iterable, Iterator, Sequence

from orvanta.expression import ExpressionError
from orvanta.kernel.contracts import DataAccess
from orvanta.kernel.state import Cause
from orvanta.model.definition import Flow


class StepError(Exception):
    """Stops the current step with an incident of this cause."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause: Cause = cause


def holding(data: DataAccess, flows: Iterable[Flow]) -> Iterator[Flow]:
    """The flows, but for the default, whose condition holds or that have none."""
    for flow in flows:
        try:
            holds = not flow.is_default and (flow.condition is None or data.test(flow.condition))
        except ExpressionError as error:
            message = f'the condition of flow "{flow.id}" {error}'
            raise StepError("gateway_condition_failed", message) from None
        if holds:
            yield flow


def or_default(chosen: list[Flow], flows: Sequence[Flow]) -> list[Flow]:
    chosen = chosen or [flow for flow in flows if flow.is_default]
    if not chosen:
        raise StepError("no_outgoing_path", "no condition holds, and there is no default flow")
    return chosen


def leaving_activity(data: DataAccess, flows: Sequence[Flow]) -> list[Flow]:
    """Out of an activity, a flow with no condition does not displace the default flow."""
    chosen = list(holding(data, flows))
    if not any(flow.condition for flow in chosen):
        chosen += [flow for flow in flows if flow.is_default]
    return or_default(chosen, flows)
