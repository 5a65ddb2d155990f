"""How long a piece of work may go on."""

import threading
import time

from orvanta_executors.contract import JobFailed

_TICK = 0.05
_FOREVER = 10**9  # sockets and drivers refuse an infinite time limit


class Deadline:
    """A time limit together with the caller's signal to stop."""

    def __init__(self, seconds: float, stop: threading.Event | None, what: str) -> None:
        self._seconds, self._stop, self._what = seconds, stop, what
        self._end = time.monotonic() + min(seconds, _FOREVER)

    def remaining(self) -> float:
        return self._end - time.monotonic()

    def tick(self) -> float:
        """Seconds to wait before asking again. Raises once the work has to end."""
        if self._stop is not None and self._stop.is_set():
            raise JobFailed.named("CancelledError", f"{self._what} was stopped")
        if (remaining := self.remaining()) <= 0:
            message = f"{self._what} did not finish within {self._seconds:g} s"
            raise JobFailed({"name": "TimeoutError", "message": message}, timed_out=True)
        return min(remaining, _TICK)
