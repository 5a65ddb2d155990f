"""Runs the kernel alone, one pass at a time, with the state stored and reloaded in between."""

import itertools
import logging

import msgspec

from orvanta.expression import JavaScript
from orvanta.kernel.advance import advance
from orvanta.kernel.changes import Changes
from orvanta.kernel.context import PassContext, Services
from orvanta.kernel.elements import BUILT_IN, element_table
from orvanta.kernel.state import ROWLESS, IncidentWait, State
from orvanta.kernel.triggers import Begin, Resume
from orvanta.model.reader import read_model
from orvanta.values import encode_variables
from support.boxes import START

SERVICES = Services(element_table({}), JavaScript(), logging.getLogger(), None, None, None, None)


class Passes:
    def __init__(self, xml, **variables):
        self.model = read_model(xml, None, BUILT_IN)
        [definition] = self.model.definitions.values()
        self.values, self.history, self.open_waits = {}, [], set()
        self.context = PassContext(
            "i",
            None,
            START,
            SERVICES,
            lambda: definition,
            self.values.__getitem__,
            lambda: "called",
        )
        self.state = State.new()
        self.due = [Begin(definition.body.starts, encode_variables(variables))]

    def run(self, steps=float("inf")):
        """One pass. Gives what it recorded, as "element event"."""
        changes, spent, due, self.due = Changes(), itertools.count(), self.due, []
        advance(self.state, due, self.context, lambda: next(spent) < steps, changes)
        self.stored = msgspec.json.encode(self.state)
        self.state = msgspec.json.decode(self.stored, type=State)
        self.values |= changes.values
        for row in changes.dropped_values:
            del self.values[row]
        assert changes.closed.keys() <= self.open_waits
        self.open_waits = (self.open_waits | changes.opened.keys()) - changes.closed.keys()
        self.history += (entries := [f"{element} {event}" for element, event, _ in changes.history])
        return entries

    @property
    def waiting(self):
        tokens = self.state.tokens.values()
        return [t for t in tokens if t.wait and type(t.wait) not in {*ROWLESS, IncidentWait}]

    def resume(self, token):
        self.due.append(Resume(token.id, token.wait_id))
