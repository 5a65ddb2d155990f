"""Checks on model files that need no database."""

from collections.abc import Collection, Mapping

from orvanta import registry
from orvanta.errors import DeploymentError
from orvanta.kernel.commands import join_kinds
from orvanta.kernel.elements import BUILT_IN, element_table
from orvanta.model.document import Source
from orvanta.model.issues import Issue
from orvanta.model.migration import MigrationReason, compare
from orvanta.model.reader import Model, read_model


def _kinds() -> set[str]:
    return {*BUILT_IN, *registry.extensions.elements}


def validate(source: Source, files: Mapping[str, str] | None = None) -> list[Issue]:
    """Every error and warning that deploying the model would give."""
    return read_model(source, files, _kinds()).issues


def deployable(source: Source, files: Mapping[str, str] | None, kinds: Collection[str]) -> Model:
    model = read_model(source, files, kinds)
    if model.errors:
        raise DeploymentError("\n".join(map(str, model.errors)), model.issues)
    return model


def check_migration(old: Source, new: Source) -> list[MigrationReason]:
    """Every reason why instances of the old model could not be migrated to the new one."""
    before, after = (deployable(source, None, _kinds()).definitions for source in (old, new))
    renamed = next((d for key, d in after.items() if key not in before), next(iter(after.values())))
    joins = join_kinds(element_table(registry.extensions.elements))
    return [r for key, d in before.items() for r in compare(d, after.get(key, renamed), joins)]
