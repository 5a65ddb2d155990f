"""What the tests' workers import: handlers, and faults that a file in their folder turns on."""

import itertools
import json
import os
import signal
import time
from functools import cache
from pathlib import Path

import step as script
from celery import current_task, signals
from kombu.transport.redis import Channel, QoS

import orvanta

engine = cache(orvanta.Engine)


def _append(path, record):
    with Path(path).open("a") as file:
        file.write(json.dumps(record) + "\n")


@orvanta.handler("step")
def take_step(context: orvanta.Context, folder, step, **variables):
    seen = {"step": step, "attempt": context.attempt, "key": context.idempotency_key}
    _append(Path(folder, "contexts"), seen | {"task_id": current_task.request.id})
    asked = ("holds", "meet", "kills", "crashes", "declines")
    return script.main(folder, step, **{k: v for k, v in variables.items() if k in asked})


@orvanta.handler("look")
def look(context: orvanta.Context, step):
    """What another connection can see of the instance while this step runs."""
    events = engine().history(context.instance_id)
    return {step: [event.element_id for event in events if event.event == "completed"]}


@orvanta.handler("reply")
def reply(context: orvanta.Context):
    engine().message("reply", {"answer": context.business_key}, instance_id=context.instance_id)


@signals.task_prerun.connect
@signals.task_success.connect
@signals.task_failure.connect
@signals.task_postrun.connect
def note_signal(signal, **_):
    if Path("signals").exists():
        _append("signals", {"signal": signal.name, "task_id": current_task.request.id})


class Faulty:
    """Takes the place of manual tasks, to kill the process that runs the pass, or stall it once."""

    def execute(self, environment):
        if environment.node.id == "fatal":
            os.kill(os.getpid(), signal.SIGKILL)
        if not Path("stalled").exists():
            _append("stalled", os.getpid())
            time.sleep(600)
        return environment.node.outgoing


orvanta.extend(elements={"manualTask": Faulty()})

_put, _published = Channel._put, itertools.count(1)


def _unreliable_put(channel, queue, message, **options):
    if Path("lossy").exists() and next(_published) % 3 == 0:
        return _append("lossy", queue)
    if queue == "orvanta.python3" and Path("fatal-publish").exists():
        Path("fatal-publish").unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return _put(channel, queue, message, **options)


Channel._put = _unreliable_put

_ack = QoS.ack


def _held_ack(qos, tag):
    if Path("held-ack").exists():
        _append("held-ack", tag)
    while Path("held-ack").exists():
        time.sleep(0.02)
    _ack(qos, tag)


QoS.ack = _held_ack
