"""No accepted migration of a random model, at a random point of its run, breaks the instance."""

import copy
import random
from collections import Counter

import orvanta
from orvanta import MigrationError
from orvanta.testing import Sandbox
from support import models

SEEDS = range(120)
LEAVES = ["task", "user", "timer", "message", "signal", "work"]
GATEWAYS = ["parallel", "inclusive", "exclusive"]


class Model:
    """Nodes and flows as plain data, so that an edit can ignore the structure that made them."""

    def __init__(self, rng):
        self.nodes, self.flows, self.count = {}, {}, 0
        self._body(rng, None, 3)

    def node(self, rng, kind, parent, **more):
        self.count += 1
        id = f"{kind}{self.count}"
        self.nodes[id] = {"kind": kind, "parent": parent, "n": rng.randrange(3), **more}
        return id

    def link(self, rng, source, target):
        self.count += 1
        self.flows[f"f{self.count}"] = [source, target, rng.random() < 0.7]

    def _body(self, rng, parent, depth):
        first, last = self._block(rng, parent, depth)
        self.link(rng, self.node(rng, "start", parent), first)
        self.link(rng, last, self.node(rng, rng.choice(["end"] * 6 + ["throw"]), parent))

    def _block(self, rng, parent, depth):
        shape = rng.choice(["series", "series", "sub", *GATEWAYS] if depth else LEAVES)
        if shape in LEAVES or shape == "sub":
            id = self.node(rng, shape, parent)
            if shape == "sub":
                self._body(rng, id, depth - 1)
            if shape in ("sub", "work") and rng.random() < 0.4:
                self.guard(rng, id)
            return id, id
        one, two = (self._block(rng, parent, rng.randrange(depth)) for _ in range(2))
        if shape == "series":
            self.link(rng, one[1], two[0])
            return one[0], two[1]
        split, join = self.node(rng, shape, parent), self.node(rng, shape, parent)
        for first, last in (one, two):
            self.link(rng, split, first)
            self.link(rng, last, join)
        return split, join

    def guard(self, rng, host):
        parent = self.nodes[host]["parent"]
        self.link(rng, self.node(rng, "catch", parent, host=host), self.node(rng, "end", parent))

    def pick(self, rng, *kinds):
        found = [id for id, node in self.nodes.items() if node["kind"] in kinds]
        return rng.choice(found) if found else None

    def edit(self, rng):
        """One change, safe or not: only the engine's own check tells them apart."""
        id = self.pick(rng, *LEAVES, *GATEWAYS, "sub")
        node, flow = self.nodes[id], rng.choice(list(self.flows))
        match rng.choice(["tune", "condition", "branch", "guard", "feed", "remove", "kind"]):
            case "tune":
                node["n"] = rng.randrange(3)
            case "condition":
                self.flows[flow][2] ^= True
            case "branch":
                first, last = self._block(rng, node["parent"], rng.randrange(2))
                self.link(rng, id, first)
                self.link(rng, last, self.node(rng, "end", node["parent"]))
            case "guard" if host := self.pick(rng, "sub", "work"):
                self.guard(rng, host)
            case "feed":
                later = self._reachable(id)
                self.link(rng, id, rng.choice(sorted(later)))
            case "remove" if node["kind"] in LEAVES and node["kind"] != "work":
                self.nodes[f"{id}x"] = self.nodes.pop(id)
                for ends in self.flows.values():
                    ends[:2] = [f"{id}x" if end == id else end for end in ends[:2]]
            case "kind" if node["kind"] != "sub" and node["kind"] != "work":
                node["kind"] = rng.choice(LEAVES if node["kind"] in LEAVES else GATEWAYS)

    def _reachable(self, id):
        targets = {target for source, target, _ in self.flows.values() if source == id}
        return targets.union(*map(self._reachable, targets))

    def xml(self, label):
        return models.process("p", *self._parts(None), name=label)

    def _parts(self, parent):
        for id, node in self.nodes.items():
            if node["parent"] == parent:
                yield self._element(id, **node)
                leaving = [(key, *f[1:]) for key, f in self.flows.items() if f[0] == id]
                chooses = node["kind"] in ("exclusive", "inclusive") and len(leaving) > 1
                for key, target, holds in leaving:
                    yield models.flow(id, target, str(holds).lower() if chooses else None, key)

    def _element(self, id, kind, parent, n, host=None):
        more = {"flowable_async": n == 1, "flowable_asyncLeave": n == 2}
        match kind:
            case "start" | "end":
                return models.element(f"{kind}Event", id)
            case "throw":
                return models.error_end(id, "E")
            case "catch":
                return models.error_boundary(id, host, "E" if n else None)
            case "sub":
                return models.sub(id, *self._parts(id), **more)
            case "timer":
                return models.timer(id, f"PT{n + 1}M", **more)
            case "message" | "signal":
                return getattr(models, kind)(id, f"{kind}{n}", **more)
            case "work":
                inputs, outputs = {"n": str(n)}, {"last": "n"} if n else {}
                return models.service(id, "flaky", inputs=inputs, outputs=outputs, **more)
        return getattr(models, kind)(id, **more)


def nudge(box, rng, id):
    """End one wait of the instance from outside, and tell whether there was one to end."""
    instance, acts = box.instance(id), []
    acts += [(box.complete_task, task.id) for task in box.user_tasks(instance_id=id)]
    acts += [(box.skip, i.id) for i in instance.incidents if i.element_id.startswith("work")]
    for token in instance.tokens:
        what = token.waiting_for.split('"')
        if token.due_at:
            acts.append((lambda due: box.advance(seconds=(due - box.now).seconds), token.due_at))
        elif what[0] == "the message ":
            acts.append((lambda name: box.message(name, instance_id=id), what[1]))
        elif what[0] == "the signal ":
            acts.append((box.signal, what[1]))
    if acts:
        act, argument = rng.choice(acts)
        act(argument)
    return bool(acts)


def run(seed):
    rng = random.Random(seed)
    old = Model(rng)
    new = copy.deepcopy(old)
    for _ in range(rng.randint(1, 3)):
        new.edit(rng)

    @orvanta.handler("flaky")
    def flaky():
        luck = rng.random()
        return orvanta.throw_business_error("E") if luck < 0.2 else 1 / (luck > 0.6)

    with Sandbox() as box:
        box.deploy(old.xml("old"))
        id = box.start("p").id
        is_held = rng.random() < 0.3
        for _ in range(rng.randrange(3)):
            nudge(box, rng, id)
        if box.instance(id).ended_at:
            return "ended early"
        if is_held:  # leaves tokens between two steps, with news that no pass has acted on
            box.suspend(id)
            box.advance(seconds=rng.randrange(200))
            box.signal("signal0")
            box.message("message0", instance_id=id)
            box.retry_incidents()
        box.deploy(new.xml("new"))
        before = box.instance(id)
        try:
            box.migrate(id)
        except MigrationError:
            assert box.instance(id) == before
            return "refused"
        if is_held:
            box.resume(id)
        while True:
            box._housekeeper.repair_stranded()
            if not nudge(box, rng, id):
                break
        causes = {incident.cause for incident in box.incidents(status=None)}
        assert not causes & {"engine_error", "stranded", "input_transform_failed"}
        end = box.instance(id)
        assert end.status in ("completed", "incident")
        assert {token.state for token in end.tokens} <= {"incident", "waiting_for_scope"}
        return end.status


def test_no_accepted_migration_causes_an_engine_error_a_stranding_or_a_silent_stall():
    outcomes = Counter()
    for seed in SEEDS:
        try:
            outcomes[run(seed)] += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert min(outcomes["completed"], outcomes["refused"]) > len(SEEDS) / 8, outcomes
