"""Joins keep sets of arrived flows, so a second arrival on one flow opens a further join."""

from collections.abc import Iterator, Set
from dataclasses import dataclass

from orvanta.kernel.changes import IncidentReport
from orvanta.kernel.elements.events import watch
from orvanta.kernel.elements.gateways import RESET
from orvanta.kernel.frame import Execution
from orvanta.kernel.ledger import Ledger
from orvanta.kernel.state import SCOPE_HOST, Scope, Token
from orvanta.model.definition import Condition, Node

MET, FIRED = "\0met", "\0fired"
"""A complex gateway keeps its phase among the arrived flows, whose ids never hold a NUL."""


@dataclass(slots=True)
class Join:
    ledger: Ledger
    scope: Scope
    node: Node
    arrived: set[str]

    def approaching(self) -> Iterator[Set[str]]:
        upstream = self.ledger.definition.upstream(self.node)
        for token in self.ledger.state.tokens.values():
            if token.scope != self.scope.id or token.host is not None:
                continue
            if token.element == self.node.id and token.via and token.step in ("arrive", "join"):
                yield {token.via}
            elif token.element in upstream:
                yield upstream[token.element]
        for element in self.scope.joins:
            if element != self.node.id and element in upstream:
                yield upstream[element]


def absorb(ledger: Ledger, token: Token, node: Node, flow: str) -> None:
    """Consume the token into the oldest open join that still lacks its flow."""
    scope = ledger.state.scopes[token.scope]
    joins = scope.joins.get(node.id, [])
    if node.start_quantity > 1:  # tokens are counted, whichever flow they come by
        flow = f"{flow}#{token.id}"
    arrived = next((arrived for arrived in joins if flow not in arrived), set())
    is_met = isinstance(node.detail, Condition) and _activates(
        ledger, token, node, node.detail, arrived | {flow}
    )
    if not arrived:
        scope.joins[node.id] = [*joins, arrived]
    arrived |= {flow, MET} if is_met else {flow}
    ledger.consume(token)
    if isinstance(node.detail, Condition):
        _watch(ledger, scope, node, node.detail)
    fire_if_complete(ledger, scope, node)


def _watch(ledger: Ledger, scope: Scope, node: Node, condition: Condition) -> None:
    """A complex gateway has one listener for as long as a write could activate it."""
    tokens = ledger.state.tokens
    watchers = [tokens[key] for key in scope.listeners if tokens[key].element == node.id]
    if all(MET in arrived for arrived in scope.joins.get(node.id, ())):
        for watcher in watchers:
            ledger.cancel(watcher)
    elif not watchers and any(ledger.variables.read(scope.id, n) for n in watch(condition).names):
        ledger.park(ledger.add_listener(node.id, scope.id, SCOPE_HOST), watch(condition))


def retest(ledger: Ledger, watcher: Token, node: Node) -> None:
    """A variable that a complex gateway's condition reads has been written."""
    scope, condition = ledger.state.scopes[watcher.scope], node.detail
    if not isinstance(condition, Condition):  # a migration has removed it
        ledger.consume(watcher)
        return
    unmet = [arrived for arrived in scope.joins.get(node.id, ()) if MET not in arrived]
    met = [arrived for arrived in unmet if _activates(ledger, watcher, node, condition, arrived)]
    for arrived in met:
        arrived.add(MET)
    ledger.consume(watcher)
    _watch(ledger, scope, node, condition)
    if met:
        for token in list(ledger.state.tokens.values()):
            if token.scope == scope.id and token.step == "starved":
                ledger.cancel(token)
        fire_if_complete(ledger, scope, node)


def _activates(
    ledger: Ledger, token: Token, node: Node, condition: Condition, arrived: set[str]
) -> bool:
    if MET in arrived:
        return True
    frame = Execution(ledger, token, node)
    frame.put_input("activationCount", len(arrived))
    frame.put_input("arrivedFlows", sorted(arrived))
    frame.put_input("waitingForStart", True)
    return frame.test(condition.expression)


def fire_if_complete(ledger: Ledger, scope: Scope, node: Node) -> None:
    element = ledger.context.services.elements.get(node.kind)
    arrive, arrived = element.arrive if element else None, scope.joins[node.id][0]
    if node.start_quantity > 1:
        is_complete = len(arrived) >= node.start_quantity
    elif isinstance(node.detail, Condition) and FIRED not in arrived:
        if MET in arrived:
            arrived.add(FIRED)
            ledger.add_token(node.id, scope.id).step = "execute"
        return
    else:
        is_complete = arrive is not None and arrive(Join(ledger, scope, node, arrived))
    if not is_complete:
        return
    drop_oldest(scope, node.id)
    if FIRED not in arrived:
        ledger.add_token(node.id, scope.id).step = "execute"
    elif any(
        flow.condition and "waitingForStart" in flow.condition.names for flow in node.outgoing
    ):
        reset = ledger.add_token(node.id, scope.id)
        reset.step, reset.inputs = "execute", dict(RESET)
    elif node.id in scope.joins:
        fire_if_complete(ledger, scope, node)


def arrivals(arrived: Set[str]) -> list[str]:
    return sorted(arrived - {MET, FIRED})


def drop_oldest(scope: Scope, element: str) -> None:
    del scope.joins[element][0]
    if not scope.joins[element]:
        del scope.joins[element]


def report_starved(ledger: Ledger, scope: Scope, element: str) -> None:
    """No token is left in the scope, so the open join can never complete."""
    incoming, arrived = ledger.definition.nodes[element].incoming, scope.joins[element][0]
    missing = ", ".join(f'"{flow.id}"' for flow in incoming if flow.id not in arrived)
    if (quantity := ledger.definition.nodes[element].start_quantity) > 1:
        missing = f"{quantity - len(arrived)} of its {quantity} tokens"
    token = ledger.add_token(element, scope.id)
    token.step = "starved"
    message = f"the join still expects {missing or 'more'}, and no token is left in its scope"
    ledger.raise_incident(token, "join_starved", IncidentReport(message))
