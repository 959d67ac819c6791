"""Training each of `auto`'s requests, and choosing among the models."""

from typing import Any, NamedTuple

import numpy as np

from betahat.errors import BetahatError, Invalid, Notice
from betahat.metrics.comparison import compare_auc, compare_squared_errors, mean_squared_error
from betahat.metrics.scored import Scored
from betahat.models.fitted import Coefficients, On
from betahat.models.trees import BoostingUnavailable
from betahat.training.algorithms.auto import Auto, Request, plan_for_auto, requests_for
from betahat.training.context import Context
from betahat.training.fit import CHOSEN_BY_HOLDOUT
from betahat.training.requests import REQUEST
from betahat.training.train import Dataset, Trained, train


class Contender(NamedTuple):
    request: Request
    trained: Trained


def train_best(dataset: Dataset, options: Auto, usual_positive: Any, context: Context) -> Trained:
    plan = plan_for_auto(dataset.info, options)
    requests, contenders, failures = requests_for(options, plan, dataset.table), [], []
    for done, request in enumerate(requests, 1):
        named = REQUEST.validate_python(request | {"name": options.name, "tags": options.tags})
        try:
            trained = train(dataset, named, usual_positive, context.part(until=done / len(requests)))
            contenders.append(Contender(request, trained))
        except (Invalid, BoostingUnavailable) as failure:
            failures.append((request, failure))
    if not contenders:
        raise failures[0][1]

    # A holdout that has chosen nothing stays an honest judge.
    on: On = "cv" if "cv" in contenders[0].trained.row_results.validation else "holdout"
    if on not in contenders[0].trained.row_results.validation:
        raise Invalid("nothing_to_tune_on", "The rows are too few to compare models on. Name an `algorithm`.", "/cv")
    chosen, leaderboard = _ranked(contenders, on)
    warnings = [_skipped(request, failure) for request, failure in failures]
    if on == "holdout" and len(contenders) > 1:
        warnings.append(CHOSEN_BY_HOLDOUT)
    description = chosen.description
    notices = description["warnings"] + [warning.model_dump() for warning in [*plan.warnings, *warnings]]
    distinct = list({notice["message"]: notice for notice in notices}.values())
    return chosen._replace(description=description | {"leaderboard": leaderboard, "warnings": distinct})


def _skipped(request: Request, failure: BetahatError) -> Notice:
    kind = " ".join(request[field] for field in ("algorithm", "family", "penalty") if field in request)
    formula = " with a formula" if "formula" in request else ""
    return Notice(code="skipped", message=f"Skipped `{kind}`{formula}: {failure.detail}")


def _ranked(contenders: list[Contender], on: On) -> tuple[Trained, list[dict[str, Any]]]:
    """The best, or the best linear model if it is within a standard error of that; and every one's entry."""
    scored: list[Scored] = [contender.trained.row_results.validation[on].scored for contender in contenders]
    areas = [contender.trained.description["metrics"][on].get("auc") for contender in contenders]
    by_auc = len(contenders[0].trained.model.classes or ()) == 2 and None not in areas
    values = np.array(areas if by_auc else list(map(mean_squared_error, scored)), float)
    order = np.argsort(-values if by_auc else values, kind="stable").tolist()
    compare = compare_auc if by_auc else compare_squared_errors
    compared = {index: compare(scored[index], scored[order[0]]) for index in order}

    def is_linear_and_as_good(index: int) -> bool:
        _, difference, spread = compared[index]
        error = np.nan_to_num(np.sqrt(spread.variance))
        return isinstance(contenders[index].trained.model.predictor, Coefficients) and abs(difference) <= error

    chosen = next(filter(is_linear_and_as_good, order), order[0])

    def entry(index: int) -> dict[str, Any]:
        request, comparison = contenders[index].request, compared[index].described()
        return {
            "algorithm": request["algorithm"],
            "request": request,
            "value": values[index],
            **{field: comparison[field] for field in ("metric", "difference", "interval")},
            "chosen": index == chosen,
        }

    return contenders[chosen].trained, [entry(index) for index in order]
