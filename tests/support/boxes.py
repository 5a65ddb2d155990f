"""A Sandbox with shorthands for tests that run one small model."""

from datetime import UTC, datetime

from orvanta.testing import Sandbox
from support.models import process

START = datetime(2030, 1, 31, 9, tzinfo=UTC)


class Box(Sandbox):
    """The shorthands speak of the instance that `run` started last."""

    def __init__(self, **options):
        super().__init__(**{"now": START} | options)

    def run(self, *parts, stubs=None, business_key=None, **variables):
        self.deploy(process("p", *parts))
        for element, function in (stubs or {}).items():
            self.stub(element, function)
        self.id = self.start("p", variables, business_key=business_key).id
        return self.current

    @property
    def current(self):
        return self.instance(self.id)

    @property
    def places(self):
        return sorted(token.element_id for token in self.current.tokens)

    @property
    def incident(self):
        [incident] = self.current.incidents
        return incident

    def trace(self, event="completed"):
        return [entry.element_id for entry in self.history(self.id) if entry.event == event]

    def finish(self, element, **variables):
        """Complete the oldest open user task of the element."""
        task = self.user_tasks(instance_id=self.id, element_id=element)[0]
        return self.complete_task(task.id, variables or None)


def raising(error):
    def stub():
        raise error

    return stub
