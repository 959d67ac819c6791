"""Moving an alias, unless the new version would break the alias's callers."""

from typing import Any, NamedTuple

from betahat.errors import Conflict, Notice, listing, quote
from betahat.metrics.plain import to_json
from betahat.settings import Settings
from betahat.store import Store
from betahat.workflows.like import trained_features

Description = dict[str, Any]

# As `if_version`, this says that the alias must not exist yet.
UNSET = 0


class Promotion(NamedTuple):
    name: str
    alias: str
    version: int
    if_version: int | None
    force: bool


class Promoted(NamedTuple):
    model: str
    previous: int | None
    warnings: list[Notice]


def promote(store: Store, settings: Settings, promotion: Promotion, key: str | None) -> Promoted:
    """`key` is the fingerprint of the caller's key, for the name's history."""
    name, alias, version = promotion.name, promotion.alias, promotion.version
    candidate = store.models.get(f"{name}:{version}")
    # Descriptions are compared outside the database's lock, so it is done again if the alias has moved meanwhile.
    while True:
        previous = store.models.aliased_version(name, alias)
        _check_if_version(promotion, previous)
        breaks, warnings = [], []
        if previous is not None:
            present = store.models.get(f"{name}:{previous}")
            breaks = _breaking_changes(present, trained_features(store, settings, present), candidate)
            warnings = _new_input_warnings(present, candidate) + _changed_kind_warnings(present, candidate)
        needs_force = bool(breaks) and not store.history.has_served(name, alias, version)
        change = f"Unlike version {previous}, version {version} {', and '.join(breaks)}."
        if needs_force and not promotion.force:
            remedy = f"Callers of {quote(f'{name}@{alias}')} could break. Set `force` to move the alias anyway."
            raise Conflict("incompatible_version", f"{change} {remedy}", "/version")
        if breaks:
            warnings.insert(0, Notice(code="incompatible_version", message=change))
        if store.models.move_alias(name, alias, previous, version, key, forced=needs_force):
            return Promoted(candidate["id"], previous, warnings)


def _check_if_version(promotion: Promotion, previous: int | None) -> None:
    if promotion.if_version not in (None, previous or UNSET):
        place = "is not set" if previous is None else f"is at version {previous}"
        detail = f"The alias {quote(promotion.alias)} {place}, but `if_version` is {promotion.if_version}."
        raise Conflict("alias_moved", f"{detail} The name's history shows who moved it.", "/if_version")


def _breaking_changes(present: Description, its_features: list[str], candidate: Description) -> list[str]:
    changes = []
    if candidate["target"] != present["target"]:
        changes.append(f"predicts {quote(candidate['target'])} in place of {quote(present['target'])}")
    # As JSON, in which true is not 1. The order counts, since it is that of the probabilities.
    if to_json(candidate["classes"]) != to_json(present["classes"]):
        changes.append(f"answers with {_outcomes(candidate)} in place of {_outcomes(present)}")
    known = {*its_features, *_inputs(present)}
    if foreign := [name for name in _inputs(candidate) if name not in known]:
        changes.append(f"needs {listing(foreign)}, which version {present['version']} was not trained on")
    return changes


def _new_input_warnings(present: Description, candidate: Description) -> list[Notice]:
    needed = set(_inputs(present))
    if not (added := [name for name in _inputs(candidate) if name not in needed]):
        return []
    message = f"Callers must now also send {listing(added)}, which version {present['version']} did not need."
    return [Notice(code="inputs_changed", message=message, columns=added)]


def _changed_kind_warnings(present: Description, candidate: Description) -> list[Notice]:
    """A number that becomes a category refuses the values between its levels, and the reverse refuses text."""
    kinds = {column["name"]: column["kind"] for column in present["inputs"]}
    changed = [
        column["name"] for column in candidate["inputs"] if kinds.get(column["name"]) not in (None, column["kind"])
    ]
    if not changed:
        return []
    message = (
        f"Version {present['version']} had another type for {listing(changed)}, so callers' values may be refused."
    )
    return [Notice(code="inputs_changed", message=message, columns=changed)]


def _inputs(model: Description) -> list[str]:
    return [column["name"] for column in model["inputs"]]


def _outcomes(model: Description) -> str:
    return f"the classes {listing(model['classes'])}" if model["classes"] else "numbers"
