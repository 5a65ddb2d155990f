"""Wrappers written in Python. They use the standard library alone."""
