"""Gateways."""

from collections.abc import Sequence
from itertools import islice

from msgspec import Raw

from orvanta.kernel.contracts import Frame, OpenJoin, RuntimeEnvironment
from orvanta.kernel.routing import holding, or_default
from orvanta.kernel.state import ListenWait
from orvanta.model.definition import Flow

RESET = {"waitingForStart": Raw(b"false")}
"""The inputs of the token with which a complex gateway resets."""


class Exclusive:
    def execute(self, environment: RuntimeEnvironment) -> Sequence[Flow]:
        flows = environment.node.outgoing
        return or_default(list(islice(holding(environment, flows), 1)), flows)


class Parallel:
    def execute(self, environment: RuntimeEnvironment) -> Sequence[Flow]:
        return environment.node.outgoing

    def arrive(self, join: OpenJoin) -> bool:
        return len(join.arrived) == len(join.node.incoming)


class Inclusive:
    def execute(self, environment: RuntimeEnvironment) -> Sequence[Flow]:
        flows = environment.node.outgoing
        return or_default(list(holding(environment, flows)), flows)

    def arrive(self, join: OpenJoin) -> bool:
        """BPMN's rule: a token that can also reach an arrived flow belongs to a later round."""
        return not any(flows.isdisjoint(join.arrived) for flows in join.approaching())


class Complex(Inclusive):
    """It fires on its activation condition, and resets where an inclusive gateway would fire."""

    def load_data(self, frame: Frame) -> None:
        frame.put_input("waitingForStart", frame.inputs.get("waitingForStart", True))

    def execute(self, environment: RuntimeEnvironment) -> Sequence[Flow]:
        if environment.get_data("waitingForStart"):
            return super().execute(environment)
        flows = environment.node.outgoing
        aware = [f for f in flows if f.condition and "waitingForStart" in f.condition.names]
        return list(holding(environment, aware))


class EventBased:
    def execute(self, environment: RuntimeEnvironment) -> Sequence[Flow] | ListenWait:
        return environment.node.outgoing if environment.node.needs_all else ListenWait()
