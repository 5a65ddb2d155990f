"""Turns stored versions back into definitions. A version never changes, so they are cached."""

from collections import OrderedDict
from collections.abc import Collection
from threading import Lock

from sqlalchemy import Connection

from orvanta.model.definition import Definition
from orvanta.model.reader import read_model
from orvanta.store import catalogue
from orvanta.values import decode

CACHE_SIZE = 256


class UnreadableVersionError(Exception):
    """A pinned version is missing or damaged."""


class _EveryKind(frozenset[str]):
    """A stored element keeps its kind; one with no handler here is an incident when reached."""

    def __contains__(self, kind: object) -> bool:
        return True


EVERY_KIND: Collection[str] = _EveryKind()


class Definitions:
    def __init__(self) -> None:
        self._cache: OrderedDict[str, Definition] = OrderedDict()
        self._lock = Lock()

    def cached(self, version_id: str) -> Definition | None:
        with self._lock:
            if version_id in self._cache:
                self._cache.move_to_end(version_id)
            return self._cache.get(version_id)

    def remember(self, version_id: str, definition: Definition) -> Definition:
        with self._lock:
            self._cache[version_id] = definition
            if len(self._cache) > CACHE_SIZE:
                self._cache.popitem(last=False)
        return definition

    def load(self, connection: Connection, version_id: str) -> Definition:
        if definition := self.cached(version_id):
            return definition
        row = catalogue.version_content(connection, version_id)
        if row is None:
            raise UnreadableVersionError("the pinned version is missing from the database")
        model = read_model(row.xml, decode(row.scripts), EVERY_KIND)
        if row.process not in model.definitions:
            problems = "; ".join(map(str, model.errors))
            raise UnreadableVersionError(f"version {row.version} cannot be read: {problems}")
        return self.remember(version_id, model.definitions[row.process])
