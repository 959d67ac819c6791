"""The registry of algorithms. To add one, add its options to the union and its `ALGORITHM` to the table."""

from typing import Annotated, Any, Protocol

from pydantic import BeforeValidator, Field, TypeAdapter

from betahat.settings import Settings
from betahat.training.algorithms import (
    auto,
    bayesian_ridge,
    best_subset,
    glm,
    gradient_boosting,
    lars,
    lasso,
    logistic,
    ols,
    ridge,
    stepwise,
)
from betahat.training.context import Context
from betahat.training.fit import Fit
from betahat.training.options import TrainOptions
from betahat.training.plan import ColumnPlan
from betahat.training.rows.rows import TrainingRows
from betahat.training.traits import AlgorithmTraits


def _auto_by_default(request: Any) -> Any:
    return {"algorithm": "auto", **request} if isinstance(request, dict) else request


TrainRequest = Annotated[
    auto.Auto
    | ols.Ols
    | ridge.Ridge
    | lasso.Lasso
    | lasso.ElasticNet
    | logistic.Logistic
    | glm.Glm
    | stepwise.Stepwise
    | best_subset.BestSubset
    | lars.Lars
    | bayesian_ridge.BayesianRidge
    | gradient_boosting.GradientBoosting,
    Field(discriminator="algorithm"),
    BeforeValidator(_auto_by_default),
]
REQUEST: TypeAdapter[TrainOptions] = TypeAdapter(TrainRequest)


class Algorithm(Protocol):
    """Each method takes the algorithm's own type of options."""

    def traits(self, options: Any) -> AlgorithmTraits: ...

    def check(self, options: Any, plan: ColumnPlan, settings: Settings) -> None:
        """Refuse what can be refused before a row is read."""

    def fit(self, options: Any, rows: TrainingRows, context: Context) -> Fit: ...


ALGORITHMS: dict[str, Algorithm] = {
    "ols": ols.OlsAlgorithm(),
    "ridge": ridge.RidgeAlgorithm(),
    "lasso": lasso.LassoAlgorithm(),
    "elasticnet": lasso.LassoAlgorithm(),
    "logistic": logistic.LogisticAlgorithm(),
    "glm": glm.GlmAlgorithm(),
    "stepwise": stepwise.StepwiseAlgorithm(),
    "best_subset": best_subset.BestSubsetAlgorithm(),
    "lars": lars.LarsAlgorithm(),
    "bayesian_ridge": bayesian_ridge.BayesianRidgeAlgorithm(),
    "gradient_boosting": gradient_boosting.BoostingAlgorithm(),
}
