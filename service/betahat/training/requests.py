"""The registry of algorithms. To add one, add its options type here."""

from typing import Annotated

from pydantic import Field

from betahat.algorithms.bayesian_ridge import BayesianRidge
from betahat.algorithms.best_subset import BestSubset
from betahat.algorithms.gradient_boosting import GradientBoosting
from betahat.algorithms.lars import Lars
from betahat.algorithms.lasso import ElasticNet, Lasso
from betahat.algorithms.logistic import Logistic
from betahat.algorithms.ols import Ols
from betahat.algorithms.ridge import Ridge
from betahat.algorithms.stepwise import Stepwise

TrainRequest = Annotated[
    Ols | Ridge | Lasso | ElasticNet | Logistic | Stepwise | BestSubset | Lars | BayesianRidge | GradientBoosting,
    Field(discriminator="algorithm"),
]
