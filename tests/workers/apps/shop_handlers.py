"""Handlers that send a task as a Django project does: through the current app."""

import os

from celery import shared_task

import orvanta

if "ORVANTA_CELERY_APP" not in os.environ:
    import shop  # noqa: F401


@shared_task(name="shop.shared")
def shared():
    pass


@orvanta.handler("send")
def send():
    shared.delay()


@orvanta.handler("send_async")
async def send_async():
    shared.delay()
