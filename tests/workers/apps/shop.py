"""A user's own Celery app. It knows nothing of Orvanta."""

import json
import os
import sys
from pathlib import Path

import step
from celery import Celery

app = Celery("shop", broker=os.environ["SHOP_BROKER"], backend=os.environ.get("SHOP_BACKEND"))
app.conf.update(json.loads(os.environ.get("SHOP_SETTINGS", "{}")))


class OutOfStock(Exception):
    """Like many exceptions, this one cannot be rebuilt from its `args`."""

    def __init__(self, item, left):
        super().__init__(f"only {left} of {item}")


@app.task(name="shop.add")
def add(x, y):
    return x + y


@app.task(name="shop.describe", bind=True)
def describe(task, *args, **kwargs):
    return {
        "args": args,
        "kwargs": kwargs,
        "queue": task.request.delivery_info["routing_key"],
        "content_type": task.request.properties.get("content_type"),
        "parent_id": task.request.parent_id,
        "root_id": task.request.root_id,
        "knows_orvanta": "orvanta" in sys.modules,
    }


@app.task(name="shop.reserve")
def reserve():
    raise OutOfStock("tea", 0)


@app.task(name="shop.reserve_quietly", ignore_result=True)
def reserve_quietly():
    raise OutOfStock("tea", 0)


@app.task(name="shop.third_time", bind=True, default_retry_delay=0)
def third_time(task):
    if task.request.retries < 2:
        raise task.retry()
    return task.request.retries


@app.task(name="shop.step", bind=True)
def take_step(task, folder, holds=(), loses_links=False):
    if loses_links:
        task.request.callbacks = task.request.errbacks = None
    return step.main(folder, "a", holds)


@app.task(name="shop.note", bind=True)
def note(task, *args, path):
    with Path(path).open("a") as file:
        file.write(json.dumps({"args": args, "task_id": task.request.id}) + "\n")
    return args[0] if args else None


@app.task(name="shop.on_error")
def on_error(request, error, traceback, path):
    Path(path).write_text(json.dumps({"task_id": request.id, "error": str(error)}) + "\n")
