"""Gateways."""

from collections.abc import Sequence
from itertools import islice

from orvanta.kernel.contracts import OpenJoin, RuntimeEnvironment
from orvanta.kernel.routing import holding, or_default
from orvanta.model.definition import Flow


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
