"""The lifecycle that all nodes share: arrive, join, load, execute, upload, commit, leave."""

import traceback
from collections import deque
from collections.abc import Callable, Sequence

from msgspec import Raw

from orvanta.errors import (
    BusinessError,
    DatabaseUnavailableError,
    InvalidArgumentError,
    NotFoundError,
)
from orvanta.expression import ExpressionError
from orvanta.kernel import failures, joins
from orvanta.kernel.changes import IncidentReport, JobInput
from orvanta.kernel.contracts import ErrorEvent
from orvanta.kernel.elements import Element
from orvanta.kernel.frame import Execution
from orvanta.kernel.ledger import Ledger
from orvanta.kernel.routing import StepError, leaving_activity
from orvanta.kernel.state import (
    NO_RESULT,
    ROOT,
    Cause,
    JobWait,
    MessageWait,
    Scope,
    ScopeWait,
    Step,
    Token,
    UserWait,
    Wait,
)
from orvanta.kernel.variables import rows_held_by
from orvanta.model.definition import Body, Flow, Node
from orvanta_executors import Failure

MAX_STEPS_WITHOUT_WAIT = 1_000_000
MAX_TOKENS = 20_000

Budget = Callable[[], bool]
"""Spends one step, or says that the pass has none left."""


class Driver:
    """Each step either moves its token on and returns it, or leaves it at rest and returns None."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.state = ledger.state
        self.elements = ledger.context.services.elements
        self.steps: dict[Step, Callable[[Token, Node, Element], Token | None]] = {
            "arrive": self._arrive,
            "join": self._join,
            "execute": self._execute,
            "complete": self._complete,
            "fail": self._fail,
            "leave": self._leave,
            "starved": self._recheck_starved,
        }

    def run(self, budget: Budget) -> None:
        state, parked = self.state, self.ledger.changes.parked
        pending: deque[int] = deque()
        postponed = []
        while state.agenda or pending or self.ledger.unsettled:
            if not (state.agenda or pending):
                self._settle()
                continue
            pending.extend(state.agenda)
            state.agenda.clear()
            token = state.tokens.get(pending.popleft())
            while token is not None and token.wait is None:
                if token.id in parked or state.suspended or not budget():
                    postponed.append(token.id)
                    break
                token = self._step(token)
        # The token that spent the budget goes last, so that it cannot starve the others.
        rotated = postponed[1:] + postponed[:1]
        state.agenda = [token_id for token_id in rotated if token_id in state.tokens]

    def _step(self, token: Token) -> Token | None:
        ledger = self.ledger
        nodes = ledger.definition.nodes
        ledger.unsettled.add(token.scope)
        try:
            node = nodes[token.element]
            element = self.elements.get(node.kind)
            if element is None:
                problem = f"this worker has no handler for an element of kind {node.kind}"
                raise StepError("unsupported_element", problem)
            return self.steps[token.step](token, node, element)
        except DatabaseUnavailableError:
            raise
        except StepError as error:
            ledger.raise_incident(token, error.cause, IncidentReport(str(error)))
        except BusinessError as error:
            failures.throw(ledger, token, node, ErrorEvent(str(error.code), str(error.message)))
        except (ExpressionError, InvalidArgumentError, NotFoundError) as error:
            cause: Cause = (
                "gateway_condition_failed" if node.is_gateway else "input_transform_failed"
            )
            ledger.raise_incident(token, cause, IncidentReport(str(error)))
        except Exception as error:
            if token.id not in self.state.tokens:
                raise  # the state is half changed, so the engine must discard this pass
            ledger.context.services.logger.error("%s", traceback.format_exc())
            failure = Failure.from_exception(error)
            report = IncidentReport(failures.describe(failure), failure)
            ledger.raise_incident(token, "engine_error", report)
        return None

    def _arrive(self, token: Token, node: Node, element: Element) -> Token | None:
        token.step = "join"
        if node.async_before:
            self.ledger.changes.parked.add(token.id)
            return token
        return self._join(token, node, element)

    def _join(self, token: Token, node: Node, element: Element) -> Token | None:
        if element.arrive is not None and token.via is not None and len(node.incoming) > 1:
            joins.absorb(self.ledger, token, node, token.via)
            return None
        token.step = "execute"
        return self._execute(token, node, element)

    def _execute(self, token: Token, node: Node, element: Element) -> Token | None:
        ledger, state = self.ledger, self.state
        for boundary in ledger.definition.boundaries.get(node.id, ()):
            if boundary.kind not in self.elements:  # running without it would change the meaning
                problem = f'this worker has no handler for the boundary event "{boundary.id}"'
                raise StepError("unsupported_element", problem)
        if not token.activation:
            token.activation = ledger.next_id()
            ledger.record(node.id, "started", {"via": token.via} if token.via else None)
        state.steps_since_wait += 1
        if state.steps_since_wait > MAX_STEPS_WITHOUT_WAIT:
            problem = f"the instance ran {MAX_STEPS_WITHOUT_WAIT} elements without waiting"
            raise StepError("engine_error", f"{problem}; it seems to loop without end")
        frame = Execution(ledger, token, node)
        element.load_data(frame)
        outcome = element.execute(frame)
        if frame.error is None and isinstance(outcome, Wait):
            self._wait(token, node, element, frame, outcome)
            return None
        flows = () if isinstance(outcome, Wait) else outcome
        return self._finish(token, node, element, frame, flows)

    def _wait(
        self, token: Token, node: Node, element: Element, frame: Execution, wait: Wait
    ) -> None:
        ledger, inputs = self.ledger, frame.raw_inputs
        if frame.terminates or frame.messages:
            raise StepError("engine_error", "an element cannot emit or terminate and then wait")
        detail: JobInput | dict[str, Raw] | None = None
        if isinstance(wait, JobWait):
            visible = ledger.variables.snapshot(token.scope, wait.reads)
            token.holds = rows_held_by(visible)
            key = frame.idempotency_key
            detail = JobInput(inputs, visible, token.attempt, key, frame.business_key)
        elif isinstance(wait, UserWait):
            detail = inputs
        if isinstance(wait, ScopeWait):
            body = node.detail if isinstance(node.detail, Body) else Body((), frozenset())
            ledger.open_scope(token, body, inputs)
        elif element.is_custom:
            token.inputs = inputs or None
        elif inputs:
            needed = {name for output in node.outputs for name in output.expression.names}
            token.inputs = {name: inputs[name] for name in needed & inputs.keys()} or None
        token.outputs = frame.raw_outputs or None
        ledger.park(token, wait, detail)

    def _complete(self, token: Token, node: Node, element: Element) -> Token | None:
        frame = Execution(self.ledger, token, node)
        return self._finish(token, node, element, frame, node.outgoing)

    def _finish(
        self, token: Token, node: Node, element: Element, frame: Execution, flows: Sequence[Flow]
    ) -> Token | None:
        """Upload and commit. Whatever fails before the commit leaves no trace in the scopes."""
        ledger = self.ledger
        if frame.error is not None:
            failures.throw(ledger, token, node, frame.error)
            return None
        frame.has_result = bool(token.result)
        element.upload_data(frame)
        for name, value in frame.raw_outputs.items():
            ledger.variables.write(token.scope, name, value)
        ledger.close_scope(token)
        ledger.record(node.id, "completed")
        token.step, token.inputs, token.outputs, token.result = "leave", None, None, NO_RESULT
        token.flows = None if flows is node.outgoing else [flow.id for flow in flows]
        for name, payload in frame.messages:
            self._deliver(name, payload)
        if frame.terminates == "scope" and token.scope != ROOT:
            ledger.clear_scope(token.scope)
        elif frame.terminates:
            ledger.end("terminated")
        elif node.async_after:
            ledger.changes.parked.add(token.id)
            return token
        else:
            return self._leave(token, node, element)
        return None

    def _deliver(self, name: str, payload: Raw) -> None:
        for token in self.state.tokens.values():
            if isinstance(token.wait, MessageWait) and token.wait.name == name:
                token.result = payload
                self.ledger.wake(token, "complete")
                return
        self.ledger.changes.messages.append((name, payload))

    def _fail(self, token: Token, node: Node, element: Element) -> None:
        assert token.failure is not None
        failures.fail_job(self.ledger, token, node, token.failure)

    def _leave(self, token: Token, node: Node, element: Element) -> Token | None:
        ledger, tokens = self.ledger, self.state.tokens
        flows: Sequence[Flow] = node.outgoing
        if token.flows is not None:
            flows = [ledger.definition.flows[flow_id] for flow_id in token.flows]
        if flows and node.is_conditional and not node.is_gateway:
            flows = leaving_activity(Execution(ledger, token, node), flows)
        if not flows:
            ledger.consume(token)
            return None
        if len(flows) > 1:
            if len(tokens) + len(flows) > MAX_TOKENS:
                raise StepError("engine_error", f"the instance would have over {MAX_TOKENS} tokens")
            for flow in flows[1:]:
                ledger.add_token(flow.target, token.scope, flow.id)
        moved = tokens[token.id] = Token(token.id, flows[0].target, token.scope, via=flows[0].id)
        return moved

    def _recheck_starved(self, token: Token, node: Node, element: Element) -> None:
        scope = self.state.scopes[token.scope]
        self.ledger.consume(token)
        others = [other for other in self.state.tokens.values() if other.scope == scope.id]
        if others and node.id in scope.joins and all(other.step == "starved" for other in others):
            joins.report_starved(self.ledger, scope, node.id)

    def _settle(self) -> None:
        scope = self.state.scopes.get(self.ledger.unsettled.pop())
        if scope is None or self.state.ending:
            return
        for element in list(scope.joins):
            joins.fire_if_complete(self.ledger, scope, self.ledger.definition.nodes[element])
        if not scope.tokens:
            self._drain(scope)

    def _drain(self, scope: Scope) -> None:
        if scope.joins:
            for element in scope.joins:
                joins.report_starved(self.ledger, scope, element)
        elif scope.anchor is None:
            self.ledger.end("completed")
        elif type((anchor := self.state.tokens[scope.anchor]).wait) is ScopeWait:
            self.ledger.wake(anchor, "complete")
