"""The registry of algorithms. To add one, add its options type here."""

from typing import Annotated

from pydantic import Field

from betahat.training.algorithms.bayesian_ridge import BayesianRidge
from betahat.training.algorithms.best_subset import BestSubset
from betahat.training.algorithms.gradient_boosting import GradientBoosting
from betahat.training.algorithms.lars import Lars
from betahat.training.algorithms.lasso import ElasticNet, Lasso
from betahat.training.algorithms.logistic import Logistic
from betahat.training.algorithms.ols import Ols
from betahat.training.algorithms.ridge import Ridge
from betahat.training.algorithms.stepwise import Stepwise

TrainRequest = Annotated[
    Ols | Ridge | Lasso | ElasticNet | Logistic | Stepwise | BestSubset | Lars | BayesianRidge | GradientBoosting,
    Field(discriminator="algorithm"),
]
