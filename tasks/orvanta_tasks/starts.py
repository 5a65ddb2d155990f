"""`orvanta.start` and `orvanta.run`. Under backlog, one task serves many such messages."""

import logging
from collections.abc import Sequence
from typing import Any

from celery import Celery, Task
from celery.app.task import Context
from celery.exceptions import Ignore

from orvanta.broker.answers import deferred
from orvanta.broker.app import PASS_TASK, TASK_FAILED, TASK_RETURNED, job_task
from orvanta.broker.intake import Taken
from orvanta.engine.instance import Waiter
from orvanta.engine.starts import Start
from orvanta.engine.worker import WorkerEngine
from orvanta.errors import DatabaseUnavailableError, InvalidArgumentError, OrvantaError
from orvanta.outbox import ENGINE_QUEUE, Answer
from orvanta.records import to_json
from orvanta_tasks.commands import DURABLE, checked
from orvanta_tasks.runtime import dispatcher, engine_for, settings, take_backlog
from orvanta_tasks.slot import SlotRequest, TaskSlot

START, RUN = "orvanta.start", "orvanta.run"
# A start may overtake the engine's own messages, but not another command, such as a deploy.
_ORDERLESS = frozenset({PASS_TASK, TASK_RETURNED, TASK_FAILED, job_task(ENGINE_QUEUE)})

logger = logging.getLogger("orvanta")


def _read(name: str, request: Context, default_workspace: str) -> Start:
    args, kwargs = list(request.args or ()), dict(request.kwargs or {})
    previous, waiter = {}, None
    if name == RUN:
        on_incident = kwargs.pop("on_incident", "fail")
        if on_incident not in ("fail", "wait"):
            raise InvalidArgumentError(f'on_incident must be "fail" or "wait", not {on_incident!r}')
        waiter = Waiter(request.id, deferred(request), on_incident == "wait")
        # As a link, the task gets the previous result before its own arguments.
        if args and ("process" in kwargs or (len(args) > 1 and isinstance(args[1], str))):
            previous = _as_variables(args.pop(0))

    def start(
        process: str,
        variables: Any = None,
        *,
        business_key: str | None = None,
        idempotency_key: str | None = None,
        workspace: str | None = None,
        actor: str | None = None,
    ) -> Start:
        if previous and isinstance(variables, dict | None):
            variables = previous | (variables or {})
        workspace = default_workspace if workspace is None else workspace
        given = workspace, process, variables, business_key, idempotency_key
        return Start.checked(*given, task_id=request.id, root_id=request.root_id, waiter=waiter)

    return checked(name, start, args, kwargs)


def _as_variables(result: Any) -> dict[str, Any]:
    if result is None or isinstance(result, dict):
        return result or {}
    return {"results" if isinstance(result, list) else "result": result}


def _is_start(headers: dict[str, Any]) -> bool | None:
    if headers.get("redelivered"):
        return None  # it may have killed a worker, so it goes alone
    name = headers.get("task")
    return True if name in (START, RUN) else False if name in _ORDERLESS else None


def start(task: Task, *_: Any, **__: Any) -> Any:
    """Start an instance. `orvanta.run` answers when it ends, and holds no slot meanwhile."""
    engine = engine_for(task)
    own = _read(task.name, task.request, engine.workspace)
    taken = take_backlog(ENGINE_QUEUE, _is_start, park=True)
    # A lone `orvanta.start` keeps no job, so that its answer is not delayed.
    slot = (
        TaskSlot(task, is_working=True)
        if taken or (task.name == RUN and settings().shortcuts)
        else None
    )
    with engine.on_shift(slot, is_bold=False) as working:
        if taken:
            _serve(working, task, own, taken)
        elif task.name == RUN:
            working.start_all([own])
        else:
            return to_json(engine.instances_by_id(engine.start_all([own]))[0])
    raise Ignore


def _serve(engine: WorkerEngine, task: Task, own: Start, taken: Sequence[Taken]) -> None:
    """Start them all. Should this process die first, housekeeping queues the taken ones again."""
    post, hostname = dispatcher(), task.request.hostname
    requests, starts = {own.instance_id: task.request}, [own]
    for message in post.intake.without_answered(taken):
        request = message.request
        request.hostname = hostname
        post.announce(request)
        try:
            starts.append(_read(request.task, request, engine.workspace))
            requests[starts[-1].instance_id] = request
        except OrvantaError as error:
            post.refuse(request, error)
    try:
        started = dict(zip(requests, engine.start_all(starts), strict=True))
    except DatabaseUnavailableError:
        post.intake.put_back(ENGINE_QUEUE, taken)
        raise
    except Exception:
        started = _start_each(engine, starts, requests)
    plain = [s.instance_id for s in starts if s.waiter is None and s.instance_id in started]
    records = engine.instances_by_id([started[key] for key in plain])
    post.answer(
        [
            Answer(requests[key].id, deferred(requests[key]), "completed", to_json(record), False)
            for key, record in zip(plain, records, strict=True)
        ]
    )
    post.intake.settle(taken)


def _start_each(
    engine: WorkerEngine, starts: Sequence[Start], requests: dict[str, Context]
) -> dict[str, str]:
    """One of them was refused, which must not harm the others."""
    started = {}
    for start in starts:
        try:
            [started[start.instance_id]] = engine.start_all([start])
        except DatabaseUnavailableError:
            raise
        except Exception as error:
            logger.info("could not start %s: %r", start.process, error)
            dispatcher().refuse(requests[start.instance_id], error)
    return started


def register(app: Celery) -> None:
    for name in (START, RUN):
        app.task(name=name, Request=SlotRequest, **DURABLE)(start)
