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
from orvanta.kernel import calls, catching, compensation, failures, joins, listeners, loops, scopes
from orvanta.kernel.changes import Broadcast, IncidentReport, JobInput
from orvanta.kernel.contracts import ErrorEvent
from orvanta.kernel.elements import Element
from orvanta.kernel.frame import Execution
from orvanta.kernel.ledger import Ledger
from orvanta.kernel.routing import StepError, leaving_activity
from orvanta.kernel.state import (
    MAX_TOKENS,
    NO_RESULT,
    ROOT,
    CallWait,
    Cause,
    JobWait,
    Scope,
    ScopeWait,
    Step,
    Token,
    UserWait,
    Wait,
)
from orvanta.kernel.variables import rows_held_by
from orvanta.model.definition import Call, Compensation, Condition, Escalation, Flow, Node, Signal
from orvanta_executors import Failure

MAX_STEPS_WITHOUT_WAIT = 1_000_000
MAX_TURNS = 8
"""How often a signal's thrower lets other active tokens go first, to reach their catches."""

Budget = Callable[[], bool]
"""Spends one step, or says that the pass has none left."""


class Driver:
    """Each step either moves its token on and returns it, or leaves it at rest and returns None."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.state = ledger.state
        self.elements = ledger.context.services.elements
        self.pending: deque[int] = deque()

    def run(self, budget: Budget) -> None:
        ledger, state, pending = self.ledger, self.state, self.pending
        parked = ledger.changes.parked
        postponed: list[int] = []
        spender: list[int] = []
        queued: list[Token] = []
        later: list[list[int]] = []
        if len(state.agenda) > 1 and not state.suspended:
            queued = [state.tokens[key] for key in state.agenda if key in state.tokens]
            later = listeners.hold_back(ledger)
        has_held_back = bool(later)
        while state.agenda or pending or ledger.unsettled or ledger.returned or later:
            if not (state.agenda or pending):
                if ledger.unsettled or ledger.returned:
                    self._settle()
                else:
                    state.agenda = later.pop()
                continue
            pending.extend(state.agenda)
            state.agenda.clear()
            token, has_moved = state.tokens.get(pending.popleft()), False
            while token is not None and token.wait is None:
                if token.id in parked or state.suspended or not budget():
                    (spender if has_moved else postponed).append(token.id)
                    break
                token, has_moved = self._step(token), True
        if has_held_back:  # or work that begets work would keep a listener back for good
            unmoved = {token.id for token in queued if state.tokens.get(token.id) is token}
            postponed.sort(key=lambda token_id: token_id not in unmoved)
        # The token that spent the budget goes last, so that it cannot starve the others. They
        # keep their order, which decides between rival events.
        state.agenda = [token_id for token_id in postponed + spender if token_id in state.tokens]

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
            return _STEPS[token.step](self, token, node, element)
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
        is_join = node.start_quantity > 1 or (
            element.arrive is not None
            and (len(node.incoming) > 1 or type(node.detail) is Condition)
        )
        if is_join and token.via is not None:
            joins.absorb(self.ledger, token, node, token.via)
            return None
        token.step = "execute"
        return self._execute(token, node, element)

    def _execute(self, token: Token, node: Node, element: Element) -> Token | None:
        ledger, state = self.ledger, self.state
        if node.id in ledger.definition.elaborate:
            if not self._enter(token, node):
                return None
        elif not token.activation:
            token.activation = ledger.next_id()
            ledger.record(node.id, "started", {"via": token.via} if token.via else None)
        state.steps_since_wait += 1
        if state.steps_since_wait > MAX_STEPS_WITHOUT_WAIT:
            problem = f"the instance ran {MAX_STEPS_WITHOUT_WAIT} elements without waiting"
            raise StepError("engine_error", f"{problem}; it seems to loop without end")
        frame = Execution(ledger, token, node)
        element.load_data(frame)
        outcome = element.execute(frame)
        if frame.undoes is not None and frame.error is None and self._undo(token, node, frame):
            return None
        if frame.error is None and isinstance(outcome, Wait):
            self._wait(token, node, element, frame, outcome)
            return None
        flows = () if isinstance(outcome, Wait) else outcome
        return self._finish(token, node, element, frame, flows)

    def _enter(self, token: Token, node: Node) -> bool:
        """Set up the listeners and the loop, and tell whether the node itself is to execute now."""
        ledger, state = self.ledger, self.state
        if token.is_iteration:
            if not token.activation:
                token.activation = ledger.next_id()
                ledger.record(node.id, "started", {"iteration": state.scopes[token.scope].index})
            return True
        if not token.activation:
            for boundary in ledger.definition.boundaries.get(node.id, ()):
                if (
                    boundary.kind not in self.elements
                ):  # running without it would change the meaning
                    problem = f'this worker has no handler for the boundary event "{boundary.id}"'
                    raise StepError("unsupported_element", problem)
            signals = node.is_throw and any(type(trigger) is Signal for trigger in node.triggers)
            if signals and (self.pending or state.agenda) and token.turns < MAX_TURNS:
                token.turns += 1
                state.agenda.append(token.id)
                return False
            token.activation = ledger.next_id()
            event = "loop_started" if node.loop else "started"
            ledger.record(node.id, event, {"via": token.via} if token.via else None)
            if self._arm(token):
                state.agenda.append(token.id)
                return False
        if node.loop is not None:
            loops.begin(ledger, token, node)
        return node.loop is None

    def _arm(self, host: Token | Scope) -> bool:
        """Listen from this very step, so that no event is missed. Tells whether one has fired."""
        fired = [made.id for made in listeners.arm(self.ledger, host) if self._step(made)]
        self.state.agenda += fired
        return bool(fired)

    def _undo(self, token: Token, node: Node, frame: Execution) -> bool:
        """Start the compensation that the node asks for, and tell whether its token waits."""
        ledger, request = self.ledger, frame.undoes
        if node.is_throw and frame.throws:
            self._throw(token, frame)
            frame.throws = ()
        if frame.terminates or frame.messages or frame.throws:
            raise StepError(
                "engine_error", "an element cannot emit or terminate and also compensate"
            )
        if not isinstance(request, Compensation):
            compensation.cancel_transaction(ledger, token, node)
        elif request.waits:
            token.outputs = frame.raw_outputs or None
            compensation.begin(ledger, token, request, "complete")
        else:
            aside = ledger.add_token(node.id, token.scope)
            aside.flows = []
            compensation.begin(ledger, aside, request, "leave")
            return False
        return True

    def _wait(
        self, token: Token, node: Node, element: Element, frame: Execution, wait: Wait
    ) -> None:
        ledger, inputs = self.ledger, frame.raw_inputs
        if frame.terminates or frame.messages or frame.throws:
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
            scope = scopes.open_scope(ledger, token, node, inputs)
            self._arm(scope)
            scopes.populate(ledger, token, node, scope)
        elif element.is_custom:
            token.inputs = inputs or None
        elif inputs:
            token.inputs = {name: inputs[name] for name in node.late_reads & inputs.keys()} or None
        token.outputs = frame.raw_outputs or None
        if type(wait) is CallWait:
            calls.start(ledger, token, node, wait.process, inputs)
        else:
            ledger.park(token, wait, detail)

    def _complete(self, token: Token, node: Node, element: Element) -> Token | None:
        if token.host is not None:
            listeners.fire(self.ledger, token, node)
            return None
        token.letter = None
        if type(node.detail) is Call:
            calls.drop_echoes(self.ledger, token, node, node.detail)
        frame = Execution(self.ledger, token, node)
        return self._finish(token, node, element, frame, node.outgoing)

    def _finish(
        self, token: Token, node: Node, element: Element, frame: Execution, flows: Sequence[Flow]
    ) -> Token | None:
        """Upload and commit. Whatever fails before the commit leaves no trace in the scopes."""
        ledger = self.ledger
        if frame.error is not None:
            failures.throw(ledger, token, node, frame.error)
            if node.is_throw and token.wait is None:  # in an incident, a retry would throw twice
                self._throw(token, frame)
            return None
        frame.has_result = bool(token.result)
        if node.id in ledger.definition.elaborate:
            self._commit_elaborate(token, node, element, frame)
        else:
            element.upload_data(frame)
            for name, value in frame.raw_outputs.items():
                ledger.variables.write(token.scope, name, value)
            ledger.record(node.id, "completed")
        token.step, token.outputs = "leave", None
        if not token.is_iteration:
            token.inputs, token.result = None, NO_RESULT
        token.flows = None if flows is node.outgoing else [flow.id for flow in flows]
        for name, payload in frame.messages:
            ledger.deliver_own(name, payload)
        if frame.throws:
            self._throw(token, frame)
            if self.state.ending:
                return None
        if frame.terminates == "scope" and token.scope != ROOT:
            ledger.clear_scope(token.scope)
        elif frame.terminates:
            ledger.end("terminated")
        elif node.async_after and not token.is_iteration:
            ledger.changes.parked.add(token.id)
            return token
        elif ledger.is_stirred:
            ledger.is_stirred = False
            self.state.agenda.append(token.id)
        else:
            return self._leave(token, node, element)
        return None

    def _commit_elaborate(
        self, token: Token, node: Node, element: Element, frame: Execution
    ) -> None:
        ledger, scope = self.ledger, self.state.scopes[token.scope]
        is_loop = node.loop is not None and not token.is_iteration
        if is_loop:
            frame.raw_outputs = loops.gather(ledger, token, node)
        elif scopes.is_unfinished_ad_hoc(ledger, token, node):
            problem = "every activity has run, and the completionCondition does not hold"
            raise StepError("no_outgoing_path", problem)
        else:
            element.upload_data(frame)
        ledger.disarm(token)
        # Each run of a non-interrupting event sub-process has its own copy of its payload.
        is_own = scope.is_local and not (
            node.interrupts or node.host or node.outputs or node.associations
        )
        for name, value in frame.raw_outputs.items():
            if is_own:
                ledger.variables.store(scope, name, value)
            else:
                ledger.variables.write(scope.id, name, value)
        if ledger.definition.compensates and not is_loop:
            compensation.remember(ledger, token, node)
        if token.is_iteration:
            token.inputs = loops.carried(ledger, token, frame) or None
        ledger.close_scope(token)
        ledger.record(node.id, "loop_completed" if is_loop else "completed")
        # Not before now, since the keys and conditions may read what started the instance.
        if scope.id == ROOT and not scope.armed and self._arm(scope):
            ledger.is_stirred = True

    def _throw(self, token: Token, frame: Execution) -> None:
        ledger = self.ledger
        for thrown in frame.throws:
            if not isinstance(thrown, Escalation):
                ledger.dispatch(thrown)
            if isinstance(thrown, Broadcast):
                listeners.signal_own(ledger, thrown.name, thrown.payload)
        for thrown in frame.throws:
            if isinstance(thrown, Escalation) and not self.state.ending:
                catching.escalate(ledger, token, thrown.code or "")
        ledger.is_stirred = True

    def _fail(self, token: Token, node: Node, element: Element) -> None:
        assert token.failure is not None
        failures.fail_job(self.ledger, token, node, token.failure)

    def _leave(self, token: Token, node: Node, element: Element) -> Token | None:
        ledger, tokens = self.ledger, self.state.tokens
        flows: Sequence[Flow] = node.outgoing
        if token.is_iteration:
            loops.end_iteration(ledger, token, node)
            return None
        if node.parent is not None and scopes.ends_ad_hoc(ledger, token, node):
            return None
        if token.flows is not None:
            flows = [ledger.definition.flows[flow_id] for flow_id in token.flows]
        if flows and node.is_conditional and not node.is_gateway:
            flows = leaving_activity(Execution(ledger, token, node), flows)
        if not flows:
            ledger.consume(token)
            return None
        if node.completion_quantity > 1:
            flows = [*flows] * node.completion_quantity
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
        others = [
            other
            for other in self.state.tokens.values()
            if other.scope == scope.id and other.host is None
        ]
        if others and node.id in scope.joins and all(other.step == "starved" for other in others):
            joins.report_starved(self.ledger, scope, node.id)

    def _settle(self) -> None:
        if self.ledger.returned:
            self.ledger.deliver_own(*self.ledger.returned.pop(0))
            return
        scope = self.state.scopes.get(self.ledger.unsettled.pop())
        if scope is None or self.state.ending:
            return
        for element in list(scope.joins):
            joins.fire_if_complete(self.ledger, scope, self.ledger.definition.nodes[element])
        if not scope.tokens:
            scopes.drain(self.ledger, scope)


_STEPS: dict[Step, Callable[[Driver, Token, Node, Element], Token | None]] = {
    "arrive": Driver._arrive,
    "join": Driver._join,
    "execute": Driver._execute,
    "complete": Driver._complete,
    "fail": Driver._fail,
    "leave": Driver._leave,
    "starved": Driver._recheck_starved,
    "listen": lambda driver, token, node, _: listeners.listen(driver.ledger, token, node),
    "abort": lambda driver, token, node, _: compensation.leave_transaction(
        driver.ledger, token, node
    ),
}
