"""Seeded random graphs, run by the kernel and by a small token game that shares no code with it.

Both get the same news in the same order. The kernel's state is stored and reloaded at each step.
"""

import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

import pytest

from support import models
from support.passes import Passes


@dataclass
class Box:
    """A node of the game. `events` maps each of its boundary or alternative to its interrupting."""

    id: str
    kind: str
    after: list = field(default_factory=list)
    incoming: int = 0
    copies: int = 1
    inside: "Box | None" = None
    events: dict = field(default_factory=dict)
    handlers: dict = field(default_factory=dict)


class Graphs:
    """Any activity may fork, merge, or end its token, so the graphs are not well structured."""

    def __init__(self, rng):
        self.rng, self.ids, self.boxes = rng, count(), {}

    def new(self, kind):
        box = Box(f"n{next(self.ids)}", kind)
        self.boxes[box.id] = box
        return box

    def scope(self, depth, start=None):
        rng, parts = self.rng, []
        kinds = ["task", "user", "user", "race", "block"] + ["sub"] * (2 if depth else 0)
        first = start or self.new("start")
        row = [self.new(rng.choice(kinds)) for _ in range(rng.randint(2, 4))]

        def link(source, target):
            source.after.append(target)
            target.incoming += 1
            parts.append(models.flow(source.id, target.id))

        def lead(source, later, most):
            for target in rng.sample(later, min(len(later), rng.randint(1, most))):
                link(source, target)

        if start is None:
            parts.append(models.element("startEvent", first.id))
        lead(first, row[:2], 2)
        for at, box in enumerate(row):
            later, last = row[at + 1 :], box
            if box.kind == "race":
                parts.append(models.element("eventBasedGateway", box.id))
                for event in self.new("event"), self.new("event"):
                    box.events[event.id] = True
                    parts += [
                        models.catch(event.id, f"signal {event.id}"),
                        models.flow(box.id, event.id),
                    ]
                    lead(event, later, 1)
                continue
            if box.kind == "block":
                fork, last = self.new("task"), self.new("join")
                parts += [models.task(box.id), models.parallel(fork.id), models.parallel(last.id)]
                link(box, fork)
                for branch in self.new("user"), self.new("user"):
                    parts.append(models.user(branch.id))
                    link(fork, branch), link(branch, last)
            else:
                parts.append(self.activity(box, depth))
            for _ in range(rng.randint(0, 2) if box.kind in ("user", "sub") else 0):
                event = self.new("event")
                interrupts = box.events[event.id] = rng.random() < 0.5
                parts.append(
                    models.boundary(event.id, box.id, f"signal {event.id}", interrupts=interrupts)
                )
                lead(event, later, 1)
            lead(last, later, 2)
        if depth and start is None and rng.random() < 0.5:
            handler, on = self.new("sub"), self.new("event")
            handler.inside, interrupts = on, rng.random() < 0.5
            first.handlers[on.id] = handler, interrupts
            trigger = models.starts_on(on.id, f"signal {on.id}", interrupts=interrupts)
            parts.append(models.event_sub(handler.id, trigger, self.scope(0, on)[1]))
        return first, parts

    def activity(self, box, depth):
        if box.kind == "sub":
            box.inside, inside = self.scope(depth - 1)
            part = models.sub(box.id, inside)
        else:
            part = getattr(models, box.kind)(box.id)
        if self.rng.random() < 0.25:
            box.copies = 2
            return models.each(part, 2)
        return part


@dataclass(eq=False)
class Run:
    """A waiting activity, one copy of it, or a running scope."""

    box: Box | None
    parent: "Run | None"
    kind: str
    children: list = field(default_factory=list)
    arrived: Counter = field(default_factory=Counter)
    handlers: dict = field(default_factory=dict)


class Game:
    def __init__(self, boxes, start):
        self.boxes, self.completed, self.is_over = boxes, Counter(), False
        self.root = Run(None, None, "scope")
        self.open(self.root, start)
        self.sweep(self.root)

    def add(self, box, parent, kind):
        parent.children.append(run := Run(box, parent, kind))
        return run

    def open(self, scope, start):
        scope.handlers = dict(start.handlers)
        self.leave(start, scope)

    def leave(self, box, scope, times=1):
        self.completed[box.id] += times
        for target in box.after:
            self.arrive(target, scope, box)

    def arrive(self, box, scope, source):
        if box.kind == "join":
            scope.arrived[box.id, source.id] += 1
            filled = [key for key in +scope.arrived if key[0] == box.id]
            if len(filled) == box.incoming:
                scope.arrived.subtract(filled)
                self.leave(box, scope)
        elif box.kind in ("task", "block"):
            self.leave(box, scope, box.copies)
        else:
            activity = self.add(box, scope, "activity")
            for _ in range(box.copies):
                copy = self.add(box, activity, "scope" if box.inside else "wait")
                if box.inside:
                    self.open(copy, box.inside)

    def runs(self, run):
        yield run
        for child in run.children:
            yield from self.runs(child)

    def sweep(self, root):
        """Complete whatever has nothing left inside it."""
        while done := [
            r for r in self.runs(root) if r.parent and r.kind != "wait" and not r.children
        ]:
            run = done[0]
            run.parent.children.remove(run)
            if run.kind == "activity":
                self.leave(run.box, run.parent, times=0)
            else:
                self.completed[run.box.id] += 1
        self.is_over = not root.children

    def waits(self):
        """Each thing that can happen, by element, with the run that it would happen to."""
        found = []
        for run in [] if self.is_over else self.runs(self.root):
            if run.kind == "wait" and run.box.kind == "user":
                found.append((run.box.id, run))
            found += [
                (event, run)
                for event in (run.box.events if run.kind == "activity" else run.handlers)
            ]
        return found

    def happen(self, element, run):
        if run.kind == "wait":
            run.parent.children.remove(run)
            self.completed[element] += 1
        elif run.kind == "activity":
            if run.box.events[element]:
                run.parent.children.remove(run)
                self.completed[run.box.id] += run.box.kind == "race"
            self.leave(self.boxes[element], run.parent)
        else:
            handler, interrupts = run.handlers[element]
            if interrupts:
                run.children, run.handlers = [], {}
            self.open(self.add(handler, run, "scope"), handler.inside)


@pytest.mark.parametrize("seed", range(120))
def test_the_kernel_agrees_with_the_token_game_after_every_event(seed):
    rng = random.Random(seed)
    graphs = Graphs(rng)
    start, parts = graphs.scope(depth=1 + seed % 2)
    passes, game = Passes(models.process("p", parts)), Game(graphs.boxes, start)
    assert not passes.model.errors
    for _ in range(25):
        while passes.due or passes.state.agenda:
            passes.run(steps=1 if len(passes.state.tokens) < 60 else 50)
        completed = Counter(e.split()[0] for e in passes.history if e.endswith(" completed"))
        waits = game.waits()
        assert completed == +game.completed
        assert Counter(t.element for t in passes.waiting) == Counter(name for name, _ in waits)
        assert passes.state.ending == ("completed" if game.is_over else None)
        if game.is_over or len(waits) > 100:
            break
        # It happens to every token that waits for it, so that neither side has to tell them apart.
        element = rng.choice(waits)[0]
        for token in passes.waiting:
            if token.element == element:
                passes.resume(token)
        for run in [run for name, run in waits if name == element]:
            game.happen(element, run)
        game.sweep(game.root)
