"""What training needs to know of an algorithm before it runs it."""

from dataclasses import dataclass
from typing import Literal

from betahat.training.options import By

GRID_SIZE = 100


@dataclass(frozen=True)
class AlgorithmTraits:
    """What an algorithm, with its options, does where the request is silent, and what it cannot do."""

    # When a target is taken for classes, beside when it holds text or the request says so.
    classifies: Literal["when told", "zero or one", "always"] = "when told"
    # Whether it fits classes by their likelihood. Otherwise it fits two at most, by least squares.
    gives_probabilities: bool = False
    # Whether rows with missing values are dropped where they are few, which keeps p-values valid.
    drops_missing: bool = False
    # Whether the terms' scales change no fit. They are then always scaled, for accuracy.
    ignores_scale: bool = False
    # Whether any terms that span the same fits give the same one, so that powers can be centred.
    ignores_basis: bool = False
    has_errors: bool = False
    takes_limits: bool = False
    # What a penalty factor does: nothing, scale a penalty, or keep a feature in a subset.
    penalty_factors: Literal["none", "scale", "keep"] = "none"
    # Whether it sets some training rows aside, to see when to stop.
    stops_early: bool = False
    leaves_one_out: bool = False
    # The ways it can choose among candidates, its default first.
    selects_by: tuple[By, ...] = ("cv", "holdout", "aic", "bic")
    # The most candidates that it has at one degree.
    candidates: int = 1
    needs_cross_products: bool = True
    # Whether it can eliminate one category's levels from its equations, and so take any number of them.
    absorbs_levels: bool = False
    # For which families it does without a matrix of terms by terms when there are more terms than rows.
    wide_method: Literal["every family", "least squares"] = "every family"
