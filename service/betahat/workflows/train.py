"""POST /train: check a request before it is queued, and carry it out in its job's process."""

from collections.abc import Callable
from typing import Any

from betahat.errors import Conflict, NotFound, Notice, listing
from betahat.models.artifact import to_artifact
from betahat.models.distributions import learn_distributions
from betahat.models.scorer import Scorer
from betahat.settings import Settings
from betahat.store import Store
from betahat.store.model_files import NewModel
from betahat.training import train as training
from betahat.training.algorithms.auto import Auto
from betahat.training.context import Context, Progress
from betahat.training.leaderboard import train_best
from betahat.training.options import TrainOptions
from betahat.training.requests import REQUEST

# The fields of a description that a list of models shows.
SUMMARY = ("algorithm", "task", "target", "rows", "headline")
# Training distributions are worked out when they are first needed. Past this many rows, that would load too much.
MOST_ROWS_FOR_LATER = 1_000_000


def prepare(store: Store, settings: Settings, request: TrainOptions, key: str | None) -> dict[str, Any]:
    """The job's payload: the request, with its dataset pinned and what it needs of the name's last version.

    `key` is the fingerprint of the caller's key, for the name's history.
    """
    dataset = store.datasets.get(request.dataset)
    training.check_request(dataset.info, request, settings)
    earlier = store.models.newest(request.name) if request.name else None
    return {
        "dataset": dataset.id,
        "name": request.name,
        "key": key,
        "request": request.model_dump(exclude_unset=True),
        "usual_positive": earlier["positive_class"] if earlier else None,
        "usual_inputs": [column["name"] for column in earlier["inputs"]] if earlier else None,
    }


def train(store: Store, settings: Settings, payload: dict[str, Any], report: Callable[[str, float], None]) -> NewModel:
    request = REQUEST.validate_python(payload["request"])
    try:
        stored = store.datasets.get(payload["dataset"])
        dataset = training.Dataset(stored.id, stored.info, stored.table())
    except NotFound:
        raise Conflict("dataset_deleted", "The dataset was deleted before its training began.") from None
    context = Context(settings, Progress(report))
    run: Callable[..., training.Trained] = train_best if isinstance(request, Auto) else training.train
    model, row_results, description = run(dataset, request, payload["usual_positive"], context)
    if (usual := payload.get("usual_inputs")) is not None:
        inputs = [column["name"] for column in description["inputs"]]
        description["warnings"] += [warning.model_dump() for warning in _changed_inputs(usual, inputs)]
    summary = {field: description[field] for field in SUMMARY}
    artifact, rows = to_artifact(model), to_artifact(row_results)
    distributions = None
    if dataset.info.rows > MOST_ROWS_FOR_LATER or not store.datasets.exists(dataset.id):
        distributions = learn_distributions(Scorer("", model, settings.threads), dataset.table, row_results)
    return NewModel(request.name, dataset.id, summary, description, artifact, rows, request.tags, distributions)


def _changed_inputs(usual: list[str], inputs: list[str]) -> list[Notice]:
    before, now = set(usual), set(inputs)
    added, removed = [name for name in inputs if name not in before], [name for name in usual if name not in now]
    changes = [f"{verb} {listing(names)}" for verb, names in (("needs", added), ("does not use", removed)) if names]
    if not changes:
        return []
    message = f"Unlike the last version, this one {' and '.join(changes)}."
    return [Notice(code="inputs_changed", message=message, columns=added + removed)]
