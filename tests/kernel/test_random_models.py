"""Random well-structured models, whose number of executions is known from their structure."""

import itertools
import random
from collections import Counter

import pytest

from orvanta.kernel.state import IncidentWait, ScopeWait
from support import models
from support.models import error_boundary, error_end, flow, sub, task, terminate
from support.passes import Passes

LEAVES = [
    task,
    models.user,
    lambda id, **more: models.service(id, "h", **more),
    lambda id, **more: models.timer(id, "PT1S", **more),
    lambda id, **more: models.message(id, "m", **more),
]


class Generator:
    """Each block adds its parts, and gives its entry and exit. It is entered `runs` times."""

    def __init__(self, rng):
        self.rng, self.numbers = rng, itertools.count()
        self.expected, self.counters = Counter(), {}

    def node(self, parts, make, runs, *inside, **more):
        id = f"n{next(self.numbers)}"
        for name in ("flowable_async", "camunda_asyncAfter"):
            more[name] = "true" if self.rng.random() < 0.15 else None
        parts.append(make(id, *inside, **more))
        self.expected[id] = runs
        return id

    def block(self, parts, runs, depth):
        kinds = [self.sequence, self.fork, self.fork, self.loop, self.scope, self.interrupted]
        if depth == 0 or self.rng.random() < 0.1:
            return (self.node(parts, self.rng.choice(LEAVES), runs),) * 2
        return self.rng.choice(kinds)(parts, runs, depth - 1)

    def sequence(self, parts, runs, depth):
        first, second = self.block(parts, runs, depth), self.block(parts, runs, depth)
        parts.append(flow(first[1], second[0]))
        return first[0], second[1]

    def fork(self, parts, runs, depth):
        make = self.rng.choice([models.parallel, models.inclusive, models.exclusive])
        split, join = self.node(parts, make, runs), self.node(parts, make, runs)
        holds = [True, *(self.rng.random() < 0.5 for _ in range(self.rng.randint(1, 2)))]
        self.rng.shuffle(holds)
        for at, value in enumerate(holds):
            taken = {models.inclusive: value, models.exclusive: at == holds.index(True)}
            entry, exit = self.block(parts, runs * taken.get(make, True), depth)
            condition = None if make is models.parallel else str(value).lower()
            parts += [flow(split, entry, condition), flow(exit, join)]
        return split, join

    def loop(self, parts, runs, depth):
        turns, name = self.rng.randint(2, 3), f"c{next(self.numbers)}"
        self.counters[name] = 0
        top = self.node(parts, task, runs * turns, outputs={name: f"{name} + 1"})
        entry, exit = self.block(parts, runs * turns, depth)
        test, out = self.node(parts, models.exclusive, runs * turns), self.node(parts, task, runs)
        parts += [flow(top, entry), flow(exit, test)]
        parts += [flow(test, top, f"{name} % {turns} > 0"), flow(test, out, "true")]
        return top, out

    def inside(self, runs, depth):
        parts = []
        entry, exit = self.block(parts, runs, depth)
        start = self.node(parts, lambda id, **more: models.element("startEvent", id, **more), runs)
        last = self.node(parts, task, runs)
        return [*parts, flow(start, entry), flow(exit, last)], start, last

    def scope(self, parts, runs, depth):
        inside, _, _ = self.inside(runs, depth)
        return (self.node(parts, sub, runs, inside, inputs={"large": "'x'.repeat(2000)"}),) * 2

    def interrupted(self, parts, runs, depth):
        """A scope that is torn down while a further branch of it waits at a join for ever."""
        inside, start, exit = self.inside(runs, depth)
        join, never = self.node(inside, models.parallel, 0), self.node(inside, task, 0)
        inside += [flow(start, join), flow(never, join)]
        if self.rng.random() < 0.5:
            inside.append(flow(exit, self.node(inside, terminate, runs)))
            return (self.node(parts, sub, runs, inside),) * 2
        inside.append(flow(exit, self.node(inside, error_end, runs, "E")))
        scope = self.node(parts, sub, 0, inside)
        return scope, self.node(parts, error_boundary, runs, scope, self.rng.choice(["E", None]))


def check_invariants(passes):
    state, tokens = passes.state, passes.state.tokens.values()
    assert not [token for token in tokens if isinstance(token.wait, IncidentWait)]
    assert passes.open_waits == {token.wait_id for token in passes.waiting}
    assert sorted(state.agenda) == sorted(token.id for token in tokens if token.wait is None)
    for scope in state.scopes.values():
        assert scope.tokens == sum(token.scope == scope.id for token in tokens)
    children = {token.child for token in tokens if token.child}
    assert children == state.scopes.keys() - {0}
    assert all(token.child for token in tokens if isinstance(token.wait, ScopeWait))
    rows = {row for scope in state.scopes.values() for row in scope.variables.large.values()}
    assert passes.values.keys() == rows | set(state.loose)


@pytest.mark.parametrize("seed", range(150))
def test_each_element_runs_as_often_as_the_structure_says_in_any_order(seed):
    rng = random.Random(seed)
    generator = Generator(rng)
    parts, _, _ = generator.inside(1, depth=4)
    passes = Passes(models.process("p", parts), **generator.counters)
    assert not passes.model.errors
    while not passes.state.ending:
        passes.run(steps=rng.choice([0, 1, 1, 1, 3, 1000]))
        check_invariants(passes)
        assert passes.state.ending or passes.state.agenda or passes.waiting
        for token in passes.waiting:
            if rng.random() < 0.3:
                passes.resume(token)
                passes.resume(token)  # any message may be repeated
    completed = Counter(e.split()[0] for e in passes.history if e.endswith(" completed"))
    assert (passes.state.ending, completed) == ("completed", +generator.expected)
    assert (passes.values, passes.open_waits) == ({}, set())


def test_a_loop_of_100_000_turns_takes_each_and_keeps_the_state_small():
    passes = Passes(models.process("p", models.flows("start > a > a")))
    passes.run(steps=1)
    for _ in range(100):
        assert passes.run(steps=1000).count("a completed") == 1000
        assert len(passes.stored) < 300
