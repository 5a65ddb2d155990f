"""Opens the scope of a sub-process, and decides what follows when a scope has no token left."""

from msgspec import Raw

from orvanta.kernel import compensation, joins, loops
from orvanta.kernel.frame import Execution
from orvanta.kernel.ledger import Ledger
from orvanta.kernel.state import NO_RESULT, Scope, ScopeWait, Token
from orvanta.model.definition import Body, Node


def open_scope(ledger: Ledger, anchor: Token, node: Node, variables: dict[str, Raw]) -> Scope:
    scope = ledger.add_scope(anchor, anchor.scope, node.id)
    anchor.child = scope.id
    scope.is_local = (
        anchor.entry is not None and not ledger.definition.nodes[anchor.entry].interrupts
    )
    for name, value in variables.items():
        ledger.variables.store(scope, name, value)
    ledger.unsettled.add(scope.id)
    return scope


def populate(ledger: Ledger, anchor: Token, node: Node, scope: Scope) -> None:
    body = node.detail if isinstance(node.detail, Body) else Body((), frozenset())
    starts = body.starts if anchor.entry is None else (anchor.entry,)
    if body.ad_hoc and body.ad_hoc.is_sequential:
        starts, scope.queue = starts[:1], starts[1:]
    for element in starts:
        ledger.add_token(element, scope.id).result = anchor.result
    anchor.result = NO_RESULT


def ends_ad_hoc(ledger: Ledger, token: Token, node: Node) -> bool:
    """Test an ad-hoc sub-process's completion condition, as the token leaves a node inside it."""
    body = ledger.definition.nodes[node.parent].detail if node.parent else None
    if not (isinstance(body, Body) and body.ad_hoc and body.ad_hoc.completion):
        return False
    scope = ledger.state.scopes[token.scope]
    if not (scope.is_interrupted or Execution(ledger, token, node).test(body.ad_hoc.completion)):
        return False
    ledger.consume(token)
    if body.ad_hoc.cancels_remaining:
        ledger.clear_scope(scope.id)
    scope.queue, scope.is_interrupted = (), True
    scope.joins.clear()
    return True


def drain(ledger: Ledger, scope: Scope) -> None:
    if scope.progress is not None:
        loops.refill(ledger, scope, scope.progress)  # its tokens are in its iterations' scopes
    elif scope.undo is not None:
        compensation.go_on(ledger, scope, scope.undo)
    elif scope.queue:
        ledger.add_token(scope.queue[0], scope.id)
        scope.queue = scope.queue[1:]
    elif scope.joins:
        for element in scope.joins:
            joins.report_starved(ledger, scope, element)
    elif scope.anchor is None:
        ledger.end("completed")
    elif type((anchor := ledger.state.tokens[scope.anchor]).wait) is ScopeWait:
        ledger.disarm(scope)
        ledger.wake(anchor, "complete")


def is_unfinished_ad_hoc(ledger: Ledger, anchor: Token, node: Node) -> bool:
    """Whether all its activities have run, and its completion condition still does not hold."""
    ad_hoc = node.detail.ad_hoc if isinstance(node.detail, Body) else None
    if ad_hoc is None or ad_hoc.completion is None or anchor.child is None or anchor.result:
        return False
    is_over = ledger.state.scopes[anchor.child].is_interrupted
    return not (is_over or Execution(ledger, anchor, node).test(ad_hoc.completion))
