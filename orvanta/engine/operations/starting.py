"""Creates instances, for `start`, `orvanta.run` and start events alike."""

from orvanta.engine.instance import LiveInstance
from orvanta.errors import ConflictError, EntitlementError, OrvantaError
from orvanta.kernel.state import State
from orvanta.store.sql import Row


def refusal_to_start(process: Row) -> OrvantaError | None:
    if not process.entitled:
        return EntitlementError(
            f'the workspace "{process.workspace}" is not entitled to start instances'
        )
    if process.archived:
        return ConflictError(
            f'the process "{process.process}" is archived, and takes no new starts'
        )
    return None


def new_instance(instance_id: str, process: Row, business_key: str | None) -> LiveInstance:
    """An instance that is pinned to the process's latest version."""
    return LiveInstance(
        instance_id,
        process.workspace,
        process.process,
        process.version,
        process.version_id,
        business_key,
        State.new(),
    )
