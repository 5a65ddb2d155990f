"""Joins keep sets of arrived flows, so a second arrival on one flow opens a further join."""

from collections.abc import Iterator, Set
from dataclasses import dataclass

from orvanta.kernel.changes import IncidentReport
from orvanta.kernel.ledger import Ledger
from orvanta.kernel.state import Scope, Token
from orvanta.model.definition import Node


@dataclass(slots=True)
class Join:
    ledger: Ledger
    scope: Scope
    node: Node
    arrived: set[str]

    def approaching(self) -> Iterator[Set[str]]:
        upstream = self.ledger.definition.upstream(self.node)
        for token in self.ledger.state.tokens.values():
            if token.scope != self.scope.id:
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
    joins = scope.joins.setdefault(node.id, [])
    arrived = next((arrived for arrived in joins if flow not in arrived), None)
    if arrived is None:
        joins.append({flow})
    else:
        arrived.add(flow)
    ledger.consume(token)
    fire_if_complete(ledger, scope, node)


def fire_if_complete(ledger: Ledger, scope: Scope, node: Node) -> None:
    element = ledger.context.services.elements.get(node.kind)
    arrive = element.arrive if element else None
    if arrive is not None and arrive(Join(ledger, scope, node, scope.joins[node.id][0])):
        drop_oldest(scope, node.id)
        ledger.add_token(node.id, scope.id).step = "execute"


def drop_oldest(scope: Scope, element: str) -> None:
    del scope.joins[element][0]
    if not scope.joins[element]:
        del scope.joins[element]


def report_starved(ledger: Ledger, scope: Scope, element: str) -> None:
    """No token is left in the scope, so the open join can never complete."""
    incoming, arrived = ledger.definition.nodes[element].incoming, scope.joins[element][0]
    missing = ", ".join(f'"{flow.id}"' for flow in incoming if flow.id not in arrived)
    token = ledger.add_token(element, scope.id)
    token.step = "starved"
    message = f"the join still expects {missing or 'more'}, and no token is left in its scope"
    ledger.raise_incident(token, "join_starved", IncidentReport(message))
