"""Orvanta as Celery tasks and worker bootsteps: a thin face on the engine."""
