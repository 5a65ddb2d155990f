"""Standard loops and multi-instance.

The arriving token anchors a scope for the whole loop, and each iteration is a token in a scope
of its own below that. The collection and the outputs are in side rows, a chunk to a row.
"""

import msgspec
from msgspec import Raw

from orvanta.errors import InvalidArgumentError
from orvanta.expression import Expression
from orvanta.kernel.frame import Execution
from orvanta.kernel.ledger import Ledger
from orvanta.kernel.routing import StepError
from orvanta.kernel.state import MAX_TOKENS, Progress, Scope, ScopeWait, Token
from orvanta.model.definition import Body, MultiInstance, Node, StandardLoop
from orvanta.model.loops import MAX_ITERATIONS
from orvanta.values import MAX_VALUE_BYTES, encode

WINDOW = 256
"""How many parallel iterations that only run jobs have a token, unless the model says."""
CROWD, NARROW_WINDOW = 2048, 4
"""Nested windows would multiply, so an inner one that opens among this many tokens is narrow."""
CHUNK = 256
MOST_UNSAVED_BYTES = 4096
NULL = Raw(b"null")

_encode = msgspec.json.Encoder().encode
_decode_items = msgspec.json.Decoder(list[Raw]).decode
_decode_outputs = msgspec.json.Decoder(dict[int, Raw]).decode


def _number(value: int) -> Raw:
    return Raw(b"%d" % value)


def begin(ledger: Ledger, anchor: Token, node: Node) -> None:
    frame, loop = Execution(ledger, anchor, node), node.loop
    if isinstance(loop, MultiInstance):
        progress = _plan(ledger, anchor, frame, loop)
    else:
        assert loop is not None
        progress = Progress(total=int(_goes_on(frame, loop, 0)))
    scope = ledger.add_scope(anchor, anchor.scope)
    anchor.child, scope.progress = scope.id, progress
    ledger.park(anchor, ScopeWait())
    _fill(ledger, anchor, node, scope, progress)


def _goes_on(frame: Execution, loop: StandardLoop, turns: int) -> bool:
    if loop.maximum is not None and turns >= loop.maximum:
        return False
    if loop.condition is None or not (turns or loop.tests_before):
        return True
    frame.raw_inputs["loopCounter"] = _number(turns)
    return frame.test(loop.condition)


def _plan(ledger: Ledger, anchor: Token, frame: Execution, loop: MultiInstance) -> Progress:
    items: list[object] = []
    if loop.collection is None:
        total = _count(frame, loop.cardinality, "the loopCardinality", 0)
    else:
        items = frame.evaluate(loop.collection)
        if not isinstance(items, list):
            found = bytes(encode(items, "the collection")).decode()[:80]
            raise InvalidArgumentError(
                f"the collection `{loop.collection.text}` is {found}, not a list"
            )
        total = len(items)
    limit = window = 1 if loop.is_sequential else total
    if loop.max_concurrency is not None and total:
        limit = window = min(limit, _count(frame, loop.max_concurrency, "maxConcurrency", 1))
    elif ledger.definition.only_works(frame.node):
        is_nested = any(s.progress and s.progress.window > 1 for s in ledger.outwards(anchor.scope))
        is_crowded = is_nested and len(ledger.state.tokens) > CROWD
        window = min(limit, NARROW_WINDOW if is_crowded else WINDOW)
    if len(ledger.state.tokens) + window > MAX_TOKENS:
        problem = f"{window} iterations at once would make over {MAX_TOKENS} tokens"
        raise StepError("engine_error", f"{problem}; set orvanta:maxConcurrency")
    chunks = [
        encode(items[at : at + CHUNK], "the collection") for at in range(0, len(items), CHUNK)
    ]
    first = ledger.state.counter + 1
    for chunk in chunks:
        ledger.variables.add_row(chunk)
    return Progress(total, limit, window, chunks=(first, first + len(chunks)))


def _count(frame: Execution, given: int | Expression | None, what: str, least: int) -> int:
    value = frame.evaluate(given) if isinstance(given, Expression) else given
    if isinstance(value, str) and value.strip().isdecimal() and len(value) < 20:
        value = int(value)
    if (
        type(value) in (int, float)
        and value == int(value or 0)
        and least <= value <= MAX_ITERATIONS
    ):
        return int(value)
    problem = f"must be a whole number from {least} to {MAX_ITERATIONS}"
    raise InvalidArgumentError(f"{what} {problem}, not {value!r:.80}")


def _counters(progress: Progress, completed: int, active: int) -> dict[str, Raw]:
    return {
        "nrOfInstances": _number(progress.total),
        "nrOfCompletedInstances": _number(completed),
        "nrOfActiveInstances": _number(active),
    }


def _fill(ledger: Ledger, anchor: Token, node: Node, scope: Scope, progress: Progress) -> None:
    """Start the iterations that there is room for, or end the loop."""
    loop, memory = node.loop, ledger.variables
    if progress.completed == progress.total:
        ledger.wake(anchor, "complete")
        return
    name = output_item = None
    if isinstance(loop, MultiInstance):
        name, output_item = loop.element_variable, loop.output_item
        active = min(progress.limit, progress.total - progress.completed)
        for counter, value in _counters(progress, progress.completed, active).items():
            memory.store(scope, counter, value)
    for index in range(progress.started, min(progress.total, progress.completed + progress.window)):
        iteration = ledger.add_scope(anchor, scope.id)
        iteration.index, iteration.is_local = index, isinstance(loop, MultiInstance)
        iteration.variables.small["loopCounter"] = _number(index)
        if output_item is not None:
            iteration.variables.small[output_item] = NULL
        if name is not None:
            memory.store(
                iteration, name, _chunk(ledger, progress.chunks[0] + index // CHUNK)[index % CHUNK]
            )
        token = ledger.add_token(node.id, iteration.id)
        token.step, token.is_iteration = "execute", True
        progress.started = index + 1


def refill(ledger: Ledger, scope: Scope, progress: Progress) -> None:
    """Use the places in the window that failed iterations have given up."""
    has_room = progress.started < min(progress.total, progress.completed + progress.window)
    if has_room and not scope.is_interrupted:
        anchor = ledger.state.tokens[scope.anchor or 0]
        _fill(ledger, anchor, ledger.definition.nodes[anchor.element], scope, progress)


def _chunk(ledger: Ledger, row: int) -> list[Raw]:
    if row not in ledger.chunks:
        ledger.chunks[row] = _decode_items(ledger.variables.load(row))
    return ledger.chunks[row]


def carried(ledger: Ledger, token: Token, frame: Execution) -> dict[str, Raw]:
    """The activity's own inputs and data that its loop reads once the activity has closed."""
    names = frame.node.loop_reads - frame.raw_outputs.keys()
    if token.child is None:
        return {name: frame.raw_inputs[name] for name in names & frame.raw_inputs.keys()}
    own, read = ledger.state.scopes[token.child].variables, ledger.variables.read
    return {name: read(token.child, name) or NULL for name in names if name in own}


def end_iteration(ledger: Ledger, token: Token, node: Node) -> None:
    """Whatever can fail comes first, so that a retry finds the loop as it was."""
    state, loop = ledger.state, node.loop
    iteration = state.scopes[token.scope]
    scope, anchor = state.scopes[iteration.parent or 0], state.tokens[iteration.anchor or 0]
    progress, frame = scope.progress, Execution(ledger, token, node)
    assert progress is not None
    frame.has_result = bool(token.result)
    is_over = False
    if isinstance(loop, MultiInstance):
        is_over = _is_complete(frame, loop, progress)
        if loop.output_collection is not None:
            output = token.result or NULL
            if loop.output_element is not None:
                value = frame.evaluate(loop.output_element)
                if value is not None or loop.output_item is None:
                    output = encode(value, "the output element")
            elif isinstance(node.detail, Body) and not token.result:
                output = _written_in(ledger, iteration, loop)
            _keep(ledger, progress, iteration.index, output)
    elif loop is not None:
        progress.total += _goes_on(frame, loop, progress.total)
    progress.completed += 1
    progress.window -= iteration.is_aside
    ledger.consume(token)
    ledger.drop_scope(iteration.id)
    if is_over:
        ledger.clear_scope(scope.id)
        ledger.wake(anchor, "complete")
    else:
        _fill(ledger, anchor, node, scope, progress)


def _written_in(ledger: Ledger, iteration: Scope, loop: MultiInstance) -> Raw:
    """A sub-process's result: the new names that stayed in its iteration, or null for none."""
    own, read = iteration.variables, ledger.variables.read
    names = [n for n in (*own.small, *own.large) if n not in ("loopCounter", loop.element_variable)]
    return Raw(_encode({name: read(iteration.id, name) for name in names} or None))


def _is_complete(frame: Execution, loop: MultiInstance, progress: Progress) -> bool:
    if loop.completion is None:
        return False
    active = min(progress.limit, progress.total - progress.completed) - 1
    counters = _counters(progress, progress.completed + 1, active)
    frame.raw_inputs |= counters | {k.replace("nrOf", "numberOf"): v for k, v in counters.items()}
    frame.raw_inputs["numberOfTerminatedInstances"] = _number(0)
    return frame.test(loop.completion)


def _keep(ledger: Ledger, progress: Progress, index: int, output: Raw) -> None:
    size = len(output) + 1
    if progress.output_bytes + size >= MAX_VALUE_BYTES:
        raise InvalidArgumentError(f"the output collection would be over {MAX_VALUE_BYTES} bytes")
    progress.outputs[index] = output
    progress.output_bytes += size
    progress.unsaved_bytes += size + 8
    if progress.unsaved_bytes > MOST_UNSAVED_BYTES:
        progress.output_rows.append(ledger.variables.add_row(Raw(_encode(progress.outputs))))
        progress.outputs, progress.unsaved_bytes = {}, 0


def gather(ledger: Ledger, anchor: Token, node: Node) -> dict[str, Raw]:
    """What the whole loop writes. An iteration that never completed leaves a null."""
    loop = node.loop
    if not isinstance(loop, MultiInstance) or loop.output_collection is None:
        return {}
    progress = None if anchor.child is None else ledger.state.scopes[anchor.child].progress
    if progress is None:  # an operator has skipped the loop
        return {loop.output_collection: anchor.result or NULL}
    outputs = dict(progress.outputs)
    for row in progress.output_rows:
        outputs |= _decode_outputs(ledger.variables.load(row))
    ordered = [outputs.get(index, NULL) for index in range(progress.total)]
    return {loop.output_collection: Raw(_encode(ordered))}
