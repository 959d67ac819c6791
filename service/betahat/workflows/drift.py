"""A model's drift, in a dataset or in the rows that it has been sent."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from betahat.errors import Conflict, Invalid, NotFound, Notice, listing, quote
from betahat.models.distributions import MOST_INPUTS, Distributions, tally
from betahat.models.drift import PSI_LIMIT, Drift, measure_drift
from betahat.models.samples import read_at, spread_sample
from betahat.models.scorer import Scorer
from betahat.serving.cache import ModelCache
from betahat.serving.rows import file_inputs
from betahat.serving.stored_counts import distributions_of, stored_distributions, stored_tally
from betahat.store import Store
from betahat.store.datasets import StoredDataset
from betahat.store.models import ModelIdentity
from betahat.tables.inputs import Expected
from betahat.tables.schema import ReadOptions
from betahat.tables.stored import joined_numbers

DEFAULT_DAYS = 7
SAMPLE_ROWS, FEWEST_SAMPLE_ROWS, SAMPLE_CELLS = 100_000, 500, 10_000_000
# /metrics covers today and yesterday, so that it does not start from nothing at midnight.
SCRAPED_DAYS = 2
MOST_SCRAPED_MODELS = 100


class DriftReport(NamedTuple):
    model: ModelIdentity
    # The id of the dataset, or else the number of days.
    dataset: str | None
    days: int | None
    drift: Drift
    warnings: list[Notice]


def drift_report(models: ModelCache, ref: str, dataset_ref: str | None, days: int | None) -> DriftReport:
    if dataset_ref is not None and days is not None:
        raise Invalid("invalid_request", "Give `dataset` or `days`, not both.", "/days")
    scorer = models.get(ref)
    distributions = distributions_of(models.store, scorer)
    if dataset_ref is not None:
        dataset = models.store.datasets.get(dataset_ref)
        drift, warnings = _of_dataset(models, scorer, distributions, dataset)
        return DriftReport(scorer.identity, dataset.id, None, drift, _warnings(scorer, drift) + warnings)
    days = _days(days, models.settings.drift_days)
    models.traffic.save()
    drift = measure_drift(distributions, stored_tally(models.store, scorer.id, days))
    return DriftReport(scorer.identity, None, days, drift, _warnings(scorer, drift))


def recent_drift(store: Store) -> dict[ModelIdentity, Drift]:
    """Of the models that are in use, for /metrics. It loads none of them."""
    drifts = {}
    for model in store.traffic.models_in_use(SCRAPED_DAYS, MOST_SCRAPED_MODELS):
        with suppress(NotFound):
            if distributions := stored_distributions(store, model.id):
                drifts[model] = measure_drift(distributions, stored_tally(store, model.id, SCRAPED_DAYS))
    return drifts


def _days(asked: int | None, kept: int) -> int:
    if not kept:
        detail = "This server does not count the rows that it predicts, since BETAHAT_DRIFT_DAYS is 0."
        raise Conflict("drift_not_counted", f"{detail} Give a `dataset` instead.")
    if asked is not None and asked > kept:
        raise Invalid(
            "invalid_request", f"Counts are kept for {kept} days (BETAHAT_DRIFT_DAYS). Ask for fewer.", "/days"
        )
    return asked or min(DEFAULT_DAYS, kept)


def _of_dataset(
    models: ModelCache, scorer: Scorer, distributions: Distributions, dataset: StoredDataset
) -> tuple[Drift, list[Notice]]:
    spec, expected, repeats = scorer.model.spec, scorer.expected, None
    is_counted = spec.weights_are == "frequency" and any(column.name == spec.weights for column in dataset.info.columns)
    if spec.weights and is_counted:
        expected = expected | {spec.weights: Expected("numeric")}
    table = file_inputs(dataset, expected, [], ReadOptions(), scorer.read_as, models.settings).values
    if spec.weights and is_counted:
        repeats = _repeats(spec.weights, joined_numbers(table[spec.weights].chunks))
    rows = dataset.info.rows if repeats is None else round(repeats.sum())
    if not rows:
        return measure_drift(distributions, None), []
    most = min(SAMPLE_ROWS, max(FEWEST_SAMPLE_ROWS, SAMPLE_CELLS // max(len(expected), 1)))
    values = read_at(scorer.input_layout, table.to_batches(), spread_sample(dataset.info.rows, most, repeats))
    try:
        predicted, warnings = scorer.score([values], "average").predicted, []
    except Invalid:
        message = "The prediction has no PSI, since some rows cannot be predicted. POST /predict names the first."
        predicted, warnings = None, [Notice(code="not_predicted", message=message)]
    counted = tally(distributions, scorer, values, predicted, np.ones(values.rows), rows)
    return measure_drift(distributions, counted), warnings


def _repeats(name: str, weights: np.ndarray) -> np.ndarray:
    """A row with no weight counts for nothing, as in training."""
    if (wrong := (weights < 0) | (weights > 2.0**53)).any():
        raise Invalid(
            "invalid_weights", f"Weights must count rows, but {quote(name)} does not in row {wrong.argmax()}."
        )
    return np.nan_to_num(weights)


def _warnings(scorer: Scorer, drift: Drift) -> list[Notice]:
    names = [shift.name for shift in sorted(drift.inputs, key=lambda shift: -(shift.psi or 0)) if shift.drifted]
    moved = ([listing(names)] if names else []) + (["the prediction"] if drift.prediction.drifted else [])
    warnings = []
    if moved:
        message = f"The PSI against the training rows is above {PSI_LIMIT} for {', and for '.join(moved)}."
        warnings.append(Notice(code="drift", message=message, columns=names))
    if len(scorer.inputs) > MOST_INPUTS:
        message = f"Drift is measured for the first {MOST_INPUTS:,} of the model's {len(scorer.inputs):,} inputs."
        warnings.append(Notice(code="inputs_not_watched", message=message))
    return warnings
