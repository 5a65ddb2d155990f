"""Wait for a condition instead of sleeping."""

import inspect
import time


def eventually(condition, timeout=30):
    """Return the first truthy value of `condition()`, or fail. Its exceptions are not caught."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() >= deadline:
            raise AssertionError(f"still {value!r} after {timeout} s: {_describe(condition)}")
        time.sleep(pause)
        pause = min(pause * 2, 0.1)
    return value


def _describe(condition):
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)
