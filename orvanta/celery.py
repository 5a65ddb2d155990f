"""The app that `celery -A orvanta` finds."""

import sys

from orvanta_tasks import commands, jobs, starts, worker
from orvanta_tasks.runtime import app

__all__ = ["app"]

commands.register(app)
starts.register(app)
jobs.register(app)
worker.register(app)

# Flower would listen on every interface. Its own flags and variables are read later, and win.
if (flower := sys.modules.get("flower.options")) and not flower.options.address:
    flower.options.address = "127.0.0.1"
