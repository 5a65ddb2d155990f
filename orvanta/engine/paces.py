"""How long each script or handler has lately taken in this process."""

from collections.abc import Hashable

from orvanta.model.definition import ScriptCall, Work

SHORT_SECONDS = 0.01
SURELY_LONG_SECONDS = 0.5
MAX_ENTRIES = 10_000


def _key(work: Work) -> Hashable:
    call = work.call
    if isinstance(call, ScriptCall):
        return call.script.language, call.script.source, call.resource
    return call


class Paces:
    """Judges by the quicker of the last two runs, since one may have met a cold start."""

    def __init__(self) -> None:
        self._runs: dict[Hashable, tuple[float, float | None]] = {}
        self._by_element: dict[tuple[str, str], Work] = {}

    def note(self, process: str, element_id: str, work: Work, seconds: float) -> None:
        if len(self._by_element) > MAX_ENTRIES or len(self._runs) > MAX_ENTRIES:
            self._runs.clear()
            self._by_element.clear()
        key = _key(work)
        earlier = self._runs.get(key)
        self._runs[key] = seconds, earlier[0] if earlier else None
        self._by_element[process, element_id] = work

    def seconds(self, work: Work | None) -> float | None:
        """None while there is nothing to go by."""
        runs = None if work is None else self._runs.get(_key(work))
        if runs is None:
            return None
        last, earlier = runs
        if last >= SURELY_LONG_SECONDS:
            return last
        if earlier is None:
            return last if last < SHORT_SECONDS else None
        return min(last, earlier)

    def is_short(self, process: str, element_id: str) -> bool:
        """For a job's message, which names its element but not its version."""
        seconds = self.seconds(self._by_element.get((process, element_id)))
        return seconds is not None and seconds < SHORT_SECONDS
