"""What an algorithm hands back to be stored and described."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from betahat.errors import Notice
from betahat.families import AnyFamily
from betahat.models.fitted import CoefficientPath, Coefficients, DegreeCurve, Profile, Trees
from betahat.models.terms import Term
from betahat.models.variables import Variable
from betahat.training.options import TrainOptions

CHOSEN_BY_HOLDOUT = Notice(
    code="optimistic", message="The holdout chose this model, so its holdout metrics are optimistic."
)


@dataclass(frozen=True)
class Fit:
    family: AnyFamily
    # Only the variables that the predictor needs.
    variables: list[Variable]
    terms: list[Term]
    profile: Profile
    predictor: Coefficients | Trees
    # The full fit's prediction for each of the training rows and the holdout: (rows,), or (rows, classes).
    # It is of the rows' `response`.
    predicted: np.ndarray
    # The same from the fold that left each row out. For a row that none did, it is the full fit's.
    out_of_fold: np.ndarray
    # The algorithm's own fields of the model's description.
    details: dict[str, Any]
    warnings: list[Notice]
    # The options with which to fit again when the holdout is given back.
    without_holdout: TrainOptions
    # What takes a prediction of the target's logarithm to its mean.
    smearing: float = 1.0
    # By each category's name, the level that its coefficients are measured from.
    baselines: dict[str, Any] = field(default_factory=dict)
    path: CoefficientPath | None = None
    curves: list[DegreeCurve] = field(default_factory=list)
