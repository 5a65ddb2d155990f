"""The Celery side of the engine: its app, and the dispatcher that publishes through it."""
