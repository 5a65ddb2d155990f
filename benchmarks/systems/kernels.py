"""Two kernels with no database, on the same model. Reading the model is not timed."""

import logging
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from benchmarks.systems.base import System, Timed
from benchmarks.work import KERNEL, Work, kernel_model
from orvanta.kernel.advance import advance
from orvanta.kernel.changes import Changes
from orvanta.kernel.context import PassContext, Services
from orvanta.kernel.elements import element_table
from orvanta.kernel.state import State
from orvanta.kernel.triggers import Begin
from orvanta.model.reader import read_model


class Kernel(System):
    works = (KERNEL.name,)

    def run_instance(self, way: str) -> Any:
        raise NotImplementedError

    def completed_elements(self, instance: Any) -> int:
        raise NotImplementedError

    def run(self, work: Work, way: str) -> Timed:
        seconds, results = 0.0, []
        for _ in range(work.instances):
            began = time.perf_counter()
            instance = self.run_instance(way)
            seconds += time.perf_counter() - began
            results.append(self.completed_elements(instance))
        return seconds, results


class OrvantaKernel(Kernel):
    title = "Orvanta"
    settings = "The kernel alone: one call of `advance` an instance, with its history in memory."

    def start(self) -> None:
        elements = element_table({})
        self.definition = read_model(kernel_model(), None, elements).definitions[KERNEL.name]
        # Gateways without conditions and plain tasks use no other service.
        self.services = Services(elements, None, logging.getLogger(), None, None, None, None)

    def run_instance(self, way: str) -> Changes:
        now, changes = datetime.now(UTC), Changes()
        loaders = lambda: self.definition, None, None  # no side row is read, and no process called
        context = PassContext("bench", None, now, self.services, *loaders)
        advance(State.new(), [Begin(("start",), {})], context, lambda: True, changes)
        return changes

    def completed_elements(self, instance: Changes) -> int:
        return len({id for id, event, _ in instance.history if id and event == "completed"})


class Spiff(Kernel):
    title = "SpiffWorkflow"

    def start(self) -> None:
        from SpiffWorkflow import TaskState
        from SpiffWorkflow.bpmn import BpmnWorkflow
        from SpiffWorkflow.bpmn.parser import BpmnParser

        self.settings = f"{version('SpiffWorkflow')}. In memory, with no serializer."
        parser = BpmnParser()
        parser.add_bpmn_str(kernel_model())
        self.spec = parser.get_spec(KERNEL.name)
        self.workflow, self.states = BpmnWorkflow, TaskState

    def ways(self, work: Work) -> Sequence[str]:
        return ["`run_all`", "every ready task in turn"]

    def run_instance(self, way: str) -> Any:
        workflow = self.workflow(self.spec)
        if way == "`run_all`":
            workflow.run_all(halt_on_manual=False)
        else:
            while ready := workflow.get_tasks(state=self.states.READY):
                for task in ready:
                    task.run()
        return workflow

    def completed_elements(self, instance: Any) -> int:
        tasks = instance.get_tasks(state=self.states.COMPLETED)
        return len({task.task_spec.bpmn_id for task in tasks} - {None})
