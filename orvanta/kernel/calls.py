"""A called process is an instance of its own. These are the two ends of a call."""

import msgspec
from msgspec import Raw, Struct

from orvanta.kernel import catching
from orvanta.kernel.changes import StartCall, UpdateCall
from orvanta.kernel.ledger import Ledger
from orvanta.kernel.routing import StepError
from orvanta.kernel.state import CallWait, Catch, Parent, Token
from orvanta.kernel.triggers import awaiting
from orvanta.model.definition import Call, MultiInstance, Node

MAX_CALL_DEPTH = 100

_decode_variables = msgspec.json.Decoder(dict[str, Raw]).decode


def _catches(ledger: Ledger, token: Token) -> list[Catch]:
    return list(dict.fromkeys(catcher.catch for catcher in catching.catchers(ledger, token)))


def start(ledger: Ledger, token: Token, node: Node, process: str, inputs: dict[str, Raw]) -> None:
    depth = ledger.state.parent.depth + 1 if ledger.state.parent else 1
    if depth > MAX_CALL_DEPTH:
        raise StepError("engine_error", f"calls would be nested over {MAX_CALL_DEPTH} deep")
    if isinstance(node.detail, Call) and node.detail.passes_all:
        visible = ledger.variables.visible(token.scope)
        inputs = visible.small | {
            name: ledger.variables.load(row) for name, row in visible.large.items()
        }
    wait = CallWait(process, ledger.context.new_instance_id())
    parent = Parent(ledger.context.instance_id, token.id, 0, depth, _catches(ledger, token))
    ledger.park(token, wait, StartCall(wait.instance_id, process, inputs, parent))
    parent.wait = token.wait_id
    ledger.record(node.id, "called", {"instance_id": wait.instance_id, "process": process})


def drop_echoes(ledger: Ledger, token: Token, node: Node, call: Call) -> None:
    """Leave out of a result the earlier results, and the collection, that only went in and out.

    Otherwise each call in a row would double the variables, and each item would copy the list.
    """
    is_picked = node.outputs or node.associations or "result" in node.loop_reads
    if is_picked or not (call.passes_all and bytes(token.result).startswith(b"{")):
        return
    names, loop = ledger.definition.call_results, node.loop
    if isinstance(loop, MultiInstance) and loop.collection is not None:
        names |= loop.collection.names
    variables = _decode_variables(token.result)
    for name in names & variables.keys():
        if variables[name] == ledger.variables.read(token.scope, name):
            del variables[name]
    token.result = Raw(msgspec.json.encode(variables))


def update_called(ledger: Ledger) -> None:
    """Tell the called instances what is caught above them now."""
    for token in ledger.state.tokens.values():
        if isinstance(token.wait, CallWait):
            ledger.dispatch(UpdateCall(token.wait.instance_id, _catches(ledger, token)))


class CatchesChanged(Struct, frozen=True):
    catches: list[Catch]

    def apply(self, ledger: Ledger) -> None:
        if ledger.state.parent is not None:
            ledger.state.parent.catches = self.catches
            update_called(ledger)


class Escalated(Struct, frozen=True):
    token: int
    wait: int
    code: str

    def apply(self, ledger: Ledger) -> None:
        if token := awaiting(ledger, self.token, self.wait):
            catching.escalate(ledger, token, self.code)


class CallerLeft(Struct, frozen=True):
    def apply(self, ledger: Ledger) -> None:
        if (parent := ledger.state.parent) is not None and not ledger.state.ending:
            ledger.record(None, "cancelled", {"actor": f"instance {parent.instance_id}"})
            ledger.state.parent = None  # it wants no answer
            ledger.end("cancelled")
