"""The kernel's one entry point."""

from collections.abc import Iterable

from orvanta.kernel.changes import Changes
from orvanta.kernel.context import PassContext
from orvanta.kernel.driver import Budget, Driver
from orvanta.kernel.ledger import Ledger
from orvanta.kernel.state import State
from orvanta.kernel.triggers import Trigger


def advance(
    state: State,
    triggers: Iterable[Trigger],
    context: PassContext,
    budget: Budget,
    changes: Changes,
) -> None:
    """Apply the triggers, then move tokens until all wait or the budget is spent.

    `state` changes in place, and `changes` gains all else that must be committed with it.
    """
    ledger = Ledger(state, context, changes)
    for trigger in triggers:
        trigger.apply(ledger)
    Driver(ledger).run(budget)
    ledger.variables.tidy()
