"""A fitted model as a typed record. Nothing in it grows with the training rows."""

from typing import Any, Literal

import msgspec
import numpy as np

from betahat.families import AnyFamily
from betahat.families.links import Link, from_logarithm
from betahat.metrics.evaluation import DEFAULT_THRESHOLD, Outcome
from betahat.metrics.scored import Scored
from betahat.models.spec import ModelSpec
from betahat.options import Label

On = Literal["holdout", "cv", "train"]


class Record(msgspec.Struct, frozen=True):
    pass


class Profile(Record, frozen=True):
    """How the variables were distributed in the rows of the fit. Arrays have an entry for each variable."""

    means: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    # Whether any of those rows had a missing value.
    had_missing: np.ndarray
    # For each category, the share of the weight at each level, then at UNSEEN (always 0), then at MISSING.
    shares: dict[int, np.ndarray]

    def take(self, indices: list[int]) -> "Profile":
        shares = {place: self.shares[index] for place, index in enumerate(indices) if index in self.shares}
        return Profile(self.means[indices], self.lows[indices], self.highs[indices], self.had_missing[indices], shares)


class LevelUncertainty(Record, frozen=True):
    """Each level of an absorbed category has a source of error of its own, which bears on its coefficient alone.

    The category's codes index each array's last axis. A level that was not fitted stands for the mean of the others.
    """

    category: int
    # What it adds to the inverse information, and to the variance.
    inverse: np.ndarray
    variances: np.ndarray
    # With each of the other sources of error, unless they are all zero.
    covariances: np.ndarray | None
    # Whether the levels' sources depend on each other, in a way that is not kept.
    are_clustered: bool


class Uncertainty(Record, frozen=True):
    """The covariance of the coefficients of z, which is 1 followed by (terms - centres) / scales.

    It is root' V root, plus `isotropic` for each slope. V is `variances`, or has them on its diagonal.
    """

    centres: np.ndarray
    scales: np.ndarray
    # Shape (sources of error, outputs, 1 + terms).
    root: np.ndarray
    variances: np.ndarray
    # The variance of a row of weight 1 around its mean, or for other families its multiple of the usual one.
    dispersion: float
    isotropic: float = 0.0
    # With degrees of freedom, intervals use Student's t.
    df: float | None = None
    # A posterior's root leaves out the intercept's own variance, as scikit-learn's predictive interval does.
    # Any other root is that of the inverse information, and so also gives leverages.
    is_posterior: bool = False
    intercept_variance: float = 0.0
    levels: LevelUncertainty | None = None
    # By a category's index, the codes of the levels whose own mean's error robust or clustered errors cannot show.
    confined_levels: dict[int, np.ndarray] = {}

    def times_variances(self, whitened: np.ndarray) -> np.ndarray:
        """V times an array in the shape (sources of error, any)."""
        return self.variances @ whitened if self.variances.ndim == 2 else self.variances[:, None] * whitened


class Coefficients(Record, frozen=True, tag="linear"):
    # Shapes (outputs,), (outputs, terms) and (terms,).
    intercepts: np.ndarray
    slopes: np.ndarray
    term_means: np.ndarray
    uncertainty: Uncertainty | None
    # What is subtracted from some variables, by their index, before the terms are formed.
    centres: dict[int, float] = {}


class Trees(Record, frozen=True, tag="trees"):
    # LightGBM's own format.
    text: str
    # The variable behind each of its features, unless it has one for each.
    features: list[int] | None = None


class CoefficientPath(Record, frozen=True):
    """The coefficients at each of the `values` of a `parameter`, such as a penalty."""

    parameter: str
    values: np.ndarray
    chosen: int
    terms: list[str]
    # Each term's SD, and its estimates in the shape (values, outputs, terms).
    spreads: np.ndarray
    estimates: np.ndarray


class DegreeCurve(Record, frozen=True):
    """The best fit of one degree, over the range of a model's only input."""

    degree: int
    chosen: bool
    x: np.ndarray
    y: np.ndarray


class FittedModel(Record, frozen=True):
    dataset: str
    # How the dataset's file was read: a `ReadAs` in plain values.
    read_as: dict[str, Any]
    spec: ModelSpec
    family: AnyFamily
    profile: Profile
    predictor: Coefficients | Trees
    # What a model with no inputs would predict: the training mean, or the share of each of many classes.
    constant: np.ndarray
    # Whether a numeric target held only 0 and 1, so that it can also be judged as two classes.
    zero_or_one: bool = False
    # The positive class is predicted at or above this.
    threshold: float = DEFAULT_THRESHOLD
    # The training rows' mean weight, where it was recorded. Without it every new row counts as of weight 1.
    mean_weight: float | None = None
    path: CoefficientPath | None = None
    curves: list[DegreeCurve] = []
    # Where the target's logarithm was fitted: the mean of the exponentials of its residuals.
    smearing: float = 1.0
    # With an exposure: the training rows' target for each unit of it.
    rate: float | None = None

    @property
    def link(self) -> Link:
        """Between the linear predictors and predictions in the target's own units."""
        return from_logarithm(self.spec.logarithm, self.smearing) if self.spec.logarithm else self.family.link

    @property
    def classes(self) -> list[Label] | None:
        return None if self.spec.target.levels is None else list(self.spec.target.levels)

    @property
    def output_labels(self) -> list[dict[str, Label]]:
        """For each linear predictor, the fields that say which class its coefficients belong to."""
        return [{"class": label} for label in self.classes or ()] if self.family.outputs > 1 else [{}]

    @property
    def outcome(self) -> Outcome:
        labels = self.classes or ([0, 1] if self.zero_or_one else [])
        probabilities = self.family.gives_probabilities
        family = self.family if self.family.is_judged_by_deviance else None
        return Outcome(labels, probabilities, numeric=not probabilities, family=family, rate=self.rate)


class PredictedRows(Record, frozen=True):
    """Rows of a table, by their `positions` in it, with a model's predictions for them."""

    positions: np.ndarray
    scored: Scored


class RowResults(Record, frozen=True):
    """What a training leaves for each row. It is stored apart from the model, and read only to evaluate it."""

    training_positions: np.ndarray
    # The holdout, then the out-of-fold rows, where the model has them. So its evaluation outlives its dataset.
    validation: dict[On, PredictedRows]
    # Of the training rows, where they were recorded: they tell those rows in any other table.
    fingerprints: np.ndarray | None = None
    # Where weights count rows, how many of each training row's repeats were not held out.
    training_repeats: np.ndarray | None = None
    # The rows that `where` took, whether or not they were then dropped or held out. None stands for all.
    selected_positions: np.ndarray | None = None
