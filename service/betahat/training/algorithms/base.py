"""What every algorithm takes and gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import Field

from betahat.errors import Invalid, Notice
from betahat.names import Name
from betahat.options import Options
from betahat.settings import GIB, Settings
from betahat.training.design.profile import Profile
from betahat.training.options import DataOptions
from betahat.training.plan import AlgorithmTraits, ColumnPlan
from betahat.training.rows.rows import TrainingRows


@dataclass(frozen=True)
class Trained:
    """`fitted` and `out_of_fold` cover the sample's used rows: numbers, scores or probabilities."""

    profile: Profile
    # The artifact's part that predicts, in plain values and arrays.
    predictor: dict[str, Any]
    probabilities: bool
    fitted: np.ndarray
    out_of_fold: np.ndarray | None
    # The algorithm's own fields of the model's description.
    details: dict[str, Any]
    warnings: list[Notice] = field(default_factory=list)
    path: dict[str, Any] | None = None
    curves: list[dict[str, Any]] | None = None


class Heading(Options):
    dataset: str = Field(max_length=200)
    """A dataset's id or name."""
    algorithm: str
    name: Name | None = None
    """Training again under a name makes its next version."""


class TrainOptions(DataOptions, Heading):
    """An algorithm is a subclass with its own options and a `fit`."""

    @property
    def traits(self) -> AlgorithmTraits:
        return AlgorithmTraits()

    def check(self, plan: ColumnPlan, settings: Settings) -> None:
        """Refuse what can be refused before a row is read."""
        if self.cv and self.cv.folds == "loo" and not self.leaves_one_out:
            detail = "Leave-one-out has a closed form only for `ols` and `ridge`. Give a number of `folds`."
            raise Invalid("invalid_cv", detail, "/cv/folds")

    @property
    def leaves_one_out(self) -> bool:
        return False

    def fit(self, sample: TrainingRows) -> Trained:
        raise NotImplementedError


def check_memory(needed: float, what: str, settings: Settings) -> None:
    if needed > settings.max_training_bytes:
        raise Invalid(
            "too_many_terms",
            f"{what} would need about {needed / GIB:.3g} GiB; the limit (BETAHAT_MAX_TRAINING_BYTES) is "
            f"{settings.max_training_bytes / GIB:.3g} GiB. Use fewer features, levels or folds, or a lower degree.",
        )
