"""Reads and writes variables, and keeps the state document small however many there are.

A large value lives in a side row. When the root scope has too many, the oldest go to side rows
too, and one more row, the index, names them. Side rows never change, so a job can hold on to them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec
from msgspec import Raw

from orvanta.kernel.state import ROOT, Scope, Variables
from orvanta.model.definition import Body

if TYPE_CHECKING:
    from orvanta.kernel.ledger import Ledger

LARGE_VALUE_BYTES = 1024
MOST_ROOT_BYTES = 16 * 1024
KEPT_ROOT_BYTES = 512
ENTRY_BYTES = 16
"""Roughly what a name costs in the document."""
HOLDS_ALL = 0

decode_index = msgspec.json.Decoder(dict[str, int]).decode


class Memory:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._state, self._changes = ledger.state, ledger.changes
        self._index: dict[str, int] | None = None
        self._root_grew = False
        self._loaded: dict[int, Raw] = {}

    def read(self, scope_id: int, name: str) -> Raw | None:
        for scope in self._ledger.outwards(scope_id):
            variables = scope.variables
            if name in variables.small:
                return variables.small[name]
            if row := variables.large.get(name) or self._indexed(variables).get(name):
                return self.load(row)
            if name in self._declared(scope):
                break
        return None

    def write(self, scope_id: int, name: str, value: Raw, *, may_stay: bool = True) -> None:
        """Write to the nearest scope that holds the name, else the nearest local one or root."""
        if scope_id == ROOT:
            self.store(self._state.scopes[ROOT], name, value)
            return
        local = None
        for scope in self._ledger.outwards(scope_id):
            if scope.undo is not None:
                if name in scope.variables:  # a handler reads its snapshot, and writes through it
                    self.store(scope, name, value)
            elif scope.parent is None:
                self.store(scope if local is None or self._in_root(name) else local, name, value)
            elif name in scope.variables or name in self._declared(scope):
                self.store(scope, name, value)
                return
            elif scope.is_local and may_stay and local is None:
                local = scope

    def _in_root(self, name: str) -> bool:
        variables = self._state.scopes[ROOT].variables
        declared = self._ledger.definition.body.declared
        return name in variables or name in declared or name in self._indexed(variables)

    def visible(self, scope_id: int) -> Variables:
        """A snapshot of all variables that needs no index to be read."""
        seen = self.snapshot(scope_id, None)
        older = {name: row for name, row in self._indexed(seen).items() if name not in seen}
        return Variables(seen.small, older | seen.large)

    def store(self, scope: Scope, name: str, value: Raw) -> None:
        variables = scope.variables
        variables.small.pop(name, None)  # so that the order is that of the last writes
        if name in variables.large:
            self._state.loose.append(variables.large.pop(name))
        if len(value) > LARGE_VALUE_BYTES:
            variables.large[name] = self.add_row(value)
        else:
            variables.small[name] = value
        self._root_grew = self._root_grew or scope.parent is None
        if self._state.watchers:
            self._ledger.notice(name)

    def snapshot(self, scope_id: int, names: tuple[str, ...] | None) -> Variables:
        """The visible variables among `names`, or all of them. No side row is copied."""
        seen = Variables()
        hidden: set[str] = set()
        for scope in self._ledger.outwards(scope_id):
            variables = scope.variables
            small, large = variables.small, variables.large
            wanted = (*small, *large) if names is None else names
            if variables.index and names is None and not hidden:
                seen.index = variables.index
            elif variables.index and names is None:
                wanted = (*wanted, *self._indexed(variables))
            for name in wanted:
                if name in hidden or name in seen:
                    continue
                if name in small:
                    seen.small[name] = small[name]
                elif row := large.get(name) or self._indexed(variables).get(name):
                    seen.large[name] = row
            hidden |= self._declared(scope)
        return seen

    def tidy(self) -> None:
        """End a pass: move out what no longer fits, and drop the rows that nothing needs."""
        state, changes = self._state, self._changes
        if self._root_grew:
            self._spill(state.scopes[ROOT].variables)
        if state.keeps_rows:
            state.loose = []
        if state.loose:
            held = {row for token in state.tokens.values() for row in token.holds}
            if HOLDS_ALL not in held:
                for row in state.loose:
                    if row not in held and changes.values.pop(row, None) is None:
                        changes.dropped_values.append(row)
                state.loose = [row for row in state.loose if row in held]

    def _spill(self, variables: Variables) -> None:
        small, large = variables.small, variables.large
        size = sum(map(len, small.values())) + ENTRY_BYTES * (len(small) + len(large))
        if size <= MOST_ROOT_BYTES:
            return
        moved, variables.large = large, {}
        size -= ENTRY_BYTES * len(large)
        # The larger go first, and among equals those that have not been written for longest.
        for name in sorted(small, key=lambda name: -(len(small[name]) // 64)):
            if size <= KEPT_ROOT_BYTES:
                break
            size -= len(small[name]) + ENTRY_BYTES
            moved[name] = self.add_row(small.pop(name))
        index = self._indexed(variables)
        self._state.loose += [index[name] for name in index.keys() & moved.keys()]
        self._state.loose += [variables.index] if variables.index else []
        self._index = index | moved
        variables.index = self.add_row(Raw(msgspec.json.encode(self._index)))

    def _indexed(self, variables: Variables) -> dict[str, int]:
        if not variables.index:
            return {}
        if self._index is None:
            self._index = decode_index(self.load(variables.index))
        return self._index

    def add_row(self, value: Raw) -> int:
        row = self._ledger.next_id()
        self._changes.values[row] = value
        return row

    def load(self, row: int) -> Raw:
        value = self._changes.values.get(row) or self._loaded.get(row)
        if value is None:
            value = self._loaded[row] = self._ledger.context.load_value(row)
        return value

    def _declared(self, scope: Scope) -> frozenset[str]:
        body = (
            None if scope.element is None else self._ledger.definition.nodes[scope.element].detail
        )
        return body.declared if isinstance(body, Body) else frozenset()


def rows_held_by(snapshot: Variables) -> tuple[int, ...]:
    """A job that has the index may read any row that it names, without saying which."""
    return (HOLDS_ALL,) if snapshot.index else tuple(snapshot.large.values())
