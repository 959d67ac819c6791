"""The rows that a model learns from: their target, their weights and their partition."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from betahat.errors import Notice
from betahat.families import AnyFamily
from betahat.formula.expressions import FUNCTIONS
from betahat.metrics.scored import Scored
from betahat.models.spec import WeightKind
from betahat.models.variables import Values, Variable, VariableLayout
from betahat.tables.stored import StoredTable
from betahat.training.design.features import Feature
from betahat.training.plan import ColumnPlan
from betahat.training.rows.columns import BlockReaders, read_column
from betahat.training.rows.partition import Partition
from betahat.training.rows.splits import Dependence


@dataclass(frozen=True)
class TrainingRows:
    """The rows that are trained on or held out, in the table's order. Each array has an entry for each.

    A row that is counted many times has an entry for each segment that some of its repeats fell in.
    """

    table: StoredTable
    plan: ColumnPlan
    family: AnyFamily
    # A variable is nullable here if its missing values are imputed.
    variables: list[Variable]
    # A formula's features.
    features: list[Feature] | None
    target: Variable
    target_inputs: list[Variable]
    readers: BlockReaders
    # For each row of the table, whether `where` takes it.
    selected: np.ndarray
    # Where each row is in the table.
    positions: np.ndarray
    # The target: a number, or the index of a class.
    actual: np.ndarray
    # They are also the last of the variables.
    offsets: np.ndarray | None
    weights: np.ndarray | None
    weights_are: WeightKind
    # What multiplies the loss of each class's rows, in the fit alone.
    class_weights: list[float] | None
    dependence: Dependence
    # The kind of standard errors: classical, cluster, or hc0 to hc3.
    errors: str
    partition: Partition
    # The rows that are not here, counted as the partition counts.
    dropped: int
    warnings: list[Notice]

    @property
    def classes(self) -> int:
        return len(self.target.levels or ())

    @property
    def counted(self) -> bool:
        """Whether a row of weight w is w rows of weight 1."""
        return self.weights_are == "frequency"

    @property
    def feature_variables(self) -> list[Variable]:
        """Without a formula, the variables but for those of an exposure."""
        return self.variables[: len(self.plan.features)]

    @cached_property
    def response(self) -> np.ndarray:
        """What the family fits. Least squares takes any logarithm of the target, and takes the offset from it."""
        if not self.family.is_least_squares:
            return self.actual if self.classes else self.actual.astype(float, copy=False)
        logarithm = self.plan.left_side.logarithm
        response = FUNCTIONS[logarithm](self.actual.astype(float, copy=False)) if logarithm else self.actual
        return response if self.offsets is None else response - self.offsets

    @cached_property
    def _typical_offset(self) -> float:
        if self.offsets is None or self.family.is_least_squares:
            return 0.0
        offsets = self.offsets[self.partition.trains] if self.partition.has_holdout else self.offsets
        if self.family.link.name != "log":
            return float(offsets.mean())
        # The log of the mean exposure. SciPy's `logsumexp` takes ten times as long.
        largest = offsets.max()
        return float(largest + np.log(np.exp(offsets - largest).mean()))

    def start(self, mean: float) -> np.ndarray:
        """Intercepts from which to fit a response that has this mean."""
        return self.family.start(mean) - self._typical_offset

    @cached_property
    def mean_weight(self) -> float:
        return 1.0 if self.weights is None else float(self.weights[self.partition.trains].mean())

    @cached_property
    def fit_weights(self) -> np.ndarray | None:
        """The weights that the likelihood takes. Survey weights say nothing by their size, so their mean is 1."""
        if self.weights is None or self.weights_are != "sampling":
            return self.weights
        return self.weights / self.mean_weight

    @cached_property
    def likelihood_constant(self) -> float:
        """What the training rows add to minus twice the log-likelihood, whatever the fit."""
        trains = self.partition.trains if self.partition.has_holdout else slice(None)
        weights = 1.0 if self.fit_weights is None else self.fit_weights[trains]
        if self.counted:
            return float(np.sum(weights * self.family.likelihood_constants(self.actual[trains], 1.0)))
        return float(np.sum(self.family.likelihood_constants(self.actual[trains], weights)))

    @cached_property
    def short_positions(self) -> np.ndarray:
        """`positions` in half the bytes where they fit, to be stored."""
        return self.positions.astype(np.int32) if self.table.rows < 2**31 else self.positions

    @property
    def fits_every_row(self) -> bool:
        """Whether the full fit is to the whole table, with no row dropped or held out."""
        return not self.partition.has_holdout and not self.counted and len(self.positions) == self.table.rows

    def values_by_block(self, members: np.ndarray | slice = slice(None)) -> Iterator[tuple[slice, Values]]:
        """The values of some rows, in rising order, each with the run of `members` that they belong to."""
        positions, starts = self.positions[members], self.table.starts
        for block, (first, last) in enumerate(pairwise(np.searchsorted(positions, starts).tolist())):
            if last > first:
                yield slice(first, last), self.readers[block][positions[first:last] - starts[block]]

    def values(self, members: np.ndarray) -> Values:
        parts = [values for _, values in self.values_by_block(members)]
        return Values(*(np.hstack(side) for side in zip(*parts, strict=True)))

    def codes(self, category: int) -> np.ndarray:
        """Each row's code of the variable with that index."""
        variable = self.variables[category]
        if variable.expression is not None:
            return self.values(np.arange(len(self.positions))).codes[VariableLayout(self.variables).row_of[category]]
        codes = read_column(self.table, variable)
        return codes if self.fits_every_row else codes[self.positions]

    def scored(self, predicted: np.ndarray, members: np.ndarray) -> Scored:
        """The rows that `members` marks, beside their predictions."""
        offsets = self.offsets if self.family.is_judged_by_deviance else None
        every = Scored(self.actual, predicted, self.weights, counted=self.counted, offsets=offsets)
        return every if members.all() else every.take(members)

    def resample(self, random: np.random.Generator) -> "TrainingRows":
        """The training rows drawn again with replacement, with the same holdout and no folds."""
        partition = self.partition
        repeats = np.ones(len(self.positions)) if partition.repeats is None else partition.repeats
        draws = repeats.copy()
        draws[partition.trains] = self._draws(np.flatnonzero(partition.trains), repeats[partition.trains], random)
        drawn = np.flatnonzero(draws)
        weights = draws if self.weights is None else draws * self.weights / repeats
        return replace(
            self,
            positions=self.positions[drawn],
            actual=self.actual[drawn],
            offsets=None if self.offsets is None else self.offsets[drawn],
            weights=weights[drawn],
            dependence=Dependence(),
            partition=Partition(partition.segments[drawn], draws[drawn], partition.full_split, []),
        )

    def _draws(self, training: np.ndarray, repeats: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """How often each training row is drawn. Clusters, and runs of neighbouring times, are drawn whole."""
        _, _, times, clusters = self.dependence.take(training)
        if clusters is None and times is not None:
            # Blocks of about the cube root of the series' length (Hall, Horowitz and Jing, 1995).
            ranks = np.unique(times, return_inverse=True)[1]
            clusters = ranks // round((ranks.max() + 1) ** (1 / 3))
        if clusters is not None:
            distinct, cluster_of_row = np.unique(clusters, return_inverse=True)
            count = len(distinct)
            return repeats * np.bincount(random.choice(count, count), minlength=count)[cluster_of_row]
        if self.counted:
            return random.multinomial(round(repeats.sum()), repeats / repeats.sum())
        return np.bincount(random.choice(len(training), len(training)), minlength=len(training))
