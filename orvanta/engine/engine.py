"""The one object behind every face."""

import copy
import getpass
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from orvanta import registry
from orvanta.engine.core import Caller, Core
from orvanta.engine.operations.control import Control
from orvanta.engine.operations.instances import Instances
from orvanta.engine.operations.messages import Messages
from orvanta.engine.operations.processes import Processes
from orvanta.engine.operations.user_tasks import UserTasks
from orvanta.engine.operations.versions import Versions
from orvanta.engine.operations.workspaces import Workspaces
from orvanta.values import check_name


def local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id with no name
        return "unknown"


class Engine(Processes, Instances, Messages, UserTasks, Control, Versions, Workspaces):
    """Every operation. Keyword arguments override the `ORVANTA_*` settings.

    `actor` is who history says asked; by default the local user. Further keywords are
    extensions, as for `orvanta.extend`. An engine may be shared by threads and across forks.
    """

    def __init__(
        self,
        *,
        database_url: str | None = None,
        broker_url: str | None = None,
        result_backend: str | None = None,
        celery_app: str | None = None,
        home: str | Path | None = None,
        imports: str | list[str] | None = None,
        workspace: str | None = None,
        lease_seconds: float | None = None,
        actor: str | None = None,
        **extensions: Any,
    ) -> None:
        # Imported here because a Sandbox needs neither, and both are slow to load.
        from orvanta.broker.dispatcher import CeleryDispatcher
        from orvanta.settings import Settings

        settings = Settings.load(
            database_url=database_url,
            broker_url=broker_url,
            result_backend=result_backend,
            celery_app=celery_app,
            home=home,
            imports=imports,
            workspace=workspace,
            lease_seconds=lease_seconds,
        )
        url = settings.database()
        registry.import_modules(settings.imports)
        parts = registry.extensions.extended(**extensions)
        dispatcher = parts.dispatcher or CeleryDispatcher(settings)
        self._core = Core(url, settings.lease_seconds, dispatcher, parts)
        self._caller = Caller(settings.workspace, check_name(actor or local_user(), "the actor"))

    @property
    def workspace(self) -> str:
        return self._caller.workspace

    def acting(self, *, workspace: str | None = None, actor: str | None = None) -> Self:
        """The same engine, in another workspace or on behalf of someone else."""
        given = {"workspace": workspace, "actor": actor}
        names: dict[str, Any] = {
            k: check_name(v, f"the {k}") for k, v in given.items() if v is not None
        }
        return self._as(replace(self._caller, **names))

    def _as(self, caller: Caller) -> Self:
        other = copy.copy(self)
        other._caller = caller
        return other

    def upgrade_database(self) -> str:
        """Migrate the tables to this release's schema, and give its revision."""
        return self._core.database.upgrade()

    def close(self) -> None:
        self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
