"""Query languages, which run in the worker through their drivers."""
